"""The gate's error rates on this machine, at its default settings.

It compares a build with itself, and with itself under FABCHECK_SLOWDOWN=20. The exit status is 1
if more than 1 in 20 of the first raise an alarm, or if one of the second does not.
"""

import random
import statistics
import sys
from collections import Counter

import workloads_common as common

ANSWERS = {"pass": "no regression", "fail": "regression", "error": "too noisy to tell"}


def main() -> int:
    parser = common.parser(__doc__)
    parser.add_argument("--provider", default="tcp")
    parser.add_argument("--iterations", type=int, default=2000, help="round trips in a run")
    parser.add_argument("--equal", type=int, default=20, help="gates of a build with itself")
    parser.add_argument("--slowed", type=int, default=5, help="gates with the slowdown")
    parser.add_argument("--rounds", help="in place of the gate's default")
    args = parser.parse_args()
    workload = {"kind": "latency", "size": 64, "iterations": args.iterations, "warmup": 200}
    suite = [{"name": "latency", "provider": args.provider, "workload": workload}]

    slowdowns = [0] * args.equal + [20] * args.slowed
    answers: dict[int, Counter[str]] = {slowdown: Counter() for slowdown in slowdowns}
    ratios: dict[int, list[float]] = {slowdown: [] for slowdown in slowdowns}
    for slowdown in random.sample(slowdowns, len(slowdowns)):
        fault = ["--new-env", f"FABCHECK_SLOWDOWN={slowdown}"] if slowdown else []
        rounds = ["--rounds", args.rounds] if args.rounds else []
        [case] = common.run(args.fabcheck, ["bench", "gate", *fault, *rounds], suite, statuses=(0, 1, 3))
        if "ratio" not in case["results"][0]:
            sys.exit(case["reason"])
        answers[slowdown][ANSWERS[case["verdict"]]] += 1
        ratios[slowdown].append(case["results"][0]["ratio"])

    for slowdown, counts in answers.items():
        told = ", ".join(f"{counts[answer]} {answer}" for answer in ANSWERS.values())
        print(f"{slowdown:2}% slower: {told}; median ratio {statistics.median(ratios[slowdown]):.3f}")
    alarms, flagged = (answers.get(slowdown, Counter())["regression"] for slowdown in (0, 20))
    return int(alarms * 20 > args.equal or flagged < args.slowed)


if __name__ == "__main__":
    sys.exit(main())
