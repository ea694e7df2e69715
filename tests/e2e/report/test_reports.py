"""info, top, tree, callers and annotate, on databases with known contents."""

import os
import re
import signal
import sqlite3
import subprocess

import pytest
from reporting import HOSTILE_NAMES, csv_of, json_of, on_terminal, pick, words_of
from synthetic import MS, Frame, Synthetic

DB = "prof.sqlite"
LONG_NAME = "app::Cache<" + "std::basic_string<char, std::char_traits<char> >, " * 6 + "int>::lookup"


def at(function, line, **more):
    return Frame(function, file="/build/src/app.c", line=line, **more)


@pytest.fixture
def app(space):
    profile = Synthetic()
    run = profile.run("app --fast", labels={"build": "7"}, cpu_time_ns=125 * MS)
    main, worker = run.thread("main"), run.thread("worker", tid=101)
    copy = Frame("memmove", module="libc.so.6")
    run.add([at("main", 20), at("parse", 3)], 40, thread=main)
    run.add([at("main", 20), at("parse", 12), copy], 30, thread=main)
    run.add([at("main", 21), at("walk", 16), at("walk", 16), copy], 20, thread=worker)
    run.add([at("main", 21), at("walk", 16), at("hash", 30, inlined=True)], 10, thread=worker)
    run.allocate([at("main", 20), at("parse", 3)], 3 << 20, time_ns=0, thread=main)
    run.diagnostic("no_symbols", "install libz-dbg", subject="libz.so", samples=5)
    run.gap(10 * MS, 20 * MS, samples=9)
    profile.write(space / DB)
    return space


def change(space, sql):
    with sqlite3.connect(space / DB) as connection:
        connection.execute(sql)
    connection.close()


def test_top_gives_self_and_total_and_counts_recursion_once(app):
    assert pick(json_of(app, "top", DB), "function", "self", "total", "self_percent") == [
        ("memmove", 50 * MS, 50 * MS, 50),
        ("parse", 40 * MS, 70 * MS, 40),
        ("hash", 10 * MS, 10 * MS, 10),
        ("main", 0, 100 * MS, 0),
        ("walk", 0, 30 * MS, 0),
    ]
    assert pick(csv_of(app, "top", DB, "--sort", "total", "-n", "2"), "function", "unit", "total") == [
        ("main", "nanoseconds", "100000000"),
        ("parse", "nanoseconds", "70000000"),
    ]


def test_top_shows_units_and_says_what_it_chose_and_doubts(app):
    result = app.analyze("top", DB, "--limit", "2")
    assert words_of(result.stdout)[0] == "cpu: 100.0 ms in 100 samples"
    assert words_of(result.stdout)[4] == "████████ 40.0% 40.0 ms 70.0% 70.0 ms parse app app.c:1"
    assert "3 more rows" in result.stdout
    assert "showing event cpu" in result.stderr and "no_symbols libz.so" in result.stderr
    assert "100.0% 3.00 MiB" in " ".join(app.analyze("top", DB, "--event", "heap").stdout.split())


@pytest.mark.parametrize(
    ("by", "key", "expected"),
    [
        ("line", "line", [(None, 50, 50), (3, 40, 40), (30, 10, 10), (20, 0, 70)]),
        ("file", "file", [("/build/src/app.c", 50, 100), (None, 50, 50)]),
        ("module", "module", [("app", 50, 100), ("libc.so.6", 50, 50)]),
        ("thread", "thread", [("main", 70, 70), ("worker", 30, 30)]),
        ("process", "pid", [(100, 100, 100)]),
    ],
)
def test_top_by(app, by, key, expected):
    rows = json_of(app, "top", DB, "--by", by, "-n", "4")
    assert pick(rows, key, "self_samples", "total_samples") == expected


def test_filters_apply_before_totals(app):
    rows = json_of(app, "top", DB, "--thread", "worker", "--no-inlines", "--hide-module", "libc*")
    assert pick(rows, "function", "self_percent") == [("walk", 100), ("main", 0)]
    assert "worker" in app.analyze("top", DB, "--thread", "nobody", status=1).stderr


def test_unfiltered_reports_read_no_sample_or_stack(app):
    commands = [("top", DB), ("top", DB, "--by", "line"), ("info", DB), ("callers", DB, "parse")]
    expected = [app.analyze(*command).stdout for command in commands]
    change(app, "DELETE FROM _samples")
    change(app, "DELETE FROM _stacks")
    assert [app.analyze(*command).stdout for command in commands] == expected


def test_top_by_region_gives_percentiles_and_counts_nesting_once(space):
    profile = Synthetic()
    run = profile.run()
    for index in range(1, 101):
        request = run.region("request", index * 1000 * MS, index * 1001 * MS)
    outer = run.region("sort", 100_000 * MS, 100_008 * MS, parent=request)
    inner = run.region("sort", 100_002 * MS, 100_004 * MS, parent=outer)
    run.add("main", 2, time_ns=100_002 * MS, region=inner)
    profile.write(space / DB)
    keys = "total_ns", "mean_ns", "p50_ns", "p95_ns", "p99_ns", "max_ns", "weight"
    rows = json_of(space, "top", DB, "--by", "region")
    assert [(row["region"], row["calls"], *(row[key] / MS for key in keys)) for row in rows] == [
        ("request", 100, 5050, 50.5, 50, 95, 99, 100, 2),
        ("sort", 2, 8, 5, 2, 8, 8, 8, 2),
    ]
    assert pick(json_of(space, "top", DB, "--by", "region", "--region", "sort"), "region") == [("sort",)]


def test_a_region_without_samples_still_has_durations(space):
    profile = Synthetic()
    run = profile.run()
    run.add("main", 2)
    run.region("nap", 10 * MS, 30 * MS)
    profile.write(space / DB)
    for options in ("--region", "nap"), ("--from", "15ms"):
        rows = json_of(space, "top", DB, "--by", "region", *options)
        assert pick(rows, "region", "total_ns", "samples") == [("nap", 20 * MS, 0)]
    space.analyze("top", DB, "--by", "region", "--region", "mistyped", status=1)
    assert "top --by region" in space.analyze("top", DB, "--region", "nap", status=1).stderr


def test_top_by_region_says_how_to_get_regions(app):
    assert "--regions" in app.analyze("top", DB, "--by", "region", status=1).stderr


def test_tree(app):
    assert pick(json_of(app, "tree", DB), "node", "parent", "function", "total_samples", "self_samples") == [
        (1, None, "main", 100, 0),
        (2, 1, "parse", 70, 40),
        (3, 2, "memmove", 30, 30),
        (4, 1, "walk", 30, 0),
        (5, 4, "walk", 20, 0),
        (6, 5, "memmove", 20, 20),
        (7, 4, "hash", 10, 10),
    ]
    lines = app.analyze("tree", DB, "--min-percent", "25").stdout.splitlines()
    start = lines[2].index("Function")
    drawn = [line[start : lines[2].index("Module")].rstrip() for line in lines[3:-1]]
    assert drawn == ["main", "├ parse", "│ └ memmove", "└ walk"]


def test_inverted_tree(app):
    rows = json_of(app, "tree", DB, "--inverted", "--depth", "2", "--min-percent", "15")
    assert pick(rows, "depth", "function", "total_samples") == [
        (0, "memmove", 50),
        (1, "parse", 30),
        (1, "walk", 20),
        (0, "parse", 40),
        (1, "main", 40),
    ]


def test_a_deep_tree_stays_readable(space):
    profile = Synthetic()
    profile.run().add([f"level{depth}" for depth in range(3000)])
    profile.write(space / DB)
    lines = space.analyze("tree", DB, env={"COLUMNS": "80"}).stdout.splitlines()
    assert " level2999 " in lines[3002] and max(map(len, lines)) <= 80


def test_callers(app):
    rows = json_of(app, "callers", DB, "^(memmove|parse)$")
    assert pick(rows, "function", "relation", "other_function", "samples") == [
        ("parse", "caller", "main", 70),
        ("parse", "self", "parse", 40),
        ("parse", "callee", "memmove", 30),
        ("memmove", "caller", "parse", 30),
        ("memmove", "caller", "walk", 20),
        ("memmove", "self", "memmove", 50),
    ]
    assert "caller 60.0% 30.0 ms parse app" in words_of(app.analyze("callers", DB, "memmove").stdout)
    assert "the hottest are memmove, parse" in app.analyze("callers", DB, "absent", status=1).stderr
    assert "regular expression" in app.analyze("callers", DB, "(", status=2).stderr


def test_a_name_can_be_pasted_though_it_is_no_regular_expression(space):
    profile = Synthetic()
    profile.run().add(["main", "Grid<int*>::operator[]"])
    profile.write(space / DB)
    assert json_of(space, "callers", DB, "Grid<int*>::operator[]")[0]["other_function"] == "main"


def annotate(space, *options):
    return space.analyze("annotate", DB, "parse", "--source-map", "/build/=.", *options)


@pytest.fixture
def source(app):
    (app / "src").mkdir()
    path = app / "src/app.c"
    path.write_bytes(b"".join(b"\tline %d\x1b\r\n" % number for number in range(1, 40)))
    os.utime(path, (1000, 1000))
    change(app, "UPDATE _modules SET mtime_ns = 2000 * 1000000000")
    return path


def test_annotate_shows_lines_in_their_context(app, source):
    result = annotate(app, "--context", "1")
    assert words_of(result.stdout)[-7:] == [
        r"2 line 2\x1b",
        r"40.0% 40.0 ms 40.0% 40.0 ms 3 line 3\x1b",
        r"4 line 4\x1b",
        "...",
        r"11 line 11\x1b",
        r"30.0% 30.0 ms 12 line 12\x1b",
        r"13 line 13\x1b",
    ]
    assert "app.c" not in result.stderr
    rows = json_of(app, "annotate", DB, "parse", "--source-map", "/buil=/wrong", "--source-map", "/build=.")
    assert pick(rows, "line", "self", "total", "source") == [
        (3, 40 * MS, 40 * MS, "\tline 3\x1b"),
        (12, 0, 30 * MS, "\tline 12\x1b"),
    ]


def test_annotate_warns_of_a_source_that_does_not_fit(app, source):
    os.utime(source, (3000, 3000))
    assert "app.c is newer than the binary" in annotate(app).stderr
    source.write_text("short\n")
    os.utime(source, (1000, 1000))
    assert "app.c has no line 12" in annotate(app).stderr


def test_annotate_gives_line_numbers_without_the_source(app, source):
    source.unlink()
    os.mkfifo(source)
    result = annotate(app)
    assert "not a regular file" in result.stderr and "--source-map" in result.stderr
    assert words_of(result.stdout)[-1] == "30.0% 30.0 ms 12"
    assert "[no line information]" in app.analyze("annotate", DB, "memmove").stdout


def test_info(app):
    text = " ".join(app.analyze("info", DB).stdout.split())
    for fact in ["app --fast", "build=7", "add up to 80.0%", "9 samples (8.2%)", "3.00 MiB", "libz-dbg"]:
        assert fact in text
    info = json_of(app, "info", DB)
    assert pick(info["runs"], "samples", "lost_samples", "intact", "warnings") == [(101, 9, True, 1)]
    assert pick(info["gaps"], "reason", "start_ns") == [("lost", 10 * MS)]
    assert pick(info["diagnostics"], "kind", "subject") == [("no_symbols", "libz.so")]
    assert pick(csv_of(app, "info", DB), "run_id", "event", "samples") == [
        ("1", "cpu", "100"),
        ("1", "heap", "1"),
    ]


def test_a_profile_without_samples(space):
    profile = Synthetic()
    profile.run()
    profile.write(space / DB)
    assert json_of(space, "top", DB) == json_of(space, "tree", DB) == []
    assert space.analyze("top", DB, "--format", "csv").stdout.startswith("function,")
    assert "No samples" in space.analyze("top", DB, "--by", "thread").stdout
    assert "Nothing was sampled" in space.analyze("info", DB).stdout
    assert pick(csv_of(space, "info", DB), "run_id", "samples") == [("1", "0")]


@pytest.fixture
def templated(space):
    profile = Synthetic()
    profile.run().add(["main", at(LONG_NAME, 1)], 200)
    profile.write(space / DB)
    return space


@pytest.mark.parametrize("columns", [50, 80, 160])
def test_names_are_shortened_to_the_terminal(templated, columns):
    for command in [("top", DB), ("tree", DB), ("callers", DB, "lookup"), ("diff", DB, DB)]:
        text = on_terminal(templated, *command, columns=columns, env={"NO_COLOR": "1"})
        assert max(map(len, text.splitlines())) <= columns
        assert "lookup" in text and "\x1b" not in text


def test_only_a_terminal_gets_colour_and_only_a_table_short_names(templated):
    assert "\x1b[31m100.0%\x1b[0m" in on_terminal(templated, "top", DB, columns=80)
    assert "\x1b" not in on_terminal(templated, "top", DB, columns=80, env={"TERM": "dumb"})
    assert on_terminal(templated, "top", DB, columns=80, env={"LC_ALL": "C"}).isascii()
    for format in ["csv", "json"]:
        text = on_terminal(templated, "top", DB, "--format", format, columns=40)
        assert LONG_NAME in text and "\x1b" not in text
    piped = templated.analyze("top", DB).stdout
    assert max(map(len, piped.splitlines())) <= 160 and "\x1b" not in piped
    assert LONG_NAME in templated.analyze("top", DB, env={"COLUMNS": "10000"}).stdout


@pytest.mark.parametrize("ignored", [False, True])
def test_a_closed_pipe_is_quiet(templated, ignored):
    reader, writer = os.pipe()
    os.close(reader)
    result = templated.analyze("tree", DB, stdout=writer, status=None, restore_signals=not ignored)
    os.close(writer)
    assert result.stderr == "" and result.returncode in (0, -signal.SIGPIPE)


def test_a_full_disk_is_an_error(templated):
    with open("/dev/full", "w") as full:
        assert "No space left" in templated.analyze("top", DB, stdout=full, status=1).stderr


@pytest.fixture
def hostile(space):
    profile = Synthetic()
    run = profile.run("".join(HOSTILE_NAMES), labels=dict(enumerate(HOSTILE_NAMES)), host=HOSTILE_NAMES[3])
    for index, name in enumerate(HOSTILE_NAMES):
        thread = run.thread(name, pid=index + 1, process=name)
        region = run.region(name, 0, MS, thread=thread)
        run.add(
            ["main", Frame(name, module=name, file=name, line=1)], 20 - index, thread=thread, region=region
        )
        run.diagnostic(name, name, subject=name)
    profile.write(space / DB)
    return space


def test_names_cannot_command_the_terminal(hostile):
    commands = [
        ("top", DB, "--by", by) for by in ["function", "file", "module", "thread", "process", "region"]
    ]
    commands += [
        ("info", DB),
        ("tree", DB),
        ("callers", DB, ".", "-n", "0"),
        ("annotate", DB, ".", "-n", "0"),
    ]
    commands += [("diff", DB, DB), ("query", DB, 'SELECT *, 1 AS "\x1b" FROM samples')]
    for command in commands:
        for format in ["table", "csv", "json"]:
            raw = hostile.analyze(*command, "--format", format, text=False, stderr=subprocess.STDOUT).stdout
            assert not re.search("[\x00-\x08\x0e-\x1f\x7f-\x9f]", raw.decode()), command
            if format == "table":
                assert not re.search("\r|^lines", raw.decode(), re.MULTILINE), command


def test_names_come_whole_through_json_and_are_no_formulas_in_csv(hostile):
    assert [row["function"] for row in json_of(hostile, "top", DB)] == [*HOSTILE_NAMES, "main"]
    rows = csv_of(hostile, "top", DB)
    assert [row["function"] for row in rows[:3]] == HOSTILE_NAMES[:3]
    assert [row["module"] for row in rows[5:7]] == ["'" + name for name in HOSTILE_NAMES[5:7]]


def test_names_stay_in_their_cells_in_markdown(hostile):
    text = hostile.analyze("diff", DB, DB, "--format", "markdown").stdout
    rows = [line for line in text.splitlines() if line.startswith("|")]
    assert len(rows) == 2 + len(HOSTILE_NAMES)
    assert len({len(re.findall(r"(?<!\\)\|", row)) for row in rows}) == 1
    assert "<" not in re.sub("`[^`]*`", "", text)


@pytest.mark.parametrize(
    "arguments",
    [
        ("top",),
        ("top", DB, "extra"),
        ("top", DB, "--by", "colour"),
        ("top", DB, "--inverted"),
        ("top", DB, "--format", "markdown"),
        ("tree", DB, "--min-percent", "nan"),
        ("callers", DB),
        ("annotate", DB, "main", "--source-map", "old"),
        ("diff", DB, DB, "--fail-over", "-1"),
        ("diff", DB, DB, "--fail-over", "2,5"),
        ("query", DB),
    ],
)
def test_usage_errors(space, arguments):
    assert f"sp-analyze {arguments[0]} --help" in space.analyze(*arguments, status=2).stderr
