"""Changes to a test's report, where the engine knows more than the test."""

from __future__ import annotations

from collections.abc import Callable

import pytest

from .. import _native
from .summary import skip_reason

_EARLIER_DAMAGE = pytest.StashKey[str]()
_UNCHECKED = "the test read counters, and then evaluated no assertion"


def fail(report: pytest.TestReport | pytest.CollectReport, reason: str) -> None:
    """Whatever the outcome was, an expected failure included."""
    report.longrepr = f"{reason}\n\n{report.longreprtext}" if report.failed else reason
    report.outcome = "failed"
    vars(report).pop("wasxfail", None)


def _skip(report: pytest.TestReport, reason: str) -> None:
    report.outcome = "skipped"
    report.longrepr = (report.location[0], (report.location[1] or 0) + 1, reason)
    vars(report).pop("wasxfail", None)


def forbid_skip(report: pytest.TestReport | pytest.CollectReport) -> None:
    if (reason := skip_reason(report)) is not None:
        fail(report, f"skips are forbidden in this run: {reason}")


def overrule(item: pytest.Item, report: pytest.TestReport, site: _native.Site) -> None:
    """Applies what the engine has found. `Finding` in crates/python/src/journal.rs says what each kind overrules."""
    reasons = [f"fabcheck could not tell: {doubt}" for doubt in site.take_findings("could-not-tell")]
    damage = site.take_findings("failure")
    if damage or not report.passed:
        damage += site.take_findings("damage")
    if (skipped_for := skip_reason(report)) is not None:
        reasons += site.take_findings("no-skip")
        # The suites give no more reason than the errno.
        if skipped_for in ("ENODATA", "ENOSYS") and (said := site.take_findings("unsupported")):
            _skip(report, f"{skipped_for}: {said[-1]}")
    if damage:
        item.stash[_EARLIER_DAMAGE] = damage[0]
    elif _EARLIER_DAMAGE in item.stash and report.when != "teardown" and (report.when == "call" or report.skipped):
        reasons.append(f"a rerun does not make up for an earlier try, in which {item.stash[_EARLIER_DAMAGE]}")
    if damage or reasons:
        fail(report, "\n".join(dict.fromkeys(damage + reasons)))


def judge_reads(report: pytest.TestReport, site: _native.Site, strict: bool, tracer_displaced: bool) -> None:
    """A test must check the counters that it reads, and may skip only for those that its host is not meant to have."""
    unchecked = site.judge_reads() and report.passed
    if not unchecked and skip_reason(report) is None:
        return
    is_skip, lack = site.why_counters_cannot_move() or (False, None)
    if lack and not is_skip:
        fail(report, lack)
    elif unchecked and lack:
        (fail if strict else _skip)(report, f"{_UNCHECKED}: {lack}")
    elif unchecked and tracer_displaced:
        fail(report, f"{_UNCHECKED} that could be seen, since a debugger or another tracer took over")
    elif unchecked:
        fail(report, f"{_UNCHECKED}, so it has shown nothing. Did it return early?")


def attach(report: pytest.TestReport, sections: list[tuple[str, str]]) -> None:
    """They go into the failure itself, because JUnit XML leaves out a report's other sections."""
    for title, text in sections:
        if add := getattr(report.longrepr, "addsection", None):
            add(title, text.rstrip())
        else:
            report.longrepr = f"{report.longreprtext}\n--- {title} ---\n{text}"


def mask_secrets(report: pytest.TestReport, scrub: Callable[[str], str]) -> None:
    """The suites print each command with its variables, and the reports keep that."""
    report.sections = [(title, scrub(text)) for title, text in report.sections]
    if isinstance(report.longrepr, tuple):
        report.longrepr = (*report.longrepr[:2], scrub(report.longrepr[2]))
    elif report.longrepr and (text := scrub(report.longreprtext)) != report.longreprtext:
        report.longrepr = text
