"""The whole analysis, from process start to exit, beside the peers' and as the samples grow."""

from functools import partial

from measuring import PERF_RECORD, ROOT, SP_ANALYZE, SP_REC, column, report


def large_spool(bench, name, rate=10000):
    output = f"{name}-{rate}.bin"
    options = ["-F", str(rate), "--stack-size", "16384", "-o", output]
    return bench.make(output, SP_REC, *options, *bench.large_workloads[name])


def perf_data(bench, output, rate, command):
    options = ["-F", str(rate), "-m", "8192", "--call-graph", "dwarf,16384", "-o", output]
    return bench.make(output, *PERF_RECORD, *options, *command)


def samples_in(bench, recording):
    bench.analyze(recording)
    return bench.value("SELECT samples FROM runs")


def busiest_thread_seconds(bench, analyzer, recording):
    """From a profile of the analysis. More cores cannot make it quicker than this."""
    bench.remove("bench.sqlite")
    command = [analyzer, recording, "--db", "bench.sqlite", "--jobs", "8"]
    bench.run(SP_REC, "--stack-size", "512", "--no-cache", "-o", "analysis.bin", *command)
    bench.analyze("analysis.bin")
    return bench.value("SELECT sum(ms) / 1000 FROM cpu_samples GROUP BY thread_id ORDER BY 1 DESC")


def compare_with_earlier(bench, title, recording):
    runs = bench.in_turn(
        ours=partial(bench.analyze, recording),
        earlier=partial(bench.analyze, recording, analyzer=bench.earlier_analyzer),
        our_thread=partial(busiest_thread_seconds, bench, SP_ANALYZE, recording),
        earlier_thread=partial(busiest_thread_seconds, bench, bench.earlier_analyzer, recording),
    )
    seconds, memory = (
        [column(runs[key], field) for key in ("ours", "earlier")] for field in ("seconds", "peak_mb")
    )
    report(f"{title}: the earlier build", *seconds, "s", faster_by=1.5)
    report(f"{title}: peak memory, the earlier build's", *memory, "MB", at_most=1)
    threads = runs["our_thread"], runs["earlier_thread"]
    report(f"{title}: busiest thread of 8 jobs, the earlier build's", *threads, "s", at_most=0.5)


def measure_large(bench, name):
    data, spool = (
        perf_data(bench, f"{name}.data", 10000, bench.large_workloads[name]),
        large_spool(bench, name),
    )
    counts = {"data": samples_in(bench, data), "spool": samples_in(bench, spool)}
    peers = {
        "perf": ["perf", "script", "--no-inline", "-i", data],
        "samply": [bench.find("samply"), "import", "--save-only", "-o", "samply.json", data],
        "hotspot": [bench.find("hotspot-perfparser"), "--input", data, "--output", "/dev/null"],
    }
    runs = bench.in_turn(
        data=partial(bench.analyze, data),
        spool=partial(bench.analyze, spool),
        **{peer: partial(bench.run, *command) for peer, command in peers.items() if command[0]},
    )
    seconds = {key: column(costs, "seconds") for key, costs in runs.items()}
    title = f"{name}, {counts['data']:,} samples"
    report(f"{title}: `perf script --no-inline`", seconds["data"], seconds["perf"], "s", faster_by=18)
    if "hotspot" in runs:
        report(f"{name}: `hotspot-perfparser`", seconds["data"], seconds["hotspot"], "s", faster_by=0)
    if "samply" in runs:
        report(f"{name}: `samply import`", seconds["data"], seconds["samply"], "s", faster_by=5)
        memory = [column(runs[key], "peak_mb") for key in ("data", "samply")]
        report(f"{name}: peak memory, samply's", *memory, "MB", at_most=1)
    each = [[1e6 * time / counts[key] for time in seconds[key]] for key in ("spool", "data")]
    report(f"{name}: a sample from our spool, from perf.data", *each, "µs", faster_by=0)
    if bench.earlier_analyzer:
        compare_with_earlier(bench, f"{name}, perf.data", data)
        compare_with_earlier(bench, f"{name}, spool of {counts['spool']:,} samples", spool)


def measure(bench):
    for name in bench.large_workloads:
        measure_large(bench, name)
    data = perf_data(bench, "short.data", 999, bench.workloads["interp"])
    title = f"interp, {samples_in(bench, data):,} samples: `perf script`"
    runs = bench.in_turn(
        ours=partial(bench.analyze, data), perf=partial(bench.run, "perf", "script", "-i", data)
    )
    report(title, column(runs["ours"], "seconds"), column(runs["perf"], "seconds"), "s", faster_by=8)


def repeating_spool(bench, runs):
    output = f"repeating-{runs}.bin"
    bench.make("threads", "gcc", "-O2", "-g", ROOT / "tests/programs/three_to_one.c", "-o", "threads")
    script = f"for i in $(seq {runs}); do ./threads; done"
    return bench.make(output, SP_REC, "-F", "40000", "--stack-size", "4096", "-o", output, "sh", "-c", script)


def measure_scaling(bench):
    for name, small, large in (
        ("compile", large_spool(bench, "compile", 1000), large_spool(bench, "compile")),
        ("repeating stacks", repeating_spool(bench, 3), repeating_spool(bench, 30)),
    ):
        title = f"{name}: {samples_in(bench, large):,} samples, {samples_in(bench, small):,}"
        runs = bench.in_turn(large=partial(bench.analyze, large), small=partial(bench.analyze, small))
        report(title, column(runs["large"], "seconds"), column(runs["small"], "seconds"), "s", at_most=11)
        memory = [column(runs[key], "peak_mb") for key in ("large", "small")]
        report(f"{name}: the same, peak memory", *memory, "MB", at_most=None if name == "compile" else 1.5)
