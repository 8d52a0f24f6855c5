#!/usr/bin/env python3
"""Lists the tests that were skipped, and fails if a reason is not an allowed one.

Usage: check_skips.py ALLOWED_REASONS CARGO_TEST_OUTPUT PYTEST_JUNIT
"""

import re
import sys
from pathlib import Path
from xml.etree import ElementTree


def cargo_skips(output: str) -> list[tuple[str, str]]:
    skips = re.findall(r"test (.+?) \.\.\. ignored(?:, (.*))?$", output, re.MULTILINE)
    counts = re.findall(r"test result: .* (\d+) ignored;", output)
    if not counts:
        sys.exit("cargo's output shows no test")
    if (counted := sum(map(int, counts))) != len(skips):
        sys.exit(f"cargo counted {counted} ignored tests, but its output names {len(skips)}")
    return skips


def pytest_skips(junit: Path) -> list[tuple[str, str]]:
    return [
        (f"{case.get('classname')}.{case.get('name')}", skipped.get("message", ""))
        for case in ElementTree.parse(junit).iter("testcase")
        for skipped in case.iter("skipped")
    ]


def main(allowed_file: Path, cargo_output: Path, junit: Path) -> int:
    lines = allowed_file.read_text(encoding="utf-8").splitlines()
    allowed = tuple(line for line in lines if line.strip() and not line.startswith("#"))
    refused = 0
    for test, reasons in cargo_skips(cargo_output.read_text(encoding="utf-8", errors="replace")) + pytest_skips(junit):
        # `#[needs]` gives a reason for each thing that is missing.
        is_allowed = all(reason.startswith(allowed) for reason in re.split("; (?=needs )", reasons))
        refused += not is_allowed
        print(f"{'allowed skip' if is_allowed else 'SKIP NOT ALLOWED'}: {test}: {reasons or 'no reason given'}")
    if refused:
        print(f"Install what those tests need, or add the reason to {allowed_file} and say why CI cannot have it.")
    return 1 if refused else 0


if __name__ == "__main__":
    sys.exit(main(*map(Path, sys.argv[1:])))
