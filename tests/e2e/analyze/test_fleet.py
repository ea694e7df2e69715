"""sp-fleet on real Spark with two executor processes, against one SQLite database of the same files.

Spark is slow to start, so the fixtures take one directory through a history, in the tests' order.
"""

import csv
import io
import json
import os
import re
import shutil
import signal
import subprocess
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import spool_format
from harness import BUILD, ROOT, Workspace, cannot_run, need

pytestmark = pytest.mark.plain_build

SP_FLEET = BUILD / "bin/sp-fleet"
HOME = BUILD / "share/spoolprof"
SPARK = Path(os.environ.get("SP_TOOLS", BUILD / "tools")) / "spark/bin"
# Such short jobs never win back what the JVM's optimizer and Spark's planning and code generator cost,
# and Spark's classes need no verifying.
QUICK_JVM = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:-UsePerfData"
QUICK_JVM += " -XX:+UnlockDiagnosticVMOptions -XX:-BytecodeVerificationRemote"
SETTINGS = [
    "spark.sql.codegen.wholeStage=false",
    "spark.sql.codegen.factoryMode=NO_CODEGEN",
    "spark.locality.wait=0",
    "spark.sql.adaptive.enabled=false",
    "spark.sql.constraintPropagation.enabled=false",
    "spark.sql.shuffle.partitions=1",
    "spark.sql.files.minPartitionNum=1",
    # On a busy machine, a process may take long to answer.
    "spark.python.authenticate.socketTimeout=500s",
    "spark.network.timeout=500s",
]
OPTIONS = [f"--conf={setting}" for setting in SETTINGS]
SECRET, ODD_LABEL = "hunter2-secret", "=1+'\x1b[2J${x}"
PROGRAM = """
#include "agent/burn.h"
KEEP static void parse(void) { burn(PARSE); }
KEEP static void draw(void) { burn(300 - PARSE); }
int main(void) { parse(); draw(); return 0; }
"""
# An analyzer that does something once, in the middle of a task.
HOOKED_ANALYZER = """#!/bin/sh
case "$*" in *--db*) if mkdir {once} 2>/dev/null; then {action}; fi ;; esac
exec {analyzer} "$@"
"""


def wait_for(condition):
    deadline = time.monotonic() + 500
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


class Fleet:
    def __init__(self, space):
        self.space = space
        self.log = (space / "spark.log").open("w")
        settings = [
            *SETTINGS,
            f"spark.local.dir={space / 'spark'}",
            f"spark.hadoop.fs.viewfs.mounttable.remote.link./spools=file://{space / 'remote'}",
            f"spark.hadoop.fs.viewfs.mounttable.remote.link./tables=file://{space / 'tables'}",
        ]
        self.session = space.start(
            *(SPARK / "python", ROOT / "tests/e2e/support/fleet_session.py", HOME / "sp_fleet.zip"),
            *(BUILD / "bin", "local-cluster[2,1,1024]", *settings),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self.log,
            text=True,
        )

    def run(self, *arguments, status=0):
        print(json.dumps(arguments), file=self.session.stdin, flush=True)
        answer = self.session.stdout.readline()
        assert answer, (self.space / "spark.log").read_text()
        result = subprocess.CompletedProcess(arguments, *json.loads(answer))
        assert result.returncode == status, result.stderr
        return result

    def objects(self, *arguments):
        return json.loads(self.run(*arguments, "--format", "json").stdout)

    def rows(self, sql):
        return [tuple(row.values()) for row in self.objects("sql", "fleet", sql)]

    def hooked_analyzer(self, name, action):
        script = self.space / name
        script.write_text(
            HOOKED_ANALYZER.format(once=f"{script}.once", action=action, analyzer=self.space.sp_analyze)
        )
        script.chmod(0o755)
        return str(script)


def record_moved_binaries(space):
    """Three more builds, each of which is left in one place: a directory, a server, and a bundle."""
    served = f"server/buildid/{'3' * 40}/executable"
    for number, (spool, place) in enumerate(
        [("late.bin", "builds/app-0.2"), ("served.bin", served), ("packed.bin", "later/app")], 2
    ):
        program, build_id = f"./app-0.{number}", str(number) * 40
        space.build(
            f"gcc -O2 -g -DPARSE=150 -I $SRC build-1.0/app.c -Wl,--build-id=0x{build_id} -o {program}"
        )
        space.record("--no-cache", "-o", f"later/{spool}", program)
        if spool == "packed.bin":
            space.analyze("pack", "later/packed.bin", "-o", "remote/far[1].bin")
        os.renames(space / program, space / place)
    shutil.copy(space / "later/late.bin", space / "spools/a")
    space.environment["DEBUGINFOD_URLS"] = (space / "server").as_uri()


def record_stripped_binary(space):
    """Its stacks are whole at once, and its names come only with the directory of builds."""
    symbols = f"builds/.build-id/55/{'5' * 38}.debug"
    (space / symbols).parent.mkdir(parents=True)
    space.build(f"gcc -O2 -g -DPARSE=150 -I $SRC build-1.0/app.c -Wl,--build-id=0x{'5' * 40} -o {symbols}")
    space.run("strip", symbols, "-o", "app-0.5")
    space.record("--no-cache", "-o", "spools/a/stripped.bin", "./app-0.5")


def record_inputs(space):
    """Two builds of one program in rotated files, a pipeline with its waits, and a perf.data."""
    for folder in ("spools/a", "spools/b", "remote", "tables", "later"):
        (space / folder).mkdir(parents=True)
    for release, host, parse in (("1.0", "a", 60), ("1.1", "b", 240)):
        (space / f"build-{release}").mkdir()
        (space / f"build-{release}/app.c").write_text("\n" * parse + PROGRAM)
        space.build(f"cd build-{release}; gcc -O2 -g -DPARSE={parse} -I $SRC app.c -o app-{release}")
        labels = ["--label", f"release={release}", "--label", f"odd={ODD_LABEL}"]
        program = [f"build-{release}/app-{release}", SECRET]
        space.record(*labels, "--rotate", "0.1", "-o", f"spools/{host}/cpu", *program)
    space.record("--off-cpu", "-o", "spools/a/odd name:[1].bin", "sh", "-c", "seq 200000 | gzip | wc")
    record_moved_binaries(space)
    record_stripped_binary(space)
    space.run(
        *("perf", "record", "-q", "--no-bpf-event", "-N", "-e", "cpu-clock", "-F", "200"),
        *("--call-graph", "dwarf", "-o", "later/perf.data", "build-1.0/app-1.0"),
    )
    # Another host's, across midnight: the writer's clock starts 80,000 s before one.
    writer = spool_format.Writer()
    writer.event(0, "cpu")
    for ms in (1, 2, 79_999_999):
        writer.sample(ms, 7, 7, 0x1000)
    writer.flush()
    (space / "spools/growing").write_bytes(writer.data)
    writer.sample(80_000_001, 7, 7, 0x1000)
    (space / "later/growing").write_bytes(writer.finish(80_000_002))


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    need("gcc", "java", "perf")
    if not (SPARK / "spark-submit").exists():
        cannot_run("needs pyspark")
    space = Workspace(tmp_path_factory.mktemp("fleet"))
    record_inputs(space)
    space.environment |= {"PATH": f"{SPARK}:{os.environ['PATH']}", "JAVA_TOOL_OPTIONS": QUICK_JVM}
    space.environment |= {"SPARK_WORKER_DIR": str(space / "spark"), "TZ": "Asia/Tokyo"}
    started = Fleet(space)
    with started.log, started.session:
        yield started


def reference(space, *patterns, options=()):
    inputs = [path for pattern in patterns for path in space.path.glob(pattern)]
    (space / "prof.sqlite").unlink(missing_ok=True)
    space.analyze(*inputs, *options)
    return space.open()


SAMPLES = """SELECT recording_id, event, unwind, process, thread, tid, function, sum(line), count(*),
    sum(weight), sum(time_ns) FROM samples JOIN runs USING (run_id) GROUP BY 1, 2, 3, 4, 5, 6, 7"""
BINARIES = ("--debug-dir", "builds", "--debuginfod")
RECORDINGS = ("spools/?/*.*", "spools/growing")


def assert_same(fleet, database, sql):
    expected = Counter(database.rows(sql))
    assert expected and Counter(fleet.rows(sql)) == expected


def test_a_killed_driver_leaves_no_half_result(fleet):
    space = fleet.space
    settings = [*OPTIONS, f"--conf=spark.local.dir={space / 'spark'}"]
    command = ["spark-submit", "--master", "local[2]", *settings, HOME / "sp-fleet.py"]
    # With a FIFO in the place of its commit, the driver waits once it has written all the tables.
    block = f"cd {space / 'fleet/staging'}/*; mkdir commit; mkfifo commit/${{PWD##*=}}.json"
    command += [
        "ingest",
        "spools",
        "--into",
        "fleet",
        "--analyzer",
        fleet.hooked_analyzer("blocking", f"({block})"),
    ]
    with space.start(*command, start_new_session=True, env={"SPARK_LOCAL_IP": "127.0.0.1"}) as driver:
        try:
            wait_for(lambda: driver.poll() is not None or any(space.path.glob("fleet/files/*/*.parquet")))
            assert driver.poll() is None and any(space.path.glob("fleet/samples/*/*/*.parquet"))
        finally:
            os.killpg(driver.pid, signal.SIGKILL)
    assert "no sample" in fleet.run("top", "fleet", status=1).stderr


@pytest.fixture(scope="module")
def first_ingest(fleet):
    (fleet.space / "spools/notes.txt").write_text("Not a recording.\n")
    return fleet.run("ingest", "spools", "spools/b/cpu.*", "--into", "fleet")


def test_the_first_ingest_equals_a_database(fleet, first_ingest):
    assert_same(fleet, reference(fleet.space, *RECORDINGS), SAMPLES)
    assert re.search(r"notes.txt: failed: the file is n", first_ingest.stderr)
    assert re.search(r"growing: stored: The input is cut short", first_ingest.stderr)
    assert "missing_binary in 1" in first_ingest.stderr
    assert len(list((fleet.space / "fleet/samples").glob("ingest=*"))) == 1


def executor_above(pid):
    while b"CoarseGrainedExecutorBackend" not in Path(f"/proc/{pid}/cmdline").read_bytes():
        pid = int(re.search(r"PPid:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1])
    return pid


@pytest.fixture(scope="module")
def database(fleet, first_ingest):
    """After a second ingest, of grown, copied, damaged and remote files, in which an executor dies."""
    space = fleet.space
    shutil.copy(space / "later/growing", space / "spools/growing")
    shutil.copy(space / "later/served.bin", space / "spools/b")
    (space / "spools/a/late.bin").touch()
    (space / "spools/a/stripped.bin").touch()
    shutil.copy(space / "later/perf.data", space / "spools/b/perf.data")
    shutil.copy(space / "spools/a/cpu.000001", space / "spools/copy")
    whole = (space / "spools/a/cpu.000002").read_bytes()
    (space / "spools/cut copy").write_bytes(whole[:-40])
    (space / "spools/joined").write_bytes(whole + (space / "spools/copy").read_bytes())
    (space / "spools/old.folded").write_text("# event: cpu nanoseconds\nmain;parse 1000000\n")
    (space / "spools/bad header").write_bytes(spool_format.damaged(whole, 20))
    analyzer = fleet.hooked_analyzer("pausing", f"echo $$ >{space / 'paused'}; exec sleep 600")
    command = ["ingest", "spools", "viewfs://remote/spools", "--into", "fleet", "--analyzer", analyzer]
    with ThreadPoolExecutor() as pool:
        ingest = pool.submit(fleet.run, *command, *BINARIES, "--command-lines", "--strict", status=3)
        wait_for(lambda: ingest.done() or (space / "paused").exists() and (space / "paused").read_text())
        if not ingest.done():
            paused = int((space / "paused").read_text())
            os.kill(executor_above(paused), signal.SIGKILL)
            os.kill(paused, signal.SIGKILL)
        assert ingest.result().stdout == "Segments: 3 new, 3 completed, 3 repeated. Failed files: 3.\n"
    assert (space / "paused").exists()
    whole = reference(space, *RECORDINGS, "remote/*", options=BINARIES)
    assert whole.value("SELECT count(DISTINCT run_id) FROM samples WHERE module GLOB 'app-0.*'") == 4
    assert not whole.rows("SELECT * FROM diagnostics WHERE kind = 'missing_binary'")
    return whole


@pytest.mark.parametrize(
    "sql",
    [
        SAMPLES,
        """SELECT recording_id, event, function, sum(self), sum(total), sum(self_samples), sum(total_samples)
           FROM function_totals JOIN runs USING (run_id) GROUP BY 1, 2, 3""",
        "SELECT event, caller, callee, sum(weight), sum(samples) FROM call_edges GROUP BY 1, 2, 3",
        """SELECT recording_id, host, duration_ns, cpu_time_ns, r.samples, event, unit, weight,
           unsampled_weight, complete_samples, key, value
           FROM runs r JOIN events USING (run_id) LEFT JOIN labels USING (run_id)""",
        "SELECT recording_id, pid, process FROM processes JOIN runs USING (run_id)",
        # The runs with labels are rotated, and have diagnostics for each segment.
        """SELECT recording_id, severity, kind, subject, d.samples, advice <> ''
           FROM diagnostics d JOIN runs USING (run_id) WHERE run_id NOT IN (SELECT run_id FROM labels)""",
    ],
    ids=["samples", "function_totals", "call_edges", "runs", "processes", "diagnostics"],
)
def test_the_views_equal_a_database_after_an_executor_is_killed(fleet, database, sql):
    assert_same(fleet, database, sql)


def test_json_keeps_columns_of_one_name_apart(fleet):
    assert fleet.objects("sql", "fleet", "SELECT 1 AS a, 2 AS a") == [{"a": 1, "a:1": 2}]


def test_files_are_listed_with_their_fate(fleet, database):
    files = fleet.rows("SELECT path, state, reason FROM files WHERE state <> 'stored'")
    assert sorted((Path(path).name, state, bool(reason)) for path, state, reason in files) == [
        ("bad header", "failed", True),
        ("copy", "repeated", False),
        ("cut copy", "repeated", True),
        ("growing", "replaced", True),
        ("joined", "repeated", True),
        ("late.bin", "replaced", False),
        ("notes.txt", "failed", True),
        ("old.folded", "failed", True),
        ("stripped.bin", "replaced", False),
    ]


def test_another_ingest_on_an_embedded_spark_finds_nothing_new(fleet, database):
    result = fleet.space.run(SP_FLEET, "ingest", "spools/[ab]", "--into", "fleet", *OPTIONS, timeout=500)
    assert result.stdout == "No file is new.\n"


def test_every_documented_view_is_there(fleet, database):
    documented = re.search(r"## Views\n\n(.*?)\n\n", (ROOT / "docs/fleet-tables.md").read_text(), re.S)[1]
    views = {view["viewName"] for view in fleet.objects("sql", "fleet", "SHOW VIEWS")}
    assert {view for view in views if view[0] != "_"} == set(re.findall(r"^\| `(\w+)`", documented, re.M))


def test_top_joins_a_function_across_builds(fleet, database):
    rows = fleet.objects("top", "fleet", "--sort", "total", "-n", "0")
    (parse,) = (row for row in rows if row["function"] == "parse")
    assert (parse["module"], parse["file"], parse["unit"]) == ("app", "app.c", "nanoseconds")
    totals = "SELECT sum({}) FROM function_totals WHERE event = 'cpu' AND function GLOB ?"
    assert parse["total"] == database.value(totals.format("total"), "parse")
    assert sum(row["self"] for row in rows) == database.value(totals.format("self"), "*")


def test_top_by_day_follows_each_samples_time(fleet, database):
    listing = fleet.run("top", "fleet", "--by", "day", "--where", "host = 'host'").stdout
    assert re.findall("^day .*", listing, re.M) == [
        "day 2001-09-09, cpu: 3.0 ms",
        "day 2001-09-10, cpu: 1.0 ms",
    ]
    assert "100.00  100.00  3.0 ms  [unknown]" in listing


def test_top_compares_two_releases(fleet, database):
    rows = fleet.objects("top", "fleet", "--compare", "release", "1.0", "1.1", "--sort", "total")
    (parse,) = (row for row in rows if row["function"] == "parse")
    assert [parse["before"], parse["after"]] == database.column(
        """SELECT total FROM function_totals JOIN labels USING (run_id)
           WHERE function = 'parse' AND key = 'release' ORDER BY value"""
    )
    assert parse["change"] == pytest.approx(parse["after_percent"] - parse["before_percent"], abs=0.02)
    assert parse["change"] > parse["noise"] > 0


def test_text_stays_text(fleet, database):
    sql = "SELECT max(labels.odd) AS label, min(started_at) AS start FROM segments"
    assert list(csv.reader(io.StringIO(fleet.run("sql", "fleet", sql, "--format", "csv").stdout))) == [
        ["label", "start"],
        ["'=1+'\\x1b[2J${x}", "2001-09-09T01:46:40Z"],
    ]


def test_errors_name_their_cause(fleet, database):
    assert "`hots` cannot be resolved" in fleet.run("top", "fleet", "--where", "hots = 1", status=1).stderr
    assert "has no tables" in fleet.run("top", "spools", status=1).stderr
    assert "has other files" in fleet.run("ingest", "remote", "--into", "spools", status=1).stderr
    assert "no file nowhere" in fleet.run("ingest", "nowhere", "--into", "fleet", status=1).stderr


def test_a_file_that_cannot_be_read_is_listed(fleet):
    folder = fleet.space / "unseen"
    folder.mkdir()
    # The driver and the executors each have their own working directory.
    (folder / "driver's").symlink_to("/proc/self/cwd/later/growing")
    (folder / "dangling").symlink_to("nowhere")
    (folder / "loop").symlink_to(".")
    (folder / "empty").touch()
    (folder / ".being copied").touch()
    os.mkfifo(folder / "fifo")
    shutil.copy(fleet.space / "later/growing", folder / os.fsdecode(b"caf\xe9"))
    result = fleet.run("ingest", "unseen", "--into", "unseen-tables", "--strict", status=3)
    assert result.stdout == "Segments: 1 new, 0 completed, 0 repeated. Failed files: 4.\n"
    assert re.search(r"driver's: failed: the executor on \S+ cannot see the file", result.stderr)
    assert "dangling: failed: the driver cannot read it: No such file" in result.stderr
    assert "fifo: failed: it is not a regular file" in result.stderr
    assert re.search("empty: failed: .*empty", result.stderr)


def test_tables_that_only_the_driver_sees_are_an_error(fleet):
    result = fleet.run("ingest", "later/growing", "--into", "/proc/self/cwd/private", status=1)
    assert re.search(r"the executor on \S+ cannot see /proc/self/cwd/private", result.stderr)


def test_tables_on_a_remote_file_system(fleet, database):
    space, tables = fleet.space, "viewfs://remote/tables"
    fleet.run("ingest", "spools/cut copy", "--into", "tables")
    result = fleet.run("ingest", "spools/cut copy", "spools/a/cpu.000002", "later/growing", "--into", tables)
    assert result.stdout == "Segments: 1 new, 1 completed, 0 repeated. Failed files: 0.\n"
    space.analyze("spools/a/cpu.000002", "later/growing", "--db", "remote.sqlite")
    expected = space.open("remote.sqlite").rows("SELECT function, sum(weight) FROM cpu_samples GROUP BY 1")
    assert costs_by_duckdb(space, "tables") == dict(expected)


def test_folded_stacks_replace_no_other_kind_of_file(fleet, database):
    assert "remove it first" in fleet.run("folded", "fleet", "-o", "spools/copy", status=1).stderr


def duckdb(space, sql):
    return json.loads(space.run(SPARK / "duckdb", "-json", "-c", sql).stdout)


def costs_by_duckdb(space, directory):
    query = re.search(r"## DuckDB.*?```sql\n(.*?)```", (ROOT / "docs/fleet-tables.md").read_text(), re.S)[1]
    costs = Counter()
    for row in duckdb(space, re.sub(r"LIMIT \d+", "", query).replace("'fleet/", f"'{directory}/")):
        costs[row["function"]] += int(row["ns"])
    return costs


def test_duckdb_reads_the_tables_by_the_documented_query(fleet, database):
    expected = database.rows("SELECT function, sum(weight) FROM cpu_samples GROUP BY 1")
    assert costs_by_duckdb(fleet.space, "fleet") == dict(expected)


def test_content_is_stored_once_and_command_lines_only_on_request(fleet, database):
    for table, key in (("functions", "function_id"), ("stacks", "stack_id")):
        counts = f"count(*) AS stored, count(DISTINCT {key}) AS different"
        (row,) = duckdb(fleet.space, f"SELECT {counts} FROM 'fleet/{table}/*/*.parquet'")
        assert row["stored"] == row["different"] > 0
    assert SECRET in database.value("SELECT group_concat(command) FROM runs")
    first, second = (
        duckdb(fleet.space, f"FROM 'fleet/segments/ingest=0000000{n}-*/*/*.parquet'") for n in "12"
    )
    assert "app-1.0" in json.dumps(first) and SECRET not in json.dumps(first)
    assert "./app-0.3" in [segment["command"] for segment in second]
    assert any("./app-0.3" in json.dumps(segment["processes"]) for segment in second)
    assert not any((fleet.space / "fleet/staging").iterdir())


def test_of_two_ingests_at_once_only_one_commits(fleet, database):
    space = fleet.space
    commit = space / "raced/commits/00000001"
    rival = f"""mkdir {commit}; echo '{{"ingest": "00000001-a", "format": 1}}' >{commit}/00000001-a.json"""
    command = ["ingest", "spools/notes.txt", "--into", "raced", "--command-lines"]
    result = fleet.run(*command, "--analyzer", fleet.hooked_analyzer("racing", rival), status=1)
    assert "another ingest" in result.stderr
    assert [path.name for path in (space / "raced").rglob("*") if path.is_file()] == ["00000001-a.json"]
    assert (space / "raced").stat().st_mode & 0o007 == 0


def test_folded_stacks_become_the_page(fleet, database):
    space = fleet.space
    fleet.run("folded", "fleet", "-o", "fleet.folded")
    expected = space.analyze("export", "prof.sqlite", "--format", "folded", "--run", "all", "--event", "cpu")
    lines = (space / "fleet.folded").read_text().splitlines()
    assert lines == ["# event: cpu nanoseconds", *expected.stdout.splitlines()]
    space.analyze("fleet.folded", "--db", "folded.sqlite")
    totals = "SELECT function, sum(self) FROM function_totals WHERE event = 'cpu' GROUP BY 1"
    assert space.open("folded.sqlite").rows(totals) == database.rows(totals)
    space.analyze("export", "fleet.folded", "-o", "fleet.html")
    assert '["parse",' in (space / "fleet.html").read_text()


def test_without_pyspark_it_says_how_to_get_it(space):
    python = ["/usr/bin/python3", "-S", SP_FLEET]
    assert "ingest" in space.run(*python, "--help").stdout
    assert "pip install" in space.run(*python, "top", "fleet", status=1).stderr


def test_keys_leave_out_only_what_a_build_changes(space):
    def normalized(rule, *texts):
        script = f"import sys; from sp_fleet import keys; print(*map(keys.{rule}, sys.argv[1:]), sep='\\n')"
        environment = {"PYTHONPATH": str(HOME / "sp_fleet.zip")}
        return space.run("/usr/bin/python3", "-c", script, *texts, env=environment).stdout.splitlines()

    modules = {"app-1.4.2": "app", "libz.so.1.2.13": "libz.so.1", "python3.11": "python3.11", "x-2": "x-2"}
    assert normalized("module_without_version", *modules) == list(modules.values())
    names = {
        "JS:get /srv/42/api.js:10:5": "JS:get api.js",
        "JS: /srv/42/db/index.js:10:5": "JS: db/index.js:10:5",
        "int Parser.next()": "int Parser.next()",
    }
    assert normalized("name_without_place", *names) == list(names.values())


def test_the_documented_units_are_valid(space):
    need("systemd-analyze")
    units = re.findall(
        r"```ini\n# /etc/systemd/system/(\S+)\n(.*?)```", (ROOT / "docs/fleet.md").read_text(), re.S
    )
    assert units
    for name, text in units:
        (space / name).write_text(text.replace("/usr/bin/sp-", f"{BUILD}/bin/sp-"))
        result = space.run("systemd-analyze", "verify", "--man=no", space / name)
        assert name not in result.stdout + result.stderr
