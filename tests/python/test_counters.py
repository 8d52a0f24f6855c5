"""A test's use of counters: it must check them, and they must be its own and alive."""

import re
import sys
import threading
from tempfile import mkdtemp

import fabcheck
import pytest

BANDWIDTH = {"provider": "efa", "workload": {"kind": "tagged-bw", "size": 64, "iterations": 1}}

#: A test whose name ends in `nothing` must fail, and the others pass.
CHECKS = """
import os, subprocess, sys, unittest, pytest
from concurrent.futures import ThreadPoolExecutor
from efa.efa_common import efa_retrieve_hw_counter_value

LINE = "ssh a 'cat /sys/class/infiniband/*/ports/*/hw_counters/send_bytes'"

def read(name="send_bytes"):
    value = efa_retrieve_hw_counter_value("a", name)
    assert value is not None
    return value

def expect_no_change(before):
    if read() != before:
        pytest.fail("it moved")

def test_assert():
    before = read()
    assert read() == before

def test_helper():
    expect_no_change(read())

def test_unittest():
    unittest.TestCase().assertEqual(read(), read())

def test_a_case_checks(fabcheck_pair):
    read()
    fabcheck_pair.run(client_command=["true"], asserts=["server.send_bytes == 0"])

def test_returns_early_and_checks_nothing():
    before = read()
    assert before >= 0
    if read() == before:
        return
    assert False

def test_a_guard_on_the_read_checks_nothing():
    ssh = subprocess.run(LINE, shell=True)
    assert ssh.returncode == 0

def test_reads_in_a_thread_and_checks_nothing():
    ThreadPoolExecutor().submit(read).result()

def test_reads_through_system_and_checks_nothing():
    os.system(LINE)

def test_misspells_the_counter_and_checks_nothing():
    if efa_retrieve_hw_counter_value("a", "rdma_read_bites") is not None:
        assert False

def test_counts_and_checks_nothing(fabcheck_pair):
    with fabcheck_pair.counting():
        pass

@pytest.mark.xfail
def test_is_expected_to_fail_and_checks_nothing():
    read()
"""


@pytest.mark.parametrize("tracer", [[], ["-m", "coverage", "run"]], ids=["alone", "coverage"])
def test_only_a_test_that_checks_its_counters_passes(pytester, hosts_file, tracer):
    pytester.makepyfile(test_checks=CHECKS)
    ran = pytester.run(sys.executable, *tracer, "-m", "pytest", "-v", f"--fabcheck-hosts={hosts_file}")
    outcomes = dict(re.findall(r"^test_checks.py::(\w+) (\w+)", ran.stdout.str(), re.M))
    names = re.findall(r"def (test_\w+)", CHECKS)
    assert outcomes == {name: "FAILED" if name.endswith("nothing") else "PASSED" for name in names}
    assert ran.stdout.str().count("\nthe test read counters, and then evaluated no assertion, so") == 7
    if tracer:
        # Only the two `assert False` and the `pytest.fail` never ran.
        report = pytester.run(sys.executable, "-m", "coverage", "report", "--include=test_checks.py")
        report.stdout.re_match_lines([r"test_checks.py +\d+ +3 "])
        assert "warning" not in ran.stderr.str().lower()


@pytest.fixture
def stranger(hosts_file, tmp_path):
    """Traffic of another fabcheck that does not share the lock, since it knows the hosts by another sysfs."""
    text = hosts_file.read_text()
    (tmp_path / "stranger.yaml").write_text(re.sub(r"sysfs: [^,}]*", lambda _: f"sysfs: {mkdtemp(dir=tmp_path)}", text))
    return tmp_path / "stranger.yaml"


def test_someone_elses_traffic_is_not_the_blocks(site, stranger):
    pair = site.pair()
    before = pair.server.counters()
    foreign = "foreign traffic on a: process"
    with fabcheck.Site(stranger) as other, pytest.raises(fabcheck.HarnessError, match=foreign), pair.counting():
        other.pair().run(**BANDWIDTH)
    after = pair.server.counters()
    with pytest.raises(fabcheck.HarnessError, match=foreign):
        after - before
    assert (pair.server.counters() - after)["send_bytes"] == 0


def test_someone_elses_traffic_fails_a_test_that_reads_over_ssh(pytester, on_lab, stranger):
    pytester.makepyfile(f"""
        import subprocess, fabcheck, pytest

        def read():
            line = "ssh b 'cat /sys/class/infiniband/*/ports/*/hw_counters/send_bytes'"
            return subprocess.run(line, shell=True, capture_output=True).stdout

        @pytest.mark.xfail
        def test_moved():
            before = read()
            with fabcheck.Site({str(stranger)!r}) as other:
                other.pair().run(**{BANDWIDTH})
            assert read() != before
    """)
    ran = on_lab()
    ran.assert_outcomes(failed=1)
    ran.stdout.fnmatch_lines(["fabcheck could not tell: foreign traffic on b: process*"])


def test_stuck_counters_do_not_satisfy_an_assertion(pytester):
    pytester.makefile(".yaml", hosts="lab: {faults: {counter-stale: true}}")
    pytester.makepyfile("""
        from efa.efa_common import efa_retrieve_hw_counter_value as read

        def transfer(pair):
            pair.attempt(provider="efa", workload={"kind": "tagged-bw", "size": 64, "iterations": 1})

        def test_plain_numbers(fabcheck_pair):
            before = read("a", "rdma_read_bytes")
            transfer(fabcheck_pair)
            assert read("a", "rdma_read_bytes") == before

        def test_block(fabcheck_pair):
            with fabcheck_pair.counting() as change:
                transfer(fabcheck_pair)
            assert change.client["send_bytes"] == 0
    """)
    ran = pytester.runpytest_subprocess("--fabcheck")
    ran.assert_outcomes(failed=2)
    ran.stdout.fnmatch_lines(
        ["fabcheck could not tell: the counters of a are stale*", "E *Error: the counters of*stale*"]
    )


def test_two_threads_do_not_count_each_others_traffic(site):
    pair, counted = site.pair(), []

    def count():
        with pair.counting() as change:
            pair.run(**BANDWIDTH)
        counted.append(change.client["send_wrs"])

    count()
    threads = [threading.Thread(target=count) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(counted) == 4
    assert max(counted) < 2 * min(counted)
