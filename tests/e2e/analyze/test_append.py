"""However a database was put together, it says what one analysis of the same files says."""

import random
import sqlite3
import struct
from contextlib import closing

import pytest
import spool_format as spool
from test_timeline import MS, analyze, resumed, started

SEGMENT_MS = 100
# Without ids, which depend on the order in which the files came.
FACTS = [
    "SELECT recording_id, duration_ns, samples, lost_samples, cpu_time_ns, intact FROM runs",
    "SELECT * FROM events",
    "SELECT run_id, event, function, self, total, self_samples, total_samples FROM function_totals",
    "SELECT run_id, event, function, self, total FROM outer_function_totals",
    "SELECT run_id, event, function, line, self, total FROM line_totals",
    "SELECT run_id, event, caller, callee, weight, samples FROM call_edges",
    "SELECT run_id, time_ns, event, weight, tid, thread, folded FROM samples JOIN stacks USING (stack_id)",
    "SELECT run_id, kind, subject, samples FROM diagnostics WHERE kind <> 'unbalanced_regions'",
    "SELECT * FROM gaps",
    "SELECT run_id, pid, process, start_ns, end_ns FROM processes",
    "SELECT tid, thread, start_ns, end_ns FROM threads",
]
# These need the segments in their order.
SPANS = [
    "SELECT run_id, subject FROM diagnostics WHERE kind = 'unbalanced_regions'",
    "SELECT run_id, time_ns, size, freed_ns FROM allocations",
    "SELECT run_id, path, start_ns, end_ns FROM regions",
    "SELECT run_id, time_ns, region FROM samples",
]


class Recording:
    """Three segments of seeded activity. Each is there as a whole, and as it was halfway."""

    def __init__(self, seed, identity=b"0123456789abcdef"):
        self.chance = random.Random(seed)
        self.children, self.next_pid, self.name = {}, 100, "shell"
        self.live, self.open_regions = [], 0
        self.whole, self.cut = [], []
        for number in (1, 2, 3):
            self.write_segment(number, identity)

    def write_segment(self, number, identity):
        start = (number - 1) * SEGMENT_MS
        writer = spool.Writer(segment=number, start=start, identity=identity)
        writer.event(0, "cpu")
        writer.event(1, "heap", "bytes")
        for pid, born in {10: 0, **self.children}.items():
            name = self.name if pid == 10 else "child"
            writer.add(spool.LIVE_PROCESS, start, pid, pid, 10, writer.clock(born), name)
            writer.add(spool.LIVE_THREAD, start, pid, pid, writer.clock(born), name)
            writer.map(start, pid, 0x1000, "/gone/shell")
        for time in range(start + 1, start + SEGMENT_MS):
            self.act(writer, time)
            if time == start + SEGMENT_MS // 2:
                writer.flush()
                self.cut.append(writer.data)
        writer.add(spool.CPU_TIME, start + SEGMENT_MS, 0, 0, 2 * SEGMENT_MS * MS)
        self.whole.append(writer.finish(start + SEGMENT_MS))

    def act(self, writer, time):
        choice = self.chance.randrange(12)
        if choice == 0:
            pid, self.next_pid = self.next_pid, self.next_pid + 1
            self.children[pid] = time
            writer.add(spool.EXEC, time, pid, pid, "child")
            writer.map(time, pid, 0x1000, f"/gone/child{pid}")
        elif choice == 1 and self.children:
            pid = self.chance.choice(list(self.children))
            del self.children[pid]
            writer.add(spool.EXIT, time, pid, pid)
        elif choice == 2:
            self.name = f"name{time}"
            writer.add(spool.THREAD_NAME, time, 10, 10, self.name)
        elif choice == 3:
            self.live.append(0x5000 + 16 * time)
            writer.sample(time, 10, 10, 0x1100, event=1, weight=64, heap=(self.live[-1], 64))
        elif choice == 4 and self.live:
            writer.add(spool.FREE, time, 10, 10, self.live.pop(self.chance.randrange(len(self.live))))
        elif choice == 5:
            self.open_regions += 1
            writer.add(spool.REGION_BEGIN, time, 10, 10, f"region{time}")
        elif choice == 6 and self.open_regions:
            self.open_regions -= 1
            writer.add(spool.REGION_END, time, 10, 10)
        elif choice == 7:
            writer.add(spool.GAP, time, 0, 0, 1, 0, writer.clock(time - 1), 3)
        else:
            pid = self.chance.choice([10, *self.children])
            writer.sample(time, pid, pid, 0x1000 + 16 * self.chance.randrange(20))


def build(space, *steps, between=""):
    """Each step is the files of one command. `between` is SQL to run before the last."""
    analyze(space, *steps[0])
    for number, files in enumerate(steps[1:], 2):
        if number == len(steps):
            with closing(sqlite3.connect(space / "prof.sqlite")) as connection:
                connection.executescript(between)
        analyze(space, *files, options=["--append"])
    database = space.open()
    assert database.value("PRAGMA integrity_check") == "ok"
    return database


def answers(database, queries):
    return {sql: sorted(database.rows(sql), key=repr) for sql in queries}


def every_row(database):
    tables = database.column("SELECT name FROM sqlite_master WHERE type = 'table' AND name <> '_runs'")
    return answers(database, [f"SELECT * FROM {table}" for table in tables])


@pytest.mark.parametrize("seed", range(4))
def test_files_that_come_one_by_one_and_grow_give_the_very_same_rows(space, seed):
    recording = Recording(seed)
    expected = every_row(build(space, recording.whole))
    steps = [[file] for pair in zip(recording.cut, recording.whole, strict=True) for file in pair]
    assert every_row(build(space, *steps)) == expected
    first, second, third = recording.whole
    assert every_row(build(space, [first, recording.cut[1]], [second, third])) == expected


@pytest.mark.parametrize("seed", range(4))
def test_a_file_grows_after_another_run_was_added(space, seed):
    recording, other = Recording(seed), Recording(seed + 10, b"another identity")
    first, second, _ = recording.whole
    expected = answers(build(space, [first, second, *other.whole]), FACTS + SPANS)
    steps = [first, recording.cut[1]], [other.cut[0]], [second], other.whole
    assert answers(build(space, *steps), FACTS + SPANS) == expected


@pytest.mark.parametrize("seed", range(4))
def test_a_file_grows_after_a_later_one_was_added(space, seed):
    recording = Recording(seed)
    first, second, third = recording.whole
    expected = answers(build(space, [first, third], [second]), FACTS)
    assert answers(build(space, [first, recording.cut[1], third], [second]), FACTS) == expected


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("earlier", [0, 2])
def test_a_file_grows_that_was_stored_without_marks_or_digests(space, seed, earlier):
    recording = Recording(seed)
    whole = recording.whole[: earlier + 1]
    as_in_version_1 = """DELETE FROM _marks; DELETE FROM _marked_rows; DELETE FROM _digests;
        DELETE FROM _diagnostic_events; UPDATE _gaps SET segment = NULL"""
    queries = [*FACTS, *SPANS, "SELECT folded FROM stacks WHERE folded NOT GLOB '[[]*'"]
    expected = answers(build(space, whole), queries)
    database = build(space, [*whole[:-1], recording.cut[earlier]], whole, between=as_in_version_1)
    assert answers(database, queries) == expected


def test_a_process_that_was_lost_sight_of_is_known_again(space):
    files = [started(segment=1), resumed(2, 10), resumed(3, 20)]
    for pid in range(11, 20):
        files[0].add(spool.FORK, 1, pid, pid, 10, 10)
    files[2].add(spool.LIVE_PROCESS, 20, 11, 11, 10, files[2].clock(1), "shell")
    files[2].add(spool.LIVE_THREAD, 20, 11, 11, files[2].clock(1), "shell")
    database = build(space, *([file.finish(10 * number)] for number, file in enumerate(files, 1)))
    assert database.rows("SELECT start_ns, end_ns FROM threads WHERE tid = 11") == [(MS, 30 * MS)]


def test_a_digest_that_matches_another_row_does_not_join_them(space):
    first, second = started(segment=1), resumed(2, 10)
    for writer, start in (first, 1), (second, 11):
        writer.sample(start, 10, 10, 0x1100)
        writer.sample(start + 1, 10, 10, 0x1200)
    analyze(space, first.finish(10))
    with closing(sqlite3.connect(space / "prof.sqlite")) as connection, connection:
        for source, digests in connection.execute("SELECT source, digests FROM _digests").fetchall():
            swapped = b"".join(reversed([digest for (digest,) in struct.iter_unpack("4s", digests)]))
            connection.execute("UPDATE _digests SET digests = ? WHERE source = ?", (swapped, source))
    database = analyze(space, second.finish(20), options=["--append"])
    assert database.column("SELECT function FROM samples") == ["shell+0x100", "shell+0x200"] * 2
