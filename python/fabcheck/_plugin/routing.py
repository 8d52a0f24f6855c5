"""Brings the ssh calls of a suite to the engine.

The calls themselves arrive through an `ssh` on PATH: see crates/python/src/broker. The suites have no hook that tells
which call is a server, and sleep before each client. So `Router` wraps the suite's `populate_command`, which builds
the commands, `Popen`, which starts them, and that one `sleep`, until the session ends.
"""

from __future__ import annotations

import functools
import os
import re
import shutil
import subprocess
import sys
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from types import CodeType
from typing import Any

import pytest

from .. import Site, _native

_WORKER = "PYTEST_XDIST_WORKER"
_REDIRECTIONS = re.compile(r"(\s*\d?>(&\d|>?\s*[^\s;&|<>]+))*\s*")
_CALLS_SSH = re.compile(r"(^|[\s;&|(])ssh\s")
#: The pause that the suites make between a server and its client.
_SUITES_PAUSE_S = 1
#: Ample for a shim to exit once its program has.
_EXIT_LIMIT_S = 5


def _is_never_ssh_fault(*arguments: object) -> bool:
    return False


class Router:
    def __init__(self, site: Site, among_workers: bool) -> None:
        self._broker = _native.Broker(site._native, shutil.which("ssh"), among_workers)
        self._pid = os.getpid()
        self._patches = pytest.MonkeyPatch()
        self._adapted: list[object] = []
        self._real_sleep = time.sleep
        #: A group is a server and its clients. It is known by the server's place in this list.
        self._servers: list[str] = []
        self._latest_built = 0
        self._clients: dict[str, set[int]] = {}
        self._started: list[int] = []
        #: The suite's has_ssh_connection_err_msg, with its own code.
        self._detector: tuple[Any, CodeType] | None = None
        self._starting: tuple[int, subprocess.Popen[Any]] | None = None

    def __enter__(self) -> Router:
        self._patches.setenv("PATH", self._broker.dir() + os.pathsep + os.environ.get("PATH", os.defpath))
        self._patches.setattr(time, "sleep", self._sleep)
        self._wrap(subprocess.Popen, "__init__", self._popen)
        return self

    def __exit__(self, *exception: object) -> None:
        self._patches.undo()
        self._broker.close()

    def follow(self, arguments_class: type) -> None:
        """The suite's CmdlineArgs builds every command, and is told which side it is for."""
        if hasattr(arguments_class, "populate_command") and arguments_class not in self._adapted:
            self._adapted.append(arguments_class)
            self._wrap(arguments_class, "populate_command", self._populate)

    def judge(self, test_has_ended: bool) -> None:
        """Has the engine judge each server and its clients that have ended. At the end of a test, all are ended."""
        self._broker.judge(test_has_ended)
        if test_has_ended:
            self._servers, self._clients, self._started, self._starting = [], {}, [], None
            self._let_suite_retry(False)

    def _wrap(self, owner: object, name: str, wrapper: Callable[..., Any]) -> None:
        original = getattr(owner, name)

        @functools.wraps(original)
        def wrapped(*args: Any, **kwargs: Any) -> Any:
            return wrapper(original, *args, **kwargs)

        self._patches.setattr(owner, name, wrapped)

    def _populate(
        self,
        original: Callable[..., str],
        arguments: object,
        base_command: str,
        host_type: str,
        *rest: Any,
        **named: Any,
    ) -> str:
        # The suite refuses workers without -b, and numbers ports by worker. The engine picks them instead.
        with pytest.MonkeyPatch.context() as patch:
            patch.delenv(_WORKER, raising=False)
            command = original(arguments, base_command, host_type, *rest, **named)
        if host_type == "server":
            if command not in self._servers:
                self._servers.append(command)
            self._latest_built = self._servers.index(command)
        elif host_type == "client":
            self._clients.setdefault(command, set()).add(self._latest_built)
        return command

    def _role(self, line: str) -> tuple[str, bool, int] | None:
        """The command that `line` runs, whether it is a server, and its group."""
        built = [*self._servers, *self._clients]
        command = max((command for command in built if line.startswith(command)), key=len, default=None)
        if command is None:
            return None
        # On one host, the ranks of a multinode test are one command, and the first to start is the server.
        for group in reversed(self._started):
            if group in self._clients.get(command, ()):
                return command, False, group
        return (command, True, self._servers.index(command)) if command in self._servers else None

    def _popen(self, original: Callable[..., None], process: Any, args: Any, *rest: Any, **named: Any) -> None:
        line = " ".join(map(str, args)) if isinstance(args, (list, tuple)) else str(args)
        if os.getpid() != self._pid or not _CALLS_SSH.search(line):
            return original(process, args, *rest, **named)
        self._adapt_common()
        self._broker.admit(line)
        role = self._role(line) if named.get("shell") and isinstance(args, str) else None
        if role is None:
            return original(process, args, *rest, **named)

        command, is_server, group = role
        self._await_server()
        call = self._broker.announce(command, is_server, group, _caller_fails_as_one())
        if call is not None:
            # With no shell in between, terminate() reaches the shim, and so the program.
            replace_shell = "exec " if _REDIRECTIONS.fullmatch(line, len(command)) else ""
            args = f"export {_native.CALL_VARIABLE}={call}; {replace_shell}{line}"
        original(process, args, *rest, **named)
        if is_server and call is not None:
            self._started.append(group)
            self._starting = call, process

    def _adapt_common(self) -> None:
        """Some releases import common.py only inside their tests, so this is tried before each call."""
        common = sys.modules.get("common")
        if common is None or common in self._adapted:
            return
        self._adapted.append(common)
        if getattr(common, "sleep", None) is self._real_sleep:
            self._patches.setattr(common, "sleep", self._sleep)
        # It searches a test's own output for "Connection refused". The engine reports its faults apart from output.
        # The code is replaced, because other modules have imported the function by name.
        detector = getattr(common, "has_ssh_connection_err_msg", None)
        if detector is not None and getattr(detector, "__closure__", ()) is None:
            self._detector = detector, detector.__code__
            self._patches.setattr(detector, "__code__", _is_never_ssh_fault.__code__)

    def _let_suite_retry(self, allowed: bool) -> None:
        if self._detector:
            detector, own_code = self._detector
            detector.__code__ = own_code if allowed else _is_never_ssh_fault.__code__

    def _sleep(self, seconds: float) -> None:
        if self._starting and seconds == _SUITES_PAUSE_S and os.getpid() == self._pid:
            self._await_server()
        else:
            self._real_sleep(seconds)

    def _await_server(self) -> None:
        starting, self._starting = self._starting, None
        start = starting and self._broker.await_server(starting[0])
        if start == "assumed":
            # The client may come too early, and the suite then has to start it again.
            self._let_suite_retry(True)
        elif starting and start == "ended":
            # The suite is about to poll() it, and must find what it would have after its pause.
            with suppress(subprocess.TimeoutExpired):
                starting[1].wait(_EXIT_LIMIT_S)


def _caller_fails_as_one() -> bool:
    """Whether the caller is one of the suite's own test classes, and has failed as soon as one side has."""
    for frame, _ in traceback.walk_stack(sys._getframe()):
        if frame.f_globals.get("__name__") == "common" and frame.f_code.co_name == "run":
            test = frame.f_locals.get("self")
            sides = (getattr(test, f"_{side}_parameters", {}) for side in ("server", "client"))
            known = type(test).__name__ in ("ClientServerTest", "MultinodeTest")
            return known and not any(parameters.get("might_fail") for parameters in sides)
    return False
