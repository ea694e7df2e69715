"""An analysis that fails or is killed at any point says why, leaks nothing, and changes nothing."""

import os
import random
import signal
import sqlite3
import subprocess

import pytest
from harness import need, need_root

# Of the allocations, a seeded choice; SP_ALL_FAULTS=1 takes every one.
ALLOCATIONS_TRIED = 10**9 if os.environ.get("SP_ALL_FAULTS") else 120
MODES = {"replace": ["--db", "out/prof.sqlite"], "append": ["--db", "out/prof.sqlite", "--append"]}


class Trial:
    def __init__(self, space, options):
        self.space, self.options = space, options
        space.build(
            "gcc -O2 -g -static -nostdlib $SRC/tiny.c -o tiny && mkdir -p out\n"
            "gcc -O2 -shared -fPIC $SRC/fault_injector.c -o injector.so"
        )
        for name in ("first.bin", "second.bin"):
            space.record("--embed", "-F", "299", "-o", name, "./tiny")
        (space / "tiny").unlink()
        space.analyze("first.bin", "--db", "out/prof.sqlite")
        self.database = space / "out/prof.sqlite"
        self.journal = space / "out/prof.sqlite-journal"
        self.earlier = self.database.read_bytes()
        assert self.run().returncode == 0
        self.allocations, self.writes, self.live_blocks = self.report()
        self.right = self.content()
        assert any("'inlined'" in line for line in self.right)

    def run(self, **settings):
        self.journal.unlink(missing_ok=True)
        self.database.write_bytes(self.earlier)
        env = {"LD_PRELOAD": str(self.space / "injector.so"), "REPORT": "report"}
        env |= {name: str(value) for name, value in settings.items()}
        return self.space.analyze("second.bin", *self.options, env=env, timeout=60, status=None)

    def report(self):
        return map(int, (self.space / "report").read_text().split())

    def content(self):
        connection = sqlite3.connect(self.database)
        lines = list(connection.iterdump())
        connection.close()
        return lines

    def check(self, words, **settings):
        result = self.run(**settings)
        if result.returncode == 0:
            assert self.content() == self.right, settings
        else:
            assert result.returncode == 1 and words in result.stderr, (settings, result)
            assert self.database.read_bytes() == self.earlier, settings
        assert list(self.report())[2] <= self.live_blocks, (settings, result.stderr)
        assert not list(self.database.parent.glob(".*")), settings
        return result.returncode


@pytest.fixture(params=[(mode, jobs) for mode in MODES for jobs in ("1", "3")], ids="-".join)
def trial(space, request):
    mode, jobs = request.param
    return Trial(space, [*MODES[mode], "--jobs", jobs, "--json", "out/prof.json"])


@pytest.mark.plain_build
def test_each_allocation_may_fail(trial):
    numbers = random.Random(1).sample(
        range(1, trial.allocations + 1), min(ALLOCATIONS_TRIED, trial.allocations)
    )
    assert sum(trial.check("memory", FAIL_ALLOCATION=number) for number in numbers) > len(numbers) / 2


@pytest.mark.plain_build
def test_each_write_may_fail(trial):
    assert (
        sum(trial.check("No space left", FAIL_WRITE=n) for n in range(1, trial.writes + 1)) > trial.writes / 2
    )


@pytest.mark.plain_build
@pytest.mark.parametrize("fatal", [signal.SIGINT, signal.SIGKILL])
def test_a_signal_at_any_write_leaves_the_earlier_database(trial, fatal):
    for number in range(1, trial.writes + 1):
        assert trial.run(FAIL_WRITE=number, SIGNAL=int(fatal)).returncode == -fatal
        if fatal == signal.SIGKILL:
            assert "first.bin" in trial.space.analyze("info", trial.database, "--format", "json").stdout
        else:
            assert not list(trial.database.parent.glob(".*"))
        # Once the commit has begun, SIGINT waits for its end.
        if trial.database.read_bytes() != trial.earlier:
            assert fatal == signal.SIGINT and "--append" in trial.options and number > trial.writes / 2
            assert trial.content() == trial.right
    assert trial.check("") == 0


@pytest.mark.plain_build
def test_each_write_may_fail_while_the_database_is_open_elsewhere(space):
    (space / "out").mkdir()
    with open(space / "out/prof.sqlite", "w"):
        trial = Trial(space, [*MODES["replace"], "--jobs", "1"])
        numbers = range(trial.writes, 0, -3)
        assert sum(trial.check("No space left", FAIL_WRITE=n) for n in numbers) > len(numbers) / 2
        assert trial.check("") == 0 and not trial.journal.exists()


def test_a_full_disk_leaves_the_earlier_database(space):
    need_root()
    need("unshare")
    space.build("gcc -O2 -g -static -nostdlib $SRC/tiny.c -o tiny && mkdir small")
    space.profile("./tiny")
    space.record("-o", "more.bin", "./tiny")
    script = f"""mount -t tmpfs -o size={(space / "prof.sqlite").stat().st_size + 65536} none small
        cp prof.sqlite small
        for mode in --append --force; do "$0" more.bin --db small/prof.sqlite $mode -q; echo $?; done
        cmp prof.sqlite small/prof.sqlite && ls -A small"""
    result = space.run("unshare", "-m", "sh", "-c", script, space.sp_analyze)
    assert result.stdout.split() == ["1", "1", "prof.sqlite"]
    assert result.stderr.count("No space left on device") == 2


def test_analyses_at_once_each_add_their_run(space):
    space.build("gcc -O2 -g -static -nostdlib $SRC/tiny.c -o tiny")
    names = [f"{number}.bin" for number in range(6)]
    for name in names:
        space.record("-o", name, "./tiny")
    analyses = [space.start(space.sp_analyze, name, "--append", stdout=subprocess.DEVNULL) for name in names]
    assert [analysis.wait() for analysis in analyses] == [0] * len(names)
    database = space.open()
    assert sorted(database.column("SELECT source FROM runs")) == names
    assert database.value("PRAGMA integrity_check") == "ok"
    assert database.value("SELECT sum(self) FROM function_totals") == database.value(
        "SELECT sum(weight) FROM samples"
    )
