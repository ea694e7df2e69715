"""Crafted spools in, exact rows out. The binaries do not exist, so a frame is its module and offset."""

import signal
import subprocess

import pytest
import spool_format as spool
from spool_format import Writer, damaged

MS = 10**6


def started(**options):
    writer = Writer(**options)
    writer.event(0, "cpu")
    writer.add(spool.EXEC, 0, 10, 10, "shell")
    writer.map(0, 10, 0x1000, "/gone/shell")
    return writer


def resumed(segment, start):
    writer = Writer(segment=segment, start=start)
    writer.event(0, "cpu")
    writer.add(spool.LIVE_PROCESS, start, 10, 10, 0, writer.clock(0), "shell")
    writer.add(spool.LIVE_THREAD, start, 10, 10, writer.clock(0), "shell")
    writer.map(start, 10, 0x1000, "/gone/shell")
    return writer


def analyze(space, *spools, options=("--force",)):
    for number, data in enumerate(spools):
        (space / f"{number}.bin").write_bytes(data)
    space.analyze(*(f"{number}.bin" for number in range(len(spools))), *options)
    return space.open()


def test_forks_execs_names_and_overlapping_mappings_are_followed(space):
    writer = started()
    writer.add(spool.FORK, 1, 11, 11, 10, 10)
    writer.map(2, 10, 0x1800, "/gone/plugin")
    writer.sample(3, 10, 10, 0x1900)
    writer.sample(3, 10, 10, 0x1700)
    writer.sample(4, 11, 11, 0x1900)
    writer.add(spool.EXEC, 5, 11, 11, "tool")
    writer.sample(6, 11, 11, 0x1900)
    writer.add(spool.FORK, 7, 11, 12, 11, 11)
    writer.add(spool.THREAD_NAME, 7, 11, 12, "worker")
    writer.add(spool.EXIT, 8, 11, 11)
    writer.add(spool.EXIT, 9, 11, 12)
    writer.add(spool.FORK, 10, 11, 11, 10, 10)
    writer.sample(11, 11, 11, 0x1900)
    database = analyze(space, writer.finish(12))

    assert database.rows("SELECT process_id, function, unwind FROM samples") == [
        (1, "plugin+0x100", "missing_binary"),
        (1, "shell+0x700", "missing_binary"),
        (2, "shell+0x900", "missing_binary"),
        (3, "[unknown]", "broken"),
        (4, "plugin+0x100", "missing_binary"),
    ]
    assert database.rows("SELECT pid, parent_process_id, process, start_ns, end_ns FROM processes") == [
        (10, None, "shell", 0, 12 * MS),
        (11, 1, "shell", 1 * MS, 5 * MS),
        (11, 2, "tool", 5 * MS, 9 * MS),
        (11, 1, "shell", 10 * MS, 12 * MS),
    ]
    assert database.rows("SELECT tid, thread, end_ns FROM threads WHERE process_id = 3") == [
        (11, "tool", 8 * MS),
        (12, "worker", 9 * MS),
    ]
    assert database.rows("SELECT started_at, intact FROM runs") == [("2001-09-09T01:46:40.000000Z", 1)]
    assert database.rows("SELECT subject, samples FROM diagnostics WHERE kind = 'missing_binary'") == [
        ("/gone/plugin", 2),
        ("/gone/shell", 2),
    ]


@pytest.mark.parametrize("change", ["exec", "dlopen"])
@pytest.mark.parametrize("lost_chunks", [1, 2])
def test_a_lost_exec_or_dlopen_never_gives_a_stale_name(space, change, lost_chunks):
    writer = started()
    writer.sample(1, 10, 10, 0x1100)
    writer.flush()
    if change == "exec":
        writer.add(spool.EXEC, 2, 10, 10, "next")
    writer.map(2, 10, 0x1000, "/gone/next")
    offsets = []
    for time in (3, 4):
        writer.sample(time, 10, 10, 0x1100)
        offsets.append(writer.flush())
    writer.sample(5, 10, 10, 0x1100)
    database = analyze(space, damaged(writer.finish(6), *offsets[:lost_chunks]))

    last = database.rows("SELECT process, function, unwind FROM samples WHERE time_ns = ?", 5 * MS)
    if lost_chunks == 1:
        assert last == [("next" if change == "exec" else "shell", "next+0x100", "missing_binary")]
    else:
        assert last == [(None, "[unknown]", "broken")]
    assert database.rows("SELECT samples, lost_samples, intact FROM runs") == [
        (4 - lost_chunks, lost_chunks, 0)
    ]
    assert database.rows("SELECT start_ns, end_ns, reason FROM gaps") == [
        (MS, (2 + lost_chunks) * MS, "damaged")
    ]
    assert "damaged_input" in database.column("SELECT kind FROM diagnostics WHERE severity = 'warning'")


def test_losses_and_unsampled_time_are_told(space):
    writer = started()
    for time in range(1, 21):
        writer.sample(time, 10, 10, 0x1100)
    writer.add(spool.GAP, 30, 0, 0, 1, 0, writer.clock(20), 10)
    writer.add(spool.GAP, 35, 0, 0, 2, 0, writer.clock(31), 0)
    writer.add(spool.CPU_TIME, 99, 0, 0, 100 * MS)
    database = analyze(space, writer.finish(100))

    assert database.rows("SELECT reason, end_ns - start_ns, samples FROM gaps") == [
        ("lost", 10 * MS, 10),
        ("throttled", 4 * MS, None),
    ]
    assert database.rows("SELECT kind, severity, samples FROM diagnostics WHERE subject IS NULL") == [
        ("lost_samples", "warning", 10),
        ("throttled", "warning", None),
        ("unsampled_cpu_time", "warning", 70),
    ]


def long_run(writer, part):
    """A wait, a region and an allocation that begin in part 1 and end in part 2."""
    writer.event(1, "heap", "bytes")
    writer.event(2, "context-switches", "count", flags=2)
    if part == 1:
        writer.add(spool.REGION_BEGIN, 1, 10, 10, "request")
        writer.sample(2, 10, 10, 0x1100, event=1, weight=64, heap=(0x5000, 64))
        writer.sample(3, 10, 10, 0x1100)
        writer.sample(4, 10, 10, 0x1200, event=2)
        writer.add(spool.SWITCH, 4, 10, 10, 0, 1)
        writer.add(spool.CPU_TIME, 10, 0, 0, MS)
    else:
        writer.add(spool.SWITCH, 14, 10, 10, 0, 0)
        writer.sample(15, 10, 10, 0x1100)
        writer.add(spool.FREE, 16, 10, 10, 0x5000)
        writer.add(spool.REGION_END, 17, 10, 10)
        writer.add(spool.SWITCH, 18, 10, 10, 0, 3)


def check_long_run(database):
    assert database.rows("SELECT duration_ns, intact FROM runs") == [(20 * MS, 1)]
    assert database.rows("SELECT event, function, self FROM function_totals ORDER BY event") == [
        ("cpu", "shell+0x100", 2 * MS),
        ("heap", "shell+0x100", 64),
        ("off-cpu", "shell+0x200", 10 * MS),
        ("runnable", "[no stack]", 2 * MS),
    ]
    assert database.rows("SELECT size, freed_ns FROM allocations") == [(64, 16 * MS)]
    assert database.rows("SELECT name, start_ns, end_ns FROM regions") == [("request", MS, 17 * MS)]
    assert database.column("SELECT region FROM cpu_samples") == ["request"] * 2
    assert database.value("SELECT count(*) FROM threads") == 1
    assert database.value("SELECT count(*) FROM stacks") == 3
    assert database.column("SELECT kind FROM diagnostics") == ["missing_binary"]


def rotated():
    first, second = started(segment=1), resumed(2, 10)
    long_run(first, 1)
    second.sample(10, 10, 10, 0x1200, event=2)
    second.add(spool.SWITCH, 10, 10, 10, 0, 1)
    long_run(second, 2)
    return first.finish(10), second.finish(20)


def test_segments_make_one_run_in_any_order_and_count_once(space):
    first, second = rotated()
    check_long_run(analyze(space, second, first, second))


def test_a_later_segment_extends_its_run(space):
    first, second = rotated()
    analyze(space, first)
    analyze(space, second, options=["--append"])
    check_long_run(analyze(space, first, second, options=["--append"]))


def test_a_spool_that_has_grown_adds_only_what_is_new(space):
    writer = started()
    long_run(writer, 1)
    writer.flush()
    assert analyze(space, writer.data).column("SELECT intact FROM runs") == [0]
    long_run(writer, 2)
    check_long_run(analyze(space, writer.finish(20), options=["--append"]))


def test_a_missing_segment_is_a_gap(space):
    database = analyze(space, rotated()[0], resumed(4, 30).finish(40))
    assert database.rows("SELECT start_ns, end_ns, reason FROM gaps") == [(10 * MS, 30 * MS, "missing")]
    assert database.value("SELECT severity FROM diagnostics WHERE kind = 'missing_segments'") == "warning"
    assert database.value("SELECT intact FROM runs") == 0


def test_unknown_records_and_trailing_fields_are_skipped(space):
    writer = started()
    writer.add(40, 1, 10, 10, "from the future")
    writer.add(spool.THREAD_NAME, 2, 10, 10, "renamed", 7, "more")
    writer.sample(3, 10, 10, 0x1100, trailer=b"more")
    database = analyze(space, writer.finish(4))
    assert database.rows("SELECT time_ns, thread, function FROM samples") == [
        (3 * MS, "renamed", "shell+0x100")
    ]
    assert database.value("SELECT intact FROM runs") == 1


def test_joined_spools_are_not_read_silently_in_part(space):
    database = analyze(space, b"".join(rotated()))
    assert "trailing_bytes" in database.column("SELECT kind FROM diagnostics WHERE severity = 'warning'")


def test_another_architecture_gives_leaves_and_says_so(space):
    writer = started(arch=243)
    writer.sample(1, 10, 10, 0x1100)
    database = analyze(space, writer.finish(2))
    assert database.rows("SELECT function, unwind FROM samples") == [("shell+0x100", "unknown")]
    assert "unsupported_architecture" in database.column("SELECT kind FROM diagnostics")


def refused_inputs():
    must, huge, codec, name = started(), started(), started(), started()
    must.add(41, 1, 0, 0, must_understand=True)
    huge.flush(codec=1, claimed_size=2**31)
    codec.flush(codec=9)
    name.add(spool.THREAD_NAME, 1, 10, 10, "n" * 70000)
    return {
        "is empty": b"",
        "neither a spool nor a perf.data": b"#!/bin/sh\necho hello\n",
        "cut inside its header": started().data[:30],
        "header is damaged": damaged(started().finish(1), 20),
        "format version 2, newer": started(version=2).finish(1),
        "must-understand record of type 41": must.finish(2),
        "past the limit of 16777216": huge.finish(1),
        "codec 9": codec.finish(1),
        "longer than the limit of 65535": name.finish(2),
    }


@pytest.mark.parametrize("words", refused_inputs())
def test_an_input_that_cannot_be_read_is_refused_by_name(space, words):
    analyze(space, started().finish(1))
    (space / "bad.bin").write_bytes(refused_inputs()[words])
    before = {path: path.read_bytes() for path in space.path.iterdir()}
    message = space.analyze("bad.bin", "--db", "prof.sqlite", "--json", "prof.json", status=1).stderr
    assert "bad.bin" in message and words in message
    assert {path: path.read_bytes() for path in space.path.iterdir()} == before


def test_ctrl_c_on_a_pipeline_still_analyzes_what_came(space):
    writer = started()
    for time in range(20000):
        writer.sample(time, 10, 10, 0x1100)
    analysis = space.start(space.sp_analyze, "-", "-q", stdin=subprocess.PIPE, stderr=subprocess.DEVNULL)
    # More than a pipe holds, so the analysis is reading by the time this returns.
    analysis.stdin.write(writer.finish(20000))
    analysis.stdin.flush()
    analysis.send_signal(signal.SIGINT)
    analysis.stdin.close()
    assert analysis.wait() == 0
    assert space.open().value("SELECT samples FROM runs") == 20000


@pytest.mark.parametrize("order", ["12", "21", "13", "31"])
def test_a_process_ends_where_it_was_last_seen_in_any_order_of_appends(space, order):
    first, second = started(segment=1), resumed(2, 10)
    first.add(spool.FORK, 1, 11, 11, 10, 10)
    second.add(spool.LIVE_PROCESS, 10, 11, 11, 10, second.clock(1), "shell")
    second.add(spool.LIVE_THREAD, 10, 11, 11, second.clock(1), "shell")
    second.add(spool.EXIT, 15, 11, 11)
    segments = {"1": first.finish(10), "2": second.finish(20), "3": resumed(3, 20).finish(30)}
    for number in order:
        database = analyze(space, segments[number], options=["--append"])
    ends = [(10, 20 * MS), (11, 15 * MS)] if "2" in order else [(10, 30 * MS), (11, 10 * MS)]
    assert database.rows("SELECT pid, end_ns FROM processes ORDER BY pid") == ends
    assert database.rows("SELECT tid, end_ns FROM threads ORDER BY tid") == ends


def test_a_pid_that_returns_unannounced_is_another_process(space):
    writer = started()
    writer.add(spool.EXIT, 1, 10, 10)
    writer.sample(2, 10, 10, 0x1100)
    writer.sample(9000, 10, 10, 0x1100)
    database = analyze(space, writer.finish(9001))
    assert database.rows("SELECT process, function FROM samples") == [
        ("shell", "shell+0x100"),
        (None, "[unknown]"),
    ]


@pytest.mark.plain_build
@pytest.mark.parametrize("words", ["mappings in one process", "mappings at once", "regions are open"])
def test_a_spool_past_a_limit_is_refused_within_a_gigabyte(space, words):
    writer = started()
    for number in range({"mappings in one process": 66000, "mappings at once": 3000}.get(words, 0)):
        writer.map(1, 10, 0x2000 * (number + 1), "/gone/library")
    for pid in range(100, 3100 if words == "mappings at once" else 0):
        writer.add(spool.FORK, 2, pid, pid, 10, 10)
    for number in range(140000 if words == "regions are open" else 0):
        writer.add(spool.REGION_BEGIN, 2, 10, 100 + number // 250, "a name of some length")
    (space / "large.bin").write_bytes(writer.finish(3))
    assert words in space.run("prlimit", "--as=1000000000", space.sp_analyze, "large.bin", status=1).stderr
