"""Counters at one moment, and their change."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from . import _native
from ._case import Failed, Sides


class Snapshot(Mapping[str, int]):
    """One host's counters, summed over devices. Subtract an earlier one for the change."""

    def __init__(self, native: _native.Snapshot) -> None:
        self._native = native
        values = native.values()
        self._values, self._totals = Delta(values), values.totals()

    def __getitem__(self, name: str) -> int:
        # One that is there but has no number raises as it does in a change.
        return self._values[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._totals)

    def __len__(self) -> int:
        return len(self._totals)

    def __sub__(self, before: Snapshot) -> Delta:
        return Delta(self._native.since(before._native))

    def __repr__(self) -> str:
        return f"Snapshot({self._totals})"

    def device(self, name: str) -> Snapshot:
        """The counters of this device alone."""
        return Snapshot(self._native.device(name))


class Delta(Mapping[str, int]):
    """Each counter's change. An absent one raises KeyError, and one that was reset or is stale HarnessError."""

    def __init__(self, native: _native.Delta) -> None:
        self._native = native

    def __getitem__(self, name: str) -> int:
        change = self._native.get(name)
        if change is None:
            raise KeyError(name)
        return change

    def __iter__(self) -> Iterator[str]:
        return iter(self._native.names())

    def __len__(self) -> int:
        return len(self._native.names())

    def __repr__(self) -> str:
        return f"Delta({', '.join(' '.join(line.split()) for line in self._native.describe().splitlines())})"

    def _with_peer(self, peer: Delta) -> Delta:
        """Whether a host's counters are stale depends on what its peer did."""
        return Delta(self._native.with_peer(peer._native))


class Change:
    """What a `Pair.counting` block did to both hosts' counters. It is known once the block has ended."""

    def __init__(self) -> None:
        self._deltas: Sides[Delta] | None = None

    @property
    def server(self) -> Delta:
        return self._known().server

    @property
    def client(self) -> Delta:
        return self._known().client

    def check(self, assertion: str) -> None:
        """Raises Failed unless a suite's assertion, such as `server.rdma_read_wrs == 1`, holds."""
        __tracebackhide__ = True
        held, values = _native.check(assertion, self.server._native, self.client._native)
        if not held:
            raise (_native.HarnessError if held is None else Failed)(f"{assertion}\n  {values}")

    def _known(self) -> Sides[Delta]:
        if self._deltas is None:
            raise _native.InputError("the change is known only after the `with` block has ended")
        return self._deltas
