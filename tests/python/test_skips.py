"""A skip is seen, can be forbidden, and is only for what a host is not meant to have."""

import re
import shutil
from xml.etree import ElementTree

import pytest

STAND_IN = """
from common import ClientServerTest, UnitTest

def test_bandwidth(cmdline_args):
    ClientServerTest(cmdline_args, "fi_rdm_tagged_bw", 1, message_size=64).run()

def test_unit(cmdline_args):
    UnitTest(cmdline_args, "fi_absent").run()
"""


@pytest.mark.parametrize("workers", [1, 2])
def test_a_run_of_skips_is_not_green_and_says_why(command, words, workers):
    ran = command(*words, f"--nworkers={workers}", "--expression=excluded")
    assert (ran.returncode, "nothing was checked" in ran.stderr) == (pytest.ExitCode.NO_TESTS_COLLECTED, True)
    assert "fabcheck: 1 skipped: excluded" in ran.stdout


def test_no_skips_fails_a_skip_beside_a_pass(command, words):
    ran = command(*words, "--nworkers=1", "--expression=excluded or output", "--no-skips", "-v")
    assert (ran.returncode, "1 failed, 1 passed" in ran.stdout) == (1, True), ran.stdout
    assert "skips are forbidden in this run: excluded" in ran.stdout


def test_skips_of_every_kind_are_told_under_q_or_forbidden(pytester, on_lab):
    pytester.makepyfile(
        test_module="import pytest; pytest.skip('whole', allow_module_level=True)",
        test_each="""
            import pytest
            @pytest.mark.skip(reason="marked")
            @pytest.mark.parametrize("number", range(2))
            def test_marked(number): pass
            @pytest.mark.xfail
            def test_known(): assert False
        """,
    )
    on_lab("-q").stdout.fnmatch_lines(["fabcheck: 2 skipped: marked", "fabcheck: 1 skipped: whole"])
    on_lab("--fabcheck-no-skips", "--continue-on-collection-errors").assert_outcomes(errors=3, xfailed=1)


def test_a_stand_in_shows_in_the_summary_and_in_junit(pytester, on_lab):
    pytester.makepyfile(STAND_IN)
    ran = on_lab("-q", "-n1", "--junit-xml=out.xml")
    ran.assert_outcomes(passed=1, skipped=1)
    note = "a has no fi_rdm_tagged_bw, so the built-in tagged-bw stands in for it"
    ran.stdout.fnmatch_lines([f"fabcheck: {note}"])
    assert ElementTree.parse("out.xml").find(".//property[@name='fabcheck-stand-in']").get("value") == note


def test_a_real_host_without_fabtests_fails(pytester):
    pytester.makefile(".yaml", hosts="hosts: {here: {transport: local, env: {PATH: '/usr/bin:/bin'}}}")
    pytester.makepyfile(STAND_IN)
    ran = pytester.runpytest_subprocess("--fabcheck", "--provider=tcp")
    ran.assert_outcomes(failed=2)
    ran.stdout.fnmatch_lines(["*here has no fi_rdm_tagged_bw", "*--binpath*", "*here has no fi_absent"])


def test_an_efa_device_without_counters_is_no_reason_to_skip(pytester, hosts_file, monkeypatch):
    """The run also tells of an FI_ variable that the host's programs inherit."""
    sysfs = re.search(r"sysfs: ([^,}]*)", hosts_file.read_text())[1]
    # Hidden, or pytest would follow its circles of links for ever.
    shutil.copytree(sysfs, ".sys", symlinks=True, ignore=shutil.ignore_patterns("hw_counters"))
    pytester.makefile(".yaml", hosts=f"hosts: {{here: {{transport: local, sysfs: {pytester.path}/.sys}}}}")
    pytester.makepyfile("""
        import pytest
        from efa.efa_common import efa_retrieve_hw_counter_value

        def test_sends():
            if efa_retrieve_hw_counter_value("here", "send_bytes") is None:
                pytest.skip("No HW counter support")
    """)
    monkeypatch.setenv("FI_LOG_LEVEL", "warn")
    ran = pytester.runpytest_subprocess("--fabcheck", "-q")
    ran.assert_outcomes(failed=1)
    ran.stdout.fnmatch_lines(["here has no counter send_bytes. Its EFA*", "*login on here sets FI_LOG_LEVEL=warn"])
