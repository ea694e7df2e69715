"""The queries in the docs give the right answers on a profile with several events."""

import re

import pytest
from harness import ROOT, need
from synthetic import MS, Synthetic


@pytest.fixture
def mixed(space):
    profile = Synthetic()
    run = profile.run()
    run.add("main;parse_file;parse_line;parse_line;memmove", 30)
    run.add("main;parse_file", 20)
    run.add("main;draw", 10)
    run.add("main;draw;memmove", 1, event="off-cpu", weight=900 * MS)
    run.allocate("main;parse_file;parse_line", 10**9, 0)
    profile.write(space / "prof.sqlite")
    return space


def line_of(page, start):
    (line,) = (line for line in (ROOT / page).read_text().splitlines() if line.startswith(start))
    return line


def statements_of(page):
    blocks = re.findall(r"```sql\n(.*?)```", (ROOT / page).read_text(), re.S)
    return [text for block in blocks for text in block.split(";\n") if text.strip()]


def test_the_readmes_query(mixed):
    need("sqlite3")
    printed = mixed.run("sh", "-c", line_of("README.md", "sqlite3 ")).stdout
    assert printed.split() == ["memmove|30.0", "parse_file|20.0", "draw|10.0"]


def test_the_jq_line(mixed):
    need("jq")
    mixed.analyze("export", "prof.sqlite", "--format", "json", "-o", "prof.json")
    printed = mixed.run("sh", "-c", line_of("docs/json.md", "jq ")).stdout.splitlines()
    assert printed[:3] == ["30000000 memmove", "20000000 parse_file", "10000000 draw"]


def test_the_schemas_queries(mixed):
    hottest, under, callers, parents = map(mixed.open().rows, statements_of("docs/schema.md"))
    assert hottest[:3] == [("memmove", 30), ("parse_file", 20), ("draw", 10)]
    assert under == [(50,)]
    assert callers == [("parse_line", 30)]
    assert parents == [("parse_line",)] * 30 + [("main",)] * 30


@pytest.mark.parametrize("page", ["heap.md", "regions.md", "unsampled.md"])
def test_other_queries_keep_the_events_apart(mixed, page):
    answers = [mixed.open().rows(statement) for statement in statements_of(f"docs/{page}")]
    assert answers == [[("parse_line", 10**9, 1)] if page == "heap.md" else []]
