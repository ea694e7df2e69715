"""The query subcommand, and the files in examples/queries."""

import json
import sqlite3
from collections import defaultdict
from contextlib import closing

import pytest
from harness import ROOT
from reporting import csv_of, json_of, words_of
from synthetic import MS, Frame, Synthetic

DB = "prof.sqlite"
EXAMPLES = ROOT / "examples" / "queries"


def mine(function, line, directory="/src/app"):
    return Frame(function, file=f"{directory}/main.c", line=line)


@pytest.fixture
def shop(space):
    profile = Synthetic()
    profile.run().add([mine("main", 5), mine("load", 10)], 90)
    run = profile.run(cpu_time_ns=250 * MS)
    app, worker = run.thread("app"), run.thread("worker", tid=101)
    compiler = run.thread("cc1", pid=200, process="cc1", end_ns=400 * MS)
    copy = Frame("memmove", module="libc.so.6", file="./string/memmove.S", line=1)
    wrapper = Frame("memcpy", file="/usr/include/string.h", line=29, inlined=True)
    fault = Frame("page_fault", module="[kernel]", kind="kernel")
    run.add([mine("main", 5), mine("load", 10)], 60, thread=app)
    run.add([mine("main", 5), mine("load", 10), wrapper, copy], 40, thread=app)
    run.add([mine("main", 6), mine("save", 20), copy, fault], 10, thread=worker)
    run.add([mine("main", 6), mine("zip", 7, "/src/application")], 70, thread=worker)
    run.add(
        [Frame("lex", module="cc1"), Frame("peek", module="cc1")], 20, thread=compiler, unwind="truncated"
    )
    run.add([mine("main", 6), copy], 1, event="off-cpu", weight=300 * MS, thread=app)
    run.diagnostic("truncated", "copy more")
    run.gap(0, MS, samples=67)
    profile.write(space / DB)
    return space


EXPECTED = {
    ("trust.sql",): [
        (1, "cpu", 90, 100, 0, 0, 0, None, 1, None),
        (2, "cpu", 200, 90, 0, 0, 25, 80, 1, "truncated"),
        (2, "off-cpu", 1, 100, 0, 0, 25, None, 1, "truncated"),
    ],
    ("my_hottest_lines.sql",): [
        ("/src/app/main.c", 10, "load", 190, 40),
        ("/src/application/main.c", 7, "zip", 70, 0),
        ("/src/app/main.c", 20, "save", 10, 10),
    ],
    ("my_hottest_lines.sql", "root=/src/app"): [
        ("/src/app/main.c", 10, "load", 190, 40),
        ("/src/app/main.c", 6, "main", 70, 70),
        ("/src/app/main.c", 20, "save", 10, 10),
    ],
    ("who_calls_memcpy.sql",): [
        ("load", "app", "/src/app/main.c", 40, 80),
        ("save", "app", "/src/app/main.c", 10, 20),
    ],
    ("who_calls_memcpy.sql", "function=peek"): [("lex", "cc1", None, 20, 100)],
    ("thread_in_window.sql",): [("app", 100, "load", "app", 60), ("app", 100, "memmove", "libc.so.6", 40)],
    ("thread_in_window.sql", "thread=worker", "from=0.105", "to=0.125"): [
        ("worker", 101, "zip", "app", 15),
        ("worker", 101, "page_fault", "[kernel]", 5),
    ],
    ("thread_in_window.sql", "thread=100", "run=1"): [("app", 100, "load", "app", 90)],
    ("timeline.sql",): [(0, "load", "app", 60, 100), (100, "zip", "app", 70, 100)],
    ("timeline.sql", "step=50", "run=1"): [(0, "load", "app", 50, 50), (50, "load", "app", 40, 40)],
    ("build_commands.sql",): [
        (180, 62.1, 500, 100, "app", "app"),
        (90, 31, 90, 100, "app", "app"),
        (20, 6.9, 400, 200, "cc1", "cc1"),
    ],
    ("unwinding_failures.sql",): [("truncated", "cc1", "lex", 20, 6.9, 2)],
    ("two_runs.sql",): [
        ("zip", 0, 70, 70),
        ("memmove", 0, 40, 40),
        ("load", 90, 60, -30),
        ("peek", 0, 20, 20),
        ("page_fault", 0, 10, 10),
    ],
}


@pytest.mark.parametrize("case", EXPECTED, ids=" ".join)
def test_example(shop, case):
    name, *parameters = case
    rows = json_of(shop, "query", DB, "-f", EXAMPLES / name, *(f"--param={each}" for each in parameters))
    assert [tuple(row.values()) for row in rows] == EXPECTED[case]
    if not parameters:
        stock = shop.open().connection.execute((EXAMPLES / name).read_text(), defaultdict(lambda: None))
        assert stock.fetchall() == EXPECTED[case]


def test_every_example_is_tested_and_listed():
    for path in EXAMPLES.glob("*.sql"):
        assert (path.name,) in EXPECTED and f"({path.name})" in (EXAMPLES / "README.md").read_text()


def test_values_keep_their_types(shop):
    sql = "SELECT -1 a, 0.1 b, 2.0 c, NULL d, '' e, x'00ff' f, '-x' g, CAST(x'61ff' AS TEXT) h, 1e999 i, 7 a"
    assert shop.analyze("query", DB, sql, "--format", "csv").stdout.splitlines() == [
        "a,b,c,d,e,f,g,h,i,a:1",
        r"""-1,0.1,2.0,,"",00ff,'-x,a\xff,,7""",
    ]
    (row,) = json_of(shop, "query", DB, sql)
    assert list(row.values()) == [-1, 0.1, 2.0, None, "", "00ff", "-x", r"a\xff", None, 7]


def test_several_statements(shop):
    sql = """-- A comment; and x=1
        CREATE TEMP VIEW two AS SELECT 2 AS n; CREATE TEMP TABLE kept AS SELECT value FROM json_each('[3]');
        SELECT n FROM two;; SELECT 1 AS none WHERE 0; SELECT ';' AS text, value FROM kept /* end */"""
    assert words_of(shop.analyze("query", DB, sql).stdout) == ["n", "2", "", "none", "", "text value", "; 3"]
    assert json_of(shop, "query", DB, sql) == [{"n": 2}, {"text": ";", "value": 3}]
    assert "folded" in shop.analyze("query", DB, "PRAGMA table_info(stacks)").stdout


def test_many_rows(shop):
    sql = "WITH RECURSIVE c(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM c LIMIT 20000) SELECT n FROM c"
    assert shop.analyze("query", DB, sql).stdout.split() == ["n", *map(str, range(1, 20001))]
    assert len(csv_of(shop, "query", DB, sql)) == len(json_of(shop, "query", DB, sql)) == 20000


@pytest.mark.parametrize(("encoding", "ending"), [("utf-8-sig", "\r\n"), ("utf-8", "\r"), ("utf-8", "\n")])
def test_files_as_editors_save_them(shop, encoding, ending):
    text = "-- café\nSELECT 'é語😀' AS a;\n-- end"
    saved = text.replace("\n", ending).encode(encoding)
    result = shop.analyze("query", DB, "-f", "-", "--format", "json", input=saved, text=False)
    assert json.loads(result.stdout) == [{"a": "é語😀"}]


@pytest.mark.parametrize(
    ("sql", "place", "marked"),
    [
        ("SELECT 1;\nSELECT 'é',\n\t'é', fnction FROM samples", "3:7: no such column", "fnction"),
        ("-- sample\nSELECT * FROM sample", "2:15: no such table", "sample"),
        ("SELECT " + "1, " * 100 + "FROM runs", "1:308: near", "FROM runs"),
        ("SELECT 1;\n.headers on", "2:1: near", ".headers"),
    ],
)
def test_an_error_shows_its_place(shop, sql, place, marked):
    (shop / "bad.sql").write_text(sql)
    message, line, caret = shop.analyze("query", DB, "-f", "bad.sql", status=1).stderr.splitlines()[:3]
    assert f"bad.sql:{place}" in message and line[caret.index("^") :].startswith(marked)


def test_what_is_no_query_is_refused(shop):
    assert "no statement" in shop.analyze("query", DB, "/* nothing */ ;", status=1).stderr
    assert "not SQL text" in shop.analyze("query", DB, "-f", DB, status=1).stderr
    assert "no parameter :rot" in shop.analyze("query", DB, "SELECT :root", "--param=rot=1", status=2).stderr


def test_nothing_can_be_written(shop):
    original = (shop / DB).read_bytes()
    for sql in [
        "DELETE FROM _samples",
        "DELETE FROM samples",
        "UPDATE _runs SET host = 'x' RETURNING host",
        "UPDATE sqlite_master SET sql = ''",
        "CREATE TABLE mine (x)",
        "DROP TABLE _gaps",
        "ALTER TABLE _gaps RENAME TO holes",
        "ATTACH 'other.sqlite' AS other",
        "VACUUM",
        "VACUUM INTO 'copy.sqlite'",
        "ANALYZE",
        "REINDEX",
        "PRAGMA user_version = 9",
        "PRAGMA journal_mode = WAL",
        "PRAGMA writable_schema = ON",
        "PRAGMA temp_store_directory = '.'",
        "SELECT load_extension('absent')",
    ]:
        assert "SQL:1:" in shop.analyze("query", DB, sql, status=1).stderr, sql
    shop.analyze("query", DB, "VACUUM temp INTO 'copy.sqlite'", status=None)  # SQLite ignores it
    assert (shop / DB).read_bytes() == original and [path.name for path in shop.path.iterdir()] == [DB]


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-be", "utf-32"])
def test_other_encodings_are_refused_with_the_remedy(shop, encoding):
    (shop / "wide.sql").write_text("SELECT 1", encoding)
    assert "save it as UTF-8" in shop.analyze("query", DB, "-f", "wide.sql", status=1).stderr


def test_the_files_own_definitions_cannot_be_uncovered(shop):
    with closing(sqlite3.connect(shop / DB)) as connection:
        connection.executescript("DROP VIEW runs; CREATE VIEW runs AS SELECT 666 AS run_id")
    for sql in ["DROP VIEW runs", "DROP VIEW IF EXISTS temp.RUNS", "DROP VIEW _leaves"]:
        assert "cannot be dropped" in shop.analyze("query", DB, sql, status=1).stderr
    shop.analyze("query", DB, "ROLLBACK; SELECT run_id FROM runs", status=1)
    sql = "BEGIN; ROLLBACK; CREATE TEMP VIEW run AS SELECT 1; DROP VIEW run; SELECT max(run_id) n FROM runs"
    assert json_of(shop, "query", DB, sql) == [{"n": 2}]


def test_the_files_own_definitions_cannot_be_named(shop):
    with closing(sqlite3.connect(shop / DB)) as connection:
        connection.executescript("CREATE VIEW mine AS SELECT count(*) n FROM runs")
    for sql in [
        "SELECT * FROM main.samples",
        'SELECT count(*) FROM "MAIN" . [Runs]',
        "WITH r AS (SELECT 1 FROM labels, main.runs) SELECT * FROM r",
        "CREATE TEMP VIEW v AS SELECT * FROM main.runs; SELECT * FROM v",
    ]:
        assert "leave out 'main.'" in shop.analyze("query", DB, sql, status=1).stderr
    for sql in ["SELECT n FROM main.mine", "SELECT count(main.samples) n FROM runs main"]:
        assert json_of(shop, "query", DB, sql) == [{"n": 2}]


def test_a_script_may_have_transactions(shop):
    sql = """CREATE TEMP TABLE t (n); BEGIN; INSERT INTO t VALUES (1); COMMIT;
        BEGIN; INSERT INTO t VALUES (2); ROLLBACK; SELECT n FROM t"""
    assert json_of(shop, "query", DB, sql) == [{"n": 1}]
