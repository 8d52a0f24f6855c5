"""A miniature suite with the habits of libfabric's: a login for each command, and one port for all tests."""

import os
import shlex
from pathlib import Path

import pytest

OPTIONS = ["provider", "server-id", "client-id", "environments", "exclusion-file", "binpath"]


def pytest_addoption(parser):
    for name in OPTIONS:
        parser.addoption(f"--{name}")
    parser.addoption("--timeout", default=200)
    parser.addoption("--strict-fabtests-mode", action="store_true")
    parser.addoption("--oob-address-exchange", action="store_true")


class CmdlineArgs:
    ssh = "ssh -n -o BatchMode=yes"

    def __init__(self, option):
        vars(self).update(vars(option))

    def excludes(self, command):
        return self.exclusion_file and any(
            line in command for line in Path(self.exclusion_file).read_text().split("\n") if line
        )

    def populate_command(self, command, host_type, environment=""):
        assert self.oob_address_exchange or "PYTEST_XDIST_WORKER" not in os.environ
        host = self.server_id if host_type == "server" else self.client_id
        meet = ("-E" if self.oob_address_exchange else f"-s {host}") + f" {self.server_id}" * (host_type == "client")
        inner = f"{environment} {self.environments or ''} {self.binpath}/{command} -p {self.provider} {meet}"
        outer = f"timeout {self.timeout} /bin/bash --login -c {shlex.quote(inner)}"
        return f"{self.ssh} {host} {shlex.quote(outer)}"


@pytest.fixture
def cmdline_args(pytestconfig):
    return CmdlineArgs(pytestconfig.option)
