"""The plugin in projects without libfabric's conftest.py."""

import os
import shutil

import pytest

RUNT = """
import pytest
from efa.efa_common import efa_retrieve_hw_counter_value, efa_run_client_server_test, has_gdrcopy

@pytest.mark.serial
def test_runt(cmdline_args):
    server = cmdline_args.server_id
    assert has_gdrcopy(server)
    assert efa_retrieve_hw_counter_value(server, "no_such_counter") is None
    cmdline_args.append_environ("FI_EFA_RUNT_SIZE=65536 FI_EFA_USE_DEVICE_RDMA=1")
    cmdline_args.append_environ("FI_EFA_INTER_MIN_READ_MESSAGE_SIZE=65536")
    before = efa_retrieve_hw_counter_value(server, "rdma_read_bytes")
    assert before is not None
    efa_run_client_server_test(cmdline_args, "fi_rdm_tagged_bw", 1, "transmit_complete", "host_to_host", "262144", "0")
    read = efa_retrieve_hw_counter_value(server, "rdma_read_bytes") - before
    if read == 0:
        return
    assert read == 196608
"""


@pytest.fixture
def upstream_runt(pytester, folders_in):
    shutil.copy(folders_in("FABCHECK_SHARED")[0] / "seeds/test_runt.py.txt", pytester.path / "test_runt.py")


def test_it_does_nothing_unasked(pytester):
    pytester.makeconftest("def pytest_addoption(parser): parser.addoption('--server-id')")
    pytester.makepyfile("""
        import importlib.util, os
        def test_untouched(pytestconfig):
            assert not importlib.util.find_spec("common") and not importlib.util.find_spec("efa")
            assert "fabcheck-ssh" not in os.environ["PATH"]
        def test_no_fixture(cmdline_args): pass
    """)
    ran = pytester.runpytest_subprocess()
    ran.assert_outcomes(passed=1, errors=1)
    ran.stdout.no_fnmatch_line("fabcheck:*")


def test_a_runt_in_host_memory_passes_and_fails_without_runting(pytester, on_lab):
    pytester.makepyfile(RUNT)
    on_lab().assert_outcomes(passed=1, warnings=0)
    ran = on_lab("--fabcheck-env=FI_EFA_RUNT_SIZE=0")
    ran.assert_outcomes(failed=1)
    ran.stdout.fnmatch_lines(
        [
            "*262144 == 196608",
            "*counters of a (emulated device)*",
            "rdma_read_bytes *+262144",
            "*server log*",
            "*client log*",
        ]
    )


def test_a_test_that_returns_before_its_assertion_fails(pytester, on_lab):
    pytester.makepyfile(RUNT)
    ran = on_lab("--fabcheck-env=FI_EFA_USE_DEVICE_RDMA=0", "-n1")
    ran.assert_outcomes(failed=1)
    ran.stdout.fnmatch_lines(["the test read counters, and then evaluated no assertion*"])


def test_it_is_skipped_on_a_device_without_rdma_read_unless_strict(pytester):
    pytester.makefile(".yaml", hosts="lab: {instance_types: [c5n]}")
    pytester.makepyfile(
        RUNT.replace("assert has_gdrcopy(server)", "").replace(" FI_EFA_USE_DEVICE_RDMA=1", "")
        + "\ndef test_sends(cmdline_args): efa_retrieve_hw_counter_value(cmdline_args.server_id, 'send_bytes')"
    )
    ran = pytester.runpytest_subprocess("--fabcheck")
    ran.assert_outcomes(skipped=1, failed=1)
    ran.stdout.fnmatch_lines(["fabcheck: 1 skipped: *no assertion: a lacks rdma-read*"])
    pytester.runpytest_subprocess("--fabcheck-strict", "-k", "runt and not sends").assert_outcomes(failed=1)


def test_libfabrics_runt_test_skips_with_the_reason(upstream_runt, on_lab):
    ran = on_lab("-rs")
    ran.assert_outcomes(skipped=3)
    for count, memory in [(2, "cuda"), (1, "neuron")]:
        ran.stdout.fnmatch_lines(
            [f"SKIPPED ?{count}? *lacks {memory}: libfabric * without device-memory (HMEM) support"]
        )


def test_libfabrics_runt_test_passes_with_device_memory(upstream_runt, pytester, monkeypatch, folders_in):
    [prefix] = folders_in("FABCHECK_HMEM_PREFIX")
    monkeypatch.setenv("PATH", str(prefix / "bin"), prepend=os.pathsep)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(prefix / "lib"))
    pytester.runpytest_subprocess("--fabcheck-lab").assert_outcomes(passed=3)
    for switched_off in ("FI_EFA_RUNT_SIZE", "FI_EFA_USE_DEVICE_RDMA"):
        pytester.runpytest_subprocess("--fabcheck-lab", f"--fabcheck-env={switched_off}=0").assert_outcomes(failed=3)


def test_a_tests_own_ssh_calls_behave_as_over_ssh(pytester, on_lab):
    pytester.makepyfile(r"""
        import os, signal, subprocess, pytest

        def sh(line):
            ran = subprocess.run(line, shell=True, capture_output=True, text=True)
            return ran.returncode, ran.stdout, ran.stderr

        def test_one_connection():
            assert sh("ssh a 'echo $SSH_CONNECTION'") == sh("ssh 127.0.0.2 'echo $SSH_CONNECTION'")

        def test_streams_and_status():
            assert sh("ssh -n a 'echo out; echo err >&2; exit 7'") == (7, "out\n", "err\n")
            assert sh("ssh a 'kill -9 $$'")[0] == 255
            assert sh("ssh a no-such-program")[0] == 127
            assert os.system("ssh b true") == os.system("ssh $(id -un)@b true") == 0

        def test_pipes():
            assert sh("echo abc | ssh a tr a-c A-C | rev") == (0, "CBA\n", "")
            assert sh("ssh a 'head -c 10 | wc -c' </dev/zero")[1] == "10\n"
            assert sh("ssh a yes | head -1")[1] == "y\n"
            assert len(subprocess.check_output(["ssh", "a", "head", "-c", "5000000", "/dev/zero"])) == 5000000

        def test_a_dialogue_goes_to_the_real_ssh():
            with subprocess.Popen(["ssh", "a", "cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as cat:
                cat.stdin.write(b"hello\n")
                assert cat.stdout.readline() == b"hello\n"

        def test_terminate_ends_the_program():
            with subprocess.Popen(["ssh", "a", "echo $$; exec sleep 200"], stdout=subprocess.PIPE) as sleeper:
                pid = int(sleeper.stdout.readline())
                sleeper.terminate()
            assert sh(f"timeout 60 tail -s 0.05 --pid={pid} -f /dev/null")[0] == 0

        def test_counters_are_the_hosts_own():
            assert sh('ssh a cat "/sys/class/infiniband/*/ports/*/hw_counters/send_bytes"')[1].strip().isdigit()

        def test_a_fault_is_not_a_skip():
            if sh("ssh elsewhere true")[0]:
                pytest.skip("no such feature")

        def test_a_lost_host_is_a_fault():
            agent = "read _ _ _ pid _ </proc/$PPID/stat; grep -qa agent /proc/$pid/cmdline"
            sh(f"ssh a '{agent} && kill -9 $pid && sleep 200'")

        def test_and_is_reached_again():
            assert sh("ssh a true")[0] == 0
    """)
    ran = on_lab()
    ran.assert_outcomes(passed=7, failed=2)
    ran.stdout.fnmatch_lines(["*could not tell: unknown lab host `elsewhere`", "*could not tell: host a: it was lost*"])


def test_a_fault_during_collection_is_not_a_skip(pytester, on_lab):
    pytester.makepyfile("""
        import os, pytest

        @pytest.mark.skipif(os.system("ssh elsewhere true") != 0, reason="no such feature")
        def test_feature(): pass
    """)
    on_lab().assert_outcomes(errors=1)


def test_the_supplied_names_do_as_the_suites_own(pytester, on_lab):
    pytester.makepyfile("""
        from common import ClientServerTest, UnitTest

        def test_variables(cmdline_args, datacheck_type):
            cmdline_args.append_environ("A=1 B=$A C=~/x")
            UnitTest(cmdline_args, "sh -c 'test $B$C = 1$HOME/x'").run()

        def test_no_variable_is_lost(cmdline_args):
            cmdline_args.append_environ("A=1 B=${UNSET?}")
            UnitTest(cmdline_args, "true").run()

        def test_absent(cmdline_args):
            UnitTest(cmdline_args, "fi_absent").run()

        def test_excluded(cmdline_args):
            ClientServerTest(cmdline_args, "false", warmup_iteration_type=0, memory_type="host_to_cuda").run()
    """)
    ran = on_lab("-rs", "--exclusion-list=^false -D cuda$")
    ran.assert_outcomes(passed=2, skipped=2, failed=1)
    ran.stdout.fnmatch_lines_random(["*a has no fi_absent", "*: excluded"])


def test_the_supplied_names_of_libfabrics_main(pytester, on_lab):
    pytester.makepyfile("""
        import pytest
        from common import ClientServerTest
        from efa.efa_common import memory_type_list_symm

        @pytest.mark.memory_type(memory_type_list_symm)
        def test_memory(cmdline_args, memory_type):
            assert not cmdline_args.do_dmabuf_reg_for_hmem
            ClientServerTest(cmdline_args, "true", memory_type=memory_type).run()

        @pytest.mark.parametrize("program", ["false", "sh -c 'kill -SEGV $$'"])
        def test_might_fail(cmdline_args, program):
            ClientServerTest(cmdline_args, program, might_fail=True).run()
    """)
    ran = on_lab("-v", "--provider=tcp")
    ran.assert_outcomes(passed=2, skipped=3, failed=1)
    ran.stdout.fnmatch_lines(["*host_to_host? PASSED*", "*false? PASSED*", "*SEGV* FAILED*"])


def test_the_fixtures_need_no_option(pytester):
    pytester.makefile(".yaml", hosts="lab: true")
    pytester.makepyfile("""
        import pytest

        pytestmark = pytest.mark.fabcheck(provider="efa", workload={"kind": "tagged-bw", "size": 64, "iterations": 1})

        def test_eager(fabcheck_pair):
            with fabcheck_pair.counting() as change:
                fabcheck_pair.run()
            assert change.server["rdma_read_wrs"] == 0

        def test_fails(fabcheck_pair):
            fabcheck_pair.run(asserts=["server.rdma_read_wrs == 1"])

        @pytest.mark.fabcheck(provider="absent")
        def test_skips(fabcheck_pair):
            fabcheck_pair.run()

        @pytest.mark.fabcheck(asserts=["server.rdma_read_wrs == 1"])
        def test_any_pair_takes_the_keys(fabcheck_site):
            assert fabcheck_site.pair().attempt().verdict == "fail"

        @pytest.mark.fabcheck({"protocol": "longread"})
        def test_keys_that_would_be_lost(fabcheck_pair):
            fabcheck_pair.run()
    """)
    ran = pytester.runpytest_subprocess("-rs", "--strict-markers")
    ran.assert_outcomes(passed=2, failed=1, skipped=1, errors=1)
    ran.stdout.fnmatch_lines(
        ["*FAIL test_fails*(emulated device)", "*left 0, right 1", "*server log*", "*no usable absent*"]
    )


@pytest.mark.parametrize(
    ("words", "status", "cause"),
    [
        (["--fabcheck"], 4, "no hosts"),
        (["--fabcheck-hosts=absent.yaml"], 4, "absent.yaml"),
        (["--fabcheck-env=A"], 4, "NAME=VALUE"),
        (["--fabcheck-lab", "--fabcheck-env=FI_EFA_RUNT_SZIE=0"], 4, "FI_EFA_RUNT_SIZE"),
        (["--fabcheck-hosts=closed.yaml"], 3, "host a: "),
    ],
)
def test_a_bad_site_ends_the_run_at_once(pytester, words, status, cause):
    pytester.makefile(".yaml", closed="hosts: {a: {transport: local, sysfs: /no/such/root}}")
    ran = pytester.runpytest_subprocess(*words)
    assert (ran.ret, cause in ran.stdout.str() + ran.stderr.str()) == (status, True)


def test_hosts_are_reached_by_their_ids_without_a_hosts_file(pytester, hosts_file):
    """pytester makes its folder the home folder."""
    shutil.copy(hosts_file.with_name("ssh_config"), pytester.mkdir(".ssh") / "config")
    (pytester.path / "excluded").write_text("# saved on Windows\r\n^false\r\n", "utf-8-sig")
    pytester.makepyfile("""
        import pytest
        from common import UnitTest

        @pytest.mark.parametrize("command", ["true", "false", "sh -c 'exit 61'", "sh -c 'exit 1'"])
        def test_unit(cmdline_args, command):
            UnitTest(cmdline_args, command).run()
    """)
    ids = ["--server-id=127.0.0.2", "--client-id=127.0.0.3"]
    ran = pytester.runpytest_subprocess("--fabcheck", *ids, "--provider=tcp", "--exclusion-file=excluded")
    ran.assert_outcomes(passed=1, skipped=2, failed=1)
    ran = pytester.runpytest_subprocess("--fabcheck", *ids, "--provider=tcp", "--strict-fabtests-mode", "-k61")
    ran.assert_outcomes(failed=1)
