"""What became of a case."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from typing import Any, Generic, Literal, TypeVar
from unittest import SkipTest

from ._native import HarnessError

T = TypeVar("T")


class Failed(AssertionError):
    """A check did not hold."""


class Skipped(SkipTest):
    """A host lacks what the case needs. pytest and unittest take this for a skip."""


@dataclass(frozen=True)
class Sides(Generic[T]):
    server: T
    client: T


@dataclass(frozen=True)
class Result:
    """A case that ran. As text it is what `fabcheck run` would print."""

    verdict: Literal["pass", "fail", "skip", "error"]
    reason: str | None
    cause: str | None
    emulated: bool
    protocol: list[str]
    counters: Sides[dict[str, int]] = field(repr=False)
    results: list[dict[str, float]] = field(repr=False)
    logs: Sides[str] = field(repr=False)
    _sequence: str | None = field(repr=False)
    _summary: str = field(repr=False)

    @classmethod
    def _from_json(cls, text: str) -> Result:
        outcome: dict[str, Any] = json.loads(text)
        record = outcome["record"]
        return cls(
            **{key: record[key] for key in ("verdict", "reason", "emulated", "protocol", "results")},
            cause=record.get("cause"),
            counters=Sides(**record["counters"]),
            logs=Sides(**outcome["logs"]),
            _sequence=outcome["sequence"],
            _summary=outcome["summary"],
        )

    def __str__(self) -> str:
        return self._summary

    def sequence(self) -> str | None:
        """The packets as a diagram. Only the software device records them."""
        return self._sequence

    def _passed(self) -> Result:
        __tracebackhide__ = True
        if self.verdict == "skip":
            raise Skipped(self.reason or "")
        if self.verdict != "pass":
            raise (Failed if self.verdict == "fail" else HarnessError)(str(self))
        return self
