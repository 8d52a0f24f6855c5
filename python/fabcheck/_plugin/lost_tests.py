"""Keeps a run with workers from being green unless every test has reported.

pytest-xdist drops a worker that meets an internal error, with the test that it was in. If the other workers have
nothing left to do, it then ends as if all had passed.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import pytest


class LostTestGuard:
    def __init__(self) -> None:
        self._collected: dict[str, None] = {}
        self._finished: set[str] = set()
        self._erred = False
        self._lost: list[str] = []

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, ids: Sequence[str]) -> None:
        self._collected.update(dict.fromkeys(ids))

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.when == "teardown":
            self._finished.add(report.nodeid)

    def pytest_internalerror(self) -> None:
        self._erred = True

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if session.exitstatus == pytest.ExitCode.OK:
            self._lost = [nodeid for nodeid in self._collected if nodeid not in self._finished]
            if self._lost or self._erred:
                session.exitstatus = pytest.ExitCode.INTERNAL_ERROR

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._lost:
            terminalreporter.section("fabcheck could not tell: no worker finished these tests", red=True)
            for nodeid in self._lost:
                terminalreporter.line(nodeid)
