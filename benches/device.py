"""Measures the software device on both of the provider's data paths, beside tcp on the same lab in one run.

python3 benches/device.py --fabcheck target/release/fabcheck --libfabric PREFIX_OF_2.4_OR_LATER
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median
from typing import Any

WAYS: dict[str, dict[str, Any]] = {
    "tcp": {"provider": "tcp"},
    "verbs": {"provider": "efa", "env": {"FI_EFA_USE_DATA_PATH_DIRECT": 0}},
    "direct": {"provider": "efa", "env": {"FI_EFA_USE_DATA_PATH_DIRECT": 1}},
}
WORKLOADS: dict[str, dict[str, Any]] = {
    "Half a round trip, 64 B": {"kind": "latency", "size": 64, "iterations": 5000},
    "A message in a stream, 64 B": {"kind": "tagged-bw", "size": 64, "iterations": 30000},
    "A message in a stream, 1 MiB": {"kind": "tagged-bw", "size": 1 << 20, "iterations": 200, "window": 8},
    "A case that sends one message": {"kind": "tagged-bw", "size": 64, "iterations": 1, "warmup": 0},
}


def microseconds(case: dict[str, Any], workload: dict[str, Any]) -> float:
    return float(case["seconds"] * 1e6 if workload["iterations"] == 1 else case["results"][0]["usec_per_xfer"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fabcheck", default="fabcheck")
    parser.add_argument("--libfabric", required=True)
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    cases = [
        {"name": f"{what}/{way}/{number}", "workload": workload, **keys}
        for number in range(args.rounds)
        for what, workload in WORKLOADS.items()
        for way, keys in WAYS.items()
    ]
    with tempfile.TemporaryDirectory() as folder:
        suite, out = Path(folder, "suite.yaml"), Path(folder, "out")
        suite.write_text(json.dumps({"cases": cases}))
        argv = [args.fabcheck, "run", str(suite), "--lab", "-q", "--libfabric", args.libfabric, "--out", str(out)]
        ran = subprocess.run(argv, capture_output=True, text=True, check=False)
        if ran.returncode != 0:
            sys.exit(f"{argv} failed:\n{ran.stdout[-2000:]}{ran.stderr[-2000:]}")
        stored = json.loads((out / "run.json").read_text())["cases"]
    print("| Medians, on the emulated device | tcp, us | Through verbs, us | Ratio | Direct, us | Ratio |")
    print("|---|---:|---:|---:|---:|---:|")
    for what, workload in WORKLOADS.items():
        tcp, verbs, direct = (
            median(microseconds(case, workload) for case in stored if case["name"].startswith(f"{what}/{way}/"))
            for way in WAYS
        )
        print(f"| {what} | {tcp:.1f} | {verbs:.1f} | {verbs / tcp:.1f} | {direct:.1f} | {direct / tcp:.1f} |")


if __name__ == "__main__":
    main()
