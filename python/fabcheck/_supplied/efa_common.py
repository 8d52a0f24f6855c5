"""Is imported as `efa.efa_common`."""

from __future__ import annotations

import importlib
from typing import Any

import pytest

from fabcheck._supplied import site


def _memory_types(*names: str) -> list[Any]:
    """Each with the marker of the device memory that it needs."""
    kinds = {name: set(name.split("_to_")) - {"host"} for name in names}
    return [
        pytest.param(name, marks=[getattr(pytest.mark, f"{kind}_memory") for kind in kinds[name]]) for name in names
    ]


_DEVICES = ("cuda", "neuron", "rocr")
memory_type_list_cuda_to_cuda = _memory_types("cuda_to_cuda")
memory_type_list_neuron_to_neuron = _memory_types("neuron_to_neuron")
memory_type_list_symm = _memory_types(*(f"{kind}_to_{kind}" for kind in ("host", *_DEVICES)))
memory_type_list_bi_dir = memory_type_list_symm + _memory_types(*(f"host_to_{kind}" for kind in _DEVICES))
memory_type_list_all = memory_type_list_bi_dir + _memory_types(*(f"{kind}_to_host" for kind in _DEVICES))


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
