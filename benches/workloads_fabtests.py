"""Built-in bandwidth against fi_rdm_tagged_bw, and latency against fi_pingpong.

Each round runs both programs of each comparison back to back, in random order, on this machine.
A ratio is the median of the rounds' ratios. The exit status is 1 if one misses its target.
"""

import itertools
import random
import statistics
import sys
import time
from collections import defaultdict
from typing import Any

import workloads_common as common

LEAST_BANDWIDTH = 0.97
MOST_LATENCY = 1.03
WINDOW = 64
# By measure and size: enough that start-up does not count, in whole windows for bandwidth.
ITERATIONS = {
    ("bandwidth", 64): 640 * WINDOW,
    ("bandwidth", 64 << 10): 64 * WINDOW,
    ("bandwidth", 1 << 20): 8 * WINDOW,
    ("latency", 64): 10_000,
    ("latency", 64 << 10): 3000,
    ("latency", 1 << 20): 300,
}


def cases(measure: str, provider: str, size: int, iterations: int, programs: dict[str, str]) -> list[dict[str, Any]]:
    """Ours and theirs, with equal counts. fi_pingpong has no warm-up, so neither gets one."""
    workload = {"size": size, "iterations": iterations, "verify": False}
    command = [programs[measure], "-S", str(size), "-I", str(iterations)]
    if measure == "bandwidth":
        workload |= {"window": WINDOW, "warmup": WINDOW}
        command += ["-W", str(WINDOW), "-w", str(WINDOW)]
        # On one host both sides would take fabtests' default port, of which shm makes a name.
        command += ["-E", "-B", "${role}${port}" if provider == "shm" else "0"]
    else:
        workload |= {"warmup": 0}
        command += ["-e", "rdm", "-m", "tagged"]
    kind = "tagged-bw" if measure == "bandwidth" else "latency"
    name = f"{measure} {provider} {size}"
    return [
        {"name": f"{name} ours", "provider": provider, "workload": {"kind": kind, **workload}},
        {"name": f"{name} theirs", "provider": provider, "command": command},
    ]


def main() -> int:
    parser = common.parser(__doc__)
    parser.add_argument("--tagged-bw", default="fi_rdm_tagged_bw", help="fabtests' program")
    parser.add_argument("--pingpong", default="fi_pingpong", help="libfabric's program")
    parser.add_argument("--providers", default="tcp,shm")
    parser.add_argument("--only", default="", help="a part of a name, such as 'latency shm'")
    parser.add_argument("--seconds", type=float, default=140, help="start no round after this")
    args = parser.parse_args()
    programs = {"bandwidth": args.tagged_bw, "latency": args.pingpong}
    comparisons = {
        f"{measure} {provider} {size}": cases(
            measure, provider, size, count * (8 if (provider, size) == ("shm", 64) else 1), programs
        )
        for provider, ((measure, size), count) in itertools.product(args.providers.split(","), ITERATIONS.items())
        if args.only in f"{measure} {provider} {size}"
    }
    if not comparisons:
        parser.error("--only matches nothing")

    # Both count 10^6 bytes a second. The rate has more digits than the time in fabtests' table.
    rates: dict[str, list[float]] = defaultdict(list)
    versions = set()
    began = time.monotonic()
    while not rates or time.monotonic() - began < args.seconds:
        pairs = random.sample(list(comparisons.values()), len(comparisons))
        suite = [case for pair in pairs for case in random.sample(pair, 2)]
        for case in common.run(args.fabcheck, ["run"], suite):
            rates[case["name"]].append(case["results"][0]["mb_per_sec"])
            versions.add(case["libfabric"]["client"])
    if len(versions) > 1:
        sys.exit(f"the programs loaded unlike libfabrics, {versions}: set LD_LIBRARY_PATH")

    print(f"libfabric {versions.pop()}, {len(next(iter(rates.values())))} rounds")
    print(f"{'':24}{'built-in':>12}{'theirs':>12}{'':6}{'ratio':>6}  lowest to highest")
    missed = False
    for name in comparisons:
        ours, theirs, unit = rates[f"{name} ours"], rates[f"{name} theirs"], "MB/s"
        if name.startswith("latency"):
            size, unit = int(name.split()[-1]), "us"
            ours, theirs = [size / rate for rate in ours], [size / rate for rate in theirs]
        ratios = [one / other for one, other in zip(ours, theirs, strict=True)]
        ratio = statistics.median(ratios)
        met = ratio <= MOST_LATENCY if unit == "us" else ratio >= LEAST_BANDWIDTH
        missed |= not met
        print(
            f"{name:24}{statistics.median(ours):12.2f}{statistics.median(theirs):12.2f} {unit:5}"
            f"{ratio:6.3f}  {min(ratios):.2f} to {max(ratios):.2f}  {'met' if met else 'MISSED'}"
        )
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
