"""Each export, read by its real consumer, against the database's own totals."""

import gzip
import json
import os
import re
import resource
import shutil
import signal
import sqlite3
import subprocess
from collections import Counter

import jsonschema
import pytest
from harness import ROOT, Workspace, cannot_run, need
from known_profiles import HOSTILE_NAMES, MAIN, folded, hostile, service
from synthetic import MS, Frame, Synthetic

NODE_MODULES = ROOT / "tests" / "node" / "node_modules"
SCHEMA = json.loads((ROOT / "schema" / "profile.schema.json").read_text())
FORMATS = ["json", "jsonl", "folded", "pprof", "callgrind", "speedscope", "firefox"]
LAST_RUN = "run_id = (SELECT max(run_id) FROM runs)"


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    """A real program with inlined, recursive and library frames: raw.bin, prof.sqlite and prof.json."""
    space = Workspace(tmp_path_factory.mktemp("recording").resolve())
    need("gcc")
    space.build('gcc -O2 -g -pthread "$SRC/sorting.c" -o sorting')
    space.record("--label", "kind=real", "./sorting")
    space.analyze("raw.bin", "--db", "prof.sqlite", "--json", "prof.json")
    return space


@pytest.fixture(params=["synthetic", "recorded"])
def database(request, space):
    if request.param == "recorded":
        shutil.copy(request.getfixturevalue("recording") / "prof.sqlite", space.path)
    else:
        service().write(space / "prof.sqlite")
    return space.open()


def export(space, format, *options):
    space.analyze("export", "prof.sqlite", "--format", format, "-o", "out", "--force", *options)
    return space / "out"


def node_tool(path):
    need("node")
    if not (NODE_MODULES / path).exists():
        cannot_run("needs `npm ci` in tests/node")
    return NODE_MODULES / path


def totals(database, event="cpu"):
    """(self, total) by name. Consumers that know only names count a name once in each sample."""
    found = {}
    for name, own, total in database.rows(
        f"""SELECT name, sum(weight * is_leaf), sum(weight) FROM samples JOIN (
                SELECT stack_id, function AS name, min(depth) = 0 AS is_leaf FROM stack_frames GROUP BY 1, 2
            ) USING (stack_id) WHERE event = ? AND {LAST_RUN} GROUP BY name""",
        event,
    ):
        found[name] = (own, total)
    assert found
    return found


def totals_of(stacks):
    """The same, from pairs of a root-first list of names and a weight."""
    own, total = Counter(), Counter()
    for names, weight in stacks:
        own[names[-1]] += weight
        total.update(dict.fromkeys(names, weight))
    return {name: (own[name], total[name]) for name in total}


def view_rows(database, view):
    cursor = database.connection.execute(f"SELECT * FROM {view}")
    rows = [dict(zip((column[0] for column in cursor.description), row, strict=True)) for row in cursor]
    for row in rows:
        if row.get("address") is not None:
            row["address"] = hex(row["address"] % 2**64)
    return rows


def in_order(rows):
    return sorted(json.dumps(row, sort_keys=True) for row in rows)


def public_views(database):
    return database.column("SELECT name FROM sqlite_schema WHERE type = 'view' AND name NOT GLOB '_*'")


def check_json(document, database):
    assert set(document) == {"version", *public_views(database)}
    for view in public_views(database):
        assert in_order(document[view]) == in_order(view_rows(database, view)), view
    # The validator is slow, and the rows of one array are all written alike.
    jsonschema.validate(
        {key: rows if key == "version" else rows[:60] for key, rows in document.items()}, SCHEMA
    )


def test_json_holds_every_view(space, database):
    check_json(json.loads(export(space, "json").read_text()), database)


def test_the_json_option_writes_the_same(recording):
    exported = recording.analyze("export", "prof.sqlite", "--format", "json").stdout
    assert (recording / "prof.json").read_text() == exported


def test_the_json_schema_names_every_column(space):
    service().write(space / "prof.sqlite")
    database = space.open()
    jsonschema.Draft7Validator.check_schema(SCHEMA)
    assert set(SCHEMA["required"]) == {"version", *public_views(database)}
    for view in public_views(database):
        columns = database.column("SELECT name FROM pragma_table_info(?)", view)
        row = SCHEMA["properties"][view]["items"]
        assert sorted(row["properties"]) == sorted(columns), view
        # Columns of later versions are optional, so that released JSON stays valid.
        assert set(row["required"]) <= set(columns), view


def test_totals_from_samples_equal_the_stored_ones(space, database):
    document = json.loads(export(space, "json", "--where", "1").read_text())
    for view in ["events", "function_totals", "outer_function_totals", "line_totals", "call_edges"]:
        assert in_order(document[view]) == in_order(view_rows(database, view)), view


def test_filtered_json_is_consistent(space):
    service().write(space / "prof.sqlite")
    options = ["--run", "2", "--event", "cpu", "--region", "decode", "--hide-module", "libc*"]
    document = json.loads(export(space, "json", *options).read_text())
    jsonschema.validate(document, SCHEMA)
    assert [(event["samples"], event["guessed_samples"]) for event in document["events"]] == [(20, 5)]
    costs = {row["function"]: (row["self"], row["total"]) for row in document["function_totals"]}
    assert costs == {"main": (0, 20 * MS), "parse": (0, 20 * MS), "hash": (20 * MS, 20 * MS)}
    assert {row["function"] for row in document["functions"]} == set(costs)
    assert {row["stack_id"] for row in document["samples"]} == {row["stack_id"] for row in document["stacks"]}
    assert [row["name"] for row in document["regions"]] == ["request", "decode"]


def test_jsonl_rows_stand_alone(space, database):
    rows = [json.loads(line) for line in export(space, "jsonl").read_text().splitlines()]
    columns = ["recording_id", "host", "event", "time_ns", "pid", "tid", "thread", "weight", "function"]
    expected = database.rows(f"SELECT {', '.join(columns)} FROM samples JOIN runs USING (run_id)")
    assert Counter(tuple(row[column] for column in columns) for row in rows) == Counter(expected)
    labels = dict(database.rows(f"SELECT key, value FROM labels WHERE {LAST_RUN}"))
    assert labels and rows[-1]["labels"] == labels
    last = [row for row in rows if row["labels"] == labels and row["event"] == "cpu"]
    stacks = [([frame["function"] for frame in reversed(row["frames"])], row["weight"]) for row in last]
    assert totals_of(stacks) == totals(database)


def test_jsonl_gives_wall_time_and_allocations(space):
    service().write(space / "prof.sqlite")
    row = json.loads(export(space, "jsonl", "--event", "heap", "--focus", "late").read_text())
    assert (row["timestamp"], row["size"], row["freed_ns"]) == ("2024-05-06T07:08:09.200000Z", 350, 210 * MS)


def test_folded(space, database):
    query = f"SELECT folded, sum(weight) FROM cpu_samples NATURAL JOIN stacks WHERE {LAST_RUN} GROUP BY 1"
    assert folded(space) == dict(database.rows(query))


def pprof(space, *options):
    need("go")
    return space.run("go", "tool", "pprof", *options, "out").stdout


def pprof_totals(space, unit, *options):
    top = pprof(space, "-top", "-nodefraction=0", f"-unit={unit}", *options)
    rows = re.findall(rf"^ *(\d+)(?:{unit})? +\S+% +\S+% +(\d+)(?:{unit})? +\S+% +(.*)$", top, re.MULTILINE)
    return {re.sub(r" \((partial-)?inline\)$", "", name): (int(own), int(total)) for own, total, name in rows}


def test_pprof(space, database):
    assert export(space, "pprof").read_bytes().startswith(b"\x1f\x8b")
    assert pprof_totals(space, "ns") == totals(database)


def test_pprof_has_lines_inlines_build_ids_and_labels(space):
    service().write(space / "prof.sqlite")
    export(space, "pprof")
    raw = pprof(space, "-raw")
    assert re.search(r"hash /src/hash.h:5 .*\n +parse /src/parse.c:20", raw)
    assert f"/opt/libc.so.6 {b'libc.so.6'.hex()}" in raw
    assert "3 samples were lost" in raw
    assert pprof_totals(space, "ns", "-tagfocus=thread=worker-1")["walk"] == (0, 30 * MS)
    export(space, "pprof", "--event", "heap")
    assert pprof_totals(space, "B") == totals(space.open(), "heap")


def callgrind_costs(space, *options):
    need("callgrind_annotate")
    result = space.run(
        "callgrind_annotate", "--auto=no", "--show-percs=no", "--threshold=100", *options, "out"
    )
    assert result.stderr == ""
    table = result.stdout.split("file:function")[1]
    rows = re.findall(r"^ *([\d,]+) +[\d,]+ +[^:\n]*:(.*?)(?: \[\S*\])?$", table, re.MULTILINE)
    return [(name, int(cost.replace(",", ""))) for cost, name in rows if cost != "0"]


def test_callgrind(space, database):
    export(space, "callgrind")
    for column, options in [("self", []), ("total", ["--inclusive=yes"])]:
        expected = database.rows(
            f"SELECT function, {column} FROM function_totals WHERE event = 'cpu' AND {column} AND {LAST_RUN}"
        )
        costs = [
            (re.sub(r" \(\S+ #\d+\)$", "", name), cost) for name, cost in callgrind_costs(space, *options)
        ]
        assert sorted(row for row in costs if row[0] != "(root)") == sorted(expected)


def test_callgrind_keeps_namesakes_apart(space):
    profile = Synthetic()
    overloads = [Frame("f", file="/a.cc", signature=signature) for signature in ("f(int)", "f(char)")]
    profile.run().add([MAIN, *overloads, Frame("g", module="one"), Frame("g", module="two")])
    profile.write(space / "prof.sqlite")
    export(space, "callgrind")
    costs = dict(callgrind_costs(space, "--inclusive=yes"))
    assert len(costs) == 6 and set(costs.values()) == {MS} and {"f(char)", "f(int)"} & set(costs)


def speedscope_stacks(path):
    document = json.loads(path.read_text())
    schema = json.loads(node_tool("speedscope/dist/release/file-format-schema.json").read_text())
    jsonschema.validate(document, schema)
    names = [frame["name"] for frame in document["shared"]["frames"]]
    for profile in document["profiles"]:
        assert profile["endValue"] == sum(profile["weights"])
        for stack, weight in zip(profile["samples"], profile["weights"], strict=True):
            yield [names[index] for index in stack], weight


def test_speedscope(space, database):
    assert totals_of(speedscope_stacks(export(space, "speedscope"))) == totals(database)


def firefox_functions(space):
    """(tid, name, self, total), by the Firefox Profiler's own loader and call tree."""
    settings = {"PROFILER_CLI_SESSION_DIR": str(space / "s"), "PROFILER_CLI_NO_SYMBOLICATE": "1"}
    tool = node_tool(".bin/profiler-cli")
    try:
        # It gives its daemon only half a second to start, and then advises another try.
        for _ in range(15):
            loaded = space.run(tool, "load", "out", env=settings, status=None)
            if "still starting" not in loaded.stderr:
                break
        assert loaded.returncode == 0, loaded.stderr
        for index, thread in enumerate(json.loads((space / "out").read_text())["threads"]):
            command = ["thread", "functions", "--thread", f"t-{index}", "--limit", "9999", "--json"]
            for row in json.loads(space.run(tool, *command, env=settings).stdout)["functions"]:
                yield (
                    thread["tid"],
                    row["name"],
                    round(row["selfSamples"] * MS),
                    round(row["totalSamples"] * MS),
                )
    finally:
        space.run(tool, "stop", "--all", env=settings, status=None)


@pytest.mark.plain_build
def test_firefox(space, database):
    export(space, "firefox")
    expected = database.rows(
        f"""SELECT CAST(tid AS TEXT), f.function, sum(weight * (depth = 0)), sum(weight)
            FROM cpu_samples JOIN stack_frames f USING (stack_id)
            WHERE NOT repeated AND {LAST_RUN} GROUP BY thread_id, f.function_id"""
    )
    assert sorted(firefox_functions(space)) == sorted(expected)


def test_firefox_has_weights_and_markers(space):
    service().write(space / "prof.sqlite")
    main = json.loads(export(space, "firefox", "--event", "heap").read_text())["threads"][0]
    assert (main["samples"]["weightType"], main["samples"]["weight"]) == ("bytes", [100, 30, 350])
    assert [main["stringArray"][name] for name in main["markers"]["name"]] == ["request", "decode", "lost"]


class TestHostileNames:
    COSTS = {name: (number * MS, number * MS) for number, name in enumerate(HOSTILE_NAMES, 1)}
    COSTS["main"] = (0, sum(own for own, _ in COSTS.values()))

    @pytest.fixture(autouse=True)
    def profile(self, space):
        hostile().write(space / "prof.sqlite")

    def test_json(self, space):
        check_json(json.loads(export(space, "json").read_text()), space.open())

    def test_jsonl(self, space):
        rows = [json.loads(line) for line in export(space, "jsonl").read_bytes().splitlines()]
        assert {row["thread"] for row in rows} == set(rows[0]["labels"]) == set(HOSTILE_NAMES)

    def test_speedscope(self, space):
        assert totals_of(speedscope_stacks(export(space, "speedscope"))) == self.COSTS

    def test_firefox(self, space):
        threads = json.loads(export(space, "firefox").read_text())["threads"]
        assert [(thread["name"], thread["name"] in thread["stringArray"]) for thread in threads] == [
            (name, True) for name in HOSTILE_NAMES
        ]

    def test_pprof(self, space):
        content = gzip.decompress(export(space, "pprof").read_bytes())
        assert all(name.encode() in content for name in HOSTILE_NAMES)
        assert pprof_totals(space, "ns")["main"] == self.COSTS["main"]

    def test_folded(self, space):
        stacks = folded(space)
        assert len(stacks) == len(HOSTILE_NAMES) and all(stack.count(";") == 1 for stack in stacks)
        assert stacks["main;semi:colon"] == 3 * MS and stacks["main;\\x1b[31mred\\x07"] == 5 * MS

    def test_callgrind(self, space):
        assert not re.search(rb"[\x00-\x09\x0b-\x1f]", export(space, "callgrind").read_bytes())
        assert sorted(cost for _, cost in callgrind_costs(space)) == [n * MS for n in range(1, 9)]

    @pytest.mark.parametrize("format", FORMATS)
    def test_bytes_that_are_not_utf8(self, space, format):
        with sqlite3.connect(space / "prof.sqlite") as connection:
            connection.execute(
                "UPDATE _functions SET function = CAST(x'62ff64' AS TEXT) WHERE function = 'main'"
            )
        content = export(space, format).read_bytes()
        if format == "pprof":
            assert b"b\\xffd" in gzip.decompress(content)
        else:
            assert re.search(r"b\\+xffd", content.decode())


@pytest.mark.parametrize("runs", [0, 1])
def test_a_profile_without_samples(space, runs):
    profile = Synthetic()
    for _ in range(runs):
        profile.run().event("cpu")
    profile.write(space / "prof.sqlite")
    check_json(json.loads(export(space, "json").read_text()), space.open())
    assert export(space, "jsonl").read_text() == export(space, "folded").read_text() == ""
    assert list(speedscope_stacks(export(space, "speedscope"))) == []
    assert json.loads(export(space, "firefox").read_text())["threads"][0]["samples"]["length"] == 0
    assert "summary: 0 0" in export(space, "callgrind").read_text()
    export(space, "pprof")
    assert "samples/count" in pprof(space, "-raw")


@pytest.mark.parametrize(
    "name, format",
    [
        ("a.json", "json"),
        ("a.jsonl", "jsonl"),
        ("a.folded", "folded"),
        ("a.pb.gz", "pprof"),
        ("callgrind.out.1", "callgrind"),
        ("a.speedscope.json", "speedscope"),
        ("a.firefox.json", "firefox"),
    ],
)
def test_the_name_gives_the_format_and_stdout_the_same_bytes(space, name, format):
    service().write(space / "prof.sqlite")
    space.analyze("export", "prof.sqlite", "-o", name)
    piped = space.analyze("export", "prof.sqlite", "--format", format, "-o", "-", text=False)
    assert piped.stdout == (space / name).read_bytes()


@pytest.mark.parametrize(
    "options, message",
    [
        (["-o", "a.txt"], "--format takes"),
        (["--format", "xml"], "pprof"),
        (["--format", "json", "-o", "./prof.sqlite"], "replace the profile"),
        (["other.sqlite", "--format", "json"], "one PROFILE"),
    ],
)
def test_usage_errors(space, options, message):
    before = service().write(space / "prof.sqlite").read_bytes()
    assert message in space.analyze("export", "prof.sqlite", *options, status=2).stderr
    assert (space / "prof.sqlite").read_bytes() == before


def limit_file_size():
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))


@pytest.mark.parametrize("format", FORMATS)
def test_a_failed_export_leaves_the_earlier_file(space, format):
    service().write(space / "prof.sqlite")
    (space / "out").write_text("earlier")
    command = ["export", "prof.sqlite", "--format", format, "-o", "out", "--force"]
    assert "File too large" in space.analyze(*command, status=1, preexec_fn=limit_file_size).stderr
    space.analyze(*command, "--pid", "1", status=1)
    assert sorted(os.listdir(space.path)) == ["out", "prof.sqlite"]
    assert (space / "out").read_text() == "earlier"


def test_a_closed_pipe_is_quiet(space):
    service().write(space / "prof.sqlite")
    reader, writer = os.pipe()
    os.close(reader)
    result = space.analyze("export", "prof.sqlite", "--format", "jsonl", stdout=writer, status=None)
    os.close(writer)
    assert result.returncode in (0, -signal.SIGPIPE) and result.stderr == ""


@pytest.mark.plain_build
@pytest.mark.parametrize("format", ["json", "jsonl"])
def test_memory_does_not_follow_the_export(space, format):
    profile = Synthetic()
    profile.run().add([MAIN, "x" * 5000], count=10000)
    profile.write(space / "prof.sqlite")
    limit = 32 << 20
    command = [space.sp_analyze, "export", "prof.sqlite", "--format", format]
    with space.start(
        *command,
        stdout=subprocess.PIPE,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (limit, limit)),
    ) as process:
        size = sum(map(len, iter(lambda: process.stdout.read(1 << 20), b"")))
    assert process.returncode == 0 and size > 3 * limit


def test_a_spool_is_analyzed_on_the_fly_and_leaves_nothing(space, recording):
    temporary = space / "tmp"
    temporary.mkdir()
    space.environment["TMPDIR"] = str(temporary)
    expected = folded(recording)
    assert folded(space, profile=recording / "raw.bin") == expected
    spool = (recording / "raw.bin").read_bytes()
    piped = space.analyze("export", "-", "--format", "folded", input=spool, text=False)
    assert len(piped.stdout.splitlines()) == len(expected)
    (space / "junk").write_text("not a profile\n" * 20)
    assert "junk" in space.analyze("export", "./junk", "--format", "folded", status=1).stderr
    assert sorted(space.path.rglob("*")) == [space / "junk", temporary]


def test_pprof_comments_cannot_steer_a_terminal(space):
    profile = Synthetic()
    profile.run(command="app \x1b[2J", labels={"a\nb": "c"}).add("main")
    profile.write(space / "prof.sqlite")
    space.analyze("export", "prof.sqlite", "-o", "prof.pb.gz", "--command-lines")
    content = gzip.decompress((space / "prof.pb.gz").read_bytes())
    assert rb"command: app \x1b[2J" in content and rb"a\x0ab: c" in content


def unpacked(path):
    data = path.read_bytes()
    return gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data


@pytest.mark.parametrize("format", [*FORMATS, "html", "svg"])
@pytest.mark.parametrize("command", ["./fetch -u me:Hunter2", "'./fetch: me:Hunter2' -v"])
def test_only_data_formats_hold_arguments_unasked(space, format, command):
    profile = Synthetic()
    profile.run(command=command).add("main")
    processes = profile.tables["_processes"]
    processes[0] = (*processes[0][:5], command, *processes[0][6:])
    profile.write(space / "prof.sqlite")
    assert space.open().column("SELECT command FROM processes") == [command]
    names_programs = format != "folded"
    content = unpacked(export(space, format))
    assert (b"./fetch" in content) == names_programs
    assert (b"Hunter2" in content) == (format in ("json", "jsonl"))
    assert (b"Hunter2" in unpacked(export(space, format, "--command-lines"))) == names_programs


def test_the_page_of_a_diff_holds_no_arguments(space):
    for side in "old", "new":
        profile = Synthetic()
        profile.run(command=f"./{side}-fetch Hunter2").add("main", 100)
        profile.write(space / f"{side}.sqlite")
    page = space.analyze("diff", "old.sqlite", "new.sqlite", "--format", "html").stdout
    assert "./old-fetch" in page and "./new-fetch" in page
    assert "Hunter2" not in page


def test_a_sample_has_the_thread_name_of_its_moment(space):
    profile = Synthetic()
    run = profile.run()
    thread = run.thread("resting")
    run.add("main", 10, thread=thread)
    profile.tables["_former_thread_names"] = [(thread, 5 * MS, "working-early")]
    profile.write(space / "prof.sqlite")
    for format in "pprof", "html":
        content = unpacked(export(space, format))
        assert b"working-early" in content and b"resting" in content
