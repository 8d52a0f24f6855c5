"""Measures how fast `fabcheck explore` searches on the lab, and its memory in a short search and one ten times as long.

python3 benches/explore.py --fabcheck target/release/fabcheck [--libfabric PREFIX] [--scenarios 1000]
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

PEAK = re.compile(r"^VmHWM:\s*(\d+) kB$", re.MULTILINE)


def peak_mib(search: subprocess.Popen[bytes]) -> float:
    """Waits for the search, and gives the most that its own process held. `wait4` would count its children too."""
    kib = 0
    while search.poll() is None:
        found = PEAK.search(Path(f"/proc/{search.pid}/status").read_text())
        kib = int(found[1]) if found else kib
        time.sleep(0.2)
    return kib / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fabcheck", default="fabcheck")
    parser.add_argument("--libfabric")
    parser.add_argument("--scenarios", type=int, default=1000)
    parser.add_argument("--seed", default="1")
    parser.add_argument("--out", help="where to keep the two runs, with their findings")
    args = parser.parse_args()
    build = ["--libfabric", args.libfabric] if args.libfabric else []
    print("| Scenarios, on the emulated device | A second | Peak memory, MiB | New findings |\n|---:|---:|---:|---:|")
    with tempfile.TemporaryDirectory() as folder:
        for count in (args.scenarios, 10 * args.scenarios):
            out = Path(args.out or folder, str(count))
            argv = [args.fabcheck, "explore", "--lab", *build, "--seed", args.seed, "--scenarios", str(count)]
            began = time.monotonic()
            with subprocess.Popen([*argv, "--out", str(out)], stdout=subprocess.DEVNULL) as search:
                mib = peak_mib(search)
            if search.returncode not in (0, 1):
                sys.exit(f"{argv} ended with status {search.returncode}")
            seconds = time.monotonic() - began
            cases = json.loads((out / "run.json").read_text())["cases"]
            ran = sum(row["scenarios"] for case in cases for row in case.get("results", []))
            findings = len(list(out.glob("cases/*/finding.yaml")))
            print(f"| {ran} | {ran / seconds:.1f} | {mib:.0f} | {findings} |", flush=True)


if __name__ == "__main__":
    main()
