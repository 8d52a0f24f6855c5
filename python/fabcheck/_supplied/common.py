"""Is imported as `common`. Its tests become the engine's cases."""

from __future__ import annotations

import os
import shlex
from typing import Any

import pytest

from fabcheck import Failed, Host, Result
from fabcheck._plugin.hosts import variables
from fabcheck._supplied import plugin, site
from fabcheck._supplied.arguments import CmdlineArgs

#: The built-in workload for each program, where a lab host has no fabtests.
_WORKLOADS = {
    "fi_rdm_tagged_bw": "tagged-bw",
    "fi_efa_runt_read_no_handshake": "tagged-bw",
    "fi_rdm_bw": "msg-bw",
    "fi_rdm_tagged_pingpong": "latency",
    "fi_rma_bw -e rdm -o write": "write-bw",
    "fi_rma_bw -e rdm -o writedata": "writedata-bw",
    "fi_rma_bw -e rdm -o read": "read-bw",
}
#: Runs a program whose status does not count. A crash still does.
_MIGHT_FAIL = ["sh", "-c", '"$@"; status=$?; [ $status -le 128 ] || exit $status', "sh"]
_ITERATIONS = {"short": 5, "standard": None}


def _succeeds(host: Host, script: str, *arguments: str) -> bool:
    shell = ["bash", "--norc", "-c", script, "bash"]
    return host.run([*shell, *arguments], timeout_s=60).status == 0


def has_cuda(ip: str) -> bool:
    return _succeeds(site().host(ip), "nvidia-smi -L")


def has_neuron(ip: str) -> bool:
    return _succeeds(site().host(ip), "neuron-ls -j || /opt/aws/neuron/bin/neuron-ls -j")


def _lacks(arguments: CmdlineArgs, host: Host, program: str, env: dict[str, str]) -> str | None:
    """Only a lab host may lack fabtests, and only if the user has not said where it is."""
    __tracebackhide__ = True
    if host.run(["sh", "-c", 'command -v "$0"', program], env=env).status == 0:
        return None
    if arguments.binpath or not host.emulated:
        raise Failed(f"{host.name} has no {program}\n  Install fabtests there, or give its folder with --binpath.")
    return f"{host.name} has no {program}"


def _argv(arguments: CmdlineArgs, line: str) -> list[str]:
    program, *rest = shlex.split(line)
    return [os.path.join(arguments.binpath or "", program), *rest]


def _run(arguments: CmdlineArgs, server: str, client: str, timeout_s: float, **case: Any) -> Result:
    __tracebackhide__ = True
    result = site().pair(server, client).attempt(provider=arguments.provider, timeout=f"{timeout_s}s", **case)
    # A skip before any program ran is for a capability that is missing, which strict mode leaves alone.
    if result.verdict == "skip" and arguments.strict_fabtests_mode and result.cause == "unsupported":
        raise Failed(result.reason)
    if result.verdict == "skip":
        pytest.skip(result.reason or "")
    print(result)
    return result._passed()


class UnitTest:
    """One fabtests program on the server."""

    def __init__(
        self,
        cmdline_args: CmdlineArgs,
        base_command: str,
        is_negative: bool = False,
        failing_warn_msgs: str | list[str] | None = None,
    ) -> None:
        self._arguments, self._command, self._is_negative = cmdline_args, base_command, is_negative
        self._warnings = [failing_warn_msgs] if isinstance(failing_warn_msgs, str) else failing_warn_msgs or []

    def run(self) -> None:
        __tracebackhide__ = True
        arguments, server = self._arguments, self._arguments.server_id
        if arguments.is_test_excluded(self._command, self._is_negative):
            pytest.skip("excluded")
        env = variables(site().host(server), arguments.environments, "FI_LOG_LEVEL=warn" if self._warnings else None)
        argv = _argv(arguments, self._command)
        if lacking := _lacks(arguments, site().host(server), argv[0], env):
            pytest.skip(lacking)
        log = _run(arguments, server, server, arguments.timeout, name=self._command, client_command=argv, env=env).logs
        for warning in self._warnings:
            if warning in log.client:
                raise Failed(f"{self._command} warned: {warning}")


class ClientServerTest:
    """A fabtests program on both hosts, or the built-in workload that does the same."""

    def __init__(
        self,
        cmdline_args: CmdlineArgs,
        executable: str,
        iteration_type: str | int | None = None,
        completion_semantic: str = "transmit_complete",
        prefix_type: str = "wout_prefix",
        datacheck_type: str = "wout_datacheck",
        message_size: str | int | None = None,
        memory_type: str = "host_to_host",
        timeout: float | None = None,
        warmup_iteration_type: str | int | None = None,
        completion_type: str = "queue",
        fabric: str | None = None,
        additional_env: str = "",
        might_fail: bool | dict[str, bool] = False,
    ) -> None:
        # Up to 1.17 the suites called the semantic `completion_type`.
        if completion_type.endswith("_complete"):
            completion_semantic, completion_type = completion_type, "queue"
        self._arguments, self._executable, self._additional_env = cmdline_args, executable, additional_env
        self._timeout_s = timeout or cmdline_args.timeout
        self._memory = dict(zip(("client", "server"), memory_type.split("_to_")))
        self._might_fail = might_fail if isinstance(might_fail, dict) else dict.fromkeys(self._memory, might_fail)
        self._by_dmabuf = getattr(cmdline_args, "do_dmabuf_reg_for_hmem", False) and memory_type != "host_to_host"
        self._workload = {
            "iterations": _ITERATIONS.get(str(iteration_type), iteration_type),
            "warmup": warmup_iteration_type or None,
            "size": message_size or None,
            "fabric": fabric or None,
            "completion": completion_semantic,
            "verify": datacheck_type == "with_datacheck",
        }
        flags = {"-I": "iterations", "-w": "warmup", "-S": "size", "-f": "fabric"}
        self._options = [
            f"{flag} {self._workload[key]}" for flag, key in flags.items() if self._workload[key] is not None
        ]
        self._options += ["-U"] * (completion_semantic == "delivery_complete") + ["-v"] * (
            datacheck_type == "with_datacheck"
        )
        self._only_in_fabtests = ["-k"] * (prefix_type == "with_prefix") + ["-t counter"] * (
            completion_type == "counter"
        )

    def run(self) -> None:
        __tracebackhide__ = True
        arguments = self._arguments
        line = " ".join([self._executable, *self._options, *self._only_in_fabtests])
        if "rocr" in self._memory.values():
            pytest.skip("the supplied helpers do not support ROCr memory")
        in_device = {side: f" -D {memory}" + " -R" * self._by_dmabuf for side, memory in self._memory.items()}
        lines = {side: line + in_device[side] * (memory != "host") for side, memory in self._memory.items()}
        if any(map(arguments.is_test_excluded, lines.values())):
            pytest.skip("excluded")
        case: dict[str, Any] = {"requires": sorted(set(self._memory.values()) - {"host"})}
        commands, lacking = {}, None
        for side in lines:
            host = site().host(getattr(arguments, f"{side}_id"))
            own_env = getattr(arguments, f"additional_{side}_environments", None)
            env = case[f"{side}_env"] = variables(host, own_env, self._additional_env, arguments.environments)
            more = getattr(arguments, f"additional_{side}_arguments") or ""
            argv = _argv(arguments, f"{lines[side]} {more}")
            commands[f"{side}_command"] = _MIGHT_FAIL * self._might_fail[side] + argv
            lacking = _lacks(arguments, host, argv[0], env) or lacking
        case.update(self._stand_in(lacking) if lacking else {"name": line, **commands})
        _run(arguments, arguments.server_id, arguments.client_id, self._timeout_s, **case)

    def _stand_in(self, lacking: str) -> dict[str, Any]:
        arguments = self._arguments
        kind, size = _WORKLOADS.get(self._executable), self._workload["size"]
        more = self._only_in_fabtests or arguments.additional_server_arguments or arguments.additional_client_arguments
        memory = self._memory["client"]
        is_special = any(self._might_fail.values()) or (self._by_dmabuf and memory != "cuda")
        if not kind or more or is_special or memory != self._memory["server"] or not str(size).isdigit():
            pytest.skip(f"{lacking}, and no built-in workload does the same")
        unlike = ", and sends only after the handshake" * self._executable.endswith("_no_handshake")
        plugin().note(f"{lacking}, so the built-in {kind} stands in for it{unlike}", "stand-in")
        workload = {key: value for key, value in self._workload.items() if value is not None}
        return {
            "name": f"built-in {kind}, since {lacking}",
            "workload": {"kind": kind, "memory": memory, "dmabuf": self._by_dmabuf, **workload},
        }
