"""The pytest plugin's entry point: its options, marker and fixtures.

Every project in the environment loads this, so it does nothing more until it is asked to. Then `hooks.Plugin` takes
over, which is where to start reading.
"""

from __future__ import annotations

from collections.abc import Generator
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from .. import Pair, Site
    from .hooks import Plugin

_NAME = "fabcheck-hooks"
LIBFABRIC_HELP = "use the libfabric build with this prefix on the hosts, or in this build tree"
STRICT_HELP = "fail a test that reads counters and checks nothing, even where the device lacks what they count"


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("fabcheck").addoption
    add("--fabcheck", action="store_true", help="run the suite's ssh calls on fabcheck's engine")
    add("--fabcheck-hosts", metavar="FILE", help="the same, with the hosts of this file")
    add("--fabcheck-lab", action="store_true", help="the same, on a lab of emulated hosts")
    add(
        "--fabcheck-env",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="set a variable for every program on the hosts, over the test's own value",
    )
    add("--fabcheck-libfabric", metavar="PREFIX", help=LIBFABRIC_HELP)
    add("--fabcheck-strict", action="store_true", help=STRICT_HELP)
    add("--fabcheck-no-skips", action="store_true", help="fail a test that would be skipped")
    parser.addini("fabcheck", "as --fabcheck", type="bool", default=False)


def _asked(config: pytest.Config, options: Any) -> bool:
    chosen = (options.fabcheck, options.fabcheck_hosts, options.fabcheck_lab, options.fabcheck_env)
    more = (options.fabcheck_libfabric, options.fabcheck_strict, options.fabcheck_no_skips)
    return bool(any(chosen) or any(more) or config.getini("fabcheck"))


@pytest.hookimpl(hookwrapper=True)
def pytest_load_initial_conftests(early_config: pytest.Config, parser: pytest.Parser) -> Generator[None, None, None]:
    """Only once the project's conftest.py has added its options is it known which are missing."""
    if not _asked(early_config, early_config.known_args_namespace):
        yield
        return
    from .. import _supplied

    _supplied.offer_modules(early_config)
    yield
    _supplied.offer_arguments(early_config, parser)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "fabcheck(**keys): keys for each case that the test runs")
    if _asked(config, config.option):
        _start(config, routes_ssh=True)


def pytest_collection_finish(session: pytest.Session) -> None:
    """To use one of the fixtures is to ask for it, but not for the routing of ssh."""
    if any("fabcheck_site" in getattr(item, "fixturenames", ()) for item in session.items):
        _start(session.config, routes_ssh=False)


def _start(config: pytest.Config, routes_ssh: bool) -> Plugin:
    from .hooks import Plugin

    plugin: Plugin | None = config.pluginmanager.get_plugin(_NAME)  # type: ignore[assignment, unused-ignore]
    if plugin is None:
        plugin = Plugin(config, routes_ssh)
        config.pluginmanager.register(plugin, _NAME)
    return plugin


@pytest.fixture(scope="session")
def fabcheck_site(pytestconfig: pytest.Config) -> Site:
    """The hosts of this run."""
    return _start(pytestconfig, routes_ssh=False).site


@pytest.fixture
def fabcheck_pair(request: pytest.FixtureRequest, fabcheck_site: Site) -> Pair:
    """The server and client of this run. Its cases take the keys of the test's `fabcheck` markers."""
    _start(request.config, routes_ssh=False).apply_markers(request.node)
    option = request.config.option
    return fabcheck_site.pair(getattr(option, "server_id", None), getattr(option, "client_id", None))
