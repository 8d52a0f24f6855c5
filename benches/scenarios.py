"""Measures what a scenario costs, beside a case that sends one message, in one run on the lab.

python3 benches/scenarios.py --fabcheck target/release/fabcheck [--libfabric PREFIX]
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

ONE_MESSAGE = """
cases:
  - name: one-message
    provider: efa
    workload: {kind: tagged-bw, size: 64, iterations: 1, warmup: 0}
    matrix: {repeat: [1, 2, 3, 4, 5, 6, 7, 8, 9]}
"""
# A scenario's line in its case's log, unless it was skipped.
RAN = re.compile(r"^\[.*\] ([\d.]+) ms$", re.MULTILINE)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fabcheck", default="fabcheck")
    parser.add_argument("--libfabric")
    parser.add_argument("--jobs", default="1")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        suite, out = Path(folder, "one.yaml"), Path(folder, "out")
        suite.write_text(ONE_MESSAGE)
        build = ["--libfabric", args.libfabric] if args.libfabric else []
        argv = [args.fabcheck, "run", str(suite), "suites/conformance", "--lab", "-q", "-j", args.jobs, *build]
        began = time.monotonic()
        ran = subprocess.run([*argv, "--out", str(out)], capture_output=True, text=True, check=False)
        seconds = time.monotonic() - began
        if ran.returncode != 0:
            sys.exit(f"{argv} failed:\n{ran.stdout[-2000:]}{ran.stderr[-2000:]}")
        cases = json.loads((out / "run.json").read_text())["cases"]
        one_ms = 1000 * median(case["seconds"] for case in cases if case["name"].startswith("one-message"))
        times: dict[str, list[float]] = {"all": []}
        for case in cases:
            log = (case["programs"].get("client") or {}).get("log")
            if "topic" in case and log:
                own = [float(ms) for ms in RAN.findall((out / log).read_text(errors="replace"))]
                times.setdefault(case["axes"].get("target", case["provider"]), []).extend(own)
                times["all"].extend(own)
    print(f"The whole run took {seconds:.0f} s, and a one-message efa case {one_ms:.0f} ms.\n")
    print("| Target | Scenarios that ran | Median, ms | Of a one-message efa case |\n|---|---:|---:|---:|")
    for target, own in times.items():
        if own:
            print(f"| {target} | {len(own)} | {median(own):.1f} | 1/{one_ms / median(own):.0f} |")


if __name__ == "__main__":
    main()
