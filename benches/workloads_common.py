"""What the workloads' benchmarks share: running fabcheck on this machine."""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

HOSTS = {"hosts": {"here": {"transport": "local"}}}


def parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--fabcheck", default="fabcheck", help="the program to measure")
    return parser


def run(
    fabcheck: str,
    args: list[str],
    cases: list[dict[str, Any]] | None = None,
    statuses: tuple[int, ...] = (0,),
) -> list[dict[str, Any]]:
    """Runs a subcommand, on a suite of `cases` if there are any. Returns the stored cases."""
    with tempfile.TemporaryDirectory() as name:
        hosts, suite, out = (Path(name, file) for file in ("hosts.yaml", "suite.yaml", "out"))
        hosts.write_text(json.dumps(HOSTS))
        suite.write_text(json.dumps({"cases": cases}))
        argv = [fabcheck, *args, *([str(suite)] if cases else [])]
        argv += ["--hosts", str(hosts), "--out", str(out)]
        ran = subprocess.run(argv, capture_output=True, text=True, check=False)
        if ran.returncode not in statuses or not (out / "run.json").exists():
            sys.exit(f"fabcheck exited with {ran.returncode}:\n{ran.stdout}{ran.stderr}")
        stored: list[dict[str, Any]] = json.loads((out / "run.json").read_text())["cases"]
    for case in stored:
        if not case["results"]:
            sys.exit(f"{case['name']} measured nothing: {case['reason']}")
    return stored
