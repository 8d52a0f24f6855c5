"""Sees whether a test that has read counters goes on to evaluate an assertion.

pytest's own hook for this needs an ini key and freshly compiled modules, and sees only `assert` in test files. So lines
are traced instead, from the first read to the end of that one test.
"""

from __future__ import annotations

import ast
import functools
import linecache
import os
import re
import sys
import sysconfig
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

_NOT_THE_USERS = ("<", os.path.dirname(os.path.dirname(__file__)) + os.sep, sysconfig.get_path("stdlib") + os.sep)
_INSTALLED = re.compile(r"/(site|dist)-packages/")

#: Their assertions are on their own arguments, and on ssh.
_SUITES_HELPERS = ("common", "efa_common", "efa.efa_common")


class AssertionWatch:
    """`current_round` counts the test's runs of counter reads. Only an assertion in the last one can be on a change."""

    def __init__(self, current_round: Callable[[], int]) -> None:
        self._current_round = current_round
        self._test_file: str | None = None
        self._watched = False
        self._asserted_round = 0

    @contextmanager
    def over(self, test_file: str) -> Iterator[None]:
        self._test_file, self._watched, self._asserted_round = test_file, False, 0
        try:
            yield
        finally:
            self._test_file = None
            if sys.gettrace() == self._on_call:
                sys.settrace(None)

    def start(self) -> None:
        """A thread has one tracer, so this gives way to a debugger or to coverage."""
        if self._test_file is None or self._watched or sys.gettrace() is not None:
            return
        frames = []
        frame: FrameType | None = sys._getframe()
        while frame:
            frames.append(frame)
            frame = frame.f_back
        # In another thread than the test's, its assertions would not be seen.
        if any(frame.f_code.co_name == "pytest_runtest_call" for frame in frames):
            self._watched = True
            for frame in frames:
                frame.f_trace = self._on_call(frame, "call", None)
            sys.settrace(self._on_call)

    def missed(self) -> bool:
        return self._watched and self._asserted_round != self._current_round()

    def _on_call(self, frame: FrameType, event: str, arg: object) -> Any:
        file = frame.f_code.co_filename
        module = frame.f_globals.get("__name__")
        foreign = file.startswith(_NOT_THE_USERS) or _INSTALLED.search(file) or module in _SUITES_HELPERS
        if foreign and file != self._test_file:
            return None
        lines = _checking_lines(file)
        checking = frame.f_lineno in lines

        # An assertion is counted as it is left, since it may do the reading itself.
        def on_line(frame: FrameType, event: str, arg: object) -> Any:
            nonlocal checking
            if checking:
                self._asserted_round = self._current_round()
            checking = frame.f_lineno in lines
            return on_line

        return on_line


def _called(node: ast.AST) -> str:
    return getattr(node.func, "attr", getattr(node.func, "id", "")) if isinstance(node, ast.Call) else ""


def _fails(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Raise) or (isinstance(statement, ast.Expr) and _called(statement.value) == "fail")


@functools.cache
def _checking_lines(file: str) -> frozenset[int]:
    """The lines of `assert`, of an `if` that guards a failure, and of calls like `assertEqual` and `check`."""
    try:
        tree = ast.parse("".join(linecache.getlines(file)))
    except (SyntaxError, ValueError):
        return frozenset()
    checks: list[ast.stmt | ast.expr] = []
    for node in ast.walk(tree):
        if isinstance(node, ast.If) and any(map(_fails, node.body + node.orelse)):
            checks.append(node.test)
        elif isinstance(node, ast.Assert) or (isinstance(node, ast.Call) and re.match("assert|check$", _called(node))):
            checks.append(node)
    return frozenset(line for node in checks for line in range(node.lineno, (node.end_lineno or node.lineno) + 1))
