import os
from glob import glob
from subprocess import PIPE, run
from time import sleep

import pytest
from common import ClientServerTest


@pytest.mark.functional
@pytest.mark.parametrize("serial", [False] * 5 + [pytest.param(True, marks=pytest.mark.serial)] + [False] * 2)
def test_many(cmdline_args, serial):
    """Each server keeps its port for a while, so that workers overlap. A serial test must see no other."""
    test = ClientServerTest(cmdline_args, "LISTEN_S=0.3")
    test.run()
    if serial:
        others = run(
            ["grep", "-lsa", f"{cmdline_args.binpath}/fi_mee[t].-", *glob("/proc/[0-9]*/cmdline")], stdout=PIPE
        )
        assert others.stdout == b""


@pytest.mark.functional
def test_slow_server(cmdline_args):
    ClientServerTest(cmdline_args, "START_S=1.5").run()


@pytest.mark.functional
def test_output_is_not_a_fault(cmdline_args):
    test = ClientServerTest(cmdline_args, "SAY='Connection refused'")
    test.run()
    assert "Connection refused" in test.output


@pytest.mark.functional
def test_excluded(cmdline_args):
    ClientServerTest(cmdline_args, "SAY=excluded_by_default").run()


@pytest.mark.standard
def test_not_quick():
    pytest.fail("quick leaves this out")


@pytest.mark.faulty
def test_client_fails(cmdline_args):
    ClientServerTest(cmdline_args, "CLIENT_EXITS=5").run()


@pytest.mark.faulty
def test_server_fails(cmdline_args):
    ClientServerTest(cmdline_args, "SERVER_EXITS=6").run()


@pytest.mark.faulty
def test_server_of_a_lenient_test_is_left_to_its_timeout(cmdline_args):
    cmdline_args.timeout = 4
    ClientServerTest(cmdline_args, "CLIENT_EXITS=5", might_fail=True).run()


@pytest.mark.faulty
def test_not_supported_is_a_failure_when_strict(cmdline_args):
    cmdline_args.strict_fabtests_mode = True
    ClientServerTest(cmdline_args, "CLIENT_EXITS=61").run()


@pytest.mark.awkward
@pytest.mark.parametrize("repeat", range(2))
def test_only_the_real_ssh_can_run_it(cmdline_args, repeat):
    cmdline_args.ssh += " -o PubkeyAuthentication=yes"
    ClientServerTest(cmdline_args, "LISTEN_S=0.3").run()


@pytest.mark.awkward
@pytest.mark.parametrize("repeat", range(2))
def test_a_unit_test_binds_the_default_port(cmdline_args, repeat):
    run(f"ssh -n a {cmdline_args.binpath}/sighandler_test", shell=True, check=True)


@pytest.mark.awkward
@pytest.mark.parametrize("repeat", range(2))
def test_both_sides_bind_the_fabrics_port_too(cmdline_args, repeat):
    cmdline_args.oob_address_exchange = True
    ClientServerTest(cmdline_args, "BINDS_FABRIC=1 LISTEN_S=0.3").run()


@pytest.mark.awkward
def test_slow_server_without_a_sign(cmdline_args):
    cmdline_args.provider = "verbs"
    ClientServerTest(cmdline_args, "START_S=1.5").run()


@pytest.mark.awkward
def test_talkative_server_is_seen_to_be_ready(cmdline_args):
    """Were its readiness only assumed, the output would be taken for a fault."""
    ClientServerTest(cmdline_args, "SERVER_LOGS=200000 SAY='Connection refused'").run()


@pytest.mark.counting
@pytest.mark.parametrize(("pause_s", "reads_first"), [(0, False), (0.3, False), (0.3, True)])
def test_counters_are_read_beside_a_fixed_port(cmdline_args, pause_s, reads_first):
    def read():
        assert (
            int(run(["ssh", "a", "cat /sys/class/infiniband/*/ports/*/hw_counters/send_bytes"], stdout=PIPE).stdout)
            >= 0
        )

    cmdline_args.timeout = 30
    sleep(pause_s)
    if reads_first:
        read()
    ClientServerTest(cmdline_args, "FIXED_PORT=$(true)").run(lambda: sleep(0.8) or read())


@pytest.mark.crashing
@pytest.mark.parametrize("number", range(4))
def test_worker_crashes(number):
    if number < 2:
        os._exit(1)
