"""Reports read an older database as it is, and --append upgrades it."""

import gzip
import json
import sqlite3
from contextlib import closing

import pytest
from harness import ROOT

FIXTURES = ROOT / "tests" / "fixtures" / "v1"
OWN_OBJECTS = """
    CREATE TABLE notes (note); INSERT INTO notes VALUES ('mine');
    CREATE VIEW hot AS SELECT function FROM function_totals;
    CREATE INDEX by_cpu ON _samples (cpu);
    CREATE TRIGGER on_table AFTER DELETE ON _runs BEGIN DELETE FROM notes; END;
    CREATE TRIGGER on_view INSTEAD OF INSERT ON Labels BEGIN INSERT INTO notes VALUES (new.key); END;"""
OWN_SQL = "SELECT sql FROM sqlite_master WHERE name IN ('notes', 'hot', 'by_cpu', 'on_table', 'on_view')"


@pytest.fixture
def old(space):
    (space / "prof.sqlite").write_bytes(gzip.decompress((FIXTURES / "prof.sqlite.gz").read_bytes()))
    space.build("gcc -O2 -g -static -nostdlib $SRC/tiny.c -o tiny")
    space.record("./tiny")
    return space


def alter(space, script):
    with closing(sqlite3.connect(space / "prof.sqlite")) as connection:
        connection.executescript(script)


def schema_of(database):
    """A table by what SQLite makes of its text, which has comments where it is new."""
    found = {"version": database.value("PRAGMA user_version")}
    for kind, name, sql in database.rows("SELECT type, name, sql FROM sqlite_master"):
        found[name] = sql
        if kind == "table":
            found[name] = [
                database.rows(f"PRAGMA {facts}({name})") for facts in ("table_xinfo", "index_xinfo")
            ]
    return found


def rows_of(space, view):
    return json.loads(space.analyze("query", "prof.sqlite", f"SELECT * FROM {view}", "--format=json").stdout)


def test_an_upgraded_schema_equals_a_new_one(old):
    old.analyze("raw.bin", "--append")
    old.analyze("raw.bin", "--db", "new.sqlite")
    assert schema_of(old.open()) == schema_of(old.open("new.sqlite"))


def test_reading_gives_what_an_upgrade_would_and_writes_nothing(old):
    old.analyze("raw.bin", "--db", "new.sqlite")
    names = old.open("new.sqlite").column(
        "SELECT name FROM sqlite_master WHERE type IN ('table', 'view') AND name NOT GLOB 'sqlite*'"
    )
    before = (old / "prof.sqlite").read_bytes(), sorted(old.path.iterdir())
    read = {name: rows_of(old, name) for name in names if "diagnostic" not in name and name != "_digests"}
    for report in ("info", "top", "tree"):
        assert old.analyze(report, "prof.sqlite", "--run", "1").stdout
    assert ((old / "prof.sqlite").read_bytes(), sorted(old.path.iterdir())) == before
    assert [run["exit_status"] for run in read["runs"]] == [None, None]
    old.analyze(FIXTURES / "recorded.spool", "--append")
    assert old.open().value("PRAGMA user_version") > 1
    assert {name: rows_of(old, name) for name in read} == read


def test_an_append_adds_samples_and_keeps_what_the_user_made(old):
    alter(old, OWN_OBJECTS)
    own, samples = sorted(old.open().column(OWN_SQL)), rows_of(old, "samples")
    old.analyze("raw.bin", "--append")
    database = old.open()
    assert len(own) == 5 and sorted(database.column(OWN_SQL)) == own
    assert database.column("SELECT note FROM notes") == ["mine"]
    assert "leaf" in database.column("SELECT function FROM hot")
    assert rows_of(old, "samples WHERE run_id < 3") == samples
    assert database.value("SELECT count(*) FROM samples WHERE run_id = 3 AND outer_function = 'leaf'")
    assert database.column("SELECT exit_status FROM runs") == [None, None, 0]
    assert database.value("SELECT sum(self) - (SELECT sum(weight) FROM samples) FROM function_totals") == 0
    assert database.value("PRAGMA integrity_check") == "ok"


def test_an_upgrade_that_would_take_the_users_name_changes_nothing(old):
    alter(old, "CREATE TABLE _former_thread_names (mine)")
    before = (old / "prof.sqlite").read_bytes()
    assert old.analyze("top", "prof.sqlite").stdout
    assert "_former_thread_names already exists" in old.analyze("raw.bin", "--append", status=1).stderr
    assert (old / "prof.sqlite").read_bytes() == before
