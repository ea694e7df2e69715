"""sp-analyze budget."""

import json
import re

import pytest
from harness import ROOT, need
from synthetic import MS, Frame, Synthetic

HEAP = ("allocated_bytes", "allocations", "peak_bytes")


def build(space, spoil=None, intact=True):
    """Instructions in the first run, and allocations in the second."""
    profile = Synthetic()
    counted = profile.run()
    for stack, weight in [("main;parse;lex", 600), ("main;parse;parse", 300), ("main;draw", 100)]:
        counted.add(stack, event="instructions", weight=weight)
    heap = profile.run(intact=intact)
    heap.add("main;idle")
    request = heap.region("request", 0, 9 * MS)
    heap.region("quiet", 9 * MS, 10 * MS)
    decode = heap.region("decode", 0, 2 * MS, parent=request)
    grow = Frame("grow", signature="grow(int)", inlined=True)
    for stack, size, made, freed, region in [
        ("main;parse;lex", 100, 1, 3, decode),
        (["main", "parse", grow], 200, 2, 4, request),
        ("main;parse;parse", 250, 4, 5, None),
        ("main;draw", 1000, 6, None, None),
    ]:
        heap.allocate(stack, size, made * MS, freed and freed * MS)
        profile.tables["_samples"][-1] = (*profile.tables["_samples"][-1][:-1], region)
    if spoil:
        spoil(counted, heap)
    profile.write(space / "prof.sqlite")


def budget(space, limits, *options, status=0, profile="prof.sqlite"):
    if limits is not None:
        (space / "limits.json").write_text(json.dumps(limits))
    return space.analyze("budget", profile, "limits.json", *options, status=status)


def rows(space, limits, *options, **more):
    listed = json.loads(budget(space, limits, "--format", "json", *options, **more).stdout)
    return {(row["name"], row["measure"]): row for row in listed}


def saved(space):
    return json.loads((space / "limits.json").read_text())


def costs(instructions, *heap):
    return {"instructions": instructions, **dict(zip(HEAP, heap, strict=True))}


EXACT = {
    "total": costs(1000, 1550, 4, 1000),
    "functions": {
        "parse": costs(900, 550, 3, 300),
        "grow(int)": {"allocated_bytes": 200},
        "[ld]*": costs(700, 1100, 2, 1000),
    },
    "regions": {
        "request": {"allocated_bytes": 300, "peak_bytes": 300},
        "request/decode": {"allocations": 1},
        "quiet": {"allocations": 0},
    },
}


def test_each_part_and_measure_is_exact(space):
    build(space)
    found = rows(space, EXACT)
    assert len(found) == 17 and all(row["measured"] == row["limit"] for row in found.values())


def test_one_too_many_fails_whatever_else_is_undecided(space):
    build(space)
    limits = {"total": {"cycles": 5, "allocations": 4}, "functions": {"parse": {"instructions": 899}}}
    found = rows(space, limits, status=3)
    assert [row["result"] for row in found.values()] == ["fail", "undecided", "pass"]
    text = budget(space, limits, status=3).stdout
    assert text.startswith("Budget FAIL: 1 of 3 limits kept, 1 exceeded, 1 undecided.\n")
    assert "the event cycles was not recorded" in text
    assert re.search(r"600 +66.7% +lex\n *300 +33.3% +parse\n$", text)


def test_filters_apply_first(space):
    build(space)
    assert (
        rows(space, {"total": {"allocations": 1}}, "--ignore", "parse")[None, "allocations"]["measured"] == 1
    )
    budget(space, None, "--process", "absent", status=4)
    assert "for one run" in budget(space, None, "--run", "all", status=2).stderr
    assert "name the function" in budget(space, None, "--focus", "parse", status=2).stderr


def test_a_hidden_function_keeps_its_cost(space):
    build(space)
    for hiding in ["--hide=lex|parse", "--hide-module=app", "--no-inlines", "--mine=/elsewhere"]:
        assert all(row["measured"] == row["limit"] for row in rows(space, EXACT, hiding).values())
    text = budget(space, {"functions": {"lex": {"instructions": 599}}}, "--hide=lex", status=3).stdout
    assert re.search(r"600 +100.0% +parse\n$", text)


@pytest.mark.parametrize(
    "spoil, reason",
    [
        (lambda _, heap: heap.diagnostic("own_allocator", "link it dynamically"), "own_allocator"),
        (lambda _, heap: heap.diagnostic("of_a_later_release", "who knows"), "who knows"),
        (lambda _, heap: heap.diagnostic("outlived", "it ran on", "info"), "it ran on"),
        (lambda _, heap: heap.gap(0, MS), "is lost"),
        (lambda _, heap: heap.allocate("main", 8, 0, weight=500), "--heap=1"),
        (None, "cut short"),
    ],
)
def test_an_incomplete_capture_neither_passes_nor_is_written(space, spoil, reason):
    build(space, spoil, intact=spoil is not None)
    limits = {"total": {"instructions": 1000, "allocations": 99}}
    found = rows(space, limits, status=4)
    assert reason in found[None, "allocations"]["doubt"] and found[None, "instructions"]["result"] == "pass"
    assert "was not written" in budget(space, None, "--write", status=4).stderr
    assert saved(space) == limits


def test_what_loses_nothing_is_no_doubt(space):
    def spoil(counted, heap):
        counted.diagnostic("own_allocator", "link it dynamically")
        heap.diagnostic("no_symbols", "install them")
        heap.gap(0, MS, "paused")

    build(space, spoil)
    budget(space, EXACT)


@pytest.mark.parametrize("limit, status", [(899, 3), (900, 4), (949, 4), (950, 0)])
def test_a_cut_stack_may_be_the_functions(space, limit, status):
    build(space, lambda counted, _: counted.add("lex", event="instructions", weight=50, unwind="truncated"))
    budget(space, {"functions": {"parse": {"instructions": limit}}}, status=status)


@pytest.mark.parametrize(
    ("function", "limit", "status"), [("main", 1000, 4), ("main", 1050, 0), ("parse", 900, 0)]
)
def test_a_function_that_ran_before_a_resume_may_have_the_other_counts(space, function, limit, status):
    def resume_in_set_up(counted, _):
        counted.add("set_up;fill", event="instructions", weight=50)
        counted.diagnostic("paused_counts", "", severity="info")

    build(space, resume_in_set_up)
    budget(space, {"functions": {function: {"instructions": limit}}}, status=status)


def test_a_renamed_part_does_not_pass(space):
    build(space)
    for limits in [
        {"functions": {"pars": {"allocations": 5}}},
        {"functions": {"pars": {"allocations": 0}}},
        {"regions": {"reqest": {"allocations": 0}}},
    ]:
        budget(space, limits, status=4)
        budget(space, limits, "--write", status=4)
    budget(space, {"functions": {"pars": {}}}, "--write", status=4)


def test_writing_creates_renews_and_fills_in(space):
    build(space)
    budget(space, None, "--write")
    assert saved(space) == {"total": costs(1020, 1581, 5, 1020)}
    limits = {"regions": {"quiet": {"cpu": 7, "comment": "é"}}, "comment": "x", "functions": {"parse": {}}}
    budget(space, limits, "--write", "--headroom", "0")
    limits["regions"]["quiet"]["cpu"] = 0
    limits["functions"]["parse"] = EXACT["functions"]["parse"]
    assert json.dumps(saved(space)) == json.dumps(limits)
    budget(space, None)


def test_a_name_stays_text_in_markdown(space):
    name = "<b>a|b</b> @all"
    build(space, lambda counted, _: counted.add(["main", name], event="instructions", weight=5))
    result = budget(space, {"functions": {name: {"instructions": 4}}}, "-o", "report.md", status=3)
    assert result.stdout == "" and "Budget FAIL" in result.stderr
    text = (space / "report.md").read_text()
    assert "| FAIL | instructions | 5 | 4 | 125.0% | +1 | function | `<b>a\\|b</b> @all` |\n" in text
    assert not re.search(r"(?<!\\)<b>| @all", re.sub("`.*?`", "", text))


def test_a_report_replaces_only_a_report(space):
    build(space)
    for form in ["markdown", "csv", "json", "table", "markdown"]:
        budget(space, EXACT, "-o", "report", "--format", form)
    (space / "notes.md").write_text("mine\n")
    budget(space, None, "-o", "notes.md", status=1)
    budget(space, None, "-o", "./limits.json", "--force", status=2)
    space.analyze("budget", "prof.sqlite", "notes.md", "--write", status=1)
    assert (space / "notes.md").read_text() == "mine\n" and saved(space) == EXACT


def test_a_file_from_windows_reads_the_same(space):
    build(space)
    (space / "limits.json").write_bytes(b'\xef\xbb\xbf{\r\n\t"total": {"instructions": 1e3}\r\n}')
    assert rows(space, None)[None, "instructions"]["limit"] == 1000


def test_a_mistake_in_the_file_is_named(space):
    many = json.dumps({"total": {str(i): 1 for i in range(1001)}})
    for text, message in [
        ('{"total":\n {"allocations": 1,}}', "limits.json:2:"),
        ('{"total": {"allocations": 1, "allocations": 9}}', "duplicate"),
        ('{"totals": {"allocations": 1}}', '"totals": the keys of a budget are'),
        ('{"functions": {"f": {"peak_bytes": "5M"}}}', '"functions": "f": "peak_bytes": a limit is a whole'),
        ('{"total": {"allocations": -1}}', "whole number"),
        ('{"total": {"allocations": 1.234}}', "whole number"),
        ('{"total": {"allocations": 1e30}}', "whole number"),
        ('{"functions": {"f": 5}}', "must be an object"),
        ('{"regions": ["r"]}', "must be an object"),
        ('{"total": {}}', "--write fills"),
        ('{"functions": {}}', "would let anything pass"),
        ("[]", "a budget is an object"),
        ("{\0}\0", "UTF-8"),
        (many, "at most 1000"),
        (" " * (2 << 20), "limits.json"),
    ]:
        (space / "limits.json").write_text(text)
        assert message in budget(space, None, status=1).stderr


def test_the_files_in_the_docs_are_budgets(space):
    build(space)
    whole, to_fill = map(
        json.loads, re.findall(r"```json\n(.*?)```", (ROOT / "docs/budgets.md").read_text(), re.S)
    )
    assert rows(space, whole, status=4)[None, "instructions"]["limit"] == 2_500_000_000
    assert len(rows(space, to_fill, "--write", status=4)) == 8


PROGRAM = """
#include <stdlib.h>
#include "spoolprof.h"
void *volatile block;
void churn(int count) { while (count--) { block = malloc(100); free(block); } }
int main(int argc, char **argv) {
    sp_region_begin("work"); churn(atoi(argv[1])); sp_region_end();
    block = malloc(64 << 20);
    return argc - 2;
}
"""


def test_a_program_is_held_to_its_own_budget(space):
    need("gcc")
    (space / "program.c").write_text(PROGRAM)
    space.build(f"gcc -g -I {ROOT}/recorder/include program.c -o program")
    space.become_ordinary_user()

    def check(heap, arguments, limits, *options, status):
        space.record(heap, "--regions", "-F", "99", "--no-cache", "./program", *arguments, status=None)
        return budget(space, limits, *options, status=status, profile="raw.bin").stdout

    parts = {"functions": {"churn": {}}, "regions": {"work": {}}}
    check("--heap=1", ["50"], parts, "--write", "--headroom", "0", status=0)
    expected = dict(zip(HEAP, (5000, 50, 100), strict=True))
    assert saved(space) == {"functions": {"churn": expected}, "regions": {"work": expected}}
    assert "2 of 6 limits kept, 4 exceeded" in check("--heap=1", ["51"], None, status=3)
    assert "exit status 1" in check("--heap=1", ["5", "fail"], None, status=4)
    # Its one sample is of the large block, and looks exact.
    assert "sampled_heap" in check("--heap", ["5"], {"total": {"allocations": 1}}, status=4)


QUIET = """
#include <cstdlib>
void *volatile block;
int without_debug_info();
#define APART __attribute__((noipa))
namespace app {
APART int add(int n) { return n + 1; }
APART void *make() { return malloc(8); }
}
extern "C" APART void fill() { block = malloc(8); }
extern "C" void other_fill() __attribute__((alias("fill")));
int main() { block = app::make(); other_fill(); return app::add(-1) + without_debug_info(); }
"""


def test_a_function_without_samples_passes_only_if_it_is_shown_to_cost_nothing(space):
    need("g++")
    (space / "quiet.cpp").write_text(QUIET)
    (space / "bare.cpp").write_text("int without_debug_info() { return 0; }")
    space.build("g++ -O2 -c bare.cpp")
    space.build("g++ -O2 -g quiet.cpp bare.o -o quiet")
    space.record("--heap=1", "-F", "99", "--no-cache", "./quiet")
    space.analyze("raw.bin")
    doubts = {
        "app::ad": "correct its name",
        "app::make": "tail call",
        "app::*": "tail call",
        "other_fill": "another name",
        "without_debug_info": "-g",
    }
    names = ["app::add", "app::add(int)", *doubts]
    found = rows(space, {"functions": {name: {"allocations": 0} for name in names}}, status=4)
    assert [name for (name, _), row in found.items() if row["result"] == "pass"] == names[:2]
    assert all(doubt in found[name, "allocations"]["doubt"] for name, doubt in doubts.items())

    budget(space, {"functions": {"app::add": {}}}, "--write")
    assert saved(space) == {"functions": {"app::add": dict.fromkeys(HEAP, 0)}}
    (space / "quiet").unlink()
    budget(space, None, status=4)
