"""Runs libfabric tests on pairs of hosts, and proves from the hardware counters which protocol moved the bytes."""

import os

from . import _native
from ._case import Failed, Result, Sides, Skipped
from ._counters import Change, Delta, Snapshot
from ._hosts import Finished, Host, Pair, Site
from ._native import VERSION as __version__
from ._native import HarnessError, InputError

__all__ = [
    "Change",
    "Delta",
    "Failed",
    "Finished",
    "HarnessError",
    "Host",
    "InputError",
    "Pair",
    "Result",
    "Sides",
    "Site",
    "Skipped",
    "Snapshot",
    "__version__",
]

_native.look_for_agents_in(os.path.join(os.path.dirname(__file__), "agents"))
