"""spoolprof/record.h. The program checks for itself that it is left as it was."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import BUILD, need, need_perf_events, need_root
from linking import link

pytestmark = pytest.mark.plain_build


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return link(tmp_path_factory, "recorded", "spoolprof-record")


def check_spools(space, backend):
    for spool, functions, threads in [
        ("first.bin", {"in_first", "in_old_thread", "in_new_thread"}, 3),
        ("second.bin", {"in_second"}, 1),
    ]:
        space.analyze(spool)
        database = space.open()
        assert database.column("SELECT backend FROM runs") == [backend]
        assert not database.rows("SELECT * FROM diagnostics WHERE kind = 'cut_input'")
        assert set(database.column("SELECT process FROM processes WHERE pid <> 0")) == {"recorded"}
        stacks = [(stack.split(";"), end) for stack, end in database.user_stacks()]
        for function in functions:
            assert sum(function in stack and end == "complete" for stack, end in stacks) >= 3, function
        others = {"in_first", "in_second", "in_old_thread", "in_new_thread"} - functions
        assert not [stack for stack, _ in stacks if others & set(stack)]
        main = "SELECT stack_id FROM stack_frames WHERE function = 'main'"
        assert not database.rows(
            f"SELECT * FROM stack_frames WHERE function = 'unrecorded' AND stack_id IN ({main})"
        )
        if backend == "signal":
            # The threads' own clocks give this, so the time before the start must be missing.
            assert 95 * threads < database.value("SELECT sum(ms) FROM cpu_samples") < 100 * threads + 150


@pytest.mark.alone
@pytest.mark.parametrize("backend", ["perf", "signal"])
def test_an_ordinary_user_records_every_thread_twice(space, program, backend):
    need_perf_events()
    space.build(f"gcc -O2 $SRC/agent/forbid.c -o forbid; cp {program} {BUILD}/lib/libspoolprof-record.so.1 .")
    space.become_ordinary_user()
    wrapper = ["./forbid"] if backend == "signal" else []
    environment = {"LD_LIBRARY_PATH": ".", "PATH": str(space.sp_rec.parent)}
    result = space.run(*wrapper, "./recorded", env=environment)
    assert result.stdout + result.stderr == ""
    check_spools(space, backend)


@pytest.mark.alone
def test_pid_1_records_itself(space, program):
    need_root()
    need("unshare")
    space.run("unshare", "--pid", "--fork", "--mount-proc", program, "--backend", "signal", "--no-cache")
    check_spools(space, "signal")


@pytest.mark.parametrize(
    "options, message",
    [
        (["--colour"], "--colour"),
        (["sleep", "1"], "no command"),
        (["-o", "-"], "no command, -p or -o -"),
        (["--help"], "did not start to record"),
        (["--backend", "signal", "--off-cpu"], "does not support --off-cpu"),
    ],
)
def test_a_bad_option_is_an_error(space, program, options, message):
    result = space.run(program, *options, status=1)
    assert result.stdout == "" and message in result.stderr and result.stderr.count("\n") == 1
    assert not list(space.path.glob("*.bin"))


@pytest.fixture(scope="module")
def careless(tmp_path_factory):
    return link(tmp_path_factory, "careless", "spoolprof-record")


@pytest.mark.parametrize("backend", ["perf", "signal"])
@pytest.mark.parametrize(
    "ending, output",
    [
        ("pthread_exit", ""),
        ("closefrom", "the recording ended early, when the program closed its descriptor\n"),
    ],
)
def test_a_careless_program_ends_and_keeps_its_files(space, careless, backend, ending, output):
    need_perf_events()
    assert space.run(careless, ending, "--backend", backend, "--no-cache", timeout=30).stdout == output
    space.analyze("raw.bin")
    assert space.open().rows("SELECT backend, intact FROM runs") == [(backend, 1)]


def test_the_child_that_shares_the_memory_is_confined(space, careless):
    need_perf_events()
    need("pgrep")
    with space.start(
        careless, "wait", "--no-cache", stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as program:
        assert program.stdout.readline() == b"started\n"
        keeper = int(space.run("pgrep", "-P", str(program.pid)).stdout)
        statuses = [Path(f"/proc/{pid}/status").read_text() for pid in (program.pid, keeper)]
    filters = [int(re.search(r"Seccomp_filters:\t(\d+)", status)[1]) for status in statuses]
    assert filters[1] == filters[0] + 1 and program.returncode == 0


def test_a_missing_sp_rec_is_an_error(space, program):
    shutil.copy(BUILD / "lib/libspoolprof-record.so.1", space.path)
    result = space.run(program, env={"LD_LIBRARY_PATH": ".", "PATH": "/nowhere"}, status=1)
    assert "cannot find sp-rec" in result.stderr
