"""--follow: how old the newest sample is that another program can see."""

import sqlite3
import statistics
import subprocess
import time
from contextlib import closing
from datetime import datetime

from measuring import SP_ANALYZE, SP_REC

NEWEST = "SELECT started_at, (SELECT time_ns FROM samples ORDER BY sample_id DESC LIMIT 1) FROM runs"
POLLING_SECONDS = 0.05


def delay_now(database):
    """None until there is a sample."""
    if not database.exists():
        return None
    with closing(sqlite3.connect(database)) as connection:
        started_at, time_ns = connection.execute(NEWEST).fetchone() or (None, None)
    if time_ns is None:
        return None
    return time.time() - datetime.fromisoformat(started_at).timestamp() - time_ns / 1e9


def delays(bench, command):
    bench.remove("live.bin", "live.sqlite")
    options = {
        "cwd": bench.directory,
        "env": bench.environment,
        "stdout": subprocess.DEVNULL,
        "stderr": subprocess.DEVNULL,
    }
    follow = [SP_ANALYZE, "live.bin", "--follow", "--db", "live.sqlite"]
    with (
        subprocess.Popen(follow, **options),
        subprocess.Popen([SP_REC, "-o", "live.bin", *command], **options) as recorder,
    ):
        while recorder.poll() is None:
            if (delay := delay_now(bench.directory / "live.sqlite")) is not None:
                yield delay
            time.sleep(POLLING_SECONDS)


def measure(bench):
    for name, command in bench.large_workloads.items():
        seen = list(delays(bench, command))
        figures = f"{statistics.median(seen):.2f} s, {max(seen):.2f} s"
        target = "≤ 2 s" if max(seen) <= 2 else "≤ 2 s, missed"
        print(
            f"| {name}: the delay of `--follow`, median and longest | {figures} | | | {target} |", flush=True
        )
