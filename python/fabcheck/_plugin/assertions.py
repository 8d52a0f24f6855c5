"""Sees the assertions that a test evaluates, so that one that reads counters and checks nothing cannot pass.

pytest's own hook for this needs an ini key and freshly compiled modules, and sees only `assert` in test files. So the
test's lines are traced instead.
"""

from __future__ import annotations

import ast
import functools
import linecache
import os
import re
import sys
import sysconfig
from collections.abc import Callable
from types import FrameType
from typing import Any

_NOT_THE_USERS = ("<", os.path.dirname(os.path.dirname(__file__)) + os.sep, sysconfig.get_path("stdlib") + os.sep)
_INSTALLED = re.compile(r"/(site|dist)-packages/")
#: Their assertions are on their own arguments, and on ssh.
_SUITES_HELPERS = ("common", "efa_common", "efa.efa_common")


class AssertionWatch:
    """Within its `with` block, calls `on_assertion` after each assertion that this thread evaluates.

    A thread has one tracer. If it is taken, as by coverage, that tracer goes on getting every event through this one.
    """

    def __init__(self, test_file: str, on_assertion: Callable[[], None]) -> None:
        self._test_file = test_file
        self._on_assertion = on_assertion
        self._previous: Any = sys.gettrace()
        #: Whether another tracer, such as a debugger's, took over within the block.
        self.displaced = False

    def __enter__(self) -> AssertionWatch:
        sys.settrace(self._on_call)
        return self

    def __exit__(self, *exception: object) -> None:
        self.displaced = sys.gettrace() != self._on_call
        if not self.displaced:
            sys.settrace(self._previous)

    def _on_call(self, frame: FrameType, event: str, arg: object) -> Any:
        chained = None
        if self._previous:
            chained = self._previous(frame, event, arg)
            # coverage's tracer installs itself whenever it is called.
            sys.settrace(self._on_call)
        file = frame.f_code.co_filename
        if file != self._test_file and not _is_the_users(file, frame.f_globals.get("__name__")):
            return chained
        lines = _assertion_lines(file)
        within_assertion = False

        # An assertion is counted as it is left, since it may read the counters itself.
        def on_event(frame: FrameType, event: str, arg: object) -> Any:
            nonlocal chained, within_assertion
            chained = chained and (chained(frame, event, arg) or chained)
            if within_assertion:
                self._on_assertion()
            within_assertion = frame.f_lineno in lines
            return on_event

        return on_event


@functools.cache
def _is_the_users(file: str, module: str | None) -> bool:
    return not (file.startswith(_NOT_THE_USERS) or _INSTALLED.search(file) or module in _SUITES_HELPERS)


def _called(node: ast.AST) -> str:
    return getattr(node.func, "attr", getattr(node.func, "id", "")) if isinstance(node, ast.Call) else ""


def _fails(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Raise) or (isinstance(statement, ast.Expr) and _called(statement.value) == "fail")


def _only_guards_a_read(condition: ast.expr, none_test: type[ast.cmpop]) -> bool:
    """Whether it asks only if the read worked, as `assert value is not None` and `assert ssh.returncode == 0` do."""
    if isinstance(condition, ast.BoolOp):
        return all(_only_guards_a_read(each, none_test) for each in condition.values)
    if isinstance(condition, ast.Compare):
        against_none = ast.unparse(condition.comparators[0]) == "None"
        return (against_none and isinstance(condition.ops[0], none_test)) or _only_guards_a_read(
            condition.left, none_test
        )
    return isinstance(condition, ast.Attribute) and condition.attr == "returncode"


@functools.cache
def _assertion_lines(file: str) -> frozenset[int]:
    """The lines of `assert`, of an `if` that guards a failure, and of calls like `assertEqual` and `check`."""
    try:
        tree = ast.parse("".join(linecache.getlines(file)))
    except (SyntaxError, ValueError):
        return frozenset()
    found: list[ast.stmt | ast.expr] = []
    for node in ast.walk(tree):
        if isinstance(node, ast.If) and any(map(_fails, node.body + node.orelse)):
            found += [] if _only_guards_a_read(node.test, ast.Is) else [node.test]
        elif isinstance(node, ast.Assert):
            found += [] if _only_guards_a_read(node.test, ast.IsNot) else [node]
        elif isinstance(node, ast.Call) and re.match("assert|check$", _called(node)):
            found.append(node)
    return frozenset(line for node in found for line in range(node.lineno, (node.end_lineno or node.lineno) + 1))
