"""multi-lat beside an MPI program that prints OSU's table, on this machine.

Give the MPI command after `--`, with twice as many ranks as --pairs. The two take turns at going
first. A ratio is the median of the rounds' ratios.
"""

import statistics
import time
from collections import defaultdict

import workloads_common as common


def main() -> None:
    parser = common.parser(__doc__)
    parser.add_argument("--provider", default="shm")
    parser.add_argument("--pairs", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=120, help="start no round after this")
    parser.add_argument("--iterations", type=int, help="for an MPI program with other counts than OSU's")
    parser.add_argument("command", nargs="+", help="such as: mpiexec -n 2 osu_multi_lat")
    args = parser.parse_args()
    workload = {"kind": "multi-lat", "pairs": args.pairs, "verify": False}
    if args.iterations:
        workload |= {"iterations": args.iterations, "warmup": args.iterations // 100}
    suite = [
        {"name": "ours", "timeout": "30m", "provider": args.provider, "workload": workload},
        {"name": "theirs", "timeout": "30m", "client_command": args.command},
    ]

    times: dict[int, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    began, rounds = time.monotonic(), 0
    while not rounds or time.monotonic() - began < args.seconds:
        for case in common.run(args.fabcheck, ["run"], suite):
            for row in case["results"]:
                times[row["bytes"]][case["name"]].append(row["latency_us"])
        suite.reverse()
        rounds += 1

    print(f"{args.pairs} pairs, multi-lat on {args.provider}, {rounds} rounds")
    print(f"{'bytes':>10}{'multi-lat us':>14}{'MPI us':>14}{'ratio':>8}")
    for size, both in sorted(times.items()):
        if len(both) == 2:
            ours, theirs = both["ours"], both["theirs"]
            ratio = statistics.median(one / other for one, other in zip(ours, theirs, strict=True))
            print(f"{size:10}{statistics.median(ours):14.2f}{statistics.median(theirs):14.2f}{ratio:8.2f}")


if __name__ == "__main__":
    main()
