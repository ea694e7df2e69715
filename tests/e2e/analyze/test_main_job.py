"""Real programs without frame pointers, recorded, analyzed and queried."""

import json
import math
import os
import pty
import re
import sqlite3
from collections import Counter

import pytest
import spool_format
from harness import ROOT, need

WORKLOADS = ROOT / "tests" / "bench" / "workloads"
TOP_TEN = "SELECT function, self, total FROM function_totals ORDER BY self DESC LIMIT 10"
PYTHON = "import re, json\nfor i in range(300): json.loads(json.dumps(re.findall(r'\\w+', 'a bc ' * 2000)))"
# The command, processes that it must show, a function that it must show, and the least complete share.
PROGRAMS = {
    "cpython": (["/usr/bin/python3", "-c", PYTHON], {"python3"}, "_PyEval_EvalFrameDefault", 0.97),
    "g++": (["g++", "-fsyntax-only", WORKLOADS / "native.cpp"], {"cc1plus"}, "c_parse_file", 0.9),
    "threads": (["./threads"], {"threads"}, "heavy", 0.97),
    "pipeline": (
        ["sh", "-c", "seq 1500000 | sort -r | gzip >/dev/null"],
        {"sort", "gzip"},
        "__libc_start_main",
        0.9,
    ),
}


def build_threads(space):
    space.build("gcc -O2 -g -pthread $SRC/three_to_one.c -o threads")


@pytest.mark.parametrize("user", ["self", pytest.param("ordinary", marks=pytest.mark.plain_build)])
@pytest.mark.parametrize("program", PROGRAMS)
def test_the_three_commands(space, program, user):
    command, processes, function, complete_share = PROGRAMS[program]
    need("sqlite3", "g++")
    build_threads(space)
    (space / "native.cpp").write_bytes((WORKLOADS / "native.cpp").read_bytes())
    if user == "ordinary":
        space.become_ordinary_user()
    space.record("-o", "raw.bin", *(getattr(word, "name", word) for word in command))
    summary = space.analyze("raw.bin", "--db", "prof.sqlite", "--json", "prof.json").stdout
    hottest = space.run("sqlite3", "prof.sqlite", TOP_TEN).stdout.partition("|")[0]

    database = space.open()
    assert hottest[:12] in summary
    assert processes <= set(database.column("SELECT process FROM samples"))
    assert function in database.column("SELECT function FROM function_totals")
    assert (
        database.value("SELECT 1.0 * complete_samples / (samples - unsampled_rows) FROM events")
        >= complete_share
    )
    assert len(json.loads((space / "prof.json").read_bytes())["samples"]) == database.value(
        "SELECT samples FROM runs"
    )
    kernel_excluded = "kernel_excluded" in database.column("SELECT kind FROM diagnostics")
    if kernel_excluded:
        assert database.value("SELECT count(*) FROM stack_frames WHERE kind = 'kernel'") == 0
    elif program != "threads":
        assert database.value("SELECT count(*) FROM stack_frames WHERE kind = 'kernel' AND symbol NOTNULL")


def test_three_to_one_reads_three_to_one(space):
    build_threads(space)
    database = space.profile("./threads")
    counts = dict(database.rows("SELECT function, self_samples FROM function_totals"))
    total = counts["heavy"] + counts["light"]
    assert abs(counts["heavy"] / total - 0.75) < 5 * math.sqrt(0.75 * 0.25 / total)
    assert set(database.column("SELECT thread FROM samples WHERE function = 'heavy'")) == {
        "left",
        "right\\xff",
    }


@pytest.fixture
def recorded(space):
    """Recursion, inlining and many distinct stacks."""
    space.build("g++ -O1 -g $SRC/nested.cpp -o nested")
    space.record("-F", "4000", "./nested")
    return space


def expected_totals(database):
    """What the four views of totals must hold, summed here from the samples and their frames."""
    stacks = {}
    for stack_id, *frame in database.rows(
        "SELECT stack_id, function_id, file, line, inlined, repeated FROM stack_frames ORDER BY 1, depth"
    ):
        earlier = stacks.setdefault(stack_id, [])
        assert frame[4] == any(other[0] == frame[0] for other in earlier)
        earlier.append(frame)
    sums = {name: (Counter(), Counter()) for name in ("function", "outer", "line", "edge")}
    for run_id, stack_id, weight in database.rows("SELECT run_id, stack_id, weight FROM samples"):
        frames = stacks[stack_id]
        keys = {
            "function": [(frame[0],) for frame in frames],
            "outer": [(frame[0],) for frame in frames if not frame[3]],
            "line": [tuple(frame[:3]) for frame in frames],
            "edge": [(caller[0], callee[0]) for callee, caller in zip(frames, frames[1:], strict=False)],
        }
        for name, (own, total) in sums.items():
            own.update({(run_id, *key): weight for key in keys[name][:1]})
            total.update({(run_id, *key): weight for key in keys[name]})
    return sums


def check_totals(database):
    sums = expected_totals(database)
    for name, columns in {
        "function": "function_id FROM function_totals",
        "outer": "function_id FROM outer_function_totals",
        "line": "function_id, file, line FROM line_totals",
    }.items():
        own, total = sums[name]
        stored = {row[2:]: row[:2] for row in database.rows(f"SELECT self, total, run_id, {columns}")}
        assert stored == {key: (own[key], total[key]) for key in total}
    edges = database.rows("SELECT weight, run_id, caller_id, callee_id FROM call_edges")
    assert {row[1:]: row[0] for row in edges} == sums["edge"][1]


def test_totals_are_the_sums_of_the_samples_and_ids_span_runs(recorded):
    recorded.analyze("raw.bin")
    recorded.record("-o", "again.bin", "--label", "try=2", "./nested")
    recorded.analyze("again.bin", "raw.bin", "--append")
    database = recorded.open()
    check_totals(database)
    assert database.rows("SELECT * FROM labels") == [(2, "try", "2")]
    assert database.rows(
        "SELECT count(*), count(DISTINCT function_id) FROM function_totals WHERE function = 'main'"
    ) == [(2, 1)]
    assert database.value("SELECT count(*) FROM stack_frames WHERE inlined AND repeated")
    for stack_id, folded in database.rows("SELECT stack_id, folded FROM stacks LIMIT 50"):
        names = database.column(
            "SELECT function FROM stack_frames WHERE stack_id = ? ORDER BY depth DESC", stack_id
        )
        assert folded == ";".join(names)

    recorded.analyze("raw.bin", "again.bin", "--db", "together.sqlite")
    for view in ("stacks", "samples", "functions"):
        assert recorded.open("together.sqlite").value(f"SELECT count(*) FROM {view}") == database.value(
            f"SELECT count(*) FROM {view}"
        )


def test_the_specification_is_enough_to_read_a_spool(recorded):
    lines = map(json.loads, recorded.analyze("dump", "--stack-bytes", "raw.bin").stdout.splitlines())
    dumped = [(line["time_ns"], bytes.fromhex(line["stack"])) for line in lines if line["type"] == "sample"]
    chunks = spool_format.chunks((recorded / "raw.bin").read_bytes())
    assert len(dumped) > 50
    assert [sample for chunk in chunks for sample in spool_format.stacks(chunk)] == dumped


def test_the_schema_page_has_every_view_and_column(space):
    (space / "raw.bin").write_bytes(spool_format.Writer().finish(1))
    space.analyze("raw.bin")
    database, page = space.open(), (ROOT / "docs" / "schema.md").read_text()
    sections = dict(re.findall(r"^### `(\w+)`\n(.*?)(?=^##)", page, re.M | re.S))
    public = database.column(
        "SELECT name FROM sqlite_master WHERE name NOT GLOB '_*' AND name NOT GLOB 'sqlite_*'"
    )
    assert sorted(sections) == sorted(public)
    for view in public:
        described = sections[view] + (sections["samples"] if view == "cpu_samples" else "")
        cells = " ".join(re.findall(r"^\|([^|]*)\|", described, re.M))
        assert set(re.findall(r"`(\w+)`", cells)) == set(
            database.column(f"SELECT name FROM pragma_table_info('{view}')")
        )


@pytest.fixture
def small(space):
    for name in ("raw.bin", "other.bin"):
        (space / name).write_bytes(spool_format.Writer(identity=name.encode()).finish(1))
    return space


def test_an_earlier_database_is_kept_as_old(small):
    small.analyze("raw.bin")
    small.analyze("other.bin")
    assert small.open("prof.sqlite.old").column("SELECT source FROM runs") == ["raw.bin"]
    assert small.open().column("SELECT source FROM runs") == ["other.bin"]


@pytest.mark.parametrize("reason", ["2 runs", "of your own", "not a spoolprof database", "newer"])
def test_what_would_be_lost_needs_force(small, reason):
    small.analyze("raw.bin", *["other.bin"] * (reason == "2 runs"))
    if reason == "not a spoolprof database":
        (small / "prof.sqlite").write_text("my notes")
    elif reason != "2 runs":
        connection = sqlite3.connect(small / "prof.sqlite")
        connection.execute("PRAGMA user_version = 99" if reason == "newer" else "CREATE TABLE _mine (note)")
        connection.close()
    before = (small / "prof.sqlite").read_bytes()
    message = small.analyze("raw.bin", status=1).stderr
    assert reason in message and "--force" in message
    if reason in ("newer", "not a spoolprof database"):
        assert reason in small.analyze("other.bin", "--append", status=1).stderr
    assert (small / "prof.sqlite").read_bytes() == before
    small.analyze("raw.bin", "--force")
    assert (small / "prof.sqlite.old").read_bytes() == before


def test_outputs_and_exit_statuses(small):
    assert json.loads(small.analyze("raw.bin", "--json", "-").stdout)["runs"][0]["source"] == "raw.bin"
    assert not (small / "prof.sqlite").exists()
    assert "no_samples" in small.analyze("raw.bin", "--strict", status=3).stderr
    small.analyze("-", input=(small / "raw.bin").read_bytes(), text=False)
    assert small.open().column("SELECT source FROM runs") == ["standard input"]
    for wrong in (
        [],
        ["raw.bin", "--forc"],
        ["raw.bin", "--db"],
        ["raw.bin", "--db", "raw.bin", "--force"],
        ["raw.bin", "--db", "a", "--json", "./a"],
        ["raw.bin", "--db", "a", "--json", "a.old"],
    ):
        assert "--help" in small.analyze(*wrong, status=2).stderr
    assert "No such file" in small.analyze("raw.bin", "--db", "nowhere/prof.sqlite", status=1).stderr
    assert not list(small.path.glob(".*part"))


def test_a_sound_profile_passes_strict_and_shows_progress_only_on_a_terminal(space):
    build_threads(space)
    space.record("-F", "199", "./threads")
    assert space.analyze("raw.bin", "--strict").stderr == ""
    controller, terminal = pty.openpty()
    space.analyze("raw.bin", stderr=terminal)
    assert b"analyzing [" in os.read(controller, 4096)
    os.close(controller)
    os.close(terminal)


def test_json_replaces_no_recording_and_keeps_stdout_to_itself(small):
    assert "--force" in small.analyze("--json", "other.bin", "raw.bin", status=1).stderr
    small.analyze("other.bin")
    (small / "prof.sqlite").chmod(0o600)
    assert json.loads(small.analyze("raw.bin", "--db", "prof.sqlite", "--json", "/dev/stdout").stdout)[
        "version"
    ]
    assert (small / "prof.sqlite").stat().st_mode & 0o777 == 0o600


def test_a_binary_in_a_later_input_serves_an_earlier_one(space):
    space.build("gcc -O2 -g -static -nostdlib $SRC/tiny.c -o tiny")
    space.record("--no-cache", "-o", "bare.bin", "./tiny")
    space.record("--no-cache", "--embed", "-o", "full.bin", "./tiny")
    (space / "tiny").unlink()
    space.analyze("bare.bin", "full.bin")
    assert space.open().column("SELECT run_id FROM function_totals WHERE function = 'middle'") == [1, 2]
