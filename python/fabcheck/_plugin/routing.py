"""Brings the ssh calls of a suite to the engine.

The calls themselves arrive through an `ssh` on PATH: see crates/python/src/broker. No hook tells which call is a
server, and tests start theirs from any module. So until the session ends, `Router` wraps the suite's
`populate_command`, which builds the commands, and `Popen.__init__`, which starts them. What does not call ssh is
passed on unchanged.
"""

from __future__ import annotations

import functools
import os
import re
import shutil
import subprocess
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import pytest

from .. import Site, _native
from .suite_patches import SuitePatches, caller_fails_as_one

_WORKER = "PYTEST_XDIST_WORKER"
_REDIRECTIONS = re.compile(r"(\s*\d?>(&\d|>?\s*[^\s;&|<>]+))*\s*")
_CALLS_SSH = re.compile(r"(^|[\s;&|(])ssh\s")
#: Ample for a shim to exit once its program has.
_EXIT_LIMIT_S = 5


class Router:
    def __init__(self, site: Site, among_workers: bool) -> None:
        self._broker = _native.Broker(site._native, shutil.which("ssh"), among_workers)
        self._pid = os.getpid()
        self._patches = pytest.MonkeyPatch()
        self._adapted: list[object] = []
        self._suite = SuitePatches(self._patches, self._await_server)
        #: A group is a server and its clients. It is known by the server's place in this list.
        self._servers: list[str] = []
        self._latest_built = 0
        self._clients: dict[str, set[int]] = {}
        self._started: list[int] = []
        self._starting: tuple[int, subprocess.Popen[Any]] | None = None

    def __enter__(self) -> Router:
        self._patches.setenv("PATH", self._broker.dir() + os.pathsep + os.environ.get("PATH", os.defpath))
        self._wrap(subprocess.Popen, "__init__", self._popen)
        return self

    def __exit__(self, *exception: object) -> None:
        self._patches.undo()
        self._broker.close()

    def wrap_populate_command(self, arguments_class: type) -> None:
        """The suite's CmdlineArgs builds every command, and is told which side it is for."""
        if hasattr(arguments_class, "populate_command") and arguments_class not in self._adapted:
            self._adapted.append(arguments_class)
            self._wrap(arguments_class, "populate_command", self._populate)

    def judge(self, test_has_ended: bool) -> None:
        """Has the engine judge each server and its clients that have ended. At the end of a test, all are ended."""
        self._broker.judge(test_has_ended)
        if test_has_ended:
            self._servers, self._clients, self._started, self._starting = [], {}, [], None
            self._suite.allows_retries = False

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
        self._suite.apply()
        self._broker.lease_for(line)
        role = self._role(line) if named.get("shell") and isinstance(args, str) else None
        if role is None:
            return original(process, args, *rest, **named)

        command, is_server, group = role
        self._await_server()
        call = self._broker.announce(command, is_server, group, caller_fails_as_one())
        if call is not None:
            # With no shell in between, terminate() reaches the shim, and so the program.
            replace_shell = "exec " if _REDIRECTIONS.fullmatch(line, len(command)) else ""
            args = f"export {_native.CALL_VARIABLE}={call}; {replace_shell}{line}"
        original(process, args, *rest, **named)
        if is_server and call is not None:
            self._started.append(group)
            self._starting = call, process

    def _await_server(self) -> bool:
        """False if no server is starting."""
        if self._starting is None or os.getpid() != self._pid:
            return False
        (call, process), self._starting = self._starting, None
        state = self._broker.await_server(call)
        if state == "assumed":
            self._suite.allows_retries = True
        elif state == "ended":
            # The suite is about to poll() it, and must find what it would have after its pause.
            with suppress(subprocess.TimeoutExpired):
                process.wait(_EXIT_LIMIT_S)
        return True
