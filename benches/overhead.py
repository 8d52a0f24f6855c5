"""Measures what the harness itself costs, as ratios from one run on the lab.

python3 benches/overhead.py --fabcheck target/release/fabcheck --fabtests PREFIX

The Python that runs it needs what libfabric's own runner does (pytest, pyyaml, retrying...).
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
import xml.etree.ElementTree as ET
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median

# What the runt test does around its programs, with programs that do nothing.
UPSTREAM_TEST = """
import pytest
from common import ClientServerTest
from efa.efa_common import efa_retrieve_hw_counter_value as read

@pytest.mark.functional
@pytest.mark.parametrize("repeat", range(5))
def test_overhead(cmdline_args, repeat):
    server, client = cmdline_args.server_id, cmdline_args.client_id
    counters = [(server, "rdma_read_wrs"), (server, "rdma_read_bytes"), (client, "send_bytes")]
    [read(*counter) for counter in counters]
    ClientServerTest(cmdline_args, "true").run()
    [read(*counter) for counter in counters]
"""


@dataclass
class Usage:
    seconds: float
    peak_mib: float
    stdout: str


def measure(argv: Sequence[str | Path], env: dict[str, str] | None = None) -> Usage:
    """Runs a command that must succeed. The peak is that of its largest process."""
    with tempfile.TemporaryFile("w+") as stdout:
        began = time.monotonic()
        child = subprocess.Popen(argv, stdout=stdout, stdin=subprocess.DEVNULL, env=env)
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.monotonic() - began
        stdout.seek(0)
        said = stdout.read()
    if status != 0:
        sys.exit(f"{argv} failed:\n{said[-2000:]}")
    return Usage(seconds, usage.ru_maxrss / 1024, said)


@dataclass
class Bench:
    fabcheck: Path
    scratch: Path

    @contextmanager
    def lab(self, pairs: int) -> Iterator[Path]:
        folder = self.scratch / "lab"
        measure([self.fabcheck, "lab", "up", "--dir", folder, "--pairs", str(pairs)])
        try:
            yield folder
        finally:
            measure([self.fabcheck, "lab", "down", "--dir", folder])

    def run(self, case: dict[str, object], count: int, where: Sequence[str | Path]) -> Usage:
        suite, out = self.scratch / "suite.yaml", self.scratch / "out"
        cases = [{"name": f"case-{number}", **case} for number in range(count)]
        suite.write_text(json.dumps({"cases": cases}))
        usage = measure([self.fabcheck, "run", suite, "-q", "--out", out, *where])
        shutil.rmtree(out)
        return usage

    def cost_of_a_case(self, fabtests: Path) -> None:
        share = self.scratch / "fabtests/share/fabtests"
        shutil.copytree(fabtests / "share/fabtests/pytest", share / "pytest")
        (share / "pytest/default/test_overhead.py").write_text(UPSTREAM_TEST)
        runner = self.scratch / "fabtests/bin/runfabtests.py"
        runner.parent.mkdir()
        shutil.copy(fabtests / "bin/runfabtests.py", runner)
        junit = self.scratch / "junit.xml"
        with self.lab(1) as lab:
            env = {**os.environ, "PATH": f"{lab}/bin:{os.environ['PATH']}"}
            choice = ["-t", "functional", "--expression", "test_overhead", f"--junit-xml={junit}"]
            measure([sys.executable, runner, *choice, "tcp", "127.0.0.2", "127.0.0.3"], env)
            checks = ["server.rdma_read_wrs + server.rdma_read_bytes + client.send_bytes == 0"]
            case: dict[str, object] = {"command": ["true"], "assert": checks}
            ours = self.run(case, 200, ["--hosts", lab / "hosts.yaml"]).seconds / 200
        theirs = median(float(test.attrib["time"]) for test in ET.parse(junit).iter("testcase"))
        print(f"a case: {ours * 1e3:.1f} ms, the runner {theirs:.2f} s: 1/{theirs / ours:.0f}")

    def many_hosts(self) -> None:
        with self.lab(32) as lab:
            hosts = [f"127.0.0.{number}" for number in range(2, 66)]
            show: list[str | Path] = [self.fabcheck, "counters", "show", "--json", "--hosts", lab / "hosts.yaml"]
            show += [word for host in hosts for word in ("--host", host)]
            first = measure(show).seconds
            ours = median(measure(show).seconds for _ in range(3))
            read = "cat $SYSFS_PATH/class/infiniband/*/ports/*/hw_counters/*"
            loop = sum(measure([lab / "bin/ssh", host, read]).seconds for host in hosts)
        print(f"64 hosts: {ours:.2f} s, an ssh loop {loop:.1f} s: 1/{loop / ours:.1f}")
        print(f"  with the agent's upload: {first:.2f} s: 1/{loop / first:.1f}")

    def many_cases(self) -> None:
        with self.lab(1) as lab:
            where: list[str | Path] = ["--hosts", lab / "hosts.yaml"]
            few, many = (self.run({"command": ["true"]}, n, where) for n in (1_000, 10_000))
        print(f"1,000 cases: {few.seconds:.1f} s, {few.peak_mib:.0f} MiB")
        print(f"10,000 cases: {many.seconds:.1f} s, {many.peak_mib:.0f} MiB")
        print(f"  {many.seconds / few.seconds:.1f} times the time", end=", ")
        print(f"{many.peak_mib / few.peak_mib:.1f} times the memory")

    def flood(self) -> None:
        # The program's grandparent is the agent, whose peak it prints last.
        agent = "/proc/$(sed -n 's/^PPid:\\s*//p' /proc/$PPID/status)"
        script = f"yes | head -c {1 << 30}; grep VmHWM {agent}/status; exit 1"
        case: dict[str, object] = {"client_command": ["sh", "-c", script], "xfail": "to be shown"}
        suite = self.scratch / "flood.yaml"
        cases = [{"name": "flood", **case}, {"name": "other", "command": ["true"]}]
        suite.write_text(json.dumps({"cases": cases}))
        with self.lab(1) as lab:
            where: list[str | Path] = ["--hosts", lab / "hosts.yaml", "--out", self.scratch / "flood"]
            usage = measure([self.fabcheck, "run", suite, *where])
        agent_mib = int(usage.stdout.split("VmHWM:")[1].split()[0]) / 1024
        print(f"1 GiB of output: fabcheck {usage.peak_mib:.0f} MiB, the agent {agent_mib:.0f} MiB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fabcheck", type=Path, required=True)
    parser.add_argument("--fabtests", type=Path, help="the prefix of an installed fabtests")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(args.fabcheck.resolve(), Path(scratch))
        if args.fabtests:
            bench.cost_of_a_case(args.fabtests)
        else:
            print("skipped: the cost of a case is held against libfabric's runner (--fabtests)")
        bench.many_hosts()
        bench.many_cases()
        bench.flood()


if __name__ == "__main__":
    main()
