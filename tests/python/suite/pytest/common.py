import uuid
from subprocess import PIPE, STDOUT, Popen
from time import sleep

import pytest


def has_ssh_connection_err_msg(output):
    return "Connection refused" in output


class ClientServerTest:
    def __init__(self, cmdline_args, environment="", might_fail=False, program="fi_meet"):
        if cmdline_args.excludes(environment):
            pytest.skip("excluded")
        self._cmdline_args = cmdline_args
        self._server_parameters = {"might_fail": might_fail}
        environment += f" NAME={uuid.uuid4()}"
        self.server, self.client = (
            cmdline_args.populate_command(program, side, environment) for side in ("server", "client")
        )

    def run(self, meanwhile=lambda: None):
        server = Popen(self.server, shell=True, stdout=PIPE, stderr=STDOUT, text=True)
        sleep(1)
        if server.poll():
            pytest.fail(f"the server ended early with {server.returncode}")
        meanwhile()
        for _ in range(100):
            client = Popen(self.client, shell=True, stdout=PIPE, stderr=STDOUT, text=True)
            self.output = client.communicate(timeout=250)[0]
            if not has_ssh_connection_err_msg(self.output):
                break
            sleep(0.1)
        self.output += server.communicate(timeout=250)[0]
        assert not has_ssh_connection_err_msg(self.output), "taken for a fault of ssh"
        if 61 in (server.returncode, client.returncode) and not self._cmdline_args.strict_fabtests_mode:
            pytest.skip("ENODATA")
        if (server.returncode and not self._server_parameters["might_fail"]) or client.returncode:
            pytest.fail(f"statuses {server.returncode} and {client.returncode}")
