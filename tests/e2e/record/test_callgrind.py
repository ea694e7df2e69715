"""sp-rec --backend callgrind, and the gate on its counts."""

import json
import os
import re
import shutil
import sys
import textwrap
from pathlib import Path

import pytest
from harness import BUILD, ROOT, need

ACTIONLINT = Path(os.environ.get("SP_TOOLS", BUILD / "tools")) / "bin/actionlint"
WORKFLOW = ROOT / "examples/github-workflow.yml"
LEDGER = ROOT / "tests/bench/workloads/ledger.c"
CALLERS_OF = """SELECT caller.function, sum(weight) FROM samples s JOIN stack_frames caller USING (stack_id)
    WHERE s.function = ? AND caller.depth = 1 GROUP BY 1"""


def count(space, *arguments, **options):
    need("valgrind")
    (space / "tmp").mkdir(exist_ok=True)
    if space.user:
        os.chown(space / "tmp", space.user, space.user)
    options["env"] = {"TMPDIR": str(space / "tmp"), **options.get("env", {})}
    return space.run(space.sp_rec, "--backend", "callgrind", *arguments, **options)


def analyzed(space):
    space.analyze("raw.bin", "--force")
    return space.open()


def test_every_thread_child_and_program_counts_once_and_every_report_works(space):
    space.build("cc -O2 -g -pthread $SRC/counts/tasks.c -o tasks")
    space.become_ordinary_user()
    assert count(space, "./tasks", status=7).stdout == "done\n"
    assert not list((space / "tmp").iterdir())
    database = analyzed(space)
    spun = dict(database.rows(CALLERS_OF, "spin"))
    rounds = {name: round(weight / spun["in_thread"], 3) for name, weight in spun.items()}
    assert rounds == {"in_thread": 1, "in_child": 2 * 2, "before_exec": 3, "after_exec": 4}
    assert database.rows("SELECT backend, intact, exit_status FROM runs") == [("callgrind", 1, 7)]
    assert sorted(database.column("SELECT command FROM processes")) == 2 * ["./tasks"] + 2 * ["./tasks again"]
    assert database.column("SELECT DISTINCT unwind FROM samples") == ["complete"]
    assert database.value("SELECT count(*) FROM stacks WHERE folded GLOB '*;_start;*;main;before_exec;spin'")

    assert "sink += i" in space.analyze("annotate", "prof.sqlite", "^spin$").stdout
    for report in ["top"], ["top", "--mine"], ["tree"], ["timeline"], ["callers", "spin"]:
        assert "spin" in space.analyze(report[0], "prof.sqlite", *report[1:]).stdout
    for name in "html", "svg", "pprof", "firefox", "speedscope", "callgrind", "folded", "json", "jsonl":
        assert space.analyze("export", "prof.sqlite", "--format", name, text=False).stdout
    for report in ["top", "--by", "address"], ["annotate", "--asm", "spin"]:
        assert "no addresses" in space.analyze(report[0], "prof.sqlite", *report[1:], status=1).stderr

    space.analyze("pack", "raw.bin", "-o", "bundle")
    space.analyze("bundle", "--follow", "--db", "followed.sqlite")
    total = "SELECT weight FROM events"
    assert space.open("followed.sqlite").value(total) == database.value(total)

    spool = bytearray((space / "raw.bin").read_bytes())
    spool[len(spool) // 2] ^= 1
    (space / "damaged.bin").write_bytes(spool)
    assert "damaged" in space.analyze("diff", "raw.bin", "damaged.bin", "--fail-over", "1", status=4).stdout


@pytest.mark.plain_build
def test_the_total_is_callgrinds_own(space):
    space.build(f"cc -O2 -g {LEDGER} -o ledger")
    count(space, "./ledger")
    environment = {"TMPDIR": str(space / "tmp")}
    printed = space.run("valgrind", "--tool=callgrind", "./ledger", env=environment).stderr
    assert analyzed(space).value("SELECT weight FROM events") == int(
        re.search(r"Collected : (\d+)", printed)[1]
    )


def test_paused_counts_only_between_resume_and_pause(space):
    space.build(f"cc -O2 -g -pthread -I{ROOT}/recorder/include $SRC/counts/measured.c -o measured")
    count(space, "--paused", "./measured")
    database = analyzed(space)
    measured = dict(database.rows(CALLERS_OF, "measured"))
    assert measured == {"main": 2 * measured["help"], "help": measured["help"]}
    assert database.value("SELECT weight FROM events") < 1.01 * 3 * measured["help"]
    assert "paused_counts" in database.column("SELECT kind FROM diagnostics")

    count(space, "./measured")
    assert (
        analyzed(space).value("SELECT total FROM function_totals WHERE function = 'set_up'")
        > measured["main"]
    )


@pytest.mark.plain_build
def test_a_process_that_leaves_no_counts_is_named_and_decides_no_gate(space):
    script = "mkfifo up; (echo >up; while :; do :; done) & read line <up; kill -KILL $!; wait"
    assert "killed with SIGKILL" in count(space, "sh", "-c", script).stderr
    assert analyzed(space).column("SELECT 1 FROM diagnostics WHERE kind = 'uncounted_process'") == [1]
    assert not space.open().value("SELECT intact FROM runs")
    assert not list((space / "tmp").iterdir())


@pytest.mark.plain_build
def test_a_fork_or_exec_that_valgrind_cannot_see_coming_is_noticed(space):
    space.build("cc -O2 -static -s -pthread $SRC/counts/tasks.c -o tasks")
    assert count(space, "./tasks", status=7).stderr.count("did not see its fork or exec") == 3
    assert not analyzed(space).value("SELECT intact FROM runs")


@pytest.mark.plain_build
def test_a_child_that_valgrind_cannot_run_decides_no_gate(space):
    avx512 = ".byte 0x62, 0xf1, 0x7d, 0x48, 0xef, 0xc0"
    (space / "wide.c").write_text(f'int main(void) {{ __asm__("{avx512}"); }}')
    space.build("cc wide.c -o wide")
    assert "unhandled instruction" in count(space, "sh", "-c", "./wide; true").stderr
    assert not analyzed(space).value("SELECT intact FROM runs")


def test_what_cannot_be_counted_is_refused(space):
    assert "apt install valgrind" in count(space, "/bin/true", env={"PATH": "/nowhere"}, status=125).stderr
    assert "cannot run no-such" in count(space, "no-such", status=127).stderr
    for option in "--heap", "--scrub", "-F99", "-d1", "-ecycles", "-a":
        assert "does not support" in count(space, option, "true", status=125).stderr
    assert not (space / "raw.bin").exists()
    assert not list((space / "tmp").iterdir())


@pytest.mark.plain_build
def test_one_run_a_side_decides(space):
    need("valgrind")
    script = ROOT / "tests/bench/exact_gate.py"
    printed = space.run(
        sys.executable, "-B", script, "--trials=2", "--load=0", env={"SP_BUILD": str(BUILD)}
    ).stdout
    assert re.search(r"2 of 2 pass; ([\d,]+) to \1 instructions", printed)
    assert "2 of 2 fail and name it first" in printed


@pytest.mark.plain_build
def test_the_workflow_is_valid_and_its_steps_fail_a_regression(space):
    need("valgrind", str(ACTIONLINT))
    space.run(ACTIONLINT, WORKFLOW)
    for side, flags in ("base", ""), ("head", "-DPLANTED"):
        (space / side).mkdir()
        shutil.copy(LEDGER, space / side / "benchmark.c")
        (space / side / "Makefile").write_text(f"CFLAGS = -O2 -g {flags}\n")
    text = WORKFLOW.read_text()
    environment = dict(re.findall(r"^  ([A-Z]+): (.*)", text, re.M))
    environment |= {"PATH": f"{BUILD}/bin:{os.environ['PATH']}", "GITHUB_STEP_SUMMARY": "summary"}
    steps = dict(re.findall(r"name: (\w+)\n +run: \|\n(.*?)\n\n", text, re.S))
    space.run("bash", "-ec", textwrap.dedent(steps["Count"]), env=environment)
    space.run("bash", "-ec", textwrap.dedent(steps["Compare"]), env=environment, status=3)
    assert re.search("FAIL.*checksum", (space / "summary").read_text(), re.S)

    report = json.loads(space.analyze("diff", "base.bin", "head.bin", "--format", "json").stdout)
    assert report["check"]["noise"] == "none"
    assert [row["function"] for row in report["functions"] if row["significant"]] == ["checksum"]
