#!/usr/bin/env python3
"""What `sp-rec --python` and `py-spy record --native` cost a Python program, both at 250 Hz.

The variants take turns, so that a drift in the machine's speed falls on all alike. py-spy is installed
from conda-forge if it is missing.
"""

import argparse
import os
import re
import statistics
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from measuring import BUILD, HERE, ROOT, SP_REC

TOOLS = Path(os.environ.get("SP_TOOLS", BUILD / "tools"))
RATE = "250"
# It times itself, as a profiler's start and end do not slow the program.
TIMED = (
    "import runpy, sys, time; del sys.argv[0]; clock = getattr(time, sys.argv.pop(0)); start = clock();"
    "runpy.run_path(sys.argv[0]); print('measured', clock() - start)"
)
INTERP = [HERE / "workloads/interp.py", "1"]
WORKLOADS = {
    "interp, s": ["-c", TIMED, "perf_counter", *INTERP],
    "held up, 30 frames, %": [HERE / "workloads/stalls.py", "30"],
    "held up, 100 frames, %": [HERE / "workloads/stalls.py", "100"],
}


def measure(command, directory):
    environment = {"PATH": os.environ["PATH"], "HOME": directory}
    output = subprocess.run(command, cwd=directory, env=environment, capture_output=True, text=True)
    found = re.search(r"^measured (\S+)$", output.stdout, re.M)
    if not found:
        raise SystemExit(f"{command} failed: {output.stderr}")
    return float(found[1])


def cpu_time_ratio(python, recorder, directory):
    """Both run at once on one core, so that they see the same machine."""
    command = [
        "taskset",
        "-c",
        str(min(os.sched_getaffinity(0))),
        python,
        "-c",
        TIMED,
        "thread_time",
        *INTERP,
    ]
    with ThreadPoolExecutor() as pool:
        plain, recorded = pool.map(lambda prefix: measure([*prefix, *command], directory), [[], recorder])
    return recorded / plain


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--python", default="/usr/bin/python3")
    parser.add_argument("--py-spy", default=TOOLS / "bin/py-spy", type=Path)
    parser.add_argument("--cpu-only", action="store_true", help="only what needs no quiet machine")
    options = parser.parse_args()
    if not options.py_spy.exists():
        subprocess.run([ROOT / "tests/set-up", "py-spy"], check=True)

    variants = {
        "plain": [],
        "sp-rec": [SP_REC, "--python", "-F", RATE],
        "py-spy": [options.py_spy, "record", "--native", "-r", RATE, "-f", "raw", "-o", "spy.txt", "--"],
    }
    with tempfile.TemporaryDirectory() as directory:
        ratios = [
            cpu_time_ratio(options.python, variants["sp-rec"], directory) for _ in range(options.rounds)
        ]
        print("interp's CPU time under sp-rec, to plain:", *(f"{ratio:.3f}" for ratio in sorted(ratios)))
        if options.cpu_only:
            return
        print(f"{'medians':24}", *(f"{name:>8}" for name in variants), "  ratios to plain")
        for workload, arguments in WORKLOADS.items():
            rounds = [
                [measure([*prefix, options.python, *arguments], directory) for prefix in variants.values()]
                for _ in range(options.rounds)
            ]
            medians = [statistics.median(column) for column in zip(*rounds, strict=True)]
            ratios = [statistics.median(row[i] / row[0] for row in rounds) for i in (1, 2)]
            print(f"{workload:24}", *(f"{value:8.3f}" for value in medians + ratios), flush=True)


if __name__ == "__main__":
    main()
