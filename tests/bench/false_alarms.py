#!/usr/bin/env python3
"""Counts how often `sp-analyze diff --fail-over` fails a program that did not change.

No recording is used in two pairs of one row, so a row's trials are independent.
"""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BIN = Path(os.environ.get("SP_BUILD", ROOT / "build")).resolve() / "bin"
STATUSES = {0: "pass", 3: "false alarm", 4: "undecided"}


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=50)
    parser.add_argument("--runs", type=int, default=5, help="a side, in the rows with several")
    parser.add_argument("--limits", type=float, nargs="+", default=[0, 2, 5, 10], metavar="PERCENT")
    parser.add_argument("command", nargs="*", help="after --; default: the tutorial's program")
    return parser.parse_args()


def run(*command, allowed=(0,)):
    environment = {"PATH": os.environ["PATH"]}
    result = subprocess.run(command, env=environment, capture_output=True, text=True, errors="replace")
    if result.returncode not in allowed:
        raise SystemExit(f"{command[0]} exited {result.returncode}: {result.stderr}")
    return result


def record_pair(directory, command, runs):
    """The sides alternate, so that a drift hits both: odd runs are before, and even ones after."""
    database = directory / "pair.sqlite"
    spools = [directory / f"{index}.bin" for index in range(2 * runs)]
    for index, spool in enumerate(spools):
        labels = ["--label", f"side={index % 2}", "--label", f"number={index}"]
        run(BIN / "sp-rec", "-q", "-o", spool, *labels, "--", *command)
    run(BIN / "sp-analyze", *spools, "--db", database, "--force")
    return database


def judge(database, label, limit):
    sides = f"--before-run={label}=0", f"--after-run={label}=1"
    options = f"--fail-over={limit}", "--format=json"
    result = run(BIN / "sp-analyze", "diff", database, database, *sides, *options, allowed=STATUSES)
    return STATUSES[result.returncode], json.loads(result.stdout)


def main():
    arguments = parse_arguments()
    experiments = {"number": 1, "side": arguments.runs}
    outcomes, marked, costs, samples = Counter(), Counter(), [], []
    with tempfile.TemporaryDirectory(prefix="spoolprof-") as name:
        directory, command = Path(name), arguments.command
        if not command:
            command = [directory / "long_words"]
            run("cc", "-O2", "-g", ROOT / "examples/tutorial/long_words.c", "-o", *command)
        for _ in range(arguments.pairs):
            database = record_pair(directory, command, arguments.runs)
            for label in experiments:
                for limit in arguments.limits:
                    outcome, report = judge(database, label, limit)
                    outcomes[label, limit, outcome] += 1
                marked[label] += any(function["significant"] for function in report["functions"])
                if label == "number":
                    costs += [report["whole"]["before"], report["whole"]["after"]]
                    samples.append(report["before"]["samples"])

    spread = statistics.stdev(costs) / statistics.mean(costs)
    print(
        f"{arguments.pairs} pairs; {statistics.mean(samples):.0f} samples a run; runs vary by {spread:.1%}\n"
    )
    print("| Runs a side | --fail-over | False alarms | Undecided | Passed |\n|--:|--:|--:|--:|--:|")
    for label, runs in experiments.items():
        for limit in arguments.limits:
            counts = [outcomes[label, limit, outcome] for outcome in ("false alarm", "undecided", "pass")]
            print("|", " | ".join(map(str, [runs, f"{limit:g}", *counts])), "|")
    for label, runs in experiments.items():
        print(f"\nWith {runs} a side, {marked[label]} pairs had a function marked as changed.")


if __name__ == "__main__":
    main()
