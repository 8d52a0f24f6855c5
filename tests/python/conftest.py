"""One lab for all tests, and ways to run pytest and fabcheck against it as a user would."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from textwrap import dedent
from xml.etree import ElementTree

import fabcheck
import pytest

pytest_plugins = ["pytester"]
collect_ignore = ["suite"]

FABCHECK = [sys.executable, "-m", "fabcheck"]

# A shell starts a background job with SIGINT ignored, which the programs that the tests interrupt would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def command():
    return lambda *words, **options: subprocess.run(
        [*FABCHECK, *map(str, words)], capture_output=True, text=True, timeout=300, check=False, **options
    )


@pytest.fixture(scope="session")
def hosts_file(tmp_path_factory, command):
    """The lab gets the system's libfabric and no fabtests, whatever the caller's paths hold."""
    folder = tmp_path_factory.mktemp("lab")
    env = {**os.environ, "PATH": "/usr/bin:/bin:/usr/sbin:/sbin", "LD_LIBRARY_PATH": ""}
    up = command("lab", "up", "--dir", folder, env=env)
    assert up.returncode == 0, up.stderr
    yield folder / "hosts.yaml"
    command("lab", "down", "--dir", folder)


@pytest.fixture(scope="session")
def site(hosts_file):
    with fabcheck.Site(hosts_file) as site:
        yield site


@pytest.fixture
def on_lab(pytester, hosts_file):
    return lambda *words: pytester.runpytest_subprocess(f"--fabcheck-hosts={hosts_file}", *words, timeout=300)


@pytest.fixture
def suite(tmp_path):
    """A copy of the miniature fabtests, as it would be installed."""
    root = shutil.copytree(Path(__file__).with_name("suite"), tmp_path / "fabtests")
    program = root / "bin/fi_meet"
    program.write_text(f"#!{sys.executable} -S\n{(root / 'bin/fi_meet.py').read_text()}")
    program.chmod(0o755)
    (root / "bin/sighandler_test").symlink_to(program)
    (root / "bin/fi_meet_bw").symlink_to(program)
    return root


@pytest.fixture
def words(suite, hosts_file):
    return ["fabtests", "tcp", "a", "b", "--hosts", hosts_file, "--suite", suite / "pytest", "-p", suite / "bin"]


@pytest.fixture
def run_in_suite(command, words, suite, tmp_path):
    """Runs a test file within the miniature fabtests. Gives the run, and each test's outcome with its message."""

    def run(source, *more, provider="tcp", env=None):
        preamble = "import os, pytest\nfrom common import ClientServerTest\npytestmark = pytest.mark.own\n"
        (suite / "pytest/default/test_own.py").write_text(preamble + dedent(source))
        junit = tmp_path / "out.xml"
        own = ["-t", "own", "--nworkers=1", "-v", "--junit-xml", junit, "--junit-logging=all"]
        ran = command("fabtests", provider, *words[2:], *own, *more, env={**os.environ, **(env or {})})
        outcomes = {}
        for case in ElementTree.parse(junit).iter("testcase") if junit.exists() else ():
            found = [f"{each.tag}: {each.get('message')}" for each in case if "message" in each.attrib]
            outcomes[case.get("name")] = found[0] if found else "passed"
        return ran, outcomes

    return run


@pytest.fixture
def folders_in():
    def look(variable):
        if not os.environ.get(variable):
            pytest.skip(f"needs {variable}")
        return [Path(folder) for folder in os.environ[variable].split(":")]

    return look


@pytest.fixture
def is_running():
    def look(word):
        for file in Path("/proc").glob("[0-9]*/cmdline"):
            try:
                if word.encode() in file.read_bytes().split(b"\0"):
                    return True
            except OSError:
                continue
        return False

    return look
