"""Measures how `fabcheck cluster` scales, and how well it places blame, on the lab.

python3 benches/cluster.py --fabcheck target/release/fabcheck scale
python3 benches/cluster.py --fabcheck target/release/fabcheck blame --broken 100 --sound 20
"""

import argparse
import json
import os
import random
import subprocess
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any

# Without a rate, an emulated device is as fast as the machine's load allows, and has no half speed.
RATE = 8 << 20
FAULTS: dict[str, list[dict[str, Any]]] = {
    "dead": [{"unresponsive": 0}, {"port-down": True}],
    "corrupting": [{"corrupt": 1}],
    "slow": [{"rate": RATE // 2}],
}


def scale(fabcheck: str, folder: Path, flags: list[str]) -> None:
    """The lab is started beforehand, so that fabcheck's process is only the controller."""
    print("| Hosts | Rounds | Links | CPU, s | Per host, ms | Peak memory, MiB |\n|---:|---:|---:|---:|---:|---:|")
    for hosts in (16, 48, 160):
        lab, out = folder / f"lab{hosts}", folder / f"out{hosts}"
        subprocess.run(
            [fabcheck, "lab", "up", "--dir", lab, "--pairs", str(hosts // 2)], check=True, stdout=subprocess.DEVNULL
        )
        try:
            argv = [fabcheck, "cluster", "--hosts", str(lab / "hosts.yaml"), "--out", str(out), *flags]
            _, _, usage = os.wait4(subprocess.Popen(argv, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL).pid, 0)
        finally:
            subprocess.run([fabcheck, "lab", "down", "--dir", lab], check=True, stdout=subprocess.DEVNULL)
        found, seconds = json.loads((out / "run.json").read_text())["cluster"], usage.ru_utime + usage.ru_stime
        figures = f"{seconds:.2f} | {seconds * 1e3 / hosts:.0f} | {usage.ru_maxrss / 1024:.0f}"
        print(f"| {hosts} | {found['rounds']} | {found['links']} | {figures} |", flush=True)


def blame(fabcheck: str, folder: Path, flags: list[str], seed: int, is_broken: bool) -> Counter[str]:
    """One lab of 4 to 16 hosts. One in three has two devices a host, and then a broken part may be one of them."""
    draw = random.Random(seed)
    pairs, has_two = draw.randint(2, 8), draw.random() < 1 / 3
    parts = {}
    for host in draw.sample("abcdefghijklmnop"[: 2 * pairs], draw.randint(1, 3) if is_broken else 0):
        parts[host, draw.choice([None, 0, 1]) if has_two else None] = draw.choice(list(FAULTS))
    broken = [{"host": host, "device": at, "faults": draw.choice(FAULTS[kind])} for (host, at), kind in parts.items()]
    lab = {"pairs": pairs, "instance_types": ["hpc7a" if has_two else "hpc6a"], "faults": {"rate": RATE}}
    (folder / "hosts.yaml").write_text(json.dumps({"lab": {**lab, "broken": broken}}))
    argv = [fabcheck, "cluster", "--json", "--out", f"out{seed}", *flags]
    found = json.loads(subprocess.run(argv, cwd=folder, capture_output=True, check=False).stdout)
    named = {}
    for suspect in found["suspects"]:
        devices = [device["name"] for device in found["devices"][suspect["host"]]]
        at = devices.index(suspect["device"]) if suspect["device"] else None
        named[suspect["host"], at] = "path" if suspect["peer"] else suspect["fault"]
    if named != parts:
        print(f"seed {seed}, {2 * pairs} hosts: broken {parts}, named {named}; {found['notes']}", flush=True)
    counts = Counter(f"{kind}: {'named' if named.get(part) == kind else 'missed'}" for part, kind in parts.items())
    return counts + Counter({"blamed wrongly": len(named.keys() - parts.keys()), "labs": 1})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fabcheck", type=Path, required=True)
    parser.add_argument("what", choices=["scale", "blame"])
    parser.add_argument("--broken", type=int, default=100)
    parser.add_argument("--sound", type=int, default=20)
    parser.add_argument("--libfabric", type=Path)
    args = parser.parse_args()
    flags = ["--libfabric", str(args.libfabric.resolve())] if args.libfabric else []
    fabcheck, began = str(args.fabcheck.resolve()), time.monotonic()
    with tempfile.TemporaryDirectory() as folder:
        if args.what == "scale":
            return scale(fabcheck, Path(folder), flags)
        for name, seeds in [("broken", range(args.broken)), ("sound", range(1000, 1000 + args.sound))]:
            counts = sum(
                (blame(fabcheck, Path(folder), flags, seed, name == "broken") for seed in seeds), Counter[str]()
            )
            print(f"{name} labs, after {time.monotonic() - began:.0f} s: {dict(sorted(counts.items()))}", flush=True)


if __name__ == "__main__":
    main()
