"""The hooks of a run that has asked for fabcheck.

Each test is one scope of the site, within which the engine holds its hosts and keeps a journal. `routing` brings the
suite's ssh calls to the engine, and `verdicts` changes a report where the journal shows more than the test saw.
"""

from __future__ import annotations

import time
from collections.abc import Generator
from contextlib import ExitStack
from functools import cached_property
from typing import Any

import pytest

from .. import HarnessError, Host, InputError, Site, _native
from . import hosts, verdicts
from .assertions import AssertionWatch
from .lost_tests import LostTestGuard
from .routing import Router
from .summary import NOTE, Summary

#: The plugin that gives `cmdline_args` to a project without libfabric's conftest.py.
SUPPLIED_ARGUMENTS = "fabcheck-arguments"
_EMULATED = "the hosts' EFA devices are emulated"


class Plugin:
    def __init__(self, config: pytest.Config, routes_ssh: bool) -> None:
        self._config = config
        self._option = config.option
        self._routes_ssh = routes_ssh
        self._cleanup = ExitStack()
        self._router: Router | None = None
        #: The server and the client, once they are connected.
        self._hosts: list[Host] = []
        self._notes_on_every_test: list[tuple[str, str | None]] = []
        self._item: pytest.Item | None = None
        self._tracer_displaced = False
        config.add_cleanup(self._cleanup.close)
        config.pluginmanager.register(Summary())

    @cached_property
    def site(self) -> Site:
        from_controller = getattr(self._config, "workerinput", {}).get("fabcheck", {})
        return self._cleanup.enter_context(hosts.open_site(self._option, from_controller))

    @property
    def _suites_provider(self) -> str | None:
        """None with the supplied helpers. Their tests are cases, each of which checks its own hosts."""
        is_own = self._routes_ssh and not self._config.pluginmanager.has_plugin(SUPPLIED_ARGUMENTS)
        return getattr(self._option, "provider", None) if is_own else None

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self) -> None:
        """A host that cannot be reached, or a bad variable, is reported once, and not by every test."""
        is_worker = hasattr(self._config, "workerinput")
        try:
            pair = hosts.choose_pair(self.site, self._option)
            if self._config.pluginmanager.has_plugin("dsession"):
                # Raises now if workers could not share these hosts.
                self.site._native.file_for_workers()
                self._config.pluginmanager.register(LostTestGuard())
            else:
                self._router = self._cleanup.enter_context(Router(self.site, is_worker))
            if not is_worker and not self._option.collectonly:
                self._connect(pair)
        except InputError as error:
            raise pytest.UsageError(f"fabcheck: {error}") from None
        except HarnessError as error:
            pytest.exit(f"fabcheck: {error}", returncode=pytest.ExitCode.INTERNAL_ERROR)

    def _connect(self, pair: list[Host]) -> None:
        notes = hosts.check_options(pair, self._option, self._suites_provider)
        self._notes_on_every_test = [(note, "variables") for note in notes]
        self._notes_on_every_test += [(_EMULATED, None)] * any(host.emulated for host in pair)
        self._hosts = pair

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput["fabcheck"] = {"hosts": self.site._native.file_for_workers()}

    def pytest_report_header(self) -> list[str]:
        pair = " <- ".join(host.name for host in self._hosts)
        return [f"fabcheck: {'; '.join([pair, *(note for note, _ in self._notes_on_every_test)])}"] * bool(pair)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_fixture_setup(self, fixturedef: pytest.FixtureDef[Any]) -> Generator[None, Any, None]:
        outcome = yield
        if self._router and fixturedef.argname == "cmdline_args" and outcome.excinfo is None:
            self._router.wrap_populate_command(type(outcome.get_result()))

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        __tracebackhide__ = True
        fixtures = getattr(item, "fixturenames", ())
        if not self._routes_ssh and "fabcheck_site" not in fixtures:
            return
        if any(marker.args for marker in item.iter_markers("fabcheck")):
            raise InputError('the fabcheck marker takes only keywords\n  Write it like fabcheck(protocol="eager").')
        if not self._hosts and (self._routes_ssh or self.site.pairs):
            self._connect(hosts.choose_pair(self.site, self._option))
        self._item = item
        for note in self._notes_on_every_test:
            self.note(*note)
        on_efa = getattr(self._option, "provider", None) == "efa"
        self.site._native.enter([host.name for host in self._hosts], on_efa)
        if self._suites_provider and "cmdline_args" in fixtures:
            hosts.skip_unless_runnable(item, self._hosts)
        if item.get_closest_marker("serial"):
            self.site._native.hold_alone()

    def note(self, text: str, topic: str | None = None) -> None:
        """Tells the reader of the summary, and of the running test's JUnit entry."""
        note = (f"{NOTE}-{topic}" if topic else NOTE, text)
        if self._item and note not in self._item.user_properties:
            self._item.user_properties.append(note)

    def _suggest_cure(self, report: pytest.TestReport) -> None:
        """As a note, since the suites are usually run without tracebacks."""
        said = "\n".join([report.longreprtext, *(text for _, text in report.sections)])
        if cure := _native.cure(said, getattr(self._option, "provider", None) == "efa"):
            self.note(cure, "cure")

    def apply_markers(self, item: pytest.Item) -> None:
        """Not at the start of the set-up, where a wider fixture's cases would get one test's keys."""
        keys: dict[str, Any] = {"name": item.name}
        for marker in reversed(list(item.iter_markers("fabcheck"))):
            keys.update(marker.kwargs)
        self.site._defaults = keys

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        if item is not self._item:
            yield
            return
        self.apply_markers(item)
        self.site._native.forget_reads()
        with AssertionWatch(str(item.path), self.site._native.assertion_evaluated) as watch:
            yield
        self._tracer_displaced = watch.displaced

    @pytest.hookimpl(hookwrapper=True)
    def pytest_make_collect_report(self) -> Generator[None, Any, None]:
        report: pytest.CollectReport = (yield).get_result()
        if self._option.fabcheck_no_skips:
            verdicts.forbid_skip(report)

    # As the outermost wrapper, it sees the report after `xfail` has had its say.
    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: pytest.Item, call: pytest.CallInfo[None]) -> Generator[None, Any, None]:
        if item is not self._item:
            yield
            return
        site, began = self.site._native, time.monotonic()
        if self._router:
            self._router.judge(test_has_ended=call.when == "teardown")
        for topic, text in site.take_notes():
            self.note(text, topic)
        report: pytest.TestReport = (yield).get_result()
        if call.when == "call":
            verdicts.judge_reads(report, site, self._option.fabcheck_strict, self._tracer_displaced)
        if hasattr(report, "wasxfail") and call.excinfo and call.excinfo.errisinstance(HarnessError):
            verdicts.fail(report, f"fabcheck could not tell: {call.excinfo.value}")
        verdicts.overrule(item, report, site)
        if self._option.fabcheck_no_skips:
            verdicts.forbid_skip(report)
        if call.when == "call" and report.failed:
            verdicts.attach(report, site.failure_sections())
            self._suggest_cure(report)
        verdicts.mask_secrets(report, site.scrub)
        if call.when == "teardown":
            site.leave()
            self._item, self.site._defaults = None, {}
        report.duration += time.monotonic() - began
