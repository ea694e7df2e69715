"""An ingest: analyzes what is unread, decides which segments count, writes the tables, and commits.

The analysis is written to a staging directory before anything is made of it. Spark repeats the tasks
of a lost executor, and a file that has grown meanwhile would give each table another answer.

The jobs are on RDDs of Arrow tables, and not on DataFrames, so that no row is taken apart in the JVM.
"""

from collections import Counter
from functools import partial

import numpy as np
from pyspark.sql import SparkSession

from .analysis import Analyzer, analyze_files
from .blocks import Piece
from .content import KEYS, new_content
from .extract import Integers
from .inputs import list_unread, share_out
from .output import notice
from .paths import LOCAL
from .readings import Reading, as_tables, is_stored_copy_of, judge
from .storage import Staged
from .store import STAGING, Store
from .tables import TABLES

MOST_LISTED_FAULTS = 50
# What a task that writes gets, in packed bytes. It streams samples, and holds all its stacks in memory.
SAMPLE_BYTES_A_TASK, FOUND_BYTES_A_TASK, STORED_BYTES_A_TASK = 256 << 20, 16 << 20, 256 << 20
OF_SEGMENTS = ("segments", "samples")


def of_stored_segments(sorted_ids: Integers, piece: Piece) -> Piece:
    table, rows = piece
    ids = rows["segment_id"].to_numpy()
    is_stored = sorted_ids.take(np.searchsorted(sorted_ids, ids), mode="clip") == ids
    return table, rows if is_stored.all() else rows.filter(is_stored)


class Ingest:
    def __init__(self, store: Store) -> None:
        self.store, self.context = store, store.spark.sparkContext
        self.id = store.new_ingest_id()
        self.warnings: dict[str, list[str]] = {}  # their kinds, by path

    def analyze(self, files: list[Reading], analyzer: Analyzer) -> Staged:
        """Fills in what became of each file."""
        pieces = share_out(self.store.spark, files).mapPartitions(partial(analyze_files, analyzer, self.id))
        staged = self.store.storage.stage(pieces, self.store.place(STAGING, self.id))
        unanswered = {file.path: file for file in files}
        for outcomes in staged.read(("outcomes",), 1).values().collect():
            for outcome in outcomes.to_pylist():
                file = unanswered.pop(outcome.pop("path"))
                if kinds := outcome.pop("warnings"):
                    self.warnings[file.path] = kinds
                for name, value in outcome.items():
                    setattr(file, name, value)
        for file in unanswered.values():
            file.reason = "Spark could not read the file"
        return staged

    def write_segments(self, staged: Staged, stored: list[Reading]) -> None:
        ids = np.sort(np.array([file.segment_id for file in stored], np.int64))
        size = sum(staged.sizes[table] for table in OF_SEGMENTS)
        rows = staged.read(OF_SEGMENTS, self.store.tasks_for(size / SAMPLE_BYTES_A_TASK))
        self.store.write(OF_SEGMENTS, self.id, rows.map(partial(of_stored_segments, ids)))

    def write_content(self, staged: Staged) -> None:
        load = sum(staged.sizes[table] for table in KEYS) / FOUND_BYTES_A_TASK
        found = staged.read(tuple(KEYS), self.store.tasks_for(load))
        load += sum(map(self.store.size_of, KEYS)) / STORED_BYTES_A_TASK
        stored = self.context.union([self.store.scan(table, [key]) for table, key in KEYS.items()])
        self.store.write(tuple(KEYS), self.id, new_content(found, stored, self.store.tasks_for(load)))

    def add_segments(self, files: list[Reading], analyzer: Analyzer) -> None:
        staged = self.analyze(files, analyzer)
        if analyzed := [file for file in files if file.segment_id is not None]:
            earlier = self.store.fetch("files", TABLES["files"].names, is_stored_copy_of(analyzed))
            judge(analyzed, [Reading(**row) for row in earlier])
        if stored := [file for file in files if file.state == "stored"]:
            self.write_segments(staged, stored)
            self.write_content(staged)

    def add(self, files: list[Reading], analyzer: Analyzer) -> None:
        if readable := [file for file in files if not file.reason]:
            self.add_segments(readable, analyzer)
        list_faults(files)
        stored = (file for file in files if file.state == "stored")
        list_warnings(Counter(kind for file in stored for kind in self.warnings.get(file.path, [])))
        pieces = [("files", rows) for rows in as_tables(files)]
        self.store.write(("files",), self.id, self.context.parallelize(pieces, len(pieces)))
        self.store.commit(self.id)


def list_faults(files: list[Reading]) -> None:
    faulty = sorted((file for file in files if file.reason), key=lambda file: file.state != "failed")
    for file in faulty[:MOST_LISTED_FAULTS]:
        notice(f"{file.path.removeprefix(LOCAL)}: {file.state}: {file.reason}")
    if len(faulty) > MOST_LISTED_FAULTS:
        notice(f"and {len(faulty) - MOST_LISTED_FAULTS} more, which the view `files` has")


def list_warnings(kinds: Counter[str]) -> None:
    if kinds:
        listed = ", ".join(f"{kind} in {count:,}" for kind, count in sorted(kinds.items()))
        notice(f"segments have warnings, which the view `diagnostics` explains: {listed}")


def ingest(spark: SparkSession, inputs: list[str], directory: str, analyzer: Analyzer) -> int:
    """Returns the number of files that were cut, damaged or not read."""
    store = Store(spark, directory, create=True)
    files = list_unread(inputs, store)
    job = Ingest(store)
    if analyzer.with_commands:
        store.keep_from_others()
    try:
        if not files:
            print("No file is new.")
            return 0
        job.add(files, analyzer)
    except Exception:
        # An ingest that came first has deleted this one's files, whatever Spark made of that.
        store.check_not_overtaken(job.id)
        raise
    finally:
        store.clean_up(job.id)
    counts = Counter(file.state if file.replaces is None else "completed" for file in files)
    print(
        f"Segments: {counts['stored']} new, {counts['completed']} completed, {counts['repeated']} repeated. "
        f"Failed files: {counts['failed']}."
    )
    return sum(file.reason is not None for file in files)
