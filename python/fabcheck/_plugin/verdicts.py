"""Changes to a test's report, where the engine knows more than the test."""

from __future__ import annotations

import pytest

from .summary import skip_reason


def fail(report: pytest.TestReport | pytest.CollectReport, reason: str) -> None:
    """Whatever the outcome was, an expected failure included."""
    report.longrepr = f"{reason}\n\n{report.longreprtext}" if report.failed else reason
    report.outcome = "failed"
    vars(report).pop("wasxfail", None)


def forbid_skip(report: pytest.TestReport | pytest.CollectReport) -> None:
    if (reason := skip_reason(report)) is not None:
        fail(report, f"skips are forbidden in this run: {reason}")


def attach(report: pytest.TestReport, sections: list[tuple[str, str]]) -> None:
    """They go into the failure itself, because JUnit XML leaves out a report's other sections."""
    for title, text in sections:
        if add := getattr(report.longrepr, "addsection", None):
            add(title, text.rstrip())
        else:
            report.longrepr = f"{report.longreprtext}\n--- {title} ---\n{text}"
