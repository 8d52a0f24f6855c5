"""The hooks of a run that has asked for fabcheck: its site, each test's hold on the hosts, and its reports."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Generator
from contextlib import ExitStack
from functools import cached_property
from typing import Any

import pytest

from .. import HarnessError, InputError, Site
from . import verdicts
from .assertions import AssertionWatch
from .lost_tests import LostTestGuard
from .routing import Router
from .summary import NOTE, Summary

DEFAULT_HOSTS = "hosts.yaml"
UNCHECKED = ("unchecked", "read counters, and passed without evaluating an assertion on them")
EMULATED = "the hosts' EFA devices are emulated"


class Plugin:
    def __init__(self, config: pytest.Config, routes_ssh: bool) -> None:
        self._config = config
        self._routes_ssh = routes_ssh
        self._from_controller: dict[str, Any] = getattr(config, "workerinput", {}).get("fabcheck", {})
        self._for_workers: dict[str, Any] = {}
        self._cleanup = ExitStack()
        self._router: Router | None = None
        self._watch = AssertionWatch(lambda: self.site._native.round())
        self._names: list[str] = []
        self._emulated: bool = self._from_controller.get("emulated", False)
        self._unchecked: list[str] = []
        self._item: pytest.Item | None = None
        config.add_cleanup(self._cleanup.close)
        config.pluginmanager.register(Summary())

    @cached_property
    def site(self) -> Site:
        option = self._config.option
        env = {}
        for assignment in option.fabcheck_env:
            name, equals, env[name] = assignment.partition("=")
            if not equals:
                raise InputError(f"--fabcheck-env takes NAME=VALUE, not `{assignment}`")
        hosts, lab = option.fabcheck_hosts, option.fabcheck_lab
        if self._from_controller:
            hosts, lab = self._from_controller["hosts"], False
        elif not (hosts or lab or getattr(option, "server_id", None)) and os.path.exists(DEFAULT_HOSTS):
            hosts = DEFAULT_HOSTS
        site = self._cleanup.enter_context(Site(hosts, lab=lab, env=env))
        site._on_counters = self._watch.start
        return site

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self) -> None:
        try:
            self._choose_hosts()
            if self._config.pluginmanager.has_plugin("dsession"):
                turns = os.path.join(
                    self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="fabcheck-")), "turns"
                )
                self._for_workers = {"hosts": self.site._native.file(), "turns": turns}
                self._config.pluginmanager.register(LostTestGuard())
            else:
                self._router = self._cleanup.enter_context(
                    Router(self.site, self._from_controller.get("turns"), self._watch.start)
                )
            # A host that cannot be reached is said once, and not by every test.
            if not self._from_controller and not self._config.option.collectonly:
                self._connect()
        except InputError as error:
            raise pytest.UsageError(f"fabcheck: {error}") from None
        except HarnessError as error:
            pytest.exit(f"fabcheck: {error}", returncode=pytest.ExitCode.INTERNAL_ERROR)

    def _connect(self) -> None:
        self._emulated = any(emulated for emulated, _ in self.site._native.facts(self._names))

    def _choose_hosts(self) -> None:
        """The suites give a host's id to its peer as an address, which a name in a hosts file need not be."""
        option = self._config.option
        given = getattr(option, "server_id", None), getattr(option, "client_id", None)
        if not all(given) and not self.site.pairs:
            raise InputError("no hosts\n  Give --server-id and --client-id, --fabcheck-hosts=FILE, or --fabcheck-lab.")
        pair = self.site.pair(*given)
        client = pair.server if not given[1] and getattr(option, "provider", None) in ("shm", "sm2") else pair.client
        for side, host in (("server", pair.server), ("client", client)):
            listed = host in self.site.hosts
            by_address = listed and self.site.host(host.fabric_address) == host
            setattr(option, f"{side}_id", host.fabric_address if by_address else host.name)
            if listed and not getattr(option, f"{side}_interface", None):
                setattr(option, f"{side}_interface", host.fabric_address)
            self._names.append(host.name)

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput["fabcheck"] = {**self._for_workers, "emulated": self._emulated}

    def pytest_report_header(self) -> str:
        return f"fabcheck: {' <- '.join(self._names)}{f'; {EMULATED}' if self._emulated else ''}"

    @pytest.hookimpl(hookwrapper=True)
    def pytest_fixture_setup(self, fixturedef: pytest.FixtureDef[Any]) -> Generator[None, Any, None]:
        outcome = yield
        if self._router and fixturedef.argname == "cmdline_args" and outcome.excinfo is None:
            self._router.follow(type(outcome.get_result()))

    def _concerns(self, item: pytest.Item) -> bool:
        return self._routes_ssh or "fabcheck_site" in getattr(item, "fixturenames", ())

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        if not self._concerns(item):
            return
        self._item = item
        if any(marker.args for marker in item.iter_markers("fabcheck")):
            raise InputError('the fabcheck marker takes only keywords\n  Write it like fabcheck(protocol="eager").')
        if not self._names and self.site.pairs:
            self._choose_hosts()
            self._connect()
        if self._emulated:
            self.note(EMULATED)
        self.site._native.enter(self._names, getattr(self._config.option, "provider", None) == "efa")
        if item.get_closest_marker("serial"):
            self.site._native.hold_alone()

    def note(self, text: str, topic: str | None = None) -> None:
        """Tells the reader of the summary, and of the running test's JUnit entry."""
        note = (f"{NOTE}-{topic}" if topic else NOTE, text)
        if self._item and note not in self._item.user_properties:
            self._item.user_properties.append(note)

    def apply_markers(self, item: pytest.Item) -> None:
        """Not at the start of the set-up, where a wider fixture's cases would get one test's keys."""
        keys: dict[str, Any] = {"name": item.name}
        for marker in reversed(list(item.iter_markers("fabcheck"))):
            keys.update(marker.kwargs)
        self.site._defaults = keys

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        if self._concerns(item):
            self.apply_markers(item)
        with self._watch.over(str(item.path)):
            yield

    @pytest.hookimpl(hookwrapper=True)
    def pytest_make_collect_report(self) -> Generator[None, Any, None]:
        report: pytest.CollectReport = (yield).get_result()
        if self._config.option.fabcheck_no_skips:
            verdicts.forbid_skip(report)

    # As the outermost wrapper, it sees the report after `xfail` has had its say.
    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, Any, None]:
        report: pytest.TestReport = (yield).get_result()
        if self._config.option.fabcheck_no_skips:
            verdicts.forbid_skip(report)
        if not self._concerns(item) or "site" not in vars(self):
            return
        native = self.site._native
        # A suite takes a command that could not run for a missing feature, and would skip or pass.
        if faults := native.take_faults():
            verdicts.fail(report, "fabcheck could not tell: " + "\n".join(dict.fromkeys(faults)))
        if report.when == "call":
            if report.passed and self._watch.missed():
                item.user_properties.append(UNCHECKED)
                if self._config.option.fabcheck_strict:
                    verdicts.fail(report, f"the test {UNCHECKED[1]}")
            if report.failed:
                verdicts.attach(report, native.sections())
        if report.when == "teardown":
            if self._router:
                self._router.end_test()
            native.leave()
            self.site._defaults = {}

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        properties = [tuple(each) for each in report.user_properties]
        if report.when == "teardown" and UNCHECKED in properties:
            self._unchecked.append(report.nodeid)

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._unchecked:
            terminalreporter.section(UNCHECKED[1], yellow=True)
            for nodeid in self._unchecked:
                terminalreporter.line(nodeid)
            if not self._config.option.fabcheck_strict:
                terminalreporter.line("--fabcheck-strict makes this a failure.")
