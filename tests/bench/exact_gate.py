#!/usr/bin/env python3
"""Counts the verdicts of `diff --fail-over 0.5` on instruction counts, one run a side, under load.

Each trial records three times: the program twice, and then a build in which one function adds 1%.
It exits with 1 unless every unchanged pair passes, and every planted one fails and names that
function first.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from measuring import HERE, SP_ANALYZE, SP_REC

ENVIRONMENT = {"PATH": os.environ["PATH"]}


@contextmanager
def busy_processes(count: int) -> Iterator[None]:
    processes = [subprocess.Popen(["sh", "-c", "while :; do :; done"]) for _ in range(count)]
    try:
        yield
    finally:
        for process in processes:
            process.kill()
            process.wait()


def build(directory: Path, *flags: str) -> None:
    directory.mkdir()
    source = HERE / "workloads/ledger.c"
    subprocess.run(["cc", "-O2", "-g", *flags, source, "-o", directory / "ledger"], check=True)


def record(directory: Path, spool: Path) -> Path:
    command = [str(SP_REC), "-q", "--backend", "callgrind", "-o", str(spool), "./ledger"]
    subprocess.run(command, cwd=directory, env=ENVIRONMENT, check=True)
    return spool


def judge(before: Path, after: Path) -> tuple[int, dict[str, Any]]:
    command = [str(SP_ANALYZE), "diff", str(before), str(after), "--fail-over", "0.5", "--format", "json"]
    result = subprocess.run(command, capture_output=True, check=False)
    return result.returncode, json.loads(result.stdout)


def run_trials(directory: Path, trials: int) -> bool:
    base, head = directory / "base", directory / "head"
    build(base)
    build(head, "-DPLANTED")
    passed = caught = 0
    totals: set[float] = set()
    growths: set[float] = set()
    for _ in range(trials):
        before = record(base, directory / "before.bin")
        status, report = judge(before, record(base, directory / "same.bin"))
        passed += status == 0
        totals |= {report["whole"]["before"], report["whole"]["after"]}
        status, report = judge(before, record(head, directory / "planted.bin"))
        caught += status == 3 and report["functions"][0]["function"] == "checksum"
        growths.add(report["whole"]["percent"])
    print(f"unchanged: {passed} of {trials} pass; {min(totals):,.0f} to {max(totals):,.0f} instructions")
    print(f"planted: {caught} of {trials} fail and name it first; {min(growths)}% to {max(growths)}%")
    return passed == caught == trials


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=50)
    parser.add_argument("--load", type=int, default=os.cpu_count(), help="busy processes (one a CPU)")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory, busy_processes(arguments.load):
        sys.exit(0 if run_trials(Path(directory), arguments.trials) else 1)


if __name__ == "__main__":
    main()
