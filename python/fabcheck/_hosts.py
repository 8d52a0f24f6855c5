"""Sites, hosts and pairs."""

from __future__ import annotations

import json
import os
import threading
import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from numbers import Number
from typing import Any

from . import _native
from ._case import Result, Sides
from ._counters import Change, Snapshot


def _text(value: object) -> str:
    """str() takes anything, and gives the repr of what has no text of its own."""
    has_text = isinstance(value, (Number, os.PathLike)) or type(value).__str__ is not object.__str__
    if not has_text or isinstance(value, (bytes, bytearray)):
        raise _native.InputError(f"{value!r} is not text, a number or a path")
    text = os.fsdecode(value) if isinstance(value, os.PathLike) else str(value)
    if "\0" in text:
        raise _native.InputError(f"{value!r} holds a NUL")
    return text


def _texts(env: Mapping[str, object] | None) -> dict[str, str]:
    return {name: _text(value) for name, value in (env or {}).items()}


def _close(native: _native.Site, owner_pid: int) -> None:
    # A forked child shares the parent's connections and lab, and must not end them.
    if os.getpid() == owner_pid:
        native.close()


class Site:
    """The hosts of a hosts file, or of a new lab. With neither, hosts are reached by their names.

    `env` is set for every program, and wins over a case's own. `libfabric` is the prefix or the build tree to use on
    every host. Closing the site ends all that it started.
    """

    def __init__(
        self,
        hosts: str | os.PathLike[str] | None = None,
        *,
        lab: bool = False,
        env: Mapping[str, object] | None = None,
        libfabric: str | os.PathLike[str] | None = None,
    ) -> None:
        self._native = _native.Site(hosts, lab, _texts(env), os.path.abspath(libfabric) if libfabric else None)
        #: Keys for every case, from the running test's markers.
        self._defaults: Mapping[str, Any] = {}
        #: The lease belongs to the whole site, so it does not keep the site's threads apart. These do, by host.
        self._thread_locks: dict[str, threading.RLock] = {}
        self._close = weakref.finalize(self, _close, self._native, os.getpid())

    def __enter__(self) -> Site:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._close()

    @property
    def hosts(self) -> list[Host]:
        return [self.host(name) for name in self._native.names()]

    @property
    def pairs(self) -> list[Pair]:
        return [self.pair(*names) for names in self._native.pairs()]

    def host(self, name: str) -> Host:
        """The host of this name or address. It is connected to on first use."""
        return Host(*self._native.resolve(name), self)

    def pair(self, server: str | None = None, client: str | None = None) -> Pair:
        """These two hosts. One that is left out is that of the site's first pair."""
        first = next(iter(self._native.pairs()), (None, None))
        server, client = server or first[0], client or first[1]
        if not server or not client:
            raise _native.InputError("no server and client are known\n  Name both, give a hosts file, or use the lab.")
        return Pair(self.host(server), self.host(client))


@dataclass(frozen=True)
class Finished:
    """A command that ran. `status` is minus the signal that killed it, or None if it timed out."""

    status: int | None
    stdout: str
    stderr: str
    seconds: float


@dataclass(frozen=True)
class Host:
    name: str
    fabric_address: str
    _site: Site = field(repr=False)

    @property
    def emulated(self) -> bool:
        """Whether its EFA device is the software one."""
        return self._site._native.facts([self.name])[0][0]

    @property
    def instance_type(self) -> str | None:
        return self._site._native.facts([self.name])[0][1]

    def run(
        self,
        argv: Sequence[str | int | os.PathLike[str]],
        *,
        env: Mapping[str, object] | None = None,
        stdin: bytes = b"",
        timeout_s: float | None = None,
    ) -> Finished:
        """Runs a program in the host's login environment. No shell reads `argv`."""
        if isinstance(argv, (str, bytes)):
            raise _native.InputError('a command is a list of words\n  For a shell line, write ["sh", "-c", LINE].')
        return Finished(*self._site._native.run(self.name, list(map(_text, argv)), _texts(env), stdin, timeout_s))

    def counters(self, *still: str) -> Snapshot:
        """The counters, past the kernel's cache, once those named in `still`, or else those of traffic, stand still."""
        return Snapshot(self._site._native.counters(self.name, list(still)))


@dataclass(frozen=True)
class Pair:
    server: Host
    client: Host

    def run(self, **case: Any) -> Result:
        """Runs a case, given by the keys that it has in a suite, with `asserts` for `assert`.

        Unless it passes, this raises Failed, Skipped or HarnessError.
        """
        __tracebackhide__ = True
        return self.attempt(**case)._passed()

    def attempt(self, **case: Any) -> Result:
        """Like `run`, but returns whatever the verdict is."""
        keys = {"name": "case", **self.server._site._defaults, **case}
        keys["assert"] = keys.pop("asserts", keys.get("assert", []))
        text = json.dumps(keys, default=_text)
        return Result._from_json(self.server._site._native.case(text, self.server.name, self.client.name))

    @contextmanager
    def counting(self) -> Iterator[Change]:
        """Holds both hosts for the block, and gives its change to their counters.

        What this site's other threads run meanwhile is part of the change. Their own blocks wait for this one.
        """
        site, names = self.server._site, [self.server.name, self.client.name]
        with ExitStack() as held:
            for identity in sorted({identity for _, _, identity in site._native.facts(names)}):
                held.enter_context(site._thread_locks.setdefault(identity, threading.RLock()))
            site._native.enter(names, False)
            held.callback(site._native.leave)
            change, before = Change(), Sides(self.server.counters(), self.client.counters())
            yield change
            server, client = self.server.counters() - before.server, self.client.counters() - before.client
            change._deltas = Sides(server._with_peer(client), client._with_peer(server))
