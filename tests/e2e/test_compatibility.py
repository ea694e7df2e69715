"""What version 1 wrote stays readable, whole. Later versions must pass this file unchanged."""

import gzip
import json
import shutil
import sqlite3

import pytest
from harness import ROOT

FIXTURES = ROOT / "tests" / "fixtures" / "v1"
RELEASED = json.loads((FIXTURES / "prof.json").read_text())
VIEWS = [key for key in RELEASED if key != "version"]


@pytest.fixture
def released(space):
    for name in ("recorded.spool", "crafted.spool"):
        shutil.copy(FIXTURES / name, space.path)
    (space / "v1.sqlite").write_bytes(gzip.decompress((FIXTURES / "prof.sqlite.gz").read_bytes()))
    return space


def check_view(view, old_rows, new_rows):
    """Columns may be added, and so may diagnostics. Advice is for people, and may change."""
    columns = [column for column in old_rows[0] if column != "advice"]
    old, new = (
        sorted(repr([row[column] for column in columns]) for row in rows) for rows in (old_rows, new_rows)
    )
    assert set(old) <= set(new) if view == "diagnostics" else old == new, view


def check_json(text):
    document = json.loads(text)
    assert document["version"] == RELEASED["version"]
    for view in VIEWS:
        check_view(view, RELEASED[view], document[view])


def check_database(space, name):
    old, new = space.open("v1.sqlite").connection, space.open(name).connection
    old.row_factory = new.row_factory = sqlite3.Row
    for view in VIEWS:
        check_view(
            view, *([dict(row) for row in side.execute(f"SELECT * FROM {view}")] for side in (old, new))
        )


def test_the_spools_give_the_same_rows_and_json(released):
    released.analyze("recorded.spool", "crafted.spool", "--db", "new.sqlite", "--json", "new.json")
    check_database(released, "new.sqlite")
    check_json((released / "new.json").read_text())


def test_the_database_is_read_whole(released):
    check_json(released.analyze("export", "v1.sqlite", "--format", "json", "--run", "all", "-o", "-").stdout)
    folded = released.analyze("export", "v1.sqlite", "--run", "1", "--format", "folded", "-o", "-").stdout
    assert folded.startswith("_start;middle;leaf;inlined ")


def test_the_database_can_be_appended_to(released):
    shutil.copy(released / "v1.sqlite", released / "added.sqlite")
    released.analyze("recorded.spool", "--append", "--db", "added.sqlite")
    check_database(released, "added.sqlite")


def test_a_newer_database_is_refused_by_name(released):
    connection = sqlite3.connect(released / "v1.sqlite")
    connection.execute("PRAGMA user_version = 9999")
    connection.close()
    for command in (["top", "v1.sqlite"], ["recorded.spool", "--append", "--db", "v1.sqlite"]):
        assert "9999" in released.analyze(*command, status=1).stderr
