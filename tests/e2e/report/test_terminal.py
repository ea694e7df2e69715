"""What keeps tables and JSON small enough to read, and REGEXP."""

import json
import subprocess

import pytest
from harness import need
from known_profiles import service
from reporting import json_of, pick
from synthetic import MS, Synthetic

DB = "prof.sqlite"


@pytest.mark.parametrize("columns", ["60", "100", None])
def test_no_child_is_left_of_its_parent(space, columns):
    profile = Synthetic()
    run = profile.run()
    path = []
    for level in range(90):
        path.append(f"N{level}_" + "long" * (level % 7 * 9))
        run.add([*path, f"N{level}leaf"], count=1 + level % 2 * 2)
    profile.write(space / DB)
    text = space.analyze("tree", DB, "--min-percent", "0", env={"COLUMNS": columns or ""}).stdout
    rows = [line for line in text.splitlines() if "%" in line and "N" in line]
    nodes = json_of(space, "tree", DB)
    assert len(rows) == len(nodes) and max(map(len, rows)) <= int(columns or 160)
    for node, row in zip(nodes[1:], rows[1:], strict=True):
        assert row.index("N") >= rows[node["parent"] - 1].index("N")
    assert " 91 N89leaf" in text and "a number gives the level" in text


def test_roots_that_are_cut_are_marked(space):
    profile = Synthetic()
    run = profile.run()
    run.add(["main", "walk"], count=6)
    run.add(["walk", "visit"], count=3, unwind="truncated")
    run.add(["main", "[frames missing]", "visit"], unwind="truncated")
    profile.write(space / DB)
    cut = [
        (node["function"], node["depth"], node["cut"]) for node in json_of(space, "tree", DB) if node["cut"]
    ]
    assert cut == [("walk", 0, 3 * MS)]
    marked = [line for line in space.analyze("tree", DB).stdout.splitlines() if "[cut] " in line]
    assert len(marked) == 1 and marked[0].split()[:5] == ["30.0%", "3.0", "ms", "[cut]", "walk"]


def test_rows_of_nothing_are_left_out_of_tables_only(space):
    profile = Synthetic()
    run = profile.run()
    run.add(["main", "hot"], weight=5000 * MS)
    run.add(["main", "rare"])
    profile.write(space / DB)
    for report in [["top", DB], ["callers", DB, "main"]]:
        assert "rare" not in space.analyze(*report).stdout
        assert "rare" in space.analyze(*report, "--limit", "0").stdout
        assert "rare" in space.analyze(*report, "--format", "csv").stdout
    assert " 0.0%" not in space.analyze("top", DB).stdout
    assert "main" in space.analyze("top", DB, "--sort", "total").stdout


def test_warnings_take_one_line_and_info_has_the_rest(space):
    profile = Synthetic()
    run = profile.run()
    run.add(["main"], count=10)
    for number in range(12):
        run.diagnostic("no_symbols", f"advice {number}.", subject=f"lib{number}.so", samples=20 - number)
    profile.write(space / DB)
    for report in [["top", DB], ["tree", DB], ["timeline", DB]]:
        assert space.analyze(*report).stderr == (
            "sp-analyze: warning: no_symbols lib0.so (20 samples), no_symbols lib1.so (19 samples) "
            "and 10 more; see 'sp-analyze info'\n"
        )
    assert space.analyze("diff", DB, "--before-to", "5ms", "--after-from", "5ms").stderr.count("\n") == 1
    assert space.analyze("info", DB).stdout.count("advice ") == 12


def test_regexp_answers_as_the_sqlite3_shell_does(space):
    need("sqlite3")
    service().write(space / DB)
    patterns = [r"^std::", r"\bhash\b", r"\d+$", r"^\w+\s\S+$", r"(ab|c){2,3}", r"^a.b$", r"b$", r"[^a-z]"]
    patterns += [r"^.$", r"\u00e9", r"\x61", r"operator\(\)", r"(a*)*b", r"\W", "", r"a\tb"]
    patterns += [r"^a{,3}b", r"[{,]"]
    texts = ["std::less", "a hash", "rehash", "f12", "abcab", "a\nb", "ab\n", "é", "A", "operator()", ""]
    texts += ["a" * 200, "a\tb"]

    def table(words):
        return "VALUES (NULL), " + ", ".join(f"('{word}')" for word in words)

    sql = f"""WITH p(p) AS ({table(patterns)}), t(t) AS ({table(texts)})
              SELECT p, t, t REGEXP p AS plain, regexpi(p, t) AS folded FROM p, t ORDER BY 1, 2"""
    shell = subprocess.run(["sqlite3", "-json", ":memory:", sql], capture_output=True, check=True)
    assert json_of(space, "query", DB, sql) == json.loads(shell.stdout)


def test_regexp_works_on_the_views_and_in_where(space):
    service().write(space / DB)
    rows = json_of(
        space, "query", DB, "SELECT function FROM functions WHERE function REGEXP '^pa[rg]' ORDER BY 1"
    )
    assert pick(rows, "function") == [("page_fault",), ("parse",)]
    assert json_of(space, "top", DB, "--where", r"thread REGEXP '-\d$'")[0]["self"] == 20 * MS
    assert "REGEXP: missing closing" in space.analyze("query", DB, "SELECT 'a' REGEXP '('", status=1).stderr


def test_views_chooses_the_arrays_of_the_json(space):
    service().write(space / DB)
    whole = json_of(space, "export", DB)
    part = json.loads(
        space.analyze("export", DB, "--views", "function_totals,runs", "--views", "gaps").stdout
    )
    assert part == {key: whole[key] for key in ["version", "runs", "gaps", "function_totals"]}
    assert "the views are runs, " in space.analyze("export", DB, "--views", "run", status=2).stderr
    assert "format json" in space.analyze("export", DB, "--views", "runs", "-o", "a.svg", status=2).stderr


def test_regexp_takes_text_that_is_not_utf8(space):
    service().write(space / DB)
    sql = "SELECT CAST(x'776f726bc3' AS TEXT) REGEXP '^work' AS found"
    assert json_of(space, "query", DB, sql) == [{"found": 1}]


def test_suggested_names_are_short(space):
    profile = Synthetic()
    profile.run().add([f"Map<{'Key, ' * 500}Key>::find"])
    profile.write(space / DB)
    message = space.analyze("callers", DB, "absent", status=1).stderr
    assert "::find" in message and len(message) < 160
