"""What stands in for libfabric's conftest.py, common.py and efa/efa_common.py where a project has none."""

from __future__ import annotations

import importlib.util
import os
import sys
from importlib.machinery import ModuleSpec

import pytest

from .. import Site
from .._plugin import _start
from .._plugin.hooks import SUPPLIED_ARGUMENTS, Plugin
from . import arguments

_MODULES = {"common": "common.py", "efa.efa_common": "efa_common.py"}
_MARKERS = (
    "unit functional short standard multinode serial unstable pr_ci cuda_memory neuron_memory rocr_memory"
    " ubertest_quick ubertest_all ubertest_verify memory_type pre_release"
)
_configs: list[pytest.Config] = []


class _Finder:
    """It comes last in sys.meta_path, so it is asked only for what the project does not have."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name == "efa":
            return ModuleSpec(name, None, is_package=True)
        file = _MODULES.get(name)
        return importlib.util.spec_from_file_location(name, os.path.join(__path__[0], file)) if file else None


def offer_modules(config: pytest.Config) -> None:
    finder = _Finder()
    sys.meta_path.append(finder)
    _configs.append(config)
    config.add_cleanup(lambda: sys.meta_path.remove(finder))
    config.add_cleanup(lambda: _configs.remove(config))


def offer_arguments(config: pytest.Config, parser: pytest.Parser) -> None:
    if not any(hasattr(plugin, "cmdline_args") for plugin in config.pluginmanager.get_plugins()):
        arguments.add_options(parser)
        config.pluginmanager.register(arguments, SUPPLIED_ARGUMENTS)
        for marker in _MARKERS.split():
            config.addinivalue_line("markers", f"{marker}: as in libfabric's suites")


def plugin() -> Plugin:
    """The running session's. The suites' functions take a host's name and nothing else."""
    return _start(_configs[-1], routes_ssh=True)


def site() -> Site:
    return plugin().site
