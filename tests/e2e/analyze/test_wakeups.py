"""Which wake-up ends which wait, in spools that are written by hand."""

import json
import struct

import pytest
import spool_format as spool

MS = 10**6
WAKEUP = 27
OUT, PREEMPTED, WITHDRAWN = 1, 2, 1
WAIT_STACKS, WAKER_STACKS, SOME_WAITS = 2, 4, 8
X86_64, AARCH64 = 62, 183
# The registers of a system call's number and first argument, the stack pointer, and the PC.
REGISTERS = {X86_64: (0, 5, 7, 16), AARCH64: (8, 0, 31, 32)}
WAITS = """SELECT w.start_ns / 1e6, woken_ns / 1e6, w.end_ns / 1e6, tid,
               (SELECT folded FROM stacks WHERE stack_id = waker_stack_id)
           FROM waits w LEFT JOIN threads k ON k.thread_id = waker_thread_id ORDER BY 1"""


class Threads(spool.Writer):
    """Thread 11 waits, and 12 and 13 wake it."""

    def __init__(self, segment=0, start=0, arch=X86_64, flags=0):
        super().__init__(segment, start, arch=arch)
        self.arch = arch
        self.event(1, "off-cpu", flags=WAIT_STACKS | flags)
        self.event(2, "waker", "count", flags=WAKER_STACKS)
        self.add(spool.LIVE_PROCESS, start, 11, 11, 1, self.ORIGIN, "app")
        self.map(start, 11, 0x1000, "/app")
        for tid in (11, 12, 13):
            self.add(spool.LIVE_THREAD, start, 11, tid, self.ORIGIN, "app")
        self.flush()

    def block(self, ms, flags=OUT, number=0, argument=0, weight=1):
        if weight:
            registers = dict(zip(REGISTERS[self.arch], (number, argument, 0x7FFC0000, 0x1000), strict=True))
            mask = sum(1 << place for place in registers)
            self.add(spool.SAMPLE, ms, 11, 11, 1, 0, weight, mask, 0, 0, 1, 0, 0, 0, 0, raw=b"\x04\xc0")
            self.literals += struct.pack("<5Q", *(registers[place] for place in sorted(registers)), 0x1000)
        self.add(spool.SWITCH, ms, 11, 11, 0, flags)

    def wake(self, ms, waker=0, flags=0, with_stack=True):
        self.add(WAKEUP, ms, 11, 11, waker and 11, waker, flags)
        if waker and with_stack:
            self.sample(ms, 11, waker, 0x1000 + waker, event=2, weight=1)

    def resume(self, ms):
        self.add(spool.SWITCH, ms, 11, 11, 0, 0)


def analyze(space, data, *options, name="raw.bin"):
    (space / name).write_bytes(data)
    space.analyze(name, *options)
    return space.open()


def test_only_the_wake_up_that_ended_a_wait_counts(space):
    writer = Threads()
    writer.block(1)
    writer.flush()
    writer.wake(2, 12)
    writer.flush()
    writer.resume(3)
    # It came as the thread was leaving its CPU.
    writer.wake(9.99, 13)
    writer.block(10)
    writer.resume(11)
    # It came in time, and something unseen ends the next wait.
    writer.wake(19.98, 12)
    writer.wake(19.99, flags=WITHDRAWN)
    writer.block(20)
    writer.resume(21)
    # Its withdrawal may be among what is lost.
    writer.wake(29.98, 12)
    writer.add(spool.GAP, 29.99, 0, 0, 1, 0, writer.clock(29.98), 1)
    writer.block(30)
    writer.resume(31)
    # An interrupt follows an earlier one.
    writer.wake(39.99, 12)
    writer.block(40)
    writer.wake(41)
    writer.resume(42)
    # A preempted thread needs no waking.
    writer.block(50, OUT | PREEMPTED)
    writer.wake(50.5, 12)
    writer.resume(51)
    writer.block(52)
    writer.resume(53)
    writer.block(60)
    writer.wake(61, 13, with_stack=False)
    writer.resume(62)
    writer.block(70)
    writer.wake(71, 99)
    writer.resume(72)
    database = analyze(space, writer.finish(80), "--db", "prof.sqlite", "--json", "prof.json")
    assert database.rows(WAITS) == [
        (1, 2, 3, 12, "app+0xc"),
        (10, 10, 11, 13, "app+0xd"),
        (20, None, 21, None, None),
        (30, None, 31, None, None),
        (40, 41, 42, None, None),
        (52, None, 53, None, None),
        (60, 61, 62, 13, None),
        (70, 71, 72, None, None),
    ]
    assert database.column("SELECT event FROM events ORDER BY 1") == ["off-cpu", "runnable"]
    cursor = database.connection.execute("SELECT * FROM waits ORDER BY sample_id")
    columns = [column[0] for column in cursor.description]
    rows = [dict(zip(columns, row, strict=True)) for row in cursor]
    assert json.loads((space / "prof.json").read_text())["waits"] == rows


def test_a_wait_across_a_damaged_chunk_has_no_waker(space):
    writer = Threads()
    writer.block(1)
    writer.flush()
    writer.wake(2, 12)
    writer.resume(3)
    writer.block(4)
    offset = writer.flush()
    writer.wake(5, 13)
    writer.resume(6)
    database = analyze(space, spool.damaged(writer.finish(7), offset + 3))
    assert database.column("SELECT waker_thread_id FROM waits") in ([], [None])


def test_appending_a_grown_segment_gives_the_rows_of_one_analysis(space):
    first = Threads(segment=1)
    first.block(1)
    first.wake(2, 12)
    first.resume(3)
    first.block(4)
    first.flush()
    cut = first.data
    first.wake(5, 13)
    first.resume(6)
    first.block(9)
    second = Threads(segment=2, start=10)
    second.block(10)
    second.wake(11, 12)
    second.resume(12)
    analyze(space, cut, name="raw.1")
    analyze(space, second.finish(20), "--append", name="raw.2")
    database = analyze(space, first.finish(10), "--append", name="raw.1")
    assert database.rows(WAITS) == [
        (1, 2, 3, 12, "app+0xc"),
        (4, 5, 6, 13, "app+0xd"),
        (9, None, 10, None, None),
        (10, 11, 12, 12, "app+0xc"),
    ]
    assert database.value("SELECT count(*) FROM _waits") == 4


@pytest.mark.parametrize(
    ("arch", "numbers"), [(X86_64, (202, 230, 281, 74, 45, 39)), (AARCH64, (98, 115, 22, 82, 207, 172))]
)
def test_without_kernel_frames_the_system_calls_number_gives_the_reason(space, arch, numbers):
    writer = Threads(arch=arch)
    for ms, number in enumerate(numbers):
        writer.block(ms, number=number, argument=0x7F00_0000_0005)
        writer.resume(ms + 0.5)
    assert analyze(space, writer.finish(10)).rows("SELECT reason, object FROM waits ORDER BY start_ns") == [
        ("lock", 0x7F00_0000_0005),
        ("sleep", None),
        ("poll", 5),
        ("disk", 5),
        ("network", 5),
        ("unknown", None),
    ]


def test_the_waits_of_a_thread_that_ends_before_its_sample_keep_their_time(space):
    writer = Threads(flags=SOME_WAITS)
    for start, end in ((0, 2), (10, 15), (20, 21)):
        writer.block(start, weight=0)
        writer.resume(end)
    writer.add(spool.EXIT, 30, 11, 11)
    rows = "SELECT start_ns, end_ns, weight, function FROM waits JOIN samples USING (sample_id)"
    assert analyze(space, writer.finish(40)).rows(rows) == [(10 * MS, 15 * MS, 8 * MS, "[no stack]")]


def test_sampled_short_waits_are_scaled_and_long_ones_are_all_kept(space):
    writer = Threads(flags=SOME_WAITS)
    for start, end, weight in ((0, 2, 0), (10, 12, 7), (20, 220, 0), (300, 600, 7)):
        writer.block(start, weight=weight)
        writer.resume(end)
    database = analyze(space, writer.finish(700))
    rows = database.rows("SELECT start_ns, end_ns, weight FROM waits JOIN samples USING (sample_id)")
    assert rows == [
        (10 * MS, 12 * MS, 14 * MS),
        (20 * MS, 220 * MS, 200 * MS),
        (300 * MS, 600 * MS, 300 * MS),
    ]
    window = space.analyze("top", "prof.sqlite", "--from", "11ms", "--to", "20ms", "--format", "json").stdout
    assert sum(row["self"] for row in json.loads(window)) == 7 * MS
