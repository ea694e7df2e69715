"""The filters that reports and exports share, and how a PROFILE is opened."""

import json
import os
import shutil
import sqlite3

import pytest
from known_profiles import folded, hostile, service
from synthetic import MS, Frame, Synthetic


@pytest.fixture(scope="module")
def known(tmp_path_factory):
    return service().write(tmp_path_factory.mktemp("filters") / "prof.sqlite")


@pytest.fixture
def database(space, known):
    return shutil.copy(known, space / "prof.sqlite")


def refusal(space, *options, status=1, profile="prof.sqlite"):
    result = space.analyze("export", profile, "--format", "folded", *options, status=status, timeout=60)
    assert result.stdout == ""
    return result.stderr


def alter(path, script):
    connection = sqlite3.connect(path)
    connection.executescript(script)
    connection.close()


@pytest.mark.parametrize(
    "options, ms",
    [
        ([], 100),
        (["--run", "1"], 7),
        (["--run", "1,2"], 107),
        (["--run", "all"], 107),
        (["--run", "last"], 100),
        (["--run", "build=old"], 7),
        (["--run", "build=old", "--run", "zone=a"], 107),
        (["--event", "off-cpu"], 910),
        (["--pid", "200"], 20),
        (["--pid", "100,200"], 100),
        (["--tid", "101"], 30),
        (["--process", "gzip"], 20),
        (["--thread", "worker-*"], 30),
        (["--thread", "worker-1", "--thread", "gzip"], 50),
        (["--pid", "100", "--thread", "app"], 50),
        (["--from", "0.01", "--to", "25ms"], 15),
        (["--from", "0.099"], 1),
        (["--to", "0.001"], 1),
        (["--region", "request"], 50),
        (["--region", "decode"], 20),
        (["--region", "request/decode"], 20),
        (["--focus", "^memcpy$"], 23),
        (["--focus", "hash|visit"], 40),
        (["--focus", "app+0x40"], 2),
        (["--focus", "hash", "--no-inlines"], 20),
        (["--focus", "memcpy", "--hide-module", "libc.so.6"], 23),
        (["--where", "unwind <> 'complete' -- doubtful"], 18),
        (["--where", "cpu = 1 OR guessed", "--where", "function <> 'visit'"], 15),
    ],
)
def test_a_filter_keeps_this_much(space, database, options, ms):
    assert sum(folded(space, *options).values()) == ms * MS


def test_it_says_which_run_and_event_it_chose(space, database):
    notice = space.analyze("export", "prof.sqlite", "--format", "folded").stderr
    assert "showing run 2 of 2" in notice and "showing event cpu (--event chooses off-cpu, heap)" in notice
    chosen = space.analyze("export", "prof.sqlite", "--format", "folded", "--run", "2", "--event", "cpu")
    assert chosen.stderr == ""


def test_an_event_is_taken_from_the_last_run_that_has_it(space, database):
    assert folded(space, "--event", "page-faults") == {"main": 100}


def test_different_units_are_never_added(space, database):
    alter(database, "UPDATE _events SET unit = 'count' WHERE run_id = 1")
    assert "cannot be added" in refusal(space, "--run", "all")


def test_time_filters_split_waits(space, database):
    waits = folded(space, "--event", "off-cpu", "--from", "0.086", "--to", "0.3")
    assert waits == {"main;nap": 4 * MS, "main;lock": 200 * MS}
    assert folded(space, "--event", "off-cpu", "--from", "0.09", "--to", "0.5") == {"main;lock": 400 * MS}


@pytest.mark.parametrize(
    "options, expected",
    [
        (["allocated"], {"early": 100, "leak": 30, "grow": 400, "regrow": 500, "exits": 300, "late": 350}),
        (["leaked"], {"leak": 30, "exits": 300}),
        # A realloc's two blocks are never live together, and a process takes its blocks with it.
        (["peak"], {"leak": 30, "regrow": 500}),
        (["peak", "--thread", "app"], {"leak": 30}),
        (["peak", "--process", "gzip"], {"exits": 300}),
        (["peak", "--from", "0.15"], {"leak": 30, "late": 350}),
        (["peak", "--to", "0.01"], {"leak": 30, "early": 100}),
    ],
)
def test_heap_views(space, database, options, expected):
    assert folded(space, "--heap-view", *options) == {f"main;{name}": size for name, size in expected.items()}


def test_no_leak_is_an_answer(space, database):
    leaks = "prof.sqlite", "--heap-view", "leaked", "--focus", "grow"
    result = space.analyze("top", *leaks, "--format", "json")
    assert json.loads(result.stdout) == [] and "no sampled allocation leaked" in result.stderr
    for name in "json", "svg", "html", "pprof", "speedscope", "firefox", "callgrind":
        space.analyze("export", *leaks, "--format", name, "-o", name)
    assert "before --focus" in refusal(space, "--heap-view", "leaked", "--focus", "mistyped")


def test_a_name_matches_as_it_is_and_as_it_is_shown(space):
    profile = Synthetic()
    run = profile.run()
    run.add("main", thread=run.thread("other", pid=1))
    run.add(["main", "f\n("], thread=run.thread("a\n\\xff", pid=2))
    profile.write(space / "prof.sqlite")
    for options in ("--thread", "a\n\udcff"), ("--thread", "a\\x0a\\xff"), ("--focus", "f\\x0a("):
        assert folded(space, *options) == {"main;f (": MS}


def test_hidden_modules_are_charged_to_their_callers(space, database):
    stacks = folded(space, "--pid", "200", "--hide-module", "libc*", "--hide-module", "[kernel]")
    assert stacks == {"main": 12 * MS, "[hidden]": 6 * MS, "app+0x40": 2 * MS}


def test_inlined_code_is_charged_to_its_host(space, database):
    stacks = folded(space, "--tid", "100", "--no-inlines")
    assert stacks == {"main;parse": 45 * MS, "main;parse;memcpy": 5 * MS}


@pytest.mark.parametrize(
    "options, what_there_is",
    [
        (["--run", "3"], "1 (build=old), 2 (build=new zone=a)"),
        (["--run", "build=none"], "1 (build=old)"),
        (["--event", "cycles", "--run", "2"], "cpu, off-cpu, heap"),
        (["--heap-view", "peak", "--run", "1"], "sp-rec --heap"),
        (["--pid", "7"], "app (pid 100), gzip (pid 200)"),
        (["--thread", "nobody"], "app (tid 100), worker-1 (tid 101), gzip (tid 200)"),
        (["--from", "5"], "from 0.000 s to 0.099 s"),
        (["--tid", "101", "--to", "0.01"], "there are 30, from 0.050 s to 0.079 s"),
        (["--region", "other"], "request, request/decode"),
        (["--region", "request", "--run", "1"], "sp-rec --regions"),
        (["--focus", "absent"], "parse, visit, hash"),
        (["--where", "cpu = 9"], "before --where there are 100"),
    ],
)
def test_a_filter_that_matches_nothing_says_what_there_is(space, database, options, what_there_is):
    assert what_there_is in refusal(space, *options)


def test_what_there_is_stays_on_one_line(space):
    hostile().write(space / "prof.sqlite")
    error = refusal(space, "--thread", "absent")
    assert "new\\x0aline" in error and error[:-1].isprintable()


def test_hiding_a_module_that_is_not_there_is_only_noted(space, database):
    result = space.analyze("export", "prof.sqlite", "--format", "folded", "--hide-module", "libc")
    assert "app, libc.so.6, [kernel]" in result.stderr and "memcpy" in result.stdout


@pytest.mark.parametrize(
    "options, message",
    [
        (["--run", "newest"], "KEY=VALUE"),
        (["--pid", "1,x"], "--pid"),
        (["--from", "2", "--to", "1"], "later than --from"),
        (["--heap-view", "live"], "allocated, peak or leaked"),
        (["--heap-view", "peak", "--event", "cpu"], "the event heap"),
        (["--event", "cpu", "--event", "heap"], "one event"),
        (["--focus", "("], "not a regular expression"),
        (
            ["--where", "colour = 1"],
            "no such column: colour; it takes an SQL condition on the columns sample_id",
        ),
        (["--where", "1); SELECT (1"], "one SQL condition"),
    ],
)
def test_usage_errors(space, database, options, message):
    assert message in refusal(space, *options, status=2)


def test_deeply_nested_regions_and_stacks(space):
    profile = Synthetic()
    run = profile.run()
    region = run.region("top", 0, MS)
    for _ in range(500):
        region = run.region("n", 0, MS, parent=region)
    run.add(["main", *[Frame("down")] * 20000], region=region)
    run.add("main")
    profile.write(space / "prof.sqlite")
    assert folded(space, "--region", "top") == {"main" + ";down" * 20000: MS}


@pytest.mark.parametrize(
    "change, message",
    [
        ("PRAGMA application_id = 7", "not one that sp-analyze wrote"),
        ("PRAGMA user_version = 99", "newer database (version 99"),
        ("DROP TABLE _gaps", "tables is missing"),
        ("DROP TABLE _files; CREATE VIEW _files AS SELECT 1 AS file_id, 'x' AS file", "tables is missing"),
        ("UPDATE _samples SET stack_id = 999", "damaged"),
        ("UPDATE _samples SET thread_id = 999", "damaged"),
        ("UPDATE _samples SET region_id = 999", "damaged"),
        ("UPDATE _samples SET weight = -1", "damaged"),
        ("UPDATE _samples SET weight = 1 << 60", "damaged"),
        ("UPDATE _stacks SET width = 0", "damaged"),
        ("UPDATE _stacks SET frames = x''", "damaged"),
        ("UPDATE _stacks SET width = 3, frames = '998'", "damaged"),
        ("UPDATE _frames SET function_id = 999", "damaged"),
        ("UPDATE _frames SET kind = 9", "damaged"),
        ("UPDATE _threads SET process_id = -1", "damaged"),
        ("INSERT INTO _files VALUES (4000000000, 'far')", "damaged"),
    ],
)
def test_a_foreign_newer_or_damaged_database_is_refused(space, database, change, message):
    alter(database, change)
    error = refusal(space)
    assert "prof.sqlite" in error and message in error


def test_a_cut_database_is_refused(space, database):
    os.truncate(database, database.stat().st_size // 2)
    assert "damaged" in refusal(space)


def test_the_views_in_the_file_are_not_run(space, database):
    alter(database, "DROP VIEW samples; CREATE VIEW samples AS SELECT 1 AS sample_id, 1 AS cpu")
    assert sum(folded(space, "--where", "cpu = 1").values()) == 30 * MS


def test_regions_that_hold_each_other_end(space, database):
    alter(database, "UPDATE _regions SET parent_region_id = 3 - region_id")
    assert "no sample matches" in refusal(space, "--region", "other")


def test_reading_touches_no_other_file(space, database):
    alter(database, "PRAGMA journal_mode = WAL")
    os.mkfifo(space / "prof.sqlite-journal")
    before = sorted(space.path.iterdir()), database.read_bytes()
    assert folded(space)
    assert (sorted(space.path.iterdir()), database.read_bytes()) == before


def test_changes_still_in_a_log_are_not_missed(space, database):
    writer = sqlite3.connect(database)
    writer.executescript("PRAGMA journal_mode = WAL; CREATE TABLE mine AS SELECT 42 AS answer")
    assert "42" in space.analyze("query", "prof.sqlite", "SELECT answer FROM mine").stdout
    writer.close()


@pytest.mark.parametrize("name", ["file:a?mode=rwc#%41", ":memory:", "a b"])
def test_any_file_name(space, database, name):
    database.rename(space / name)
    assert sum(folded(space, profile=name).values()) == 100 * MS
