"""What recording costs: bytes, the recorder's CPU time, and the workload's time."""

from functools import partial
from typing import NamedTuple

from measuring import NOTE_CPU_TIME, PERF_RECORD, SP_REC, column, cpu_seconds_of_script, report

RECORDERS = {
    "none": [],
    "ours": [SP_REC, "-q", "-o", "out"],
    "scrubbed": [SP_REC, "-q", "--scrub", "-o", "out"],
    "perf": [*PERF_RECORD, "-F", "999", "-z", "-m", "2048", "--call-graph", "dwarf,65528", "-o", "out"],
    "cheapest": [*PERF_RECORD, "-F", "999", "-z", "--call-graph", "dwarf,8192", "-o", "out"],
}
SIZE_TARGETS = {"interp": 0.33, "compile": 0.33, "native": 1.1}
COMPLETE_TARGETS = {"interp": 99, "compile": 98}
TIMED = 'a=$(date +%s%N); "$@"; echo $(($(date +%s%N) - a)) >elapsed'


class Recording(NamedTuple):
    workload_seconds: float
    core_percent: float = 0
    bytes_a_sample: float = 0
    complete_percent: float = 0


def record(bench, recorder, command):
    bench.remove("out")
    cost = bench.run(*recorder, "bash", "-c", f"{TIMED}; {NOTE_CPU_TIME}", "bash", *command)
    seconds = int((bench.directory / "elapsed").read_text()) / 1e9
    if not recorder:
        return Recording(seconds)
    bench.analyze("out")
    return Recording(
        seconds,
        100 * (cost.cpu_seconds - cpu_seconds_of_script(bench.directory)) / seconds,
        (bench.directory / "out").stat().st_size / bench.value("SELECT samples FROM runs"),
        bench.value("SELECT 100.0 * complete_samples / samples FROM events"),
    )


def measure(bench):
    for name, command in bench.workloads.items():
        runs = bench.in_turn(
            **{key: partial(record, bench, words, command) for key, words in RECORDERS.items()}
        )

        def row(what, ours, peer, field, unit, name=name, runs=runs, **target):
            report(f"{name}: {what}", column(runs[ours], field), column(runs[peer], field), unit, **target)

        row(
            "bytes a sample, `perf record -z`",
            "ours",
            "perf",
            "bytes_a_sample",
            "B",
            at_most=SIZE_TARGETS[name],
        )
        row("the same with `--scrub`", "scrubbed", "perf", "bytes_a_sample", "B", at_most=0.15)
        row(
            "recorder's share of a core, perf's 8 KB `-z`",
            "ours",
            "cheapest",
            "core_percent",
            "%",
            at_most=0.35,
        )
        row("its time under sp-rec, unrecorded", "ours", "none", "workload_seconds", "s")
        row("its time under perf's 64 KB `-z`, unrecorded", "perf", "none", "workload_seconds", "s")
        row("its time under perf's 8 KB `-z`, unrecorded", "cheapest", "none", "workload_seconds", "s")
        target = f"≥ {COMPLETE_TARGETS[name]} %" if name in COMPLETE_TARGETS else ""
        least = min(column(runs["ours"], "complete_percent"))
        print(f"| {name}: complete stacks, the worst round | {least:.2f} % | | | {target} |")

    runs = bench.in_turn(
        rounds=5 * bench.rounds,
        ours=lambda: bench.run(SP_REC, "-q", "-o", "true.bin", "true").seconds * 1000,
        perf=lambda: (
            bench.run("perf", "record", "-q", "--no-bpf-event", "-o", "true.data", "true").seconds * 1000
        ),
    )
    report("`sp-rec true`, `perf record true`", runs["ours"], runs["perf"], "ms", at_most=0.25)
