#!/usr/bin/env python3
"""Times the quick functional tests of an installed fabtests on tcp, four ways on one lab.

The ways are: under runfabtests.py, the two programs by themselves, and under `fabcheck fabtests` serially and with
workers. Run it with a Python that has fabcheck and junitparser, on a machine that does nothing else.
"""

from __future__ import annotations

import argparse
import os
import re
import shlex
import socket
import struct
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import mean, median
from xml.etree import ElementTree

import fabcheck

FABCHECK = [sys.executable, "-m", "fabcheck"]
TIMEOUT_S = 60
#: What a serial test may cost, over its two programs.
TARGET = 1.05
#: The tests of connected endpoints, which fabtests cannot run on tcp with -b.
CONNECTED = "test_msg or test_cm or [msg or -msg"
OLD_RELEASES = "\n  Before fabtests 1.19, -b makes both sides bind one port, which lab hosts share. Give --in-band."


@dataclass
class Run:
    wall_s: float
    #: Each test that passed, with its setup and teardown.
    seconds: dict[str, float]
    output: dict[str, str]
    failed: list[str]


def run_suite(argv: list[str], env: dict[str, str], folder: Path) -> Run:
    junit = folder / "junit.xml"
    junit.unlink(missing_ok=True)
    began = time.monotonic()
    ran = subprocess.run([*argv, "--junit-xml", str(junit)], env=env, capture_output=True, text=True, check=False)
    run = Run(time.monotonic() - began, {}, {}, [])
    if not junit.exists():
        sys.exit(f"{shlex.join(argv)} wrote no report:\n{ran.stdout}{ran.stderr}")
    for case in ElementTree.parse(junit).iter("testcase"):
        name = f"{case.get('classname')}::{case.get('name')}"
        if case.find("failure") is not None or case.find("error") is not None:
            run.failed.append(name)
        elif case.find("skipped") is None:
            run.seconds[name], run.output[name] = float(case.attrib["time"]), case.findtext("system-out", "")
    return run


def listeners() -> set[int]:
    """The inodes of the listening TCP sockets, by sock_diag(7). /proc/net/tcp is slow enough to flatter fabcheck."""
    sock_diag, by_family, dump, done, listening = 4, 20, 0x301, 3, 1 << 10
    found: set[int] = set()
    with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, sock_diag) as link:
        link.send(struct.pack("=IHH8xBB2xI48x", 72, by_family, dump, socket.AF_INET, socket.IPPROTO_TCP, listening))
        while True:
            data = link.recv(1 << 16)
            while data:
                size, kind = struct.unpack_from("=IH", data)
                if kind <= done:
                    return found
                found.add(struct.unpack_from("=I", data, 84)[0])
                data = data[(size + 3) & ~3 :]


def program(output: str, side: str) -> list[str]:
    """The program's own argv, out of the ssh line that the suite printed."""
    line = re.findall(rf"^{side}_command: (.*)", output, re.M)[0]
    while len(words := shlex.split(line)) > 1 and " " in words[-1]:
        line = words[-1]
    return words[next(at for at, word in enumerate(words) if word.startswith("fi_")) :]


def by_themselves(output: str, envs: dict[str, dict[str, str]]) -> float | None:
    """No ssh, shell or timeout: the client starts as soon as the server listens. None if either fails."""

    def start(side: str) -> subprocess.Popen[bytes]:
        return subprocess.Popen(argvs[side], env=envs[side], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)

    argvs = {side: program(output, side) for side in envs}
    strangers, began = listeners(), time.monotonic()
    with start("server") as server:
        while listeners() <= strangers and server.poll() is None and time.monotonic() < began + TIMEOUT_S:
            time.sleep(0.001)
        if start("client").wait():
            server.kill()
        return None if server.wait() else time.monotonic() - began


def run_alone(runner: Run, envs: dict[str, dict[str, str]]) -> Run:
    """The programs of each test that passed under the runner."""
    seconds = {name: taken for name, text in runner.output.items() if (taken := by_themselves(text, envs))}
    return Run(sum(seconds.values()), seconds, {}, [])


def measure(arguments: argparse.Namespace, folder: Path, env: dict[str, str]) -> int:
    hosts = str(folder / "hosts.yaml")
    with fabcheck.Site(hosts) as site:
        pair = site.pair()
        sides = {"server": pair.server, "client": pair.client}
        lines = {side: host.run(["env", "-0"]).stdout.split("\0")[:-1] for side, host in sides.items()}
    envs = {side: dict(line.split("=", 1) for line in lines[side]) for side in sides}
    words = ["tcp", pair.server.fabric_address, pair.client.fabric_address, "-t", "functional", "-T", str(TIMEOUT_S)]
    selected = f"({arguments.expression})" + ("" if arguments.in_band else f" and not ({CONNECTED})")
    words += ["--expression", selected] + ([] if arguments.in_band else ["-b"])
    ours = [*FABCHECK, "fabtests", *words, "--hosts", hosts]

    theirs = [sys.executable, str(arguments.prefix / "bin/runfabtests.py"), *words]
    runner_env = {**env, "PATH": f"{folder / 'bin'}:{env['PATH']}"}
    runner, alone, serial, workers = [], [], [], []
    for _ in range(arguments.rounds):
        runner.append(run_suite(theirs, runner_env, folder))
        if not runner[-1].seconds:
            sys.exit(f"no test passed under runfabtests.py{'' if arguments.in_band else OLD_RELEASES}")
        alone.append(run_alone(runner[-1], envs))
        serial.append(run_suite([*ours, "--nworkers=1"], env, folder))
        workers.append(run_suite([*ours, f"--nworkers={arguments.nworkers}"], env, folder))

    runs = runner + alone + serial + workers
    names = set.intersection(*(set(run.seconds) for run in runs))
    if not names:
        sys.exit("no test passed in every way")

    def test_s(way: list[Run]) -> float:
        return mean(median(run.seconds[name] for run in way) for name in names)

    def suite(way: list[Run]) -> str:
        speed_ups = [old.wall_s / new.wall_s for old, new in zip(runner, way)]
        spread = f"{min(speed_ups):.1f} to {max(speed_ups):.1f}"
        return f"{median(run.wall_s for run in way):>10.1f}{median(speed_ups):>10.1f}{spread:>14}"

    print(f"{len(names)} tests on tcp, {'without' if arguments.in_band else 'with'} -b, on {os.cpu_count()} CPUs")
    print(f"{f'medians of {arguments.rounds} rounds':<30}{'s a test':>9}{'/ programs':>12}", end="")
    print(f"{'suite, s':>10}{'speed-up':>10}{'by round':>14}")
    print(f"{'the two programs':<30}{test_s(alone):>9.3f}")
    for label, way in (("runfabtests.py", runner), ("fabcheck fabtests", serial)):
        print(f"{label:<30}{test_s(way):>9.3f}{test_s(way) / test_s(alone):>12.3f}{suite(way)}")
    print(f"{f'fabcheck fabtests, {arguments.nworkers} workers':<51}{suite(workers)}")
    more_ms, ratio = (test_s(serial) - test_s(alone)) * 1000, test_s(serial) / test_s(alone)
    print(f"A serial test takes {more_ms:.0f} ms more than its programs, which", end=" ")
    print(f"{'meets' if ratio <= TARGET else 'misses'} the target of {TARGET} times.")

    # A failure may have run to its timeout, and a test that was lost took no time.
    spoilt = {name for run in runs for name in [*run.failed, *run.seconds]} - names
    if spoilt:
        print("The figures do not count, since these did not pass in every way:", *sorted(spoilt), sep="\n  ")
    return 1 if spoilt else 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefix", type=Path, help="where fabtests is installed: the folder above bin/runfabtests.py")
    parser.add_argument("--expression", default="test", help="a pytest -k expression that selects a subset")
    parser.add_argument("--nworkers", type=int, default=8, help="default: 8, as in both runners")
    parser.add_argument("--rounds", type=int, default=3, help="how often each way runs, in turn (default: 3)")
    parser.add_argument("--in-band", action="store_true", help="leave out -b, under which each client sleeps a second")
    arguments = parser.parse_args()
    if not (arguments.prefix / "bin/runfabtests.py").is_file():
        parser.error(f"{arguments.prefix} has no bin/runfabtests.py")
    env = {**os.environ, "PATH": f"{arguments.prefix.resolve() / 'bin'}:{os.environ['PATH']}"}
    with tempfile.TemporaryDirectory(prefix="fabcheck-bench-") as name:
        env.update(PYTEST_ADDOPTS="-p no:cacheprovider", FABTESTS_LOG_DIR=name)
        subprocess.run([*FABCHECK, "lab", "up", "--dir", name], env=env, stdout=subprocess.DEVNULL, check=True)
        try:
            return measure(arguments, Path(name), env)
        finally:
            subprocess.run([*FABCHECK, "lab", "down", "--dir", name], stdout=subprocess.DEVNULL, check=False)


if __name__ == "__main__":
    sys.exit(main())
