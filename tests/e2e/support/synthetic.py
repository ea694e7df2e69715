"""Builds databases with known contents, and computes their totals independently of the analyzer.

    profile = Synthetic()
    run = profile.run(labels={"build": "old"})
    worker = run.thread("worker", pid=10, tid=11)
    run.add("main;parse", count=30)
    run.add(["main", Frame("hash", file="/src/hash.h", line=7, inlined=True)], thread=worker)
    profile.write(space / "prof.sqlite")

Stacks are given root first.
"""

import re
import sqlite3
from collections import defaultdict
from dataclasses import dataclass, replace
from itertools import groupby

from harness import ROOT

APPLICATION_ID = 0x53505246
VERSION = int(re.search(r"SP_SCHEMA_VERSION (\d+)", (ROOT / "schema" / "schema.h").read_text())[1])
MS = 1_000_000
UNWIND = ["complete", "truncated", "missing_binary", "no_unwind_info", "broken", "unknown"]
KINDS = ["user", "kernel", "jit"]
UNITS = {"cpu": "nanoseconds", "off-cpu": "nanoseconds", "runnable": "nanoseconds", "heap": "bytes"}


@dataclass(frozen=True)
class Frame:
    """A function is told by its name, signature, module and file. `inlined` is into the frame before."""

    function: str
    module: str | None = "app"
    file: str | None = None
    line: int | None = None
    inlined: bool = False
    kind: str = "user"
    signature: str | None = None
    build_id: str | None = None
    unnamed: bool = False


class Run:
    def __init__(self, profile, run_id):
        self.profile, self.id = profile, run_id
        self.events, self.processes = {}, {}
        self.main_thread = None
        self.clock = self.end_ns = 0

    def thread(self, name="app", pid=100, tid=None, process="app", end_ns=None):
        """Returns the new thread's id. `end_ns` is that of its process, if that is new too."""
        if pid not in self.processes:
            row = (self.id, pid, None, process, process, 0, end_ns)
            self.processes[pid] = self.profile.insert("_processes", *row)
        return self.profile.insert("_threads", self.processes[pid], tid or pid, name, 0, None)

    def _thread(self, thread):
        if thread is None and self.main_thread is None:
            self.main_thread = self.thread()
        return thread or self.main_thread

    def event(self, name):
        if name not in self.events:
            row = (self.id, name, UNITS.get(name, "count"), 0, 0, 0, 0, 0)
            self.events[name] = self.profile.insert("_events", *row)
        return self.events[name]

    def add(
        self,
        stack,
        count=1,
        weight=MS,
        event="cpu",
        thread=None,
        time_ns=None,
        unwind="complete",
        guessed=False,
        region=None,
        cpu=0,
    ):
        """Adds samples 1 ms apart, from `time_ns` or after the last. Returns the last one's id."""
        stack_id, thread = self.profile.stack(stack), self._thread(thread)
        outcome = UNWIND.index(unwind) * 2 + guessed
        self.clock = self.clock if time_ns is None else time_ns
        sample_id = None
        for _ in range(count):
            row = (self.id, self.event(event), self.clock, thread, cpu, weight, stack_id, outcome, region)
            sample_id = self.profile.insert("_samples", *row)
            lasts = weight if event in ("off-cpu", "runnable") else MS
            self.end_ns = max(self.end_ns, self.clock + lasts)
            self.clock += MS
        return sample_id

    def allocate(self, stack, size, time_ns, freed_ns=None, weight=None, thread=None):
        thread = self._thread(thread)
        sample_id = self.add(stack, weight=weight or size, event="heap", thread=thread, time_ns=time_ns)
        process_id = self.profile.tables["_threads"][thread - 1][1]
        self.profile.tables["_allocations"].append((sample_id, process_id, sample_id * 16, size, freed_ns))
        self.end_ns = max(self.end_ns, freed_ns or 0)

    def region(self, name, start_ns, end_ns, thread=None, parent=None):
        """Returns the region's id, for `add` and for `parent`."""
        above = self.profile.tables["_regions"][parent - 1] if parent else None
        path, depth = (f"{above[5]}/{name}", above[6] + 1) if above else (name, 0)
        self.end_ns = max(self.end_ns, end_ns or 0)
        row = (parent, self.id, self._thread(thread), name, path, depth, start_ns, end_ns)
        return self.profile.insert("_regions", *row)

    def diagnostic(self, kind, advice, severity="warning", subject="", samples=None):
        self.profile.tables["_diagnostics"].append((self.id, kind, subject, severity, samples, advice))

    def gap(self, start_ns, end_ns, reason="lost", samples=None):
        self.profile.tables["_gaps"].append((self.id, start_ns, end_ns, reason, samples, None))


class Synthetic:
    def __init__(self):
        self.tables = defaultdict(list)
        self.ids, self.stacks, self.runs = {}, {}, []

    def insert(self, table, *row):
        rows = self.tables[table]
        rows.append((len(rows) + 1, *row))
        return len(rows)

    def _intern(self, table, *row):
        if (table, row) not in self.ids:
            self.ids[table, row] = self.insert(table, *row)
        return self.ids[table, row]

    def run(
        self, command="app", labels=None, host="testhost", duration_ns=None, cpu_time_ns=None, intact=True
    ):
        recording_id = f"{len(self.runs) + 1:032x}"
        facts = ("raw.bin", command, "2024-05-06T07:08:09Z", host, "6.1.0", "x86_64", "perf", 65528, 0)
        run = Run(self, self.insert("_runs", recording_id, *facts))
        self.tables["_labels"] += [(run.id, *label) for label in (labels or {}).items()]
        self.runs.append((run, duration_ns, cpu_time_ns, intact))
        return run

    def _module(self, frame):
        if frame.module is None:
            return None
        build_id = frame.build_id or frame.module.encode().hex()
        path = f"/opt/{frame.module}"
        return self._intern("_modules", frame.module, path, build_id, path, build_id, None)

    def _file(self, frame):
        return frame.file and self._intern("_files", frame.file)

    def _function(self, frame):
        place = (self._module(frame), self._file(frame), 1 if frame.file else None)
        return self._intern("_functions", frame.function, frame.signature, *place, 0, int(frame.unnamed))

    def _address(self, group):
        """The frame ids of one address, whose frames are given innermost first."""
        if group not in self.ids:
            host, address = group[-1], 0x1000 + 16 * len(self.tables["_frames"])
            if host.kind == "kernel":
                address -= 0x7F000000
            self.ids[group] = [
                self.insert(
                    "_frames",
                    *(self._function(frame), self._function(host), self._intern("_symbols", frame.function)),
                    *(self._file(frame), frame.line, int(frame.inlined), self._module(host)),
                    *(address if host.module else None, KINDS.index(host.kind), 0),
                )
                for frame in group
            ]
        return self.ids[group]

    def stack(self, frames):
        frames = frames.split(";") if isinstance(frames, str) else frames
        groups = []
        for frame in (Frame(frame) if isinstance(frame, str) else frame for frame in frames):
            if frame.inlined:
                groups[-1] = (replace(frame, module=groups[-1][-1].module), *groups[-1])
            else:
                groups.append((frame,))
        frame_ids = tuple(frame_id for group in reversed(groups) for frame_id in self._address(group))
        return self.stacks.setdefault(frame_ids, len(self.stacks) + 1)

    def _stack_rows(self):
        for frame_ids, stack_id in self.stacks.items():
            seen, codes = set(), []
            for frame_id in frame_ids:
                function_id = self.tables["_frames"][frame_id - 1][1]
                codes.append(frame_id * 2 + (function_id in seen))
                seen.add(function_id)
            width = len(str(max(codes)))
            text = "".join(f"{code:0{width}}" for code in codes)
            yield stack_id, frame_ids[0], len(codes), width, text.encode()

    def _totals(self, connection):
        stacks = {stack_id: frame_ids for frame_ids, stack_id in self.stacks.items()}
        totals = defaultdict(lambda: defaultdict(lambda: [0, 0, 0, 0]))
        for event_id, stack_id, weight, samples in connection.execute(
            "SELECT event_id, stack_id, sum(weight), count(*) FROM _samples GROUP BY 1, 2"
        ):
            frames = [self.tables["_frames"][frame_id - 1] for frame_id in stacks[stack_id]]
            functions = [frame[1] for frame in frames]
            for table, keys in {
                "_function_totals": [(function,) for function in functions],
                "_outer_function_totals": [(frame[2],) for frame in frames],
                "_line_totals": [(frame[1], frame[4] or 0, frame[5] or 0) for frame in frames],
                "_call_edges": list(zip(functions, functions[1:], strict=False)),
            }.items():
                for key in set(keys):
                    is_leaf, row = key == keys[0], totals[table][event_id, *key]
                    for column, amount in enumerate((weight * is_leaf, weight, samples * is_leaf, samples)):
                        row[column] += amount
        return {
            table: [(*key, *(row[1::2] if table == "_call_edges" else row)) for key, row in rows.items()]
            for table, rows in totals.items()
        }

    def write(self, path):
        path.unlink(missing_ok=True)
        connection = sqlite3.connect(path)
        connection.executescript(
            f"PRAGMA synchronous = OFF; PRAGMA application_id = {APPLICATION_ID};"
            + f"PRAGMA user_version = {VERSION};"
            + "".join(
                (ROOT / "schema" / f"{part}.sql").read_text() for part in ("tables", "views", "indexes")
            )
        )
        derived = {
            "_stacks": list(self._stack_rows()),
            "_depths": [(depth,) for depth in range(max(map(len, self.stacks), default=0))],
            "_segments": [
                (run.id, 0, 0, 0, duration_ns or run.end_ns, cpu_time_ns, int(intact), 0)
                for run, duration_ns, cpu_time_ns, intact in self.runs
            ],
        }
        _fill(connection, {**self.tables, **derived})
        _fill(connection, self._totals(connection))
        connection.execute(
            """UPDATE _events SET (samples, weight, complete_samples, guessed_samples, unnamed_samples) = (
                SELECT count(*), coalesce(sum(s.weight), 0), coalesce(sum(outcome < 2), 0),
                    coalesce(sum(outcome % 2), 0), coalesce(sum(unnamed), 0)
                FROM _samples s JOIN _stacks USING (stack_id) JOIN _frames ON frame_id = leaf_frame_id
                JOIN _functions USING (function_id) WHERE s.event_id = _events.event_id)"""
        )
        connection.commit()
        connection.close()
        return path


def _fill(connection, tables):
    """Columns that a row leaves out at its end get their defaults."""
    for table, rows in tables.items():
        columns = [column[1] for column in connection.execute(f"PRAGMA table_info({table})")]
        for size, alike in groupby(rows, len):
            sql = f"INSERT INTO {table} ({','.join(columns[:size])}) VALUES ({','.join('?' * size)})"
            connection.executemany(sql, alike)
