"""The fixtures of the suites' conftest.py, and the options that fill `cmdline_args`."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

import pytest

from .. import InputError

_OPTIONS: dict[str, dict[str, Any]] = {
    "provider": {"default": "efa", "help": "the libfabric provider (default: efa)"},
    "server_id": {"help": "the server's name or address"},
    "client_id": {"help": "the client's name or address"},
    "environments": {"help": "NAME=VALUE words for both sides"},
    "binpath": {"help": "the folder of the fabtests programs on the hosts"},
    "timeout": {"type": int, "default": 360, "help": "the seconds that a test may take"},
    "exclusion_list": {"help": "patterns of commands to skip, with commas between them"},
    "exclusion_file": {"help": "a file of such patterns, one a line"},
    "exclude_negative_tests": {"action": "store_true", "help": "skip the tests that are meant to fail"},
    "strict_fabtests_mode": {"action": "store_true", "help": "fail where a program reports ENODATA or ENOSYS"},
    "do_dmabuf_reg_for_hmem": {"action": "store_true", "help": "register device memory as a dma-buf"},
    "additional_server_arguments": {"help": "more arguments for the server"},
    "additional_client_arguments": {"help": "more arguments for the client"},
}


def add_options(parser: pytest.Parser) -> None:
    taken = vars(parser.parse_known_args([]))
    group = parser.getgroup("fabcheck")
    for name, settings in _OPTIONS.items():
        if name not in taken:
            group.addoption("--" + name.replace("_", "-"), **settings)


class CmdlineArgs:
    def __init__(self, option: Any) -> None:
        self.provider: str = option.provider
        self.server_id: str = option.server_id
        self.client_id: str = option.client_id
        self.environments: str | None = option.environments
        self.binpath: str | None = option.binpath
        self.timeout: float = option.timeout or _OPTIONS["timeout"]["default"]
        self.exclude_negative_tests: bool = option.exclude_negative_tests
        self.strict_fabtests_mode: bool = option.strict_fabtests_mode
        self.do_dmabuf_reg_for_hmem: bool = option.do_dmabuf_reg_for_hmem
        self.additional_server_arguments: str | None = option.additional_server_arguments
        self.additional_client_arguments: str | None = option.additional_client_arguments
        self.additional_server_environments: str | None = None
        self.additional_client_environments: str | None = None
        self._exclusions = _exclusions(option.exclusion_file, option.exclusion_list)

    def append_environ(self, environ: str) -> None:
        self.environments = _joined(self.environments, environ)

    def append_server_environ(self, environ: str) -> None:
        self.additional_server_environments = _joined(self.additional_server_environments, environ)

    def append_client_environ(self, environ: str) -> None:
        self.additional_client_environments = _joined(self.additional_client_environments, environ)

    def is_test_excluded(self, test_base_command: str, test_is_negative: bool = False) -> bool:
        negative = test_is_negative and self.exclude_negative_tests
        return negative or any(pattern.search(test_base_command) for pattern in self._exclusions)


def _exclusions(file: str | None, listed: str | None) -> list[re.Pattern[str]]:
    written = [("--exclusion-list", pattern) for pattern in (listed or "").split(",")]
    if file:
        try:
            text = Path(file).read_text(encoding="utf-8-sig")
        except UnicodeError as error:
            raise InputError(f"{file}: {error}\n  Save it as UTF-8.") from None
        except OSError as error:
            raise InputError(f"{file}: {error}") from None
        written += [(f"{file}:{number}", line.strip()) for number, line in enumerate(text.splitlines(), 1)]
    patterns = []
    for place, pattern in written:
        try:
            patterns += [re.compile(pattern)] if pattern and not pattern.startswith("#") else []
        except re.error as error:
            raise InputError(f"{place}: `{pattern}` is not a regular expression: {error}") from None
    return patterns


def _joined(old: str | None, new: str) -> str:
    return f"{old} {new}" if old else new


@pytest.fixture
def cmdline_args(pytestconfig: pytest.Config) -> CmdlineArgs:
    """The run's options, as libfabric's suites have them."""
    return CmdlineArgs(pytestconfig.option)


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    """A kind of memory that a host lacks skips its test when that runs."""
    if (marker := metafunc.definition.get_closest_marker("memory_type")) and "memory_type" in metafunc.fixturenames:
        metafunc.parametrize("memory_type", marker.args[0])


def _choice(name: str, *values: str) -> Any:
    """A fixture that runs its tests once with each value."""

    def choose(request: pytest.FixtureRequest) -> Any:
        return request.param

    return pytest.fixture(choose, name=name, params=values)


completion_semantic = _choice("completion_semantic", "transmit_complete", "delivery_complete")
completion_type = _choice("completion_type", "queue", "counter")
datacheck_type = _choice("datacheck_type", "with_datacheck", "wout_datacheck")
prefix_type = _choice("prefix_type", "with_prefix", "wout_prefix")
