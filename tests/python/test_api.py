"""The Python package by itself."""

import os
import signal
import subprocess
import sys
import threading
import time

import fabcheck
import pytest

RUNT = {
    "provider": "efa",
    "workload": {"kind": "tagged-bw", "size": "256KiB", "iterations": 1, "warmup": 0},
    "env": {"FI_EFA_RUNT_SIZE": 65536, "FI_EFA_USE_DEVICE_RDMA": 1, "FI_EFA_INTER_MIN_READ_MESSAGE_SIZE": 65536},
}


def test_a_command_gets_its_words_variables_and_input_as_data(site):
    host, odd = site.host("a"), "$(x) 'é\"\n"
    ran = host.run(["sh", "-c", 'printf %s "$0$V"; cat >&2; exit 3', odd], env={"V": odd}, stdin=b"in")
    assert (ran.status, ran.stdout, ran.stderr) == (3, odd * 2, "in")
    assert host.run(["sleep", 200], timeout_s=0.1).status is None
    assert host.emulated
    with pytest.raises(fabcheck.HarnessError, match="absent was not found"):
        host.run(["absent"])
    with pytest.raises(fabcheck.InputError, match="list of words"):
        host.run("ls -l")
    for argv, env in [(["echo", b"x"], {}), (["echo", "\0"], {}), (["true"], {"A": None}), (["echo", object()], {})]:
        with pytest.raises(fabcheck.InputError):
            host.run(argv, env=env)


def test_a_reset_spoils_only_a_change_across_it_and_junk_is_not_absence(tmp_path):
    counter = tmp_path / "class/infiniband/efa_0/ports/1/hw_counters/send_wrs"
    counter.parent.mkdir(parents=True)
    (tmp_path / "hosts.yaml").write_text(f"hosts: {{here: {{transport: local, sysfs: {tmp_path}}}}}")
    with fabcheck.Site(tmp_path / "hosts.yaml") as site:
        before, after, junk = (counter.write_text(text) and site.host("here").counters() for text in ("9", "1", "x"))
    assert (after["send_wrs"], after.get("recv_wrs")) == (1, None)
    for counters, cause in [(after - before, "was reset"), (junk, "cannot be read")]:
        with pytest.raises(fabcheck.HarnessError, match=cause):
            counters.get("send_wrs")


def test_a_case_gives_its_protocol_counters_and_packets(site):
    result = site.pair().run(**RUNT, protocol="runtread", asserts=["server.rdma_read_wrs == 1"])
    assert (result.protocol, result.counters.server["rdma_read_bytes"]) == (["runtread"], 196608)
    assert "RUNTREAD" in result.sequence()
    assert result.results[0]["bytes"] == 262144


def test_each_verdict_has_its_exception(site):
    pair = site.pair()
    with pytest.raises(fabcheck.Failed, match="runtread"):
        pair.run(**RUNT, protocol="eager")
    with pytest.raises(fabcheck.Skipped, match="no usable absent provider"):
        pair.run(**{**RUNT, "provider": "absent"})
    assert pair.attempt(client_command=["false"]).verdict == "fail"


@pytest.mark.parametrize(
    ("keys", "cure"),
    [
        ({"workloads": {}}, "`workload`"),
        ({"asserts": ["server.rdma_read_byte == 1"]}, "`rdma_read_bytes`"),
        ({"matrix": {"size": [1]}}, "parametrize"),
    ],
)
def test_a_slip_in_a_case_is_named(site, keys, cure):
    with pytest.raises(fabcheck.InputError, match=cure):
        site.pair().run(**RUNT, **keys)


def test_a_block_counts_all_that_runs_in_it(site):
    pair = site.pair()
    before = pair.server.counters()
    with pair.counting() as change:
        pair.run(**RUNT)
        pair.run(**RUNT)
    assert change.server["rdma_read_wrs"] == (pair.server.counters() - before)["rdma_read_wrs"] == 2
    assert "absent" not in change.server
    change.check("server.rdma_read_bytes == 2 * 192KiB")
    with pytest.raises(fabcheck.Failed, match="left 2, right 1"):
        change.check("server.rdma_read_wrs == 1")


def test_other_threads_run_and_ctrl_c_ends_the_program(site, is_running):
    length = f"200.{os.getpid()}"

    def interrupt():
        while not is_running(length):
            time.sleep(0.02)
        signal.raise_signal(signal.SIGINT)

    threading.Thread(target=interrupt, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        site.host("a").run(["sleep", length])
    deadline = time.monotonic() + 60
    while is_running(length):
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_the_command_has_the_engines_exit_statuses(command, hosts_file, tmp_path):
    run = ["run", "--hosts", hosts_file]
    assert command(*run, "suites/efa-runt.yaml", cwd=tmp_path).returncode == 0
    assert command(*run, "absent.yaml", cwd=tmp_path).returncode == 2
    skipped = command(*run, "suites/efa-runt-device.yaml", cwd=tmp_path)
    assert (skipped.returncode, "without device-memory" in skipped.stdout) == (4, True)


def test_ctrl_c_ends_the_command_with_130(hosts_file, tmp_path, is_running):
    length = f"201.{os.getpid()}"
    (tmp_path / "suite.yaml").write_text(f"cases: [{{name: slow, client_command: [sleep, '{length}']}}]")
    argv = [sys.executable, "-m", "fabcheck", "run", "suite.yaml", "--hosts", hosts_file]
    with subprocess.Popen(argv, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as run:
        while not is_running(length):
            assert run.poll() is None
            time.sleep(0.02)
        run.send_signal(signal.SIGINT)
        assert "Traceback" not in run.communicate(timeout=60)[1]
    assert (run.returncode, is_running(length)) == (130, False)
