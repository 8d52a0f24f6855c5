"""The workers of `fabcheck fabtests`: no test is lost, and a suite keeps its say."""

import re
from textwrap import dedent

import pytest


@pytest.fixture
def run_own(command, words, suite, tmp_path):
    """Runs test files of the test's own on two workers. They can leave marks in `MARKS`, and `await_marks`.

    The mark `worker-ended` is left once the controller has seen a worker go.
    """
    preamble = f"""
        import os, pathlib, time, pytest
        pytestmark = pytest.mark.own
        MARKS = pathlib.Path({str(tmp_path)!r})
        def await_marks(pattern, count):
            deadline = time.monotonic() + 60
            while len(list(MARKS.glob(pattern))) < count:
                assert time.monotonic() < deadline
                time.sleep(0.01)
    """
    marking = f"""
        def pytest_testnodedown():
            open({str(tmp_path / "worker-ended")!r}, "w").close()
    """

    def run(conftest="", **files):
        with (suite / "pytest/conftest.py").open("a") as file:
            file.write(dedent(marking) + dedent(conftest))
        for name, text in files.items():
            (suite / f"pytest/default/test_{name}.py").write_text(dedent(preamble) + dedent(text))
        return command(*words, "-t", "own", "--nworkers=2", "-v")

    return run


def test_at_most_one_test_waits_behind_a_long_one(run_own):
    ran = run_own(
        one="""
        def test_long():
            await_marks("short-*", 39)
        @pytest.mark.parametrize("number", range(40))
        def test_short(number):
            (MARKS / f"short-{number}").touch(exist_ok=False)
        """
    )
    assert (ran.returncode, "41 passed" in ran.stdout) == (0, True), ran.stdout + ran.stderr


def test_a_test_that_is_lost_with_its_worker_is_not_green(run_own):
    ran = run_own(
        one="""
        def test_lost(record_property):
            await_marks("worker-ended", 1)
            record_property("cannot be sent", object())
        def test_last():
            pass
        """
    )
    assert ran.returncode == pytest.ExitCode.INTERNAL_ERROR, ran.stdout
    assert re.search(r"no worker finished these tests =+\n\S+test_lost\nfabcheck: the hosts", ran.stdout), ran.stdout


def test_a_suites_own_scheduler_is_used(run_own):
    conftest = "import xdist.scheduler as s\ndef pytest_xdist_make_scheduler(config): return s.EachScheduling(config)"
    ran = run_own(conftest=conftest, one="def test_on_each_worker(): pass")
    assert (ran.returncode, " 2 passed in" in ran.stdout) == (0, True), ran.stdout + ran.stderr
