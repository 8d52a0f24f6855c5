"""A pytest plugin that gives each test to the first of pytest-xdist's workers that is free.

An xdist worker starts a test only once it has been sent the next, which then waits behind it however long that takes
and however idle the others are. So here a test is sent as an offer, to any number of workers, and a shared ledger
settles which of them runs it.
"""

from __future__ import annotations

import fcntl
import os
import tempfile
from collections.abc import Iterable, Iterator
from typing import Any

import pytest
from xdist.scheduler import LoadScheduling

_LEDGER = "fabcheck_ledger"


def pytest_configure(config: pytest.Config) -> None:
    if path := getattr(config, "workerinput", {}).get(_LEDGER):
        config.pluginmanager.register(_Worker(_Ledger(os.open(path, os.O_RDWR))))
    elif config.option.dist == "load" and not _has_own_scheduler(config):
        file = tempfile.TemporaryFile()  # noqa: SIM115
        config.add_cleanup(file.close)
        config.pluginmanager.register(_Controller(file.fileno()))


def _has_own_scheduler(config: pytest.Config) -> bool:
    return any(hook.plugin_name != "dsession" for hook in config.hook.pytest_xdist_make_scheduler.get_hookimpls())


class _Ledger:
    """A byte for each test: locked while a worker has reserved it, and set once it has begun.

    A worker that dies loses its lock, so that its replacement finds the test.
    """

    def __init__(self, fd: int) -> None:
        self._fd = fd

    def open_tests(self, start: int, stop: int) -> Iterator[int]:
        return (index for index in range(start, stop) if not self._has_begun(index))

    def reserve(self, index: int) -> bool:
        try:
            fcntl.lockf(self._fd, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, index)
        except (BlockingIOError, PermissionError):
            return False
        if begun := self._has_begun(index):
            fcntl.lockf(self._fd, fcntl.LOCK_UN, 1, index)
        return not begun

    def mark(self, index: int, begun: bool) -> None:
        os.pwrite(self._fd, bytes([begun]), index)
        fcntl.lockf(self._fd, fcntl.LOCK_UN, 1, index)

    def _has_begun(self, index: int) -> bool:
        return os.pread(self._fd, 1, index) == b"\1"


class _Controller:
    def __init__(self, fd: int) -> None:
        self._fd = fd

    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput[_LEDGER] = f"{os.path.realpath('/proc/self')}/fd/{self._fd}"

    def pytest_xdist_make_scheduler(self, config: pytest.Config, log: Any) -> LoadScheduling:
        return FirstFreeScheduling(config, log, _Ledger(self._fd))


class FirstFreeScheduling(LoadScheduling):
    """Offers each worker, in order and two at a time, every test that has not begun."""

    def __init__(self, config: pytest.Config, log: Any, ledger: _Ledger) -> None:
        super().__init__(config, log)
        self._ledger = ledger
        self._offers: dict[Any, Iterator[int]] = {}
        self._first_open = 0

    @property
    def tests_finished(self) -> bool:
        count = len(self.collection or ())
        self._first_open = next(self._ledger.open_tests(self._first_open, count), count)
        return self.collection_is_completed and self._first_open == count

    def schedule(self) -> None:
        if self.collection is None and self._check_nodes_have_same_collection():
            self.collection = next(iter(self.node2collection.values()))
        for node in self.nodes:
            self.check_schedule(node)

    def check_schedule(self, node: Any, duration: float = 0) -> None:
        if self.collection is None:
            return
        offers = self._offers.setdefault(node, self._ledger.open_tests(0, len(self.collection)))
        while len(self.node2pending[node]) < 2 and not node.shutting_down:
            if (index := next(offers, None)) is None:
                node.shutdown()
            else:
                self.node2pending[node].append(index)
                node.send_runtest_some([index])

    def mark_test_pending(self, item: str) -> None:
        """A plugin wants the test that a worker died in to run again. The replacement will be offered it."""
        self._first_open = 0
        self._ledger.mark((self.collection or []).index(item), begun=False)


class _Worker:
    def __init__(self, ledger: _Ledger) -> None:
        self._ledger = ledger
        self._items: list[pytest.Item] = []
        #: A plugin may have put one item in several places.
        self._places: dict[pytest.Item, list[int]] = {}
        self._latest = 0
        self._reserved: int | None = None

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> None:
        self._items = session.items
        for index, item in enumerate(session.items):
            self._places.setdefault(item, []).append(index)
        # Which fixtures end with a test depends on the next one, and pytest knows only the next offer.
        state: Any = session._setupstate
        tear_down = state.teardown_exact
        state.teardown_exact = lambda nextitem: tear_down(nextitem and self._still_needed(nextitem))

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> bool | None:
        """True passes the offer over."""
        if self._reserved is None:
            self._reserve_one_of(self._places[item])
        if self._reserved is None or self._items[self._reserved] is not item:
            return True
        self._latest, self._reserved = self._reserved, None
        self._ledger.mark(self._latest, begun=True)
        return None

    def _still_needed(self, offered: pytest.Item) -> object:
        """The node whose fixtures stay. A test that follows itself loses its own: pytest forgets their values."""
        ending, following = self._items[self._latest], self._reserve_from(offered)
        return ending.parent if following is ending else following

    def _reserve_from(self, offered: pytest.Item) -> pytest.Item | None:
        """An earlier test may be open again after a crash, but this worker would not be offered it."""
        if self._reserved is None:
            start = max(self._latest + 1, self._places[offered][0])
            self._reserve_one_of(self._ledger.open_tests(start, len(self._items)))
        return None if self._reserved is None else self._items[self._reserved]

    def _reserve_one_of(self, indices: Iterable[int]) -> None:
        self._reserved = next(filter(self._ledger.reserve, indices), None)
