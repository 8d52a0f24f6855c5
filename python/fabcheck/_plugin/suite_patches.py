"""All that depends on the inside of libfabric's `common.py`. Only names in that module are replaced."""

from __future__ import annotations

import sys
import time
import traceback
from collections.abc import Callable

import pytest

#: The pause that the suites make between a server and its client.
_PAUSE_S = 1


class SuitePatches:
    """`await_server` waits for a server that is starting, and says whether there was one."""

    def __init__(self, patches: pytest.MonkeyPatch, await_server: Callable[[], bool]) -> None:
        self._patches = patches
        self._await_server = await_server
        self._patched: object = None
        #: The suite searches a test's own output for "Connection refused", takes that for a fault of ssh, and retries.
        #: The engine reports its faults apart from output, so that is only right for a client that came too early.
        self.allows_retries = False

    def apply(self) -> None:
        """Some releases import common.py only inside their tests, so this is tried before each call of ssh."""
        common = sys.modules.get("common")
        if common is None or common is self._patched:
            return
        self._patched = common
        if getattr(common, "sleep", None) is time.sleep:
            self._patches.setattr(common, "sleep", self._sleep)
        if search := getattr(common, "has_ssh_connection_err_msg", None):
            self._patches.setattr(
                common, "has_ssh_connection_err_msg", lambda text: self.allows_retries and search(text)
            )

    def _sleep(self, seconds: float) -> None:
        if seconds != _PAUSE_S or not self._await_server():
            time.sleep(seconds)


def caller_fails_as_one() -> bool:
    """Whether the caller is one of the suite's own test classes, and has failed as soon as one side has."""
    for frame, _ in traceback.walk_stack(sys._getframe()):
        if frame.f_globals.get("__name__") == "common" and frame.f_code.co_name == "run":
            test = frame.f_locals.get("self")
            sides = (getattr(test, f"_{side}_parameters", {}) for side in ("server", "client"))
            known = type(test).__name__ in ("ClientServerTest", "MultinodeTest")
            return known and not any(parameters.get("might_fail") for parameters in sides)
    return False
