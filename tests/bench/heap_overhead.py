#!/usr/bin/env python3
"""Times the native workload plain, under `sp-rec --heap`, and under heaptrack.

The variants take turns, so that a drift in the machine's speed falls on all alike.
"""

import argparse
import os
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SP_REC = Path(os.environ.get("SP_BUILD", ROOT / "build")).resolve() / "bin" / "sp-rec"
TARGET_PERCENT = 10


def children_cpu_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(command, directory):
    """Wall and CPU seconds, the profiler's own included."""
    cpu, start = children_cpu_seconds(), time.monotonic()
    subprocess.run(command, cwd=directory, env={"PATH": os.environ["PATH"]}, capture_output=True, check=True)
    return time.monotonic() - start, children_cpu_seconds() - cpu


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=7)
    parser.add_argument("--rounds", type=int, default=120, help="of the workload")
    options = parser.parse_args()

    variants = {
        "plain": [],
        "sp-rec": [SP_REC],
        "sp-rec --heap": [SP_REC, "--heap"],
        "sp-rec --heap --backend signal": [SP_REC, "--heap", "--backend", "signal"],
    }
    if shutil.which("heaptrack"):
        variants["heaptrack"] = ["heaptrack", "-o", "heaptrack"]
    else:
        print("heaptrack is left out: install Debian's package of that name", file=sys.stderr)

    times = {name: [] for name in variants}
    with tempfile.TemporaryDirectory() as directory:
        source = ROOT / "tests" / "bench" / "workloads" / "native.cpp"
        subprocess.run(["g++", "-O2", "-g", source, "-o", "native"], cwd=directory, check=True)
        for _ in range(options.repeats):
            for name, prefix in variants.items():
                times[name].append(measure([*prefix, "./native", str(options.rounds)], directory))

    slowdowns = {}
    print(f"{'':32}{'median s':>10}{'fastest s':>11}{'CPU s':>8}{'slower':>9}")
    for name, runs in times.items():
        walls, cpus = zip(*runs, strict=True)
        median = statistics.median(walls)
        slowdowns[name] = 100 * (median / statistics.median(wall for wall, _ in times["plain"]) - 1)
        print(
            f"{name:32}{median:10.3f}{min(walls):11.3f}{statistics.median(cpus):8.2f}{slowdowns[name]:8.1f}%"
        )
    if slowdowns["sp-rec --heap"] > TARGET_PERCENT:
        sys.exit(f"--heap misses its target of {TARGET_PERCENT}%")


if __name__ == "__main__":
    main()
