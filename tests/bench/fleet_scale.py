#!/usr/bin/python3
"""Ingests 200 and 2,000 segments on two executor processes, and compares the cost with sp-analyze's.

It needs the Spark that tests/set-up installs. The segments are those of three programs, copied under
new recording IDs as if from many hosts. Each has the samples of one busy core in a minute at 19 Hz.
"""

import argparse
import os
import re
import shutil
import struct
import subprocess
import sys
import time
import zlib
from collections import defaultdict
from itertools import cycle, islice
from pathlib import Path
from typing import NamedTuple

from measuring import BUILD, SP_ANALYZE, SP_REC, Bench

SPARK = Path(os.environ.get("SP_TOOLS", BUILD / "tools")) / "spark/bin"
SAMPLES_A_CORE_DAY = 19 * 86_400
TICKS = os.sysconf("SC_CLK_TCK")


class Ingested(NamedTuple):
    segments: int
    samples: int
    seconds: float
    driver_mb: float
    executor_cpu: float
    jvm_cpu: float
    analyzer_cpu: float
    spool_mb: float
    parquet_mb: float


def record_originals(bench, samples):
    """Gives each recording's files."""
    recordings = []
    for name, command in bench.workloads.items():
        folder = bench.directory / f"{name}-{samples}"
        if not folder.exists():
            folder.mkdir()
            # A segment is to hold a second of CPU time, also on a busy machine.
            bare = bench.run(*command)
            rotation = f"--rotate={bare.seconds / bare.cpu_seconds:.2f}"
            bench.run(SP_REC, "--scrub", "-F", str(samples), rotation, "-o", folder / "cpu", *command)
        recordings.append(sorted(folder.iterdir()))
    return recordings


def with_recording_id(spool, identity):
    """See formats/spool/README.md for what the checksums cover."""
    data = bytearray(spool)
    data[16:32] = identity
    struct.pack_into("<I", data, 60, zlib.crc32(data[:60]))
    offset = 64
    while offset < len(data):
        struct.pack_into(
            "<I", data, offset + 60, zlib.crc32(identity + data[56:60] + data[offset : offset + 60])
        )
        records, _, literals = struct.unpack_from("<III", data, offset + 16)
        offset += 64 + records + literals
    return data


def write_segments(folder, recordings, count):
    folder.mkdir()
    files = ((host, path) for host, recording in enumerate(cycle(recordings)) for path in recording)
    for host, path in islice(files, count):
        copy = with_recording_id(path.read_bytes(), host.to_bytes(16, "big"))
        (folder / f"host{host:05}-{path.name}").write_bytes(copy)
    return sorted(folder.iterdir())


class Meter:
    """Reads /proc as the job runs, since nobody waits for Spark's Python workers."""

    def __init__(self):
        self.cpu, self.peak_mb = defaultdict(dict), {}

    def read(self, pid, in_executor=False):
        folder = Path(f"/proc/{pid}")
        try:
            name, _, rest = (folder / "stat").read_text().partition("(")[2].rpartition(")")
            in_executor |= b"CoarseGrainedExecutorBackend" in (folder / "cmdline").read_bytes()
            peak = re.search(r"VmHWM:\s*(\d+)", (folder / "status").read_text())
            children = [
                child for task in folder.glob("task/*/children") for child in task.read_text().split()
            ]
        except OSError:
            return
        ticks = [int(field) / TICKS for field in rest.split()[11:15]]
        if not in_executor:
            if peak and (name == "java" or not self.peak_mb or pid in self.peak_mb):
                self.peak_mb[pid] = int(peak[1]) / 1024
        elif name == "java":
            self.cpu["jvm"][pid] = sum(ticks[:2])
        elif name.startswith("python"):
            self.cpu["python"][pid] = sum(ticks)  # with each sp-analyze that it has waited for
        for child in children:
            self.read(int(child), in_executor)


def megabytes(paths):
    return sum(path.stat().st_size for path in paths) / 1e6


def measure(bench, recordings, count):
    spools, tables = bench.directory / "spools", bench.directory / "fleet"
    for folder in (spools, tables):
        shutil.rmtree(folder, ignore_errors=True)
    files = write_segments(spools, recordings, count)
    bench.remove("bench.sqlite")
    alone = bench.run(SP_ANALYZE, *files, "--db", "bench.sqlite")

    command = [
        BUILD / "bin/sp-fleet",
        "ingest",
        spools,
        "--into",
        tables,
        "--master",
        "local-cluster[2,1,1024]",
    ]
    environment = bench.environment | {"PATH": f"{SPARK}:{bench.environment['PATH']}"}
    environment["SPARK_WORKER_DIR"] = str(bench.directory / "workers")
    meter, started = Meter(), time.perf_counter()
    with subprocess.Popen(command, env=environment, stdout=sys.stderr) as driver:
        while driver.poll() is None:
            meter.read(driver.pid)
            time.sleep(0.25)
    seconds = time.perf_counter() - started
    if driver.returncode:
        raise SystemExit("the ingest failed")

    sums = "SELECT count(*) || ' ' || sum(weight) FROM "
    query = [SPARK / "duckdb", "-list", "-noheader", "-c", f"{sums} '{tables}/samples/*/*/*.parquet'"]
    expected = bench.value(f"{sums} _samples")
    if subprocess.check_output(query, text=True).strip() != expected:
        raise SystemExit("the tables and the database differ")
    jvm, python = (sum(meter.cpu[kind].values()) for kind in ("jvm", "python"))
    costs = seconds, sum(meter.peak_mb.values()), jvm + python, jvm, alone.cpu_seconds
    return Ingested(
        count, int(expected.split()[0]), *costs, megabytes(files), megabytes(tables.rglob("*.parquet"))
    )


def print_results(small, large):
    print("| | Small | Large | Ratio |\n|---|---|---|---|")
    for field, a, b in zip(Ingested._fields, small, large, strict=True):
        print(f"| {field} | {a:,.1f} | {b:,.1f} | {b / a:.2f} |")
    ratios = (f"{result.executor_cpu / result.analyzer_cpu:.2f}" for result in (small, large))
    print("| executor_cpu / analyzer_cpu | {} | {} | |".format(*ratios))

    more = Ingested(*(b - a for a, b in zip(small, large, strict=True)))
    print(f"\nFor the added segments alone, that ratio is {more.executor_cpu / more.analyzer_cpu:.2f}.")
    print("\nEstimates from the difference, for hosts with one busy core at 19 Hz:\n")
    print("| Hosts | Cores | GB of spools a day | GB of Parquet a day |\n|---|---|---|---|")
    for hosts in (1000, 100_000):
        scale = hosts * SAMPLES_A_CORE_DAY / more.samples
        figures = more.executor_cpu / 86_400, more.spool_mb / 1000, more.parquet_mb / 1000
        print(f"| {hosts:,} | {' | '.join(f'{scale * figure:,.1f}' for figure in figures)} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--directory", type=Path, default=BUILD / "fleet-bench")
    parser.add_argument("--samples", type=int, default=19 * 60, help="in a full segment")
    parser.add_argument("--segments", type=int, nargs=2, default=[200, 2000])
    arguments = parser.parse_args()
    bench = Bench(arguments.directory, 1, "/usr/bin/python3")
    recordings = record_originals(bench, arguments.samples)
    print_results(*(measure(bench, recordings, count) for count in arguments.segments))


if __name__ == "__main__":
    main()
