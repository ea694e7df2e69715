"""Turns the database of one batch into rows of the fleet's tables, with keys in place of its ids.

Each run of that database is one file. The samples and stacks are read from the private tables, a
block at a time, because the views would take several times as long as the analysis.
"""

import sqlite3
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cache
from itertools import groupby, pairwise
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from . import keys
from .blocks import Piece
from .tables import OUTCOMES, TABLES, TEXT

SAMPLES_AT_ONCE, STACKS_AT_ONCE = 65536, 1024
MICROSECONDS_A_DAY = 86_400 * 10**6
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
UNWINDS = ["complete", "truncated", "missing_binary", "no_unwind_info", "broken", "unknown", "unsampled"]
FAULTS = {"cut_input", "damaged_input", "trailing_bytes"}  # the diagnostics of a file that was read in part
# A sample holds the number of each text, which is far less to copy. In Parquet they are the same.
SAMPLES = pa.schema(
    field.with_type(pa.dictionary(pa.int32(), TEXT)) if field.type == TEXT else field
    for field in TABLES["samples"]
)

Row = dict[str, Any]
Integers = NDArray[np.int64]


@dataclass(frozen=True)
class Source:
    path: str  # as Spark lists it
    local_path: str
    modified: datetime
    segment_id: int


class Lookup:
    """Columns of the samples that depend on one id of the batch's database."""

    def __init__(self, rows: list[Row], names: Sequence[str]) -> None:
        """Each row has an `id`, and they rise."""
        self.ids = np.array([row["id"] for row in rows], np.int64)
        self.table = pa.Table.from_pylist(rows, pa.schema(map(SAMPLES.field, names)))

    def take(self, ids: Integers) -> dict[str, pa.ChunkedArray]:
        taken = self.table.take(np.searchsorted(self.ids, ids))
        return dict(zip(taken.column_names, taken.columns, strict=True))


class Extraction:
    def __init__(
        self, database: sqlite3.Connection, sources: Sequence[Source], with_commands: bool, known: set[int]
    ) -> None:
        """`known` has the keys of the functions and stacks that were given before, and gains the rest."""
        self.database, self.with_commands, self.known = database, with_commands, known
        self.sources = {source.local_path: source for source in sources}
        self.run_rows: list[Row] = []
        self.origins_us = self.by_id("_runs")
        self.process_keys = self.by_id("_processes")
        self.function_keys = self.by_id("_functions")
        self.stack_keys = self.by_id("_stacks")
        self.leaf_frames = self.by_id("_stacks")
        self.frame_functions = self.by_id("_frames")
        self.frame_lines = self.by_id("_frames")
        self.frame_is_inlined = self.by_id("_frames")

    def last_id(self, table: str) -> int:
        return int(self.database.execute(f"SELECT coalesce(max(rowid), 0) FROM {table}").fetchone()[0])

    def by_id(self, table: str) -> Integers:
        return np.zeros(self.last_id(table) + 1, np.int64)

    def rows(self, sql: str) -> list[Row]:
        cursor = self.database.execute(sql)
        names = [column[0] for column in cursor.description]
        return [dict(zip(names, row, strict=True)) for row in cursor]

    def rows_by_run(self, sql: str) -> dict[int, list[Row]]:
        runs = defaultdict(list)
        for row in self.rows(sql):
            runs[row["run_id"]].append(row)
        return runs

    def integer_blocks(self, table: str, *columns: str) -> Iterator[list[Integers]]:
        """Each block has an array for each column. As text they come faster than in Python's rows."""
        texts = ", ".join(f"group_concat({column})" for column in columns)
        sql = f"SELECT count(*), {texts} FROM {table} WHERE rowid BETWEEN ? AND ?"
        for first in range(0, self.last_id(table) + 1, SAMPLES_AT_ONCE):
            count, *lists = self.database.execute(sql, (first, first + SAMPLES_AT_ONCE - 1)).fetchone()
            if count:
                block = [np.fromstring(numbers, np.int64, sep=",") for numbers in lists]
                assert all(len(column) == count for column in block)  # a NULL would be left out
                yield block

    def is_new(self, key: int) -> bool:
        count = len(self.known)
        self.known.add(key)
        return len(self.known) > count

    def pieces(self) -> Iterator[Piece]:
        yield from self.segments()
        yield self.functions()
        yield from self.stacks()
        yield from self.samples()

    def processes_by_run(self) -> dict[int, list[tuple[int, int, str | None, str | None]]]:
        """Each segment of a host repeats its hundreds of processes, so these are tuples, and hashed once."""
        runs, key_of = defaultdict(list), cache(keys.key_of)
        for number, run, recording, pid, start_ns, name, command in self.database.execute(
            """SELECT process_id, run_id, recording_id, pid, start_ns, process, iif(?, p.command, NULL)
               FROM _processes p JOIN _runs USING (run_id) ORDER BY process_id""",
            (self.with_commands,),
        ):
            self.process_keys[number] = key = key_of(recording, pid, start_ns)
            runs[run].append((key, pid, name, command))
        return runs

    def segments(self) -> Iterator[Piece]:
        labels = self.rows_by_run("SELECT * FROM labels ORDER BY key")
        events = self.rows_by_run("SELECT * FROM events")
        processes = self.processes_by_run()
        # A segment that is analyzed alone always lacks the others, and may well be idle.
        gaps = self.rows_by_run("SELECT * FROM gaps WHERE reason <> 'missing'")
        diagnostics = self.rows_by_run("SELECT * FROM _diagnostics WHERE kind <> 'missing_segments'")
        segments, outcomes = [], []
        for run in self.rows(
            "SELECT r.*, segment, start_ns, end_ns, cpu_time_ns, ended AND NOT damaged AS is_whole"
            " FROM _runs r JOIN _segments USING (run_id) ORDER BY run_id"
        ):
            number, source = run["run_id"], self.sources[run["source"]]
            origin = source.modified - timedelta(microseconds=run["end_ns"] // 1000)
            if run["started_at"]:
                origin = datetime.fromisoformat(run["started_at"])
            self.origins_us[number] = (origin - EPOCH) // timedelta(microseconds=1)
            if not self.with_commands:
                run["command"] = None
            notes = [
                note | {"subject": note["subject"] or None}
                for note in diagnostics[number]
                if note["kind"] != "no_samples" or not run["segment"]
            ]
            segment = run | {
                "id": number,
                "segment_id": source.segment_id,
                "run_id": keys.key_of(run["recording_id"]),
                "source": source.path,
                "started_at": origin,
                "day": (origin + timedelta(microseconds=run["start_ns"] // 1000)).date(),
                "labels": [(label["key"], label["value"]) for label in labels[number]],
                "samples": sum(event["samples"] for event in events[number]),
                "lost_samples": sum(gap["samples"] or 0 for gap in gaps[number]),
                "intact": bool(run["is_whole"]),
                "events": events[number],
                "processes": processes[number],
                "gaps": gaps[number],
                "diagnostics": notes,
            }
            segments.append(segment)
            outcomes.append(outcome_of(segment))
        self.run_rows = segments
        yield "segments", pa.Table.from_pylist(segments, TABLES["segments"])
        yield "outcomes", pa.Table.from_pylist(outcomes, OUTCOMES)

    def functions(self) -> Piece:
        new = []
        for row in self.rows(
            "SELECT function_id, function, signature, module, file, iif(unnamed, build_id, NULL) AS build_id"
            " FROM _functions LEFT JOIN _modules USING (module_id) LEFT JOIN _files USING (file_id)"
        ):
            module = row["module"] and keys.module_without_version(row["module"])
            file = row["file"] and keys.file_without_directory(row["file"])
            name = keys.name_without_place(row["function"]) if module == "[jit]" else row["function"]
            function = keys.Function(name, row["signature"], module, file, row["build_id"])
            key = function.key()
            self.function_keys[row["function_id"]] = key
            if self.is_new(key):
                new.append(vars(function) | {"function_id": key})
        return "functions", pa.Table.from_pylist(new, TABLES["functions"])

    def stacks(self) -> Iterator[Piece]:
        for ids, functions, lines, inlined in self.integer_blocks(
            "_frames", "frame_id", "function_id", "coalesce(line, 0)", "inlined"
        ):
            self.frame_functions[ids] = self.function_keys[functions]
            self.frame_lines[ids] = lines
            self.frame_is_inlined[ids] = inlined
        cursor = self.database.execute("SELECT width, stack_id, frame_count, frames FROM _stacks")
        while rows := cursor.fetchmany(STACKS_AT_ONCE):
            for width, stacks in groupby(rows, lambda row: row[0]):
                _, stack_ids, lengths, texts = zip(*stacks, strict=True)
                yield (
                    "stacks",
                    self.stack_block(np.array(stack_ids), np.array(lengths), frame_ids(texts, width)),
                )

    def stack_block(self, ids: Integers, lengths: Integers, frames: Integers) -> pa.Table:
        """`frames` has those of all the stacks, one stack after another."""
        offsets = np.concatenate(([0], np.cumsum(lengths)))
        functions, inlined = self.frame_functions[frames], self.frame_is_inlined[frames]
        content = memoryview((functions ^ inlined).astype("<i8"))
        bounds = offsets.tolist()
        stack_keys = [keys.key_of_bytes(content[start:end]) for start, end in pairwise(bounds)]
        self.stack_keys[ids] = stack_keys
        self.leaf_frames[ids] = frames[offsets[:-1]]
        lists = [pa.ListArray.from_arrays(bounds, values) for values in (functions, inlined.astype(bool))]
        table = pa.table([stack_keys, *lists], TABLES["stacks"])
        return table.filter([self.is_new(key) for key in stack_keys])

    def thread_names(self) -> Lookup:
        """A row for each name of a sampled thread: the last has its id, and earlier ones negative ones."""
        self.database.executescript(
            """CREATE TEMP TABLE former_names AS SELECT * FROM _former_thread_names;
               CREATE INDEX temp.former_names_by_end ON former_names (thread_id, end_ns)"""
        )
        rows = self.rows(
            """SELECT id, process_id, pid, process, tid, n.thread
               FROM (SELECT thread_id AS id, thread_id, thread FROM _threads
                   UNION ALL SELECT -rowid, thread_id, thread FROM former_names) n
               JOIN _threads USING (thread_id) JOIN _processes USING (process_id)
               WHERE thread_id IN (SELECT thread_id FROM _samples) ORDER BY id"""
        )
        for row in rows:
            row["process_id"] = self.process_keys[row["process_id"]]
        return Lookup(rows, ["process_id", "pid", "process", "tid", "thread"])

    def samples(self) -> Iterator[Piece]:
        runs = Lookup(self.run_rows, ["segment_id", "run_id", "host", "labels"])
        event_rows = self.rows("SELECT event_id AS id, * FROM _events ORDER BY id")
        events, run_of_event = Lookup(event_rows, ["event", "unit"]), self.by_id("_events")
        run_of_event[events.ids] = [row["run_id"] for row in event_rows]
        names, unwinds = self.thread_names(), pa.array(UNWINDS).dictionary_encode()
        name_id = """coalesce((SELECT -rowid FROM former_names n WHERE n.thread_id = _samples.thread_id
            AND n.end_ns > time_ns ORDER BY n.end_ns LIMIT 1), thread_id)"""
        for event, name, time_ns, weight, stack, unwind in self.integer_blocks(
            "_samples", "event_id", name_id, "time_ns", "weight", "stack_id", "outcome / 2"
        ):
            run = run_of_event[event]
            time_us = self.origins_us[run] + time_ns // 1000
            leaf = self.leaf_frames[stack]
            lines = self.frame_lines[leaf]
            own = {
                "time": time_us,
                "time_ns": time_ns,
                "weight": weight,
                "unwind": unwinds.take(unwind),
                "stack_id": self.stack_keys[stack],
                "function_id": self.frame_functions[leaf],
                "line": pa.array(lines, mask=lines == 0),
                "day": (time_us // MICROSECONDS_A_DAY).astype(np.int32),
            }
            looked_up = runs.take(run) | events.take(event) | names.take(name)
            yield "samples", pa.table(own | looked_up, SAMPLES)


def frame_ids(texts: Sequence[bytes], width: int) -> Integers:
    """Decodes `_stacks.frames`, as schema/tables.sql describes it."""
    digits = np.frombuffer(b"".join(texts), np.uint8).reshape(-1, width) - ord("0")
    numbers = np.zeros(len(digits), np.int64)
    for place in digits.T:
        numbers = numbers * 10 + place
    return numbers // 2


def outcome_of(segment: Row) -> Row:
    if segment["backend"] == "folded":
        # Such a file has no identity but its bytes, and may be this fleet's own output.
        return {"path": segment["source"], "reason": "the file has folded stacks, and is no recording"}
    faults = [note["advice"] for note in segment["diagnostics"] if note["kind"] in FAULTS]
    return segment | {
        "path": segment["source"],
        "samples": sum(event["samples"] - event["unsampled_rows"] for event in segment["events"]),
        "complete_samples": sum(event["complete_samples"] for event in segment["events"]),
        "unnamed_samples": sum(event["unnamed_samples"] for event in segment["events"]),
        "reason": " ".join(faults) or None,
        "warnings": sorted(
            {note["kind"] for note in segment["diagnostics"] if note["severity"] == "warning"}
        ),
    }
