"""What the parts of the speed benchmark share: the workloads, a stopwatch, and the table."""

import os
import re
import shutil
import sqlite3
import statistics
import subprocess
import time
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
BUILD = Path(os.environ.get("SP_BUILD", ROOT / "build")).resolve()
SP_REC, SP_ANALYZE = BUILD / "bin/sp-rec", BUILD / "bin/sp-analyze"
PERF_RECORD = ["perf", "record", "-q", "--no-bpf-event", "-e", "cpu-clock"]


# The end of a bash script, for cpu_seconds_of_script.
NOTE_CPU_TIME = "times >cpu-times"


def cpu_seconds_of_script(directory):
    """What a recorder and its children used, less this, is the recorder's own."""
    times = re.findall(r"(\d+)m([\d.]+)s", (directory / "cpu-times").read_text())
    return sum(60 * int(minutes) + float(seconds) for minutes, seconds in times)


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float  # with its children's
    peak_mb: float


class Bench:
    def __init__(self, directory, rounds, python):
        directory.mkdir(exist_ok=True)
        self.directory, self.rounds = directory.resolve(), rounds
        tools = Path(os.environ.get("SP_TOOLS", BUILD / "tools")) / "bin"
        self.environment = {"PATH": f"/usr/bin:/bin:{tools}", "HOME": str(self.directory)}
        for name in ("interp.py", "native.cpp"):
            shutil.copy(HERE / "workloads" / name, self.directory)
        compile_at = "g++ -{} -c native.cpp -o /dev/null"
        self.workloads = {
            "interp": [python, "interp.py", "3"],
            "compile": compile_at.format("O2").split(),
            "native": ["./native", "120"],
        }
        self.large_workloads = {
            "interp": [python, "interp.py", "7"],
            "compile": ["sh", "-c", f"{compile_at.format('O2')}; {compile_at.format('O1')}"],
        }
        self.earlier_analyzer = None
        self.make("native", "g++", "-O2", "-g", "native.cpp", "-o", "native")

    def build_earlier(self, commit):
        """Builds sp-analyze as it was at a commit of this repository."""
        source = self.directory / f"source-{commit}"
        self.earlier_analyzer = source / "build/bin/sp-analyze"
        if self.earlier_analyzer.exists():
            return
        source.mkdir(exist_ok=True)
        archive = subprocess.run(["git", "-C", ROOT, "archive", commit], check=True, stdout=subprocess.PIPE)
        subprocess.run(["tar", "-x", "-C", source], input=archive.stdout, check=True)
        self.run("cmake", "-S", source, "-B", source / "build")
        self.run("cmake", "--build", source / "build", "--target", "sp-analyze", "-j", str(os.cpu_count()))

    def find(self, program):
        return shutil.which(program, path=f"{self.environment['PATH']}:/usr/lib/x86_64-linux-gnu/libexec")

    def run(self, *command):
        with open(self.directory / "stderr", "w+") as stderr:
            started = time.perf_counter()
            process = subprocess.Popen(
                command, cwd=self.directory, env=self.environment, stdout=subprocess.DEVNULL, stderr=stderr
            )
            _, status, usage = os.wait4(process.pid, 0)
            seconds = time.perf_counter() - started
            process.returncode = os.waitstatus_to_exitcode(status)
            if process.returncode:
                stderr.seek(0)
                raise SystemExit(f"{command} exited with {process.returncode}: {stderr.read()}")
        return Cost(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)

    def make(self, output, *command):
        if not (self.directory / output).exists():
            self.run(*command)
            os.sync()
        return output

    def remove(self, *names):
        for name in names:
            (self.directory / name).unlink(missing_ok=True)

    def analyze(self, recording, database="bench.sqlite", analyzer=SP_ANALYZE):
        self.remove(database)
        return self.run(analyzer, recording, "--db", database)

    def value(self, sql, database="bench.sqlite"):
        with closing(sqlite3.connect(self.directory / database)) as connection:
            return connection.execute(sql).fetchone()[0]

    def in_turn(self, rounds=None, **contenders):
        """Calls each once a round, so that a slow minute slows them all. Gives each one's results."""
        results = [{name: call() for name, call in contenders.items()} for _ in range(rounds or self.rounds)]
        return {name: [result[name] for result in results] for name in contenders}


def column(costs, field):
    return [getattr(cost, field) for cost in costs]


def report(what, ours, peer, unit, at_most=None, faster_by=None):
    """A row with the median of the rounds' ratios: ours to the peer's, or the inverse for a speed-up."""
    ratio = statistics.median(
        b / a if faster_by is not None else a / b for a, b in zip(ours, peer, strict=True)
    )
    if at_most:
        target = f"≤ {at_most}{'' if ratio <= at_most else ', missed'}"
    else:
        target = f"≥ {faster_by}{'' if ratio >= faster_by else ', missed'}" if faster_by else ""
    figures = [
        f"{value:,.0f}" if value >= 100 else f"{value:.3g}" for value in map(statistics.median, (ours, peer))
    ]
    print(f"| {what} | {figures[0]} {unit} | {figures[1]} {unit} | {ratio:.3g} | {target} |", flush=True)
