"""Where the engine overrules a suite: damage, false skips, and a run that was not what was asked for."""

import os
import re
import signal
import subprocess
import sys
import time

import pytest


def assert_outcomes(outcomes, ran, **expected):
    assert outcomes.keys() == expected.keys(), ran.stdout + ran.stderr
    for name, pattern in expected.items():
        assert re.match(pattern, outcomes[name], re.S), f"{name}: {outcomes[name]}"


def test_damage_is_not_absorbed_and_a_failure_outranks_unsupported(run_in_suite):
    ran, outcomes = run_in_suite("""
        @pytest.mark.xfail
        def test_known(cmdline_args):
            ClientServerTest(cmdline_args, "CLIENT_EXITS=5").run()

        @pytest.mark.xfail
        def test_corrupt(cmdline_args):
            ClientServerTest(cmdline_args, "CLIENT_EXITS=5 SAY='Data check error at byte 17'").run()

        def test_crash_beside_unsupported(cmdline_args):
            ClientServerTest(cmdline_args, "CLIENT_EXITS=61 SERVER_CRASHES_ONCE_READY=0.5").run()

        def test_crash_of_a_side_that_might_fail(cmdline_args):
            test = ClientServerTest(cmdline_args, "CLIENT_EXITS=0 SERVER_CRASHES_ONCE_READY=0.5", might_fail=True)
            test.run()

        def test_unsupported(cmdline_args):
            ClientServerTest(cmdline_args, "CLIENT_EXITS=61 SAY=no_counters").run()

        def test_refused_after_set_up(cmdline_args):
            ClientServerTest(cmdline_args, "CLIENT_EXITS=61 SAY='\\nfi_send(): shared.c:1, ret=-61 (No data)'").run()

        def test_no_such_fabric(cmdline_args):
            ClientServerTest(cmdline_args, "CLIENT_EXITS=61", program="fi_meet -f nowhere").run()

        def test_size_left_out(cmdline_args):
            ClientServerTest(cmdline_args, program="fi_meet_bw -S 64").run()

        def test_a_question_crashes():
            if os.system("ssh a 'kill -SEGV $$'"):
                pytest.skip("no such feature")

        @pytest.mark.flaky(reruns=1)
        def test_rerun(cmdline_args, request):
            first = request.node.execution_count == 1
            ClientServerTest(cmdline_args, "CLIENT_EXITS=5 SAY='Data check error'" * first).run()

        @pytest.mark.flaky(reruns=1)
        def test_rerun_after_a_plain_failure(cmdline_args, request):
            ClientServerTest(cmdline_args, "CLIENT_EXITS=5" * (request.node.execution_count == 1)).run()
    """)
    assert_outcomes(
        outcomes,
        ran,
        test_known="skipped",
        test_corrupt="failure.*Data check error at byte 17",
        test_crash_beside_unsupported="failure: the server on a was killed by SIGABRT",
        test_crash_of_a_side_that_might_fail="failure: the server on a was killed by SIGABRT",
        test_unsupported="skipped: ENODATA: not supported on b .*no_counters",
        test_refused_after_set_up="failure: the client on b was set up, and then",
        test_no_such_fabric="failure: b has no tcp fabric `nowhere`",
        test_size_left_out="failure: fi_meet_bw ended well, but has no result for 64",
        test_a_question_crashes="failure.*SIGSEGV",
        test_rerun="failure: a rerun does not make up for .*Data check error",
        test_rerun_after_a_plain_failure="passed",
    )


def test_xfail_does_not_absorb_a_case_that_is_corrupt_or_cannot_tell(pytester, on_lab):
    pytester.makepyfile("""
        import fabcheck, pytest

        workload = {"kind": "tagged-bw", "size": "48KiB", "iterations": 1}
        pytestmark = pytest.mark.fabcheck(provider="efa", workload=workload)

        @pytest.mark.xfail(reason="slow")
        def test_corrupt(fabcheck_pair):
            fabcheck_pair.run(faults={"corrupt": 1})

        @pytest.mark.xfail(reason="slow")
        def test_cannot_tell(fabcheck_pair):
            fabcheck_pair.server.run(["absent"])

        @pytest.mark.xfail(reason="slow")
        def test_slow(fabcheck_pair):
            fabcheck_pair.run(asserts=["result.mb_per_sec > 1000000"])

        def test_looks_for_corruption(fabcheck_pair):
            assert fabcheck_pair.attempt(faults={"corrupt": 1}).cause == "corruption"
    """)
    on_lab().assert_outcomes(failed=2, xfailed=1, passed=1)


UNSUPPORTED = """
    def test_needs_no_provider(cmdline_args): pass
    def test_unsupported(cmdline_args): ClientServerTest(cmdline_args, "CLIENT_EXITS=61", program="fi_meet -E").run()
"""


def test_a_provider_that_is_not_there_is_not_green(run_in_suite):
    ran, outcomes = run_in_suite(UNSUPPORTED, provider="tpc")
    assert (ran.returncode, "2 skipped: a has no usable tpc provider" in ran.stdout) == (5, True), ran.stdout
    ran, outcomes = run_in_suite(UNSUPPORTED, "-E", "FI_PROVIDER=^efa", provider="efa")
    assert_outcomes(outcomes, ran, test_needs_no_provider="passed", test_unsupported="failure.*leave b no efa provider")


def test_an_efa_device_without_a_provider_fails_every_test(run_in_suite, hosts_file, tmp_path):
    broken = re.sub(r"(?m)^(  b: \{.*)\}$", r"\1, env: {FI_PROVIDER: tcp}}", hosts_file.read_text())
    (tmp_path / "broken.yaml").write_text(broken)
    ran, outcomes = run_in_suite(UNSUPPORTED, "--hosts", tmp_path / "broken.yaml", provider="efa")
    cause = "error.*b has no usable efa provider.*It has the EFA device"
    assert_outcomes(outcomes, ran, test_needs_no_provider=cause, test_unsupported=cause)
    assert ran.returncode == 1


def test_two_names_of_one_machine_are_not_an_efa_pair(command, words, tmp_path):
    (tmp_path / "one.yaml").write_text("hosts: {a: {transport: local}, b: {transport: local}}")
    ran = command("fabtests", "efa", *words[2:], "--hosts", tmp_path / "one.yaml")
    assert (ran.returncode, "a and b are one machine" in ran.stderr) == (4, True), ran.stdout + ran.stderr


def test_the_lab_skips_device_memory_that_its_libfabric_lacks(run_in_suite):
    ran, outcomes = run_in_suite("""
        @pytest.mark.cuda_memory
        def test_cuda(cmdline_args): assert False
        def test_host(cmdline_args): pass
    """)
    assert_outcomes(outcomes, ran, test_cuda="skipped: a lacks cuda: libfabric .* without", test_host="passed")


@pytest.mark.parametrize(
    ("flag", "cause"),
    [
        ("-EFI_EFA_RUNT_SZIE=1", "`FI_EFA_RUNT_SIZE`"),
        ("--fabcheck-env=FI_EFA_RUNT_SIZE=1e6", "is `1e6`, but libfabric reads"),
    ],
)
def test_a_variable_that_libfabric_would_misread_ends_the_run(run_in_suite, flag, cause):
    ran, outcomes = run_in_suite(UNSUPPORTED, flag, provider="efa")
    assert (ran.returncode, outcomes, cause in ran.stderr) == (4, {}, True), ran.stdout + ran.stderr


def test_forced_variables_win_however_a_command_is_run(pytester, on_lab):
    pytester.makepyfile("""
        import subprocess, pytest

        @pytest.mark.parametrize("options", ["", "-o PubkeyAuthentication=yes"])
        def test_wins(options):
            line = f"ssh {options} a 'true && A=own printenv A | cat'"
            assert subprocess.check_output(line, shell=True) == b"forced value\\n"

        def test_wins_in_a_list_of_words(fabcheck_pair):
            argv = ["sh", "-c", "A=own printenv A | grep -x 'forced value'"]
            assert fabcheck_pair.server.run(argv).status == 0
            fabcheck_pair.run(client_command=argv)

        def test_unclear():
            subprocess.run("ssh a 'env -i A=own true'", shell=True)
    """)
    ran = on_lab("--fabcheck-env=A=forced value")
    ran.assert_outcomes(passed=3, failed=1)
    ran.stdout.fnmatch_lines(["*sets A, which this command may undo*", "fabcheck: the real ssh ran some commands*"])


def test_a_program_stays_on_efa_and_its_libfabric_is_recorded(run_in_suite, folders_in, hosts_file, tmp_path):
    old, *_, new = folders_in("FABCHECK_LIBFABRIC_PREFIXES")
    (tmp_path / "new.yaml").write_text(
        re.sub(r"(?m)^(  [ab]: \{.*)\}$", rf"\1, libfabric: {new}}}", hosts_file.read_text())
    )
    source = f"""
        @pytest.mark.parametrize("named", ["", "-f efa-direct"])
        def test_fabric(cmdline_args, named):
            test = ClientServerTest(cmdline_args, "LOADS=libfabric.so.1", program=f"fi_meet -E {{named}}")
            test.run()
            assert test.output.count(f"fabric {{named[3:] or 'efa'}}\\n") == 2

        def test_other_build(cmdline_args):
            ClientServerTest(cmdline_args, "LOADS={old}/lib/libfabric.so.1", program="fi_meet -E").run()
    """
    ran, outcomes = run_in_suite(source, "--hosts", tmp_path / "new.yaml", provider="efa")
    expected = {"test_fabric[]": "passed", "test_fabric[-f efa-direct]": "passed"}
    assert_outcomes(outcomes, ran, **expected, test_other_build=f"failure.*{new} was asked for, but {old}")
    for text in (ran.stdout, (tmp_path / "out.xml").read_text()):
        assert re.search(rf"b loaded libfabric 2\S+ from {new}\S+, sha256 [0-9a-f]+", text), text


def test_secrets_stay_out_of_the_output_and_the_reports(run_in_suite, tmp_path):
    source = """
        def test_prints(cmdline_args):
            test = ClientServerTest(cmdline_args, "SAY=$HF_TOKEN OWN_PASSWORD=third-" + "one CLIENT_EXITS=5")
            print(test.server)
            test.run()
    """
    flags = ["-E", "DB_PASSWORD=first-one FI_LOG_LEVEL=warn", "--fabcheck-env=HF_TOKEN=second-one"]
    ran, _ = run_in_suite(source, *flags, "--html", tmp_path / "out.html")
    for text in (ran.stdout, (tmp_path / "out.xml").read_text(), (tmp_path / "out.html").read_text()):
        assert "DB_PASSWORD=*** FI_LOG_LEVEL=warn" in text
        assert not re.search("(first|second|third)-one", text)


def test_output_that_is_too_long_to_pass_on_is_not_cut_in_silence(pytester, on_lab):
    pytester.makepyfile("import os\ndef test_copy(): os.system('ssh a head -c 70000000 /dev/zero >/dev/null')")
    on_lab().stdout.fnmatch_lines(["fabcheck could not tell: host a: only the first and last 32 MiB*"])


def test_a_killed_run_leaves_no_folder(pytester, hosts_file):
    pytester.makepyfile("""
        import os, shutil
        def test_dies():
            open("shim", "w").write(shutil.which("ssh"))
            os.kill(os.getpid(), 9)
    """)
    argv = [sys.executable, "-m", "pytest", f"--fabcheck-hosts={hosts_file}"]
    assert subprocess.run(argv, capture_output=True, check=False).returncode == -signal.SIGKILL
    folder, deadline = os.path.dirname((pytester.path / "shim").read_text()), time.monotonic() + 60
    assert "fabcheck-ssh" in folder
    while os.path.exists(folder):
        assert time.monotonic() < deadline
        time.sleep(0.05)
