"""The hosts that pytest's options select, and whether they can run a suite of libfabric's."""

from __future__ import annotations

import os
import shlex
from typing import Any

import pytest

from .. import Host, InputError, Site

DEFAULT_HOSTS = "hosts.yaml"
#: Every release of fabtests has it. The libfabric that it loads is taken for that of the whole suite.
_TYPICAL_PROGRAM = "fi_rdm"
#: The suites' markers for tests in device memory, and what each needs.
_MEMORY_MARKERS = {"cuda_memory": "cuda", "neuron_memory": "neuron"}


def open_site(option: Any, from_controller: dict[str, Any]) -> Site:
    """A worker takes its hosts from the controller, so that all share one lab."""
    env = {}
    for assignment in option.fabcheck_env:
        name, equals, env[name] = assignment.partition("=")
        if not equals:
            raise InputError(f"--fabcheck-env takes NAME=VALUE, not `{assignment}`")
    hosts, lab = option.fabcheck_hosts, option.fabcheck_lab
    if from_controller:
        hosts, lab = from_controller["hosts"], False
    elif not (hosts or lab or getattr(option, "server_id", None)) and os.path.exists(DEFAULT_HOSTS):
        hosts = DEFAULT_HOSTS
    return Site(hosts, lab=lab, env=env, libfabric=option.fabcheck_libfabric)


def choose_pair(site: Site, option: Any) -> list[Host]:
    """The server and the client. Their ids in `option` become addresses, since the suites give them to the peer."""
    given = getattr(option, "server_id", None), getattr(option, "client_id", None)
    if not all(given) and not site.pairs:
        raise InputError("no hosts\n  Give --server-id and --client-id, --fabcheck-hosts=FILE, or --fabcheck-lab.")
    pair = site.pair(*given)
    client = pair.server if not given[1] and getattr(option, "provider", None) in ("shm", "sm2") else pair.client
    for side, host, peer in (("server", pair.server, client), ("client", client, pair.server)):
        listed = host in site.hosts
        by_address = listed and site.host(host.fabric_address) == host
        setattr(option, f"{side}_id", host.fabric_address if by_address else host.name)
        if listed and not getattr(option, f"{side}_interface", None):
            address = host.fabric_address if option.collectonly else site._native.address_for(host.name, peer.name)
            setattr(option, f"{side}_interface", address)
    return [pair.server, client]


def variables(host: Host, *assignments: str | None) -> dict[str, str]:
    """The suites give these as a shell's assignments, so what needs expanding is for the host's shell."""

    def by_name(words: list[str]) -> dict[str, str]:
        return {name: value for name, _, value in (word.partition("=") for word in words) if name.isidentifier()}

    line = " ".join(filter(None, assignments))
    try:
        env = by_name([word for word in shlex.split(line) if "=" in word])
    except ValueError as error:
        raise InputError(f"the variables cannot be read: {error}") from None
    if env and set(line) & set("$~`"):
        # Only these variables: a failure shows the command's output, and the others may be secret.
        script = f"set -o pipefail; {line} /usr/bin/env -0 | grep -zE '^({'|'.join(env)})='"
        shell = host.run(["bash", "--norc", "-c", script])
        if shell.status != 0:
            raise InputError(f"{host.name} cannot set {', '.join(env)}: {shell.stderr.strip()}")
        env = by_name(shell.stdout.split("\0"))
    return env


def check_options(pair: list[Host], option: Any, provider: str | None) -> list[str]:
    """Refuses a variable that libfabric would misread, and returns notes on ignored ones and those of the login."""
    site = pair[0]._site._native
    server, client = (identity for _, _, identity in site.facts([host.name for host in pair]))
    if provider == "efa" and server == client and pair[0] != pair[1]:
        raise InputError(
            f"{pair[0].name} and {pair[1].name} are one machine, on which efa uses shared memory and not the device\n"
            "  If that is meant, give the same name for the server and the client."
        )
    program = os.path.join(getattr(option, "binpath", None) or "", _TYPICAL_PROGRAM)
    envs = {host.name: variables(host, getattr(option, "environments", None)) for host in pair}
    return [note for name, env in envs.items() for note in site.set_suite(name, program, provider, env)]


def skip_unless_runnable(item: pytest.Item, pair: list[Host]) -> None:
    """Skips or fails a suite's test that the hosts cannot run.

    The suite would take a missing provider for many unsupported tests, and pass with the few that need none. And a
    lab host has GPUs whether or not its libfabric can use them.
    """
    __tracebackhide__ = True
    memory = [needed for marker, needed in _MEMORY_MARKERS.items() if item.get_closest_marker(marker)]
    lacks = [host._site._native.suite_lack(host.name, memory if memory and host.emulated else []) for host in pair]
    for is_skip, reason in sorted(filter(None, lacks)):
        if is_skip:
            pytest.skip(reason)
        pytest.fail(reason, pytrace=False)
