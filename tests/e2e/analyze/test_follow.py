"""--follow: whatever the pace of the input, and whatever stops it, it ends as a whole analysis does."""

import contextlib
import signal
import sqlite3
import struct
import subprocess
import zlib

import pytest
import spool_format as spool
from recording import install, recorder, recording_process, running, soon
from test_timeline import MS, check_long_run, long_run, resumed, started

ROTATION = 26
SAMPLES = "SELECT count(*) FROM samples"
# Every public view, without the ids that depend on when names were stored.
VIEWS = [
    "SELECT recording_id, command, duration_ns, intact, exit_status, lost_samples FROM runs",
    "SELECT event, unit, samples, weight, unsampled_rows FROM events",
    "SELECT pid, process, start_ns, end_ns FROM processes",
    "SELECT tid, thread, start_ns, end_ns FROM threads",
    "SELECT module, path, symbols_from FROM modules",
    "SELECT function, module FROM functions",
    """SELECT event, time_ns, tid, thread, weight, unwind, region, folded
       FROM samples JOIN stacks USING (stack_id)""",
    "SELECT event, function, module, self, total, self_samples, total_samples FROM function_totals",
    "SELECT event, function, file, line, self, total FROM line_totals",
    "SELECT event, caller, callee, weight FROM call_edges",
    "SELECT kind, severity, subject, samples FROM diagnostics",
    "SELECT start_ns, end_ns, reason, samples FROM gaps",
    "SELECT size, freed_ns FROM allocations",
    "SELECT name, start_ns, end_ns FROM regions",
]
TOTALS = """SELECT (SELECT total(weight) FROM samples), (SELECT total(weight) FROM events),
                   (SELECT total(self) FROM function_totals)"""


def ask(space, sql):
    """As another program would. None while there is no database."""
    if not (space / "prof.sqlite").exists():
        return None
    with contextlib.closing(sqlite3.connect(space / "prof.sqlite", timeout=30)) as connection:
        return connection.execute(sql).fetchone()


def await_samples(space, count):
    soon(lambda: ask(space, SAMPLES) == (count,))


def follower(space, path="raw.bin", *options, **pipes):
    return running(space, space.sp_analyze, path, "--follow", "-q", *options, stderr=subprocess.PIPE, **pipes)


def finish(process):
    assert process.wait(120) == 0, process.stderr.read()


def grow(space, data, name="raw.bin"):
    """Adds what the file lacks of `data`."""
    with open(space / name, "ab") as file:
        file.write(data[file.tell() :])


def check_like_whole_analysis(space, *inputs):
    space.analyze(*inputs, "--db", "whole.sqlite", "--force")
    followed, whole = space.open(), space.open("whole.sqlite")
    for view in VIEWS:
        assert sorted(followed.rows(view), key=repr) == sorted(whole.rows(view), key=repr), view
    assert followed.value(SAMPLES) > 0
    assert followed.value("PRAGMA integrity_check") == "ok"


def first_part():
    writer = started()
    long_run(writer, 1)
    writer.flush()
    return writer


def test_rows_appear_as_the_spool_grows(space):
    writer = first_part()
    with follower(space) as process:
        assert b"waiting for raw.bin" in process.stderr.readline()
        grow(space, writer.data[:30])
        grow(space, writer.data)
        await_samples(space, 2)
        assert ask(space, "SELECT name, start_ns FROM regions") == ("request", MS)
        long_run(writer, 2)
        whole = writer.finish(20)
        grow(space, whole[:-9])
        grow(space, whole)
        finish(process)
    check_long_run(space.open())
    assert sorted(path.name for path in space.path.iterdir()) == ["prof.sqlite", "raw.bin"]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_it_goes_on_after_a_stop(space, stop):
    writer = first_part()
    grow(space, writer.data)
    with follower(space) as process:
        await_samples(space, 2)
        process.send_signal(stop)
        assert process.wait(60) == (-stop if stop == signal.SIGKILL else 0)
    assert "shell+0x100" in space.analyze("top", "prof.sqlite").stdout
    long_run(writer, 2)
    grow(space, writer.finish(20))
    space.analyze("raw.bin", "--follow")
    check_long_run(space.open())
    space.analyze("raw.bin", "--follow")
    check_long_run(space.open())
    assert not (space / "prof.sqlite.old").exists()


def test_the_database_of_another_recording_is_replaced_unless_appended_to(space):
    for number, options in enumerate([[], [], ["--append"]]):
        writer = started(identity=bytes([number]) * 16)
        writer.sample(1, 10, 10, 0x1100)
        (space / "raw.bin").write_bytes(writer.finish(2))
        space.analyze("raw.bin", "--follow", *options)
    assert space.open().column("SELECT substr(recording_id, 1, 2) FROM runs") == ["01", "02"]
    assert space.open("prof.sqlite.old").column("SELECT substr(recording_id, 1, 2) FROM runs") == ["00"]


def test_a_follower_that_died_before_its_first_commit_does_not_cost_the_backup(space):
    earlier = started(identity=bytes([7]) * 16)
    earlier.sample(1, 10, 10, 0x1100)
    grow(space, earlier.finish(2), "earlier.bin")
    space.analyze("earlier.bin")
    writer = first_part()
    grow(space, writer.finish(10))
    space.analyze("raw.bin", "--follow")
    # What it leaves is a schema without rows.
    with contextlib.closing(sqlite3.connect(space / "prof.sqlite")) as connection, connection:
        tables = "SELECT name FROM sqlite_master WHERE type = 'table' AND name <> '_depths'"
        for (table,) in connection.execute(tables).fetchall():
            connection.execute(f"DELETE FROM {table}")
    space.analyze("raw.bin", "--follow")
    check_like_whole_analysis(space, "raw.bin")
    assert space.open("prof.sqlite.old").column("SELECT substr(recording_id, 1, 2) FROM runs") == ["07"]


@pytest.mark.parametrize("command", [["rm", "prof.sqlite"], ["mv", "prof.sqlite", "moved.sqlite"]])
def test_it_stops_with_an_error_when_its_database_is_taken_away(space, command):
    writer = first_part()
    grow(space, writer.data)
    with follower(space) as process:
        await_samples(space, 2)
        subprocess.run(command, cwd=space.path, check=True)
        long_run(writer, 2)
        grow(space, writer.finish(20))
        assert process.wait(60) == 1
        assert b"prof.sqlite was removed or renamed" in process.stderr.read()


def test_a_series_is_followed_across_a_restart_and_a_removed_file(space):
    def segment(number, goes_on=True):
        start = 10 * (number - 1)
        writer = started(segment=1) if number == 1 else resumed(number, start)
        writer.sample(start + 1, 10, 10, 0x1100)
        if goes_on:
            writer.add(ROTATION, start + 10, 0, 0)
        grow(space, writer.finish(start + 10), f"raw.bin.{number:06}")

    segment(1)
    with follower(space):
        await_samples(space, 1)
        segment(2)
        await_samples(space, 2)
    with follower(space) as process:
        segment(4, goes_on=False)
        finish(process)
    assert space.open().rows("SELECT start_ns, end_ns, reason FROM gaps") == [(20 * MS, 30 * MS, "missing")]
    check_like_whole_analysis(space, *space.path.glob("raw.bin.*"))


def test_a_pipe_that_breaks_off_leaves_a_cut_run(space):
    writer = first_part()
    with follower(space, "-") as process:
        process.stdin.write(writer.data)
        process.stdin.flush()
        await_samples(space, 2)
        process.stdin.close()
        finish(process)
    assert (space / "prof.sqlite").stat().st_mode & 0o077 == 0
    grow(space, writer.data)
    check_like_whole_analysis(space, "raw.bin")
    assert space.open().value("SELECT intact FROM runs") == 0


def test_neither_a_long_query_nor_a_writer_of_other_tables_stops_it(space):
    writer = first_part()
    grow(space, writer.data)
    with follower(space) as process:
        await_samples(space, 2)
        client = sqlite3.connect(space / "prof.sqlite", isolation_level=None, timeout=30)
        client.execute("CREATE TABLE notes AS SELECT 'mine' AS note")
        client.execute("BEGIN")
        assert client.execute(SAMPLES).fetchone() == (2,)
        long_run(writer, 2)
        grow(space, writer.finish(20))
        finish(process)
        assert client.execute(SAMPLES).fetchone() == (2,)
        client.close()
    check_long_run(space.open())
    assert space.open().value("SELECT note FROM notes") == "mine"


def renumbered(data, chunks):
    """The spool with these of its chunks, in this order."""
    out = data[:64]
    for number, chunk in enumerate(chunks):
        header = bytearray(data[chunk.offset : chunk.offset + 60])
        struct.pack_into("<I", header, 8, number)
        checksum = zlib.crc32(data[16:32] + data[56:60] + header)
        out += header + struct.pack("<I", checksum) + data[chunk.offset + 64 : chunk.offset + chunk.size]
    return out


def test_a_binary_that_comes_after_its_samples_names_them(space):
    program = install(space, "three_to_one.c", "-pthread")
    space.record("-o", "made.bin", "--embed", "--no-cache", "sh", "-c", f"{program}; sleep 2.5")
    (space / program).unlink()
    data = (space / "made.bin").read_bytes()
    *timeline, last = (chunk for chunk in spool.chunks(data) if chunk.kind == 0)
    attachments = [chunk for chunk in spool.chunks(data) if chunk.kind == 1]
    grow(space, renumbered(data, timeline))
    with follower(space) as process:
        soon(lambda: ask(space, "SELECT 1 FROM diagnostics WHERE kind = 'missing_binary'"))
        grow(space, renumbered(data, timeline + attachments))
        soon(lambda: ask(space, "SELECT 1 FROM samples WHERE function = 'heavy'"))
        grow(space, renumbered(data, [*timeline, *attachments, last]))
        finish(process)
    check_like_whole_analysis(space, "raw.bin")


@pytest.mark.parametrize("options", [["--off-cpu"], ["--rotate", "1"], ["--backend", "signal", "--heap"]])
def test_a_real_recording_with_followers_that_are_killed(space, options):
    program = install(space, "three_to_one.c", "-pthread")
    script = f"until [ -e enough ]; do {program}; sleep 0.1; done"
    with recorder(space, *options, "sh", "-c", script) as recording:
        seen = 0
        for _ in range(3):
            with follower(space):
                while not (totals := ask(space, TOTALS)) or totals[0] <= seen:
                    assert not totals or len(set(totals)) == 1
            assert len(set(totals)) == 1
            seen = totals[0]
        with follower(space) as process:
            (space / "enough").touch()
            finish(process)
        assert recording.wait(60) == 0
    check_like_whole_analysis(space, *space.path.glob("raw.bin*"))


def test_it_ends_when_the_recorder_is_killed(space):
    program = install(space, "three_to_one.c", "-pthread")
    with recorder(space, "sh", "-c", f"{program}; read line") as recording, follower(space) as process:
        soon(lambda: ask(space, "SELECT 1 FROM samples"))
        space.run("kill", "-KILL", str(recording_process(recording)))
        finish(process)
        recording.stdin.close()
    check_like_whole_analysis(space, "raw.bin")


def test_wrong_inputs_are_refused_and_change_nothing(space):
    (space / "notes.txt").write_text("not a recording")
    assert "neither a spool" in space.analyze("notes.txt", "--follow", status=1).stderr
    assert "one input" in space.analyze("a", "b", "--follow", status=2).stderr
    assert "cannot read gone" in space.analyze("gone/raw.bin", "--follow", status=1).stderr
    assert not (space / "prof.sqlite").exists()
