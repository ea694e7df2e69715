#!/usr/bin/env python3
"""What `sp-rec -p` costs a live service: PostgreSQL's throughput, and the recorder's steady cost.

One `pgbench -S` runs throughout, and each recorder attaches in turn for two seconds. A loss is the
median over the rounds, each against the unrecorded seconds before and after it.
Run it as root on a quiet machine. It takes about two minutes.
"""

import argparse
import contextlib
import os
import re
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from measuring import HERE, ROOT, SP_REC

NOBODY = 65534
CLIENTS = 4
RECORDERS = {
    "`-F 19`": ["-F", "19"],
    "None (99 Hz)": [],
    "`-F 999`": ["-F", "999"],
    "`--off-cpu`": ["--off-cpu"],
    "`--off-cpu=31`": ["--off-cpu=31"],
}


def postgres_programs():
    def installed():
        return sorted(Path("/usr/lib/postgresql").glob("*/bin/pgbench"))

    if not installed():
        subprocess.run([ROOT / "tests/set-up", HERE / "service_packages.txt"], check=True)
    return installed()[-1].parent


@contextlib.contextmanager
def running(command, **options):
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.send_signal(signal.SIGINT)


@contextlib.contextmanager
def loaded_server(directory, scale=5, load=f"-S -c {CLIENTS}", fsync=False):
    """Gives the server's pid, and the load's process. The server listens only on a Unix socket."""
    programs = postgres_programs()
    directory.mkdir()
    os.chown(directory, NOBODY, NOBODY)
    environment = {"PGHOST": str(directory), "PGDATA": "data", "PGDATABASE": "postgres"}
    as_nobody = {"user": NOBODY, "group": NOBODY, "extra_groups": [], "cwd": directory, "env": environment}
    silent = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, **as_nobody}
    subprocess.run([programs / "initdb", "--no-sync"], check=True, **silent)
    with running(
        [programs / "postgres", "-h", "", "-k", directory, "-c", f"fsync={fsync}"], **silent
    ) as server:
        while subprocess.run([programs / "pg_isready"], **silent).returncode:
            if server.poll() is not None:
                sys.exit("PostgreSQL did not start")
            time.sleep(0.1)
        subprocess.run([programs / "pgbench", "-i", "-s", str(scale)], check=True, **silent)
        command = [programs / "pgbench", *f"{load} -j 2 -T 86400 -P 1".split()]
        with running(command, **{**silent, "stderr": subprocess.PIPE, "text": True}) as clients:
            yield server.pid, clients


def next_second(load):
    """Waits for the current second to end, and gives its transactions."""
    for line in load.stderr:
        if match := re.match(r"progress: .* ([\d.]+) tps", line):
            return float(match[1])
    sys.exit("pgbench has ended")


@contextlib.contextmanager
def attached(directory, pid, options):
    command = [SP_REC, "-q", "-o", "raw.bin", *options, "-p", str(pid)]
    with running(command, cwd=directory, env={"HOME": str(directory)}) as recorder:
        yield recorder
    if recorder.returncode:
        sys.exit(f"sp-rec exited with {recorder.returncode}")
    (directory / "raw.bin").unlink()


def measure_losses(directory, server, load, rounds):
    losses, unrecorded = {name: [] for name in RECORDERS}, []
    next_second(load)
    unrecorded.append(next_second(load))
    for _ in range(rounds):
        for name, options in RECORDERS.items():
            with attached(directory, server, options):
                recorded = statistics.mean([next_second(load), next_second(load)])
            if "--off-cpu" in name:
                next_second(load)  # its recorder takes a while to finish
            unrecorded.append(next_second(load))
            losses[name].append(100 * (1 - recorded / statistics.mean(unrecorded[-2:])))

    print(f"Unrecorded: {statistics.median(unrecorded):,.0f} transactions a second\n")
    print("| Options | Throughput lost | Least and most |\n|---|---|---|")
    for name, lost in losses.items():
        print(
            f"| {name} | {statistics.median(lost):.0f}% | {min(lost):.0f}% to {max(lost):.0f}% |", flush=True
        )


def family_of(pid):
    return [pid, *map(int, subprocess.check_output(["pgrep", "-P", str(pid)]).split())]


def cpu_seconds(pids):
    files = (path for pid in pids for path in Path(f"/proc/{pid}/task").glob("*/schedstat"))
    return sum(int(path.read_text().split()[0]) for path in files) / 1e9


def proportional_mb(pids):
    texts = (Path(f"/proc/{pid}/smaps_rollup").read_text() for pid in pids)
    return sum(int(re.search(r"^Pss: +(\d+)", text, re.M)[1]) for text in texts) / 1024


def measure_steady_cost(directory, name, pid, seconds):
    """Of all of sp-rec's processes, from when it has attached and has read the kernel's names."""
    with attached(directory, pid, ["-F", "19"]) as recorder:
        time.sleep(2)
        family, spool = family_of(recorder.pid), directory / "raw.bin"
        cpu_before, size_before = cpu_seconds(family), spool.stat().st_size
        time.sleep(seconds)
        core_percent = 100 * (cpu_seconds(family) - cpu_before) / seconds
        mb_an_hour = (spool.stat().st_size - size_before) * 3600 / seconds / 1e6
        print(f"| {name} | {core_percent:.2f}% | {proportional_mb(family):.0f} MB | {mb_an_hour:.0f} MB |")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rounds", type=int, default=7, help="of 17 seconds each (default: 7)")
    parser.add_argument("--seconds", type=int, default=10, help="for each steady cost (default: 10)")
    options = parser.parse_args()
    if os.geteuid() != 0:
        sys.exit("service_cost.py must run as root")

    with tempfile.TemporaryDirectory(prefix="spoolprof-service-") as name:
        directory = Path(name)
        directory.chmod(0o755)
        with loaded_server(directory / "postgres") as (server, load):
            measure_losses(directory, server, load, options.rounds)
            print("\n| At 19 Hz | Share of a core | Memory | Spool an hour |\n|---|---|---|---|")
            measure_steady_cost(directory, "PostgreSQL under `pgbench -S`", server, options.seconds)
        busy = [sys.executable, HERE / "workloads/interp.py", str(options.seconds + 60)]
        with running(busy, env={}, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as python:
            measure_steady_cost(directory, "One busy Python thread", python.pid, options.seconds)


if __name__ == "__main__":
    main()
