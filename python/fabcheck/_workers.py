"""Starts pytest-xdist's workers as forks of a process that has imported pytest and its plugins.

A new interpreter spends most of a second on those imports, which is as long as many tests take. xdist still starts a
program for each worker: that is _delegate.py, which hands its streams and environment to a fork.
"""

from __future__ import annotations

import gc
import importlib
import marshal
import os
import select
import shlex
import signal
import socket
import struct
import sys
import threading
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any

import pytest

_PLUGINS = ("xdist.plugin", "xdist.looponfail", "pytest_html.plugin", "pytest_metadata.plugin")
_LIBRARIES = ("fabcheck._dealing", "fabcheck._plugin.session", "fabcheck._supplied", "retrying")
#: What pytest imports only once it runs.
_LATE = ("_pytest.junitxml", "_pytest.unittest", "_pytest.skipping", "_pytest.helpconfig", "email.parser", "pdb")
#: Python's 700 has a starting worker search for cycles hundreds of times, among objects that all stay.
_ALLOCATIONS_BETWEEN_COLLECTIONS = 100_000
#: pytest cannot rewrite the assertions of a plugin that is imported already, and these need no rewriting.
QUIET = "-Wignore:Module already imported so cannot be rewritten:pytest.PytestAssertRewriteWarning"


class Workers:
    """A pytest plugin. It must be made before any thread starts, and before the suite is imported."""

    def __init__(self) -> None:
        gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
        for module in _PLUGINS + _LIBRARIES + _LATE:
            with suppress(ImportError):
                importlib.import_module(module)
        # Otherwise each fork's first collection would copy every page.
        gc.freeze()
        self._address = f"fabcheck-{uuid.uuid4()}"
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(f"\0{self._address}")
            listener.listen()
            lifeline, held_until_exit = os.pipe()
            sys.stdout.flush()
            if os.fork():
                os.close(lifeline)
                return
            os.close(held_until_exit)
            delegate = _await_fork(listener, lifeline)
        _work(delegate)
        sys.exit()

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_setupnodes(self, specs: list[Any]) -> None:
        program = [sys.executable, "-I", "-S", str(Path(__file__).with_name("_delegate.py")), self._address]
        for spec in specs:
            if spec.popen and not spec.python:
                spec.python = shlex.join(program)


def _await_fork(listener: socket.socket, lifeline: int) -> socket.socket:
    """Forks for each delegate, and returns only in the forks. It ends when pytest's own process does."""
    handlers = {number: signal.signal(number, signal.SIG_IGN) for number in (signal.SIGINT, signal.SIGCHLD)}
    while lifeline not in select.select([listener.fileno(), lifeline], [], [])[0]:
        delegate = listener.accept()[0]
        # An abstract socket leaves no file, but has no permissions either.
        _, user, _ = struct.unpack("iII", delegate.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
        if user == os.geteuid() and not os.fork():
            os.close(lifeline)
            for number, handler in handlers.items():
                signal.signal(number, handler)
            return delegate
        delegate.close()
    os._exit(0)


def _work(delegate: socket.socket) -> None:
    """Does what `python -c CODE` would have done in the delegate's place."""
    for number, stream in enumerate(socket.recv_fds(delegate, 1, 3)[1]):
        os.dup2(stream, number)
        os.close(stream)
    code, folder, environment = marshal.load(delegate.makefile("rb"))
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    threading.Thread(target=_die_with, args=[delegate], daemon=True).start()
    exec(code, {"__name__": "__main__"})


def _die_with(delegate: socket.socket) -> None:
    """xdist kills a worker that does not end, and knows only the delegate."""
    with suppress(OSError):
        delegate.recv(1)
    os._exit(1)
