"""SQL on the views: as the database grows, and beside the same rows in plain indexed tables."""

import sqlite3
import time
from collections import defaultdict
from contextlib import closing
from functools import partial

from analysis_speed import large_spool
from measuring import ROOT, SP_ANALYZE, report

LOOK_UPS = {
    "one stack's frames": "SELECT * FROM stack_frames WHERE stack_id = (SELECT stack_id FROM samples"
    " WHERE sample_id = 5000) ORDER BY depth",
    "the top functions": "SELECT function, self, total FROM function_totals ORDER BY self DESC LIMIT 10",
}
INDEXED = [
    "sample_id",
    "stack_id",
    "function_id",
    "thread_id",
    "process_id",
    "run_id",
    "module_id",
    "function",
]
COMPOUND_INDEXES = {
    "stack_frames": "stack_id, depth",
    "samples": "thread_id, time_ns",
    "cpu_samples": "thread_id, time_ns",
}


def statements(script):
    pending = ""
    for line in script.splitlines(keepends=True):
        pending += line
        if sqlite3.complete_statement(pending):
            yield pending
            pending = ""
    yield pending


def milliseconds(path, script):
    """On a fresh connection, as the sqlite3 shell would run it, and at least for a tenth of a second."""
    started, count = time.perf_counter(), 0
    while not count or time.perf_counter() - started < 0.1:
        with closing(sqlite3.connect(path)) as connection:
            for statement in statements(script):
                connection.execute(statement, defaultdict(lambda: None)).fetchall()
        count += 1
    return 1000 * (time.perf_counter() - started) / count


def copy_to_plain_tables(source, path):
    path.unlink(missing_ok=True)
    with closing(sqlite3.connect(path)) as plain:
        plain.execute("ATTACH ? AS ours", (str(source),))
        views = "SELECT name FROM ours.sqlite_master WHERE type = 'view' AND substr(name, 1, 1) <> '_'"
        for (view,) in plain.execute(views).fetchall():
            plain.execute(f"CREATE TABLE main.{view} AS SELECT * FROM ours.{view}")
            columns = [row[1] for row in plain.execute(f"PRAGMA main.table_info({view})")]
            keys = [key for key in INDEXED if key in columns] + [COMPOUND_INDEXES.get(view)]
            for number, key in enumerate(filter(None, keys)):
                plain.execute(f"CREATE INDEX main.{view}_{number} ON {view} ({key})")
        plain.execute("ANALYZE main")


def measure(bench):
    small, large, plain = (bench.directory / f"{name}.sqlite" for name in ("small", "large", "plain"))
    bench.analyze(large_spool(bench, "compile", 1000), small.name)
    bench.analyze(large_spool(bench, "compile"), large.name)
    for name, sql in LOOK_UPS.items():
        runs = bench.in_turn(large=partial(milliseconds, large, sql), small=partial(milliseconds, small, sql))
        report(
            f"{name}: in a large database, in a tenth of it", runs["large"], runs["small"], "ms", at_most=2
        )

    # A second run, for the query that compares two.
    bench.remove(large.name)
    bench.run(
        SP_ANALYZE, large_spool(bench, "compile", 1000), large_spool(bench, "compile"), "--db", large.name
    )
    copy_to_plain_tables(large, plain)
    for query in sorted((ROOT / "examples/queries").glob("*.sql")):
        sql = query.read_text()
        runs = bench.in_turn(ours=partial(milliseconds, large, sql), plain=partial(milliseconds, plain, sql))
        report(f"`{query.name}`, on plain indexed tables", runs["ours"], runs["plain"], "ms", at_most=2)
