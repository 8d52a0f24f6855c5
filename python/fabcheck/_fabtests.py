"""`fabcheck fabtests`: takes the arguments of libfabric's runfabtests.py, and runs its suites under the plugin."""

from __future__ import annotations

import argparse
import os
import re
import shlex
import shutil
import sys
from pathlib import Path
from typing import Any

import pytest
import yaml

from ._native import InputError, is_masked
from ._plugin import LIBFABRIC_HELP, STRICT_HELP
from ._plugin.summary import skip_reason

_BAD_INPUT = 2
_WORKERS = 8
_KIB_PER_WORKER = 3 << 20
_SETS = {
    "quick": ["unit", "functional", "short", "ubertest_quick"],
    "all": ["unit", "functional", "standard", "multinode", "ubertest_all"],
    "ubertest": ["ubertest_quick"],
    "verify": ["ubertest_verify"],
}
_KINDS: dict[str, dict[str, Any]] = {
    "str": {"type": str},
    "int": {"type": int},
    "bool": {"action": "store_true"},
    "boolean": {"action": "store_true"},
}
_REPORTED = ["-rN", "-rfE", "-rfEsx", "-rA"]
#: Runs only where it is named. The releases that have it also keep standard tests out of `quick`.
_OPT_IN = "pre_release"
#: pytest would warn that it cannot rewrite this package's assertions, of which there are none.
_IMPORTED_ALREADY = "-Wignore:Module already imported so cannot be rewritten:pytest.PytestAssertRewriteWarning"


def main(argv: list[str]) -> int:
    try:
        suite = _find_suite(argv)
    except InputError as error:
        if {"-h", "--help"} & set(argv):
            _parser({}).print_help()
            return 0
        return _refuse(error)
    try:
        shared = _shared_options(suite)
        arguments = _parser(shared).parse_intermixed_args(argv)
        words = _pytest_arguments(arguments, shared, suite)
    except InputError as error:
        return _refuse(error)
    print(f"cd {shlex.quote(str(suite))}; pytest {shlex.join(map(_without_secrets, words))}", flush=True)
    os.chdir(suite)
    return int(pytest.main([_IMPORTED_ALREADY, *words], [_AllSkippedGuard()]))


class _AllSkippedGuard:
    """Gives a run in which every test was skipped the status of one without a test."""

    def __init__(self) -> None:
        self._ran = False

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._ran |= report.when == "call" and skip_reason(report) is None

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if session.exitstatus == pytest.ExitCode.OK and not self._ran and not session.config.option.collectonly:
            session.exitstatus = pytest.ExitCode.NO_TESTS_COLLECTED
            print("\nerror: every test was skipped, so nothing was checked", file=sys.stderr)


def _without_secrets(word: str) -> str:
    flag, _, assignments = word.partition("=")
    if flag not in ("--fabcheck-env", "--environments"):
        return word
    value = ".*" if flag == "--fabcheck-env" else r"""(?:'[^']*'|"[^"]*"|\S)*"""
    pattern = re.compile(rf"(\w+)={value}", re.DOTALL)
    return f"{flag}=" + pattern.sub(lambda found: f"{found[1]}=***" if is_masked(found[1]) else found[0], assignments)


def _refuse(error: InputError) -> int:
    print(f"error: {error}", file=sys.stderr)
    return _BAD_INPUT


def _find_suite(argv: list[str]) -> Path:
    early = argparse.ArgumentParser(prog="fabcheck fabtests", add_help=False, allow_abbrev=False)
    early.add_argument("--suite")
    early.add_argument("-p", "--binpath")
    given = early.parse_known_args(argv)[0]
    places = [Path(given.suite)] if given.suite else [Path()]
    runner = shutil.which("runfabtests.py")
    for folder in [] if given.suite else filter(None, [given.binpath, runner and os.path.dirname(runner)]):
        places += [Path(folder, "../share/fabtests/pytest"), Path(folder, "../pytest")]
    for place in places:
        if (place / "options.yaml").is_file():
            return place.resolve()
    cause = f"{given.suite} has no options.yaml" if given.suite else "fabtests' pytest folder was not found"
    raise InputError(f"{cause}\n  Give that folder with --suite DIR, or put the folder of runfabtests.py on PATH.")


def _shared_options(suite: Path) -> dict[str, dict[str, Any]]:
    """The options that the suite defines for itself, which differ by release and fork."""
    file = suite / "options.yaml"
    try:
        options = yaml.safe_load(file.read_bytes())
    except (OSError, yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{file}: {error}") from None
    if not isinstance(options, dict):
        raise InputError(f"{file}: it must be a map of options")
    for name, option in options.items():
        if not isinstance(option, dict) or str(option.get("type")) not in _KINDS:
            raise InputError(f"{file}: `{name}` needs a `type` of str, int or boolean")
        option.setdefault("longform", "--" + str(name).replace("_", "-"))
    return options


def _parser(shared: dict[str, dict[str, Any]]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="fabcheck fabtests", description="Run libfabric's pytest suites, in place of runfabtests.py."
    )
    add = parser.add_argument
    add("provider", help="the libfabric provider")
    add("server_id", nargs="?", help="the server's name or address; with --hosts or --lab it can be left out")
    add("client_id", nargs="?", help="the client's, likewise")
    add("-t", dest="testsets", default="quick", help="quick (the default), all, or markers, with commas between them")
    add("-m", "--marker-expression", help="run only those of them that match this pytest marker expression")
    add("--expression", help="run only those that match this pytest -k expression")
    add("-v", dest="verbose", action="count", default=0, help="tell of failures; -vv of skips too; -vvv of all tests")
    add("--html", metavar="FILE", help="write an HTML report")
    add("--junit-xml", metavar="FILE", help="write a JUnit report")
    add(
        "--junit-logging",
        choices=["no", "log", "system-out", "system-err", "out-err", "all"],
        help="output to keep in it",
    )
    add("--nworkers", type=int, metavar="N", help="how many tests run at once (default: 8, or what a lab has room for)")

    add = parser.add_argument_group("fabcheck's own").add_argument
    add(
        "--suite", metavar="DIR", help="fabtests' pytest folder (default: this folder, or that of -p or runfabtests.py)"
    )
    add("--hosts", dest="fabcheck_hosts", metavar="FILE", help="reach the hosts as this file says")
    add("--lab", action="store_true", help="run on a lab of emulated hosts")
    add(
        "--fabcheck-env",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="set a variable, over a test's own value",
    )
    add("--libfabric", metavar="PREFIX", help=LIBFABRIC_HELP)
    add("--no-skips", action="store_true", help="fail a test that would be skipped")
    add("--fabcheck-strict", action="store_true", help=STRICT_HELP)

    add = parser.add_argument_group("the suite's own, from its options.yaml").add_argument
    for name, option in shared.items():
        forms = filter(None, [option.get("shortform"), option["longform"]])
        kind = _KINDS[option["type"]]
        try:
            add(*forms, dest=name, default=None, help=str(option.get("help", "")).replace("%", "%%"), **kind)
        except (argparse.ArgumentError, TypeError, ValueError) as error:
            raise InputError(f"options.yaml: `{name}`: {error}") from None
    return parser


def _check_sets(sets: list[str], suite: Path) -> None:
    """Beside a set that exists, a misspelt one would select nothing, unnoticed."""
    markers = {name for name in sets if name.isidentifier() and name not in _SETS}
    for file in [*suite.glob("pytest.ini"), *suite.rglob("*.py")] if markers else []:
        markers -= set(re.findall(r"(?m)(?:^\s+|\bmark\.)(\w+)", file.read_text(errors="replace")))
    if markers:
        raise InputError(f"-t: the suite has no set `{min(markers)}`\n  Its pytest.ini lists those that it has.")


def _markers(arguments: argparse.Namespace, suite: Path) -> str:
    sets = arguments.testsets.split(",")
    _check_sets(sets, suite)
    terms = [" or ".join(dict.fromkeys(marker for name in sets for marker in _SETS.get(name, [name])))]
    terms += filter(None, [arguments.marker_expression])
    ini = suite / "pytest.ini"
    if ini.is_file() and _OPT_IN.encode() in ini.read_bytes():
        terms += [f"not {_OPT_IN}"] * (_OPT_IN not in " ".join(terms)) + ["not standard"] * ("quick" in sets)
    return " and ".join(f"({term})" for term in terms)


def _default_files(arguments: argparse.Namespace, configs: Path) -> dict[str, Path]:
    """The provider's exclusions and ubertest configuration, as fabtests installs them."""
    provider = arguments.provider
    files = {"exclusion_file": configs / provider / f"{provider}.exclude"}
    markers = [marker for name in arguments.testsets.split(",") for marker in _SETS.get(name, [name])]
    ubertest = next((marker.partition("_")[2] for marker in markers if marker.startswith("ubertest_")), None)
    core, _, utility = provider.partition(";")
    if utility or ubertest:
        files["ubertest_config_file"] = configs / (f"{utility}/{core}.test" if utility else f"{core}/{ubertest}.test")
    return {name: file for name, file in files.items() if file.exists()}


def _default_workers(arguments: argparse.Namespace) -> int:
    """On a lab this machine plays both hosts. Each test's programs spin, and many clear 1 GiB on each side."""
    hosts = arguments.fabcheck_hosts
    if not (arguments.lab or (hosts and Path(hosts).with_name("lab.json").exists())):
        return _WORKERS
    free = re.search(r"MemAvailable: *(\d+)", Path("/proc/meminfo").read_text())
    room = int(free[1]) // _KIB_PER_WORKER if free else _WORKERS
    return max(1, min(_WORKERS, len(os.sched_getaffinity(0)), room))


def _pytest_arguments(arguments: argparse.Namespace, shared: dict[str, dict[str, Any]], suite: Path) -> list[str]:
    workers = _default_workers(arguments) if arguments.nworkers is None else arguments.nworkers
    if workers < 1:
        raise InputError("--nworkers must be at least 1")
    if not (arguments.client_id or arguments.lab or arguments.fabcheck_hosts):
        raise InputError("no hosts\n  Name the server and the client, or give --hosts FILE or --lab.")
    verbose = min(arguments.verbose, len(_REPORTED) - 1)
    values: dict[str, Any] = {
        "--fabcheck": True,
        "--fabcheck-lab": arguments.lab,
        "--fabcheck-hosts": arguments.fabcheck_hosts and os.path.abspath(arguments.fabcheck_hosts),
        "--fabcheck-libfabric": arguments.libfabric and os.path.abspath(arguments.libfabric),
        "--fabcheck-no-skips": arguments.no_skips,
        "--fabcheck-strict": arguments.fabcheck_strict,
        "--numprocesses": workers > 1 and workers,
        # xdist would send tests in batches, and a whole batch would wait behind one long test.
        "--maxschedchunk": workers > 1 and 1,
        "--provider": arguments.provider,
        "--server-id": arguments.server_id,
        "--client-id": arguments.client_id,
        "--tb": "short" if verbose else "no",
        "--html": arguments.html and os.path.abspath(arguments.html),
        "--self-contained-html": bool(arguments.html),
        "--junit-xml": arguments.junit_xml and os.path.abspath(arguments.junit_xml),
        "--override-ini": arguments.junit_logging and f"junit_logging={arguments.junit_logging}",
    }
    defaults = _default_files(arguments, suite.parent / "test_configs")
    for name, option in shared.items():
        value = getattr(arguments, name)
        if name == "exclusion_file" and value:
            # runfabtests.py reads a relative path from the suite's folder.
            value = next((path.resolve() for path in (suite / value, Path(value)) if path.exists()), None)
            if value is None:
                raise InputError(f"{arguments.exclusion_file}: there is no such exclusion file")
        values[option["longform"]] = value or defaults.get(name, value)

    given = {flag: value for flag, value in values.items() if value is not None and value is not False}
    words = [flag if value is True else f"{flag}={value}" for flag, value in given.items()]
    words += [f"--fabcheck-env={assignment}" for assignment in arguments.fabcheck_env]
    words += ["-v", _REPORTED[verbose], "-m", _markers(arguments, suite)]
    words += ["-k", arguments.expression] if arguments.expression else []
    return [*words, arguments.provider if (suite / arguments.provider).is_dir() else "default"]
