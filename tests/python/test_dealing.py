"""Which worker of `fabcheck fabtests` runs which test, and that none is lost."""

import os
import re
from textwrap import dedent

import pytest

FIVE = """
    @pytest.mark.parametrize("number", range(5))
    def test_one(number):
        pass
"""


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

    def run(options="", conftest="", **files):
        with (suite / "pytest/conftest.py").open("a") as file:
            file.write(dedent(marking) + dedent(conftest))
        for name, text in files.items():
            (suite / f"pytest/default/test_{name}.py").write_text(dedent(preamble) + dedent(text))
        return command(*words, "-t", "own", "--nworkers=2", "-v", env={**os.environ, "PYTEST_ADDOPTS": options})

    return run


def test_no_test_waits_behind_a_long_one_and_each_runs_once(run_own):
    ran = run_own(
        one="""
        def test_long():
            await_marks("short-*", 20)
        @pytest.mark.parametrize("number", range(20))
        def test_short(number):
            (MARKS / f"short-{number}").touch(exist_ok=False)
        """
    )
    assert (ran.returncode, "21 passed" in ran.stdout) == (0, True), ran.stdout + ran.stderr


def test_a_modules_fixture_lasts_until_its_worker_leaves_the_module(run_own):
    """The worker of test_long is offered a test of its module, but goes on to the next module."""
    ran = run_own(
        one="""
        @pytest.fixture(scope="module", autouse=True)
        def once_for_each_worker():
            (MARKS / f"fixture-{os.getpid()}").touch(exist_ok=False)
            yield
            raise OSError("the fixture ended")
        def test_long():
            await_marks("second", 1)
        @pytest.mark.parametrize("number", range(3))
        def test_short(number):
            pass
        """,
        two="""
        def test_second():
            (MARKS / "second").touch()
            await_marks("third", 1)
        def test_third():
            (MARKS / "third").touch()
        """,
    )
    assert "6 passed, 2 errors" in ran.stdout, ran.stdout + ran.stderr
    assert sorted(re.findall(r"^ERROR \S+::(\S+)", ran.stdout, re.M)) == ["test_long", "test_short[2]"]


def test_a_test_that_follows_itself_on_a_worker_is_set_up_again(run_own, tmp_path):
    ran = run_own(
        conftest="def pytest_collection_modifyitems(items): items += [i for i in items if i.name == 'test_twice']",
        one="""
        def log(event):
            with (MARKS / f"log-{os.getpid()}").open("a") as file:
                print(event, file=file)
        @pytest.fixture(scope="module")
        def shared():
            log("module")
        @pytest.fixture
        def mark(shared):
            log("up")
            yield MARKS / f"run-{time.monotonic_ns()}"
            log("down")
        def test_holds_the_other_worker():
            await_marks("run-*", 2)
        def test_twice(mark):
            mark.touch()
        """,
    )
    assert (ran.returncode, " 3 passed in" in ran.stdout) == (0, True), ran.stdout + ran.stderr
    assert [log.read_text().split() for log in tmp_path.glob("log-*")] == [["module", "up", "down", "up", "down"]]


def test_a_test_that_a_dead_worker_had_reserved_still_runs(run_own):
    ran = run_own(
        one="""
        @pytest.fixture
        def fatal():
            yield
            (MARKS / "dying").touch()
            await_marks("worker-ended", 1)
            os._exit(1)
        def test_waits():
            await_marks("dying", 1)
        def test_dies(fatal):
            pass
        def test_reserved():
            pass
        """
    )
    assert re.search(r"PASSED \S+test_reserved", ran.stdout), ran.stdout + ran.stderr
    assert (ran.returncode, "1 failed" in ran.stdout) == (1, True), ran.stdout


def test_the_first_failure_can_stop_every_worker(run_own, tmp_path):
    ran = run_own(
        "-x",
        one="""
        def test_fails():
            assert False
        @pytest.mark.parametrize("number", range(100))
        def test_later(number):
            time.sleep(0.2)
            (MARKS / f"later-{number}").touch()
        """,
    )
    assert (ran.returncode, len(list(tmp_path.glob("later-*"))) < 100) == (pytest.ExitCode.INTERRUPTED, True)


def test_workers_that_collect_different_tests_run_none(run_own):
    ran = run_own(
        one="""
        @pytest.mark.parametrize("pid", [os.getpid()])
        def test_differs(pid):
            pass
        """
    )
    assert (ran.returncode, "Different tests" in ran.stdout, "passed" in ran.stdout) == (1, True, False), ran.stdout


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


@pytest.mark.parametrize(
    ("conftest", "passed"),
    [
        ("def pytest_collection_modifyitems(items): items *= 2", 10),
        ("def pytest_collection_finish(session): session.items.reverse()", 5),
        ("def pytest_runtest_teardown(item): assert item in item.session._setupstate.stack", 5),
        (
            "import xdist.scheduler as s\ndef pytest_xdist_make_scheduler(config): return s.EachScheduling(config)",
            10,
        ),
    ],
    ids=["repeats", "reorders", "tears down first", "schedules"],
)
def test_a_suites_own_hooks_work_as_under_xdist(run_own, conftest, passed):
    ran = run_own(conftest=conftest, one=FIVE)
    assert (ran.returncode, f" {passed} passed in" in ran.stdout) == (0, True), ran.stdout + ran.stderr
