"""Seeded changes to a database's cells and bytes give an answer or a clear error, never a crash."""

import random
import sqlite3

import pytest
from known_profiles import service

FORMATS = ["json", "jsonl", "folded", "pprof", "callgrind", "speedscope", "firefox", "svg", "html"]
FILTERS = [
    [],
    [],
    ["--run", "all"],
    ["--region", "request"],
    ["--heap-view", "peak"],
    ["--event", "off-cpu", "--from", "0.085"],
    ["--hide-module", "*", "--focus", "a"],
    ["--no-inlines", "--where", "weight > 0"],
]
VALUES = [None, 0, 1, 2, 3, 7, -1, 50000, 2**31, 2**32, 2**60, 2**63 - 1, -(2**63), 1.5, "", "x", b"\xff\x00"]


def change_cells(path, chance):
    connection = sqlite3.connect(path)
    columns = connection.execute(
        "SELECT t.name, c.name FROM sqlite_schema t, pragma_table_info(t.name) c WHERE t.type = 'table'"
    ).fetchall()
    for table, column in chance.sample(columns, 3):
        rows = chance.choice(["1", f"{column} = (SELECT max({column}) FROM {table})"])
        try:
            connection.execute(
                f"UPDATE OR IGNORE {table} SET {column} = ? WHERE {rows}", [chance.choice(VALUES)]
            )
        except sqlite3.IntegrityError:
            pass  # a rowid takes only integers
    connection.commit()
    connection.close()


def change_bytes(path, chance):
    content = bytearray(path.read_bytes())
    for offset in chance.sample([offset for offset, byte in enumerate(content) if byte][100:], 3):
        content[offset] = chance.randrange(256)
    path.write_bytes(content)


@pytest.mark.parametrize("change", [change_cells, change_bytes])
def test_no_change_crashes_an_export(space, change, seeds=range(60)):
    path = space / "prof.sqlite"
    original = service().write(path).read_bytes()
    statuses = set()
    for seed in seeds:
        chance = random.Random(seed)
        path.write_bytes(original)
        change(path, chance)
        options = ["--format", chance.choice(FORMATS), "-o", "out", "--force", *chance.choice(FILTERS)]
        result = space.analyze("export", "prof.sqlite", *options, status=None, timeout=60)
        lines = result.stderr.splitlines()
        explained = all(line.startswith(("sp-analyze: ", "Try ")) for line in lines)
        assert result.returncode in (0, 1, 2) and explained, (seed, options, result.stderr)
        statuses.add(result.returncode)
    assert {0, 1} <= statuses
