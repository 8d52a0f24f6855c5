"""What the end of a run says, also under `-q`: why tests were skipped, and what they ran on."""

from __future__ import annotations

from collections import Counter
from typing import Any

import pytest

#: Properties whose name starts with this are notes for the reader. JUnit has them too.
NOTE = "fabcheck"


def skip_reason(report: pytest.TestReport | pytest.CollectReport) -> str | None:
    """None unless it is a skip. pytest calls an expected failure skipped too."""
    if not report.skipped or hasattr(report, "wasxfail"):
        return None
    reason = report.longrepr[2] if isinstance(report.longrepr, tuple) else report.longreprtext
    return reason.removeprefix("Skipped: ")


class Summary:
    """It sees only reports, so it works alike with and without workers."""

    def __init__(self) -> None:
        self._skips: Counter[str] = Counter()
        self._notes: dict[str, None] = {}

    def pytest_collectreport(self, report: pytest.TestReport | pytest.CollectReport) -> None:
        if (reason := skip_reason(report)) is not None:
            self._skips[reason] += 1

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self.pytest_collectreport(report)
        self._notes.update({str(text): None for name, text in report.user_properties if name.startswith(NOTE)})

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        for reason, count in self._skips.most_common():
            terminalreporter.line(f"fabcheck: {count} skipped: {reason}", yellow=True)
        for note in self._notes:
            terminalreporter.line(f"fabcheck: {note}")
