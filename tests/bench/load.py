#!/usr/bin/env python3
"""How sp-rec holds up: samples lost under load, its own CPU time, and its memory over a soak.

"skipped" is the ticks that the kernel's timer missed, which never reach a ring.
Run it as root on a quiet machine. The spools go to TMPDIR, and can take a few gigabytes.
"""

import argparse
import contextlib
import os
import resource
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from measuring import NOTE_CPU_TIME, cpu_seconds_of_script

HERE = Path(__file__).resolve().parent
BUILD = Path(os.environ.get("SP_BUILD", HERE.parents[1] / "build")).resolve()
NOBODY = 65534
HEADINGS = "workload              user        samples     lost  skipped    copy  bytes/sample own µs/sample"
USERS = {"root": None, "user": 8 << 20, "user-64k": 64 << 10}  # each with its `ulimit -l`


def workloads(python, seconds):
    interp = f"{python} interp.py {seconds}"
    return {
        "interp": ([], interp),
        "500-threads": ([], f"./live_stacks 500 {seconds}"),
        "500-threads-random": ([], f"./live_stacks 500 {seconds} random"),
        "500-threads-interp": ([], f"./live_stacks 500 {seconds} & timeout {seconds} {interp}; wait"),
        "20khz-interp": (["-F", "20000"], interp),
        "20khz-threads": (["-F", "20000"], f"./live_stacks {os.cpu_count()} {seconds}"),
        "20khz-threads-random": (["-F", "20000"], f"./live_stacks {os.cpu_count()} {seconds} random"),
    }


def start_recorder(directory, user, arguments):
    def become_user():
        resource.setrlimit(resource.RLIMIT_MEMLOCK, (USERS[user], USERS[user]))
        os.setgroups([])
        os.setgid(NOBODY)
        os.setuid(NOBODY)

    return subprocess.Popen(
        [directory / "sp-rec", "-q", "--no-cache", *arguments],
        cwd=directory,
        env={"PATH": "/usr/bin:/bin"},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        preexec_fn=become_user if USERS[user] else None,
    )


def finish(recorder):
    """Returns the CPU seconds of sp-rec and its command."""
    said = recorder.stderr.read()
    _, status, usage = os.wait4(recorder.pid, 0)
    recorder.returncode = os.waitstatus_to_exitcode(status)
    if recorder.returncode:
        sys.exit(f"sp-rec exited {recorder.returncode}: {said.decode()}")
    return usage.ru_utime + usage.ru_stime


def measure_loss(directory, user, name, options, script):
    command = ["bash", "-c", f'sh -c "$0" && {NOTE_CPU_TIME}', script]
    own_seconds = finish(start_recorder(directory, user, [*options, *command]))
    own_seconds -= cpu_seconds_of_script(directory)
    (directory / "cpu-times").unlink()
    spool, database = directory / "raw.bin", directory / "prof.sqlite"
    subprocess.run([BUILD / "bin/sp-analyze", spool, "--db", database], check=True, capture_output=True)
    query = "SELECT samples, lost_samples, stack_size FROM runs"
    connection = sqlite3.connect(database)
    kept, lost, stack_size = connection.execute(query).fetchone()
    (missed,) = connection.execute(
        "SELECT total(samples) FROM diagnostics WHERE kind = 'missed_ticks'"
    ).fetchone()
    connection.close()
    print(
        f"{name:22}{user:10}{kept + lost:9}{lost / max(kept + lost, 1):9.2%}"
        f"{missed / max(kept + lost + missed, 1):9.2%}{stack_size:8}"
        f"{spool.stat().st_size // max(kept, 1):14}{own_seconds * 1e6 / max(kept, 1):14.1f}",
        flush=True,
    )
    spool.unlink()
    database.unlink()


def soak(directory, processes):
    script = f"i=0; while [ $i -lt {processes} ]; do /bin/true; i=$((i + 1)); done"
    recorder = start_recorder(directory, "root", ["--rotate", "1", "--keep", "3", "sh", "-c", script])
    time.sleep(0.2)
    recording = subprocess.check_output(["pgrep", "-P", str(recorder.pid), "-x", "spoolprof"])
    status, sizes = Path(f"/proc/{int(recording)}/status"), []
    with contextlib.suppress(OSError):
        while "\nRssAnon:" in (text := status.read_text()):
            sizes.append(int(text.split("\nRssAnon:")[1].split()[0]))
            time.sleep(0.05)
    finish(recorder)
    quarters = [max(sizes[len(sizes) * n // 4 : len(sizes) * (n + 1) // 4 + 1]) for n in range(4)]
    print(f"soak of {processes} processes: peak anonymous memory in each quarter {quarters} KiB")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=3, help="length of each recording")
    parser.add_argument("--python", default="/usr/bin/python3", help="runs interp; every user must reach it")
    parser.add_argument("--users", nargs="+", choices=USERS, default=list(USERS))
    parser.add_argument("--workloads", nargs="*", choices=workloads("", 0), default=list(workloads("", 0)))
    parser.add_argument("--processes", type=int, default=20000, help="length of the soak; 0 for none")
    arguments = parser.parse_args()
    if os.geteuid() != 0:
        sys.exit("load.py must run as root")

    with tempfile.TemporaryDirectory(prefix="spoolprof-load-") as name:
        directory = Path(name)
        shutil.copy(BUILD / "bin/sp-rec", directory)
        shutil.copy(HERE / "workloads/interp.py", directory)
        source = HERE / "workloads/live_stacks.c"
        subprocess.run(["cc", "-O2", "-g", "-pthread", source, "-o", directory / "live_stacks"], check=True)
        os.chown(directory, NOBODY, NOBODY)
        print(HEADINGS)
        for workload in arguments.workloads:
            for user in arguments.users:
                measure_loss(
                    directory, user, workload, *workloads(arguments.python, arguments.seconds)[workload]
                )
        if arguments.processes:
            soak(directory, arguments.processes)


if __name__ == "__main__":
    main()
