"""`fabcheck fabtests` and the plugin, beside a suite's own conftest.py and common.py."""

import os
import re
import signal
import subprocess
import sys
import time
from xml.etree import ElementTree

import pytest


def cases(file):
    return {case.get("name"): case for case in ElementTree.parse(file).iter("testcase")}


@pytest.mark.parametrize("more", [["--nworkers=3"], ["--nworkers=2", "-b"]], ids=" ".join)
def test_workers_share_tcp_and_write_both_reports(command, words, tmp_path, more):
    ran = command(*words, *more, "-v", "--junit-xml", "out.xml", "--html", "out.html", cwd=tmp_path)
    assert (ran.returncode, "10 passed, 1 skipped in" in ran.stdout) == (0, True), ran.stdout + ran.stderr
    assert cases(tmp_path / "out.xml")["test_excluded"].find("skipped") is not None
    assert "test_slow_server" in (tmp_path / "out.html").read_text()
    assert "emulated" in ran.stdout
    assert "emulated" in (tmp_path / "out.xml").read_text()


def test_failures_keep_the_suites_verdict_and_carry_both_logs(command, words, tmp_path):
    ran = command(*words, "-t", "faulty", "--nworkers=1", "--junit-xml", tmp_path / "out.xml")
    assert ran.returncode == 1
    failures = {name: case.find("failure").text for name, case in cases(tmp_path / "out.xml").items()}
    assert "ended early with 6" in failures["test_server_fails"]
    assert "statuses 124 and 5" in failures["test_server_of_a_lenient_test_is_left_to_its_timeout"]
    assert "statuses 61 and 61" in failures["test_not_supported_is_a_failure_when_strict"]
    pattern = r"statuses 5 and 5.*server log, on a.*SERVER on port 9228.*other side failed.*client log, on b.*CLIENT on"
    assert re.search(pattern, failures["test_client_fails"], re.S), failures["test_client_fails"]


@pytest.mark.parametrize(("tests", "count"), [("awkward", 8), ("counting", 3)])
def test_workers_neither_collide_nor_wait_for_each_other(command, words, tests, count):
    ran = command(*words, "-t", tests, f"--nworkers={count}", "-v")
    assert (ran.returncode, f"{count} passed" in ran.stdout) == (0, True), ran.stdout + ran.stderr


def test_an_exclusion_file_replaces_the_providers(command, words, tmp_path):
    (tmp_path / "mine").write_text("START_S\n")
    ran = command(*words, "--nworkers=1", "-f", "mine", "--expression", "slow or excluded", cwd=tmp_path)
    assert re.search(r"slow_server SKIPPED.*excluded PASSED", ran.stdout, re.S), ran.stdout
    assert "1 passed" in command(*words, "--nworkers=1", "-f", os.devnull, "--expression", "excluded").stdout


def test_an_empty_selection_is_not_green(command, words):
    ran = command("fabtests", "shm", *words[2:], "--nworkers=2", "--expression", "nothing")
    assert ran.returncode == pytest.ExitCode.NO_TESTS_COLLECTED


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        (["-f", "absent"], "no such exclusion file"),
        (["--nworkers=0"], "at least 1"),
        (["-t", "functional,fualty"], "no set `fualty`"),
        (["--suite=/"], "no options.yaml"),
    ],
)
def test_bad_arguments_are_named(command, words, more, cause):
    ran = command(*words, *more)
    assert (ran.returncode, cause in ran.stderr) == (2, True), ran.stderr


def test_a_worker_that_crashes_is_replaced(command, words):
    ran = command(*words, "-t", "crashing", "--nworkers=2")
    assert (ran.returncode, "2 failed, 2 passed" in ran.stdout) == (1, True), ran.stdout + ran.stderr


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL], ids=str)
def test_workers_end_with_the_run(words, suite, is_running, ending):
    more = ["--nworkers=2", "--expression=output", "-E", "LISTEN_S=200"]
    with subprocess.Popen([sys.executable, "-m", "fabcheck", *words, *more], stdout=subprocess.DEVNULL) as run:
        while not is_running(f"{suite}/bin/fi_meet"):
            assert run.poll() is None
            time.sleep(0.05)
        run.send_signal(ending)
    deadline = time.monotonic() + 60
    while is_running(f"{suite}/bin/fi_meet") or is_running(f"{suite}/pytest"):
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_ctrl_c_leaves_nothing_running(words, suite, is_running):
    more = ["--nworkers=1", "--expression=output", "-E", "LISTEN_S=200"]
    with subprocess.Popen([sys.executable, "-m", "fabcheck", *words, *more], stdout=subprocess.DEVNULL) as run:
        while not is_running(f"{suite}/bin/fi_meet"):
            assert run.poll() is None
            time.sleep(0.05)
        run.send_signal(signal.SIGINT)
        assert run.wait(60) == pytest.ExitCode.INTERRUPTED
    assert not is_running(f"{suite}/bin/fi_meet")


def test_the_engines_own_command_hands_over_or_names_the_cure():
    script = "import sys, fabcheck._native as n; sys.exit(n.main(['fabcheck', 'fabtests', '--help']))"

    def run(path):
        env = {**os.environ, "PATH": path}
        return subprocess.run([sys.executable, "-c", script], env=env, capture_output=True, text=True, check=False)

    assert "--nworkers" in run(os.path.dirname(sys.executable)).stdout
    without = run("/no/such/folder")
    assert (without.returncode, "pip install" in without.stderr) == (2, True)


def test_a_missing_program_is_named_with_its_cure(run_in_suite):
    ran, _ = run_in_suite("def test_absent(cmdline_args): ClientServerTest(cmdline_args, 'fi_absent').run()")
    assert ran.returncode == 1
    assert "Install fabtests on both hosts" in ran.stdout
