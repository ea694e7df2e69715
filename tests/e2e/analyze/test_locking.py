"""Beside other SQLite clients: what they commit is kept, and a report never sees half of it."""

import json
import shutil
import sqlite3
import subprocess
import time
from contextlib import closing

import pytest
import spool_format
from harness import need

MODES = ["DELETE", "WAL"]
MANY_NOTES = """WITH RECURSIVE c(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM c LIMIT 3000)
    INSERT INTO notes SELECT randomblob(500) FROM c"""
COUNTS = "SELECT (SELECT count(*) FROM runs), (SELECT count(*) FROM notes)"


@pytest.fixture
def shared(space):
    for name in ("raw.bin", "other.bin"):
        writer = spool_format.Writer(identity=name.encode())
        writer.event(0, "cpu")
        writer.flush()
        writer.sample(1, 10, 10, 0x1000)
        (space / name).write_bytes(writer.finish(2))
    space.analyze("raw.bin")
    return space


def client(space, mode="DELETE", name="prof.sqlite", notes=True):
    connection = sqlite3.connect(space / name, isolation_level=None, timeout=0)
    connection.executescript(f"PRAGMA journal_mode = {mode}; PRAGMA cache_size = 1")
    if notes:
        connection.execute("CREATE TABLE notes (note)")
    return closing(connection)


def start(space, *arguments):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return space.start(space.sp_analyze, *arguments, **pipes)


def start_waiting(space, *arguments):
    process = start(space, *arguments)
    time.sleep(0.3)
    assert process.poll() is None
    return process


def output_of(process, input=None):
    stdout, stderr = process.communicate(input, timeout=60)
    assert process.returncode == 0, stderr
    return stdout


def check_sound(space, runs, notes):
    database = space.open()
    assert database.rows(COUNTS) == [(runs, notes)] and database.value("PRAGMA integrity_check") == "ok"


@pytest.mark.parametrize("mode", MODES)
def test_a_row_committed_while_an_append_reads_its_pipe_is_kept(shared, mode):
    append = start_waiting(shared, "-", "--append")
    with client(shared, mode) as other:
        other.execute("INSERT INTO notes VALUES ('mine')")
        output_of(append, (shared / "other.bin").read_bytes())
        assert other.execute(COUNTS).fetchall() == [(2, 1)]
    check_sound(shared, 2, 1)


@pytest.mark.parametrize("mode", MODES)
def test_an_append_waits_for_a_large_transaction(shared, mode):
    with client(shared, mode) as other:
        other.executescript(f"BEGIN; {MANY_NOTES}")
        append = start_waiting(shared, "other.bin", "--append")
        other.execute("COMMIT")
        output_of(append)
    check_sound(shared, 2, 3000)
    assert shared.open().value("PRAGMA journal_mode") == mode.lower()


def test_a_report_waits_for_a_writer_and_sees_nothing_that_is_undone(shared):
    with client(shared) as other:
        other.executescript(f"BEGIN; DELETE FROM _samples; {MANY_NOTES}")
        report = start_waiting(shared, "query", "prof.sqlite", "SELECT count(*) n FROM samples")
        other.execute("ROLLBACK")
    assert output_of(report).split() == [b"n", b"1"]


@pytest.mark.parametrize("mode", MODES)
def test_a_script_sees_one_state(shared, mode):
    much = "WITH RECURSIVE c(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM c LIMIT 200000) SELECT n FROM c"
    with client(shared, mode) as other:
        other.execute("INSERT INTO notes VALUES ('before')")
        sql = f"BEGIN; COMMIT; {much}; SELECT group_concat(note) FROM notes"
        report = start(shared, "query", "prof.sqlite", sql, "--format", "csv")
        assert report.stdout.read(1)
        if mode == "WAL":
            other.execute("INSERT INTO notes VALUES ('meanwhile')")
        else:
            with pytest.raises(sqlite3.OperationalError, match="locked"):
                other.execute("INSERT INTO notes VALUES ('meanwhile')")
        assert output_of(report).split()[-1] == b"before"


@pytest.mark.plain_build
def test_a_lock_that_stays_is_named_and_nothing_changes(shared):
    for name in ("read.sqlite", "logged.sqlite"):
        shutil.copy(shared / "prof.sqlite", shared / name)
    with (
        client(shared) as writer,
        client(shared, name="read.sqlite") as reader,
        client(shared, "WAL", "logged.sqlite") as logger,
    ):
        writer.executescript(f"BEGIN; {MANY_NOTES}")
        reader.executescript("BEGIN; SELECT * FROM runs")
        for process in [
            start(shared, "top", "prof.sqlite"),
            start(shared, "other.bin", "--append"),
            start(shared, "other.bin", "--append", "--db", "read.sqlite", "--json", "out.json"),
            start(shared, "other.bin", "--force", "--db", "logged.sqlite", "--json", "out2.json"),
        ]:
            message = process.communicate(timeout=60)[1].decode()
            assert process.returncode == 1 and "another program" in message and "remove" not in message
        writer.execute("COMMIT")
        assert reader.execute(COUNTS).fetchall() == logger.execute(COUNTS).fetchall() == [(1, 0)]
    check_sound(shared, 1, 3000)
    assert not list(shared.path.glob("out*"))


def test_a_client_that_has_the_database_open_goes_on_with_the_new_one(shared):
    (shared / "prof.sqlite").chmod(0o640)
    with client(shared, notes=False) as other:
        assert other.execute("SELECT source FROM runs").fetchall() == [("raw.bin",)]
        shared.analyze("other.bin")
        assert other.execute("SELECT source FROM runs").fetchall() == [("other.bin",)]
        other.execute("CREATE TABLE notes AS SELECT 'mine'")
    check_sound(shared, 1, 1)
    assert shared.open("prof.sqlite.old").column("SELECT source FROM runs") == ["raw.bin"]
    assert (shared / "prof.sqlite.old").stat().st_mode & 0o777 == 0o640


def test_a_replacement_waits_for_a_client_in_wal_mode_to_close(shared):
    with client(shared, "WAL") as other:
        analysis = start_waiting(shared, "other.bin", "--force")
        other.executescript("PRAGMA busy_timeout = 10000; INSERT INTO notes VALUES ('mine')")
    output_of(analysis)
    assert shared.open().column("SELECT source FROM runs") == ["other.bin"]
    assert shared.open("prof.sqlite.old").column("SELECT * FROM notes") == ["mine"]


@pytest.mark.parametrize("options", [[], ["--append", "--db", "new.sqlite"]])
def test_a_table_made_during_the_analysis_is_not_replaced(shared, options):
    name = options[-1] if options else "prof.sqlite"
    analysis = start_waiting(shared, "-", *options)
    with client(shared, name=name) as other:
        other.execute("INSERT INTO notes VALUES ('mine')")
    analysis.communicate((shared / "other.bin").read_bytes(), timeout=60)
    assert analysis.returncode == 1 and shared.open(name).column("SELECT * FROM notes") == ["mine"]


def abandon(space, mode):
    """Leaves in left/ what a client's death would: one committed note, and many that are not."""
    (space / "left").mkdir()
    with client(space, mode) as other:
        other.executescript(f"INSERT INTO notes VALUES ('mine'); BEGIN; DELETE FROM _runs; {MANY_NOTES}")
        space.run("sh", "-c", "cp prof.sqlite* left")


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("use", ["report", "--append", "--force"])
def test_what_a_dead_client_committed_is_kept(shared, mode, use):
    abandon(shared, mode)
    if use != "report":
        shared.analyze("other.bin", "--db", "left/prof.sqlite", use)
    name = "left/prof.sqlite.old" if use == "--force" else "left/prof.sqlite"
    (row,) = json.loads(shared.analyze("query", name, COUNTS, "--format", "json").stdout)
    assert list(row.values()) == [2 if use == "--append" else 1, 1]
    assert shared.open("left/prof.sqlite").value("PRAGMA integrity_check") == "ok"


def test_a_log_without_its_database_is_left_alone(shared):
    abandon(shared, "WAL")
    (shared / "left/prof.sqlite").unlink()
    message = shared.analyze("raw.bin", "--db", "left/prof.sqlite", status=1).stderr
    assert "prof.sqlite-wal" in message and "remove" not in message
    assert (shared / "left/prof.sqlite-wal").stat().st_size


@pytest.mark.parametrize("mode", [None, *MODES])
@pytest.mark.parametrize("suffix", ["-journal", "-wal", "-shm"])
def test_another_file_with_the_name_of_a_journal_is_kept(shared, mode, suffix):
    if mode:
        with client(shared, mode, notes=False):
            pass
    else:
        (shared / "prof.sqlite").unlink()
    name = "prof.sqlite" + suffix
    shutil.copy(shared / "other.bin", shared / name)
    for arguments in [name], ["other.bin", "--force"], ["other.bin", "--append"]:
        assert f"{name} is not SQLite's" in shared.analyze(*arguments, status=1).stderr
    if mode:
        assert "[unknown]" in shared.analyze("top", "prof.sqlite").stdout
    assert (shared / name).read_bytes() == (shared / "other.bin").read_bytes()


@pytest.mark.parametrize("suffix", [".old", "-journal", "-wal", "-shm"])
def test_the_json_cannot_have_a_name_that_the_database_needs(shared, suffix):
    shared.analyze(
        "other.bin", "--append", "--db", "prof.sqlite", "--json", f"./prof.sqlite{suffix}", status=2
    )
    assert [path.name for path in shared.path.glob("prof*")] == ["prof.sqlite"]


def test_a_journal_that_names_another_file_is_not_obeyed(shared):
    abandon(shared, "DELETE")
    name = bytes(shared / "raw.bin")
    with open(shared / "left/prof.sqlite-journal", "ab") as journal:
        journal.write(
            name + len(name).to_bytes(4) + sum(name).to_bytes(4) + bytes.fromhex("d9d505f920a163d7")
        )
    for command in (["top", "left/prof.sqlite"], ["other.bin", "--append", "--db", "left/prof.sqlite"]):
        assert "several databases" in shared.analyze(*command, status=1).stderr
    assert (shared / "raw.bin").exists()


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("directory_mode", [0o555, 0o755])
def test_a_report_needs_no_writable_directory_and_leaves_nothing(shared, mode, directory_mode):
    (shared / "kept").mkdir()
    (shared / "prof.sqlite").rename(shared / "kept/prof.sqlite")
    with client(shared, mode, "kept/prof.sqlite"):
        pass
    shared.become_ordinary_user()
    (shared / "kept").chmod(directory_mode)
    before = (shared / "kept/prof.sqlite").read_bytes()
    assert "[unknown]" in shared.analyze("top", "kept/prof.sqlite").stdout
    assert [path.read_bytes() for path in (shared / "kept").iterdir()] == [before]


@pytest.mark.plain_build
def test_with_the_locks_of_a_network_file_system(shared):
    need("gcc")
    shared.build("gcc -shared -fPIC $SRC/network_locks.c -o locks.so")
    shared.environment["LD_PRELOAD"] = str(shared / "locks.so")
    for options in (["raw.bin"], ["other.bin"], ["raw.bin", "--append", "--json", "prof.json"]):
        shared.analyze(*options, "--db", "remote.sqlite")
    assert shared.open("remote.sqlite").column("SELECT source FROM runs") == ["other.bin", "raw.bin"]
    assert shared.open("remote.sqlite.old").column("SELECT source FROM runs") == ["raw.bin"]
    assert "[unknown]" in shared.analyze("top", "raw.bin").stdout
