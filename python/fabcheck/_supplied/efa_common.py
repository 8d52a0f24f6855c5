"""Is imported as `efa.efa_common`."""

from __future__ import annotations

import importlib
from typing import Any

from fabcheck._supplied import site


def efa_run_client_server_test(
    cmdline_args: Any,
    executable: str,
    iteration_type: str | int | None,
    completion_semantic: str = "transmit_complete",
    memory_type: str = "host_to_host",
    message_size: str | int | None = None,
    warmup_iteration_type: str | int | None = None,
    timeout: float | None = None,
    **more: Any,
) -> None:
    """Runs a program with its data checked."""
    __tracebackhide__ = True
    # The project may have a common.py of its own, whose third and fourth arguments differ by release in name only.
    importlib.import_module("common").ClientServerTest(
        cmdline_args,
        executable,
        iteration_type,
        completion_semantic,
        datacheck_type="with_datacheck",
        message_size=message_size,
        memory_type=memory_type,
        timeout=timeout,
        warmup_iteration_type=warmup_iteration_type,
        **more,
    ).run()


def efa_retrieve_hw_counter_value(
    hostname: str, hw_counter_name: str, efa_device_name: str | None = None
) -> int | None:
    """The counter, summed over devices unless one is named. None if the host does not have it."""
    counters = site().host(hostname).counters(hw_counter_name)
    return (counters.device(efa_device_name) if efa_device_name else counters).get(hw_counter_name)


def has_gdrcopy(hostname: str) -> bool:
    script = 'PATH=$PATH:/usr/sbin:/sbin; lsmod | grep -q "^gdrdrv"'
    return site().host(hostname).run(["sh", "-c", script], timeout_s=60).status == 0
