"""--append: one more segment as the database grows, and a whole series one file at a time."""

import shutil
from functools import partial

from measuring import SP_ANALYZE, SP_REC, column, report

SHORTEST_ROTATION = 0.1


def rotated_series(bench, name):
    """Up to 180 files of the large workload."""
    folder = bench.directory / f"{name}-series"
    if not folder.exists():
        folder.mkdir()
        seconds = bench.run(*bench.large_workloads[name]).seconds
        interval = max(seconds / 180, SHORTEST_ROTATION)
        options = ["-F", "10000", "--stack-size", "16384", "--rotate", f"{interval:.3f}"]
        bench.run(SP_REC, *options, "-o", folder / "raw.bin", *bench.large_workloads[name])
    return sorted(folder.iterdir())


def append_to_copy(bench, database, segment):
    shutil.copy(bench.directory / database, bench.directory / "grown.sqlite")
    bench.run("sync", "grown.sqlite")
    return bench.run(SP_ANALYZE, segment, "--db", "grown.sqlite", "--append")


def at_once(bench, files, database="series.sqlite"):
    bench.remove(database)
    return bench.run(SP_ANALYZE, *files, "--db", database)


def one_by_one(bench, files):
    bench.remove("series.sqlite")
    return [bench.run(SP_ANALYZE, file, "--db", "series.sqlite", "--append").seconds for file in files]


def measure(bench):
    for name in bench.large_workloads:
        files = rotated_series(bench, name)
        # The same segment follows ten times as many. The very last one is short.
        *before, segment, _ = files
        at_once(bench, before, "long.sqlite")
        at_once(bench, before[-(len(before) // 10) :], "short.sqlite")
        runs = bench.in_turn(
            long=partial(append_to_copy, bench, "long.sqlite", segment),
            short=partial(append_to_copy, bench, "short.sqlite", segment),
        )
        times = [[1000 * time for time in column(runs[key], "seconds")] for key in ("long", "short")]
        report(
            f"{name}: one more segment after {len(before)}, after a tenth as many", *times, "ms", at_most=1.5
        )

        seconds = [sum(one_by_one(bench, files))], [at_once(bench, files).seconds]
        report(f"{name}: {len(files)} segments one by one, at once", *seconds, "s")
