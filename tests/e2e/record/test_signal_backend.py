"""Recording through the preloaded agent, where perf events are refused."""

import os
import platform
import re
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest
from harness import Workspace, cannot_run, need, need_root
from recording import recording_process

SIGNAL = ("--backend", "signal")
DONE = "done, 0 signals\n"


@pytest.fixture(scope="module")
def programs():
    with tempfile.TemporaryDirectory(prefix="spoolprof-") as directory:
        os.chmod(directory, 0o755)
        Workspace(Path(directory)).build(
            """gcc -O2 $SRC/agent/behave.c -o behave
            gcc -O2 $SRC/agent/forbid.c -o forbid
            gcc -O2 $SRC/agent/spend.c -o spend
            gcc -O2 -static $SRC/agent/spend.c -o static-spend
            gcc -O2 -Wl,-z,now $SRC/agent/fragile.c -o fragile
            gcc -O2 -static $SRC/agent/fragile.c -o static-fragile
            gcc -O2 -static $SRC/agent/behave.c -o static 2>/dev/null"""
        )
        yield Path(directory)


def profile(space, *command, **options):
    result = space.run(space.sp_rec, *SIGNAL, *command, **options)
    space.analyze("raw.bin")
    return result, space.open()


def cpu_ms(database, stack):
    rows = database.rows("SELECT folded, weight FROM cpu_samples JOIN stacks USING (stack_id)")
    return sum(weight for folded, weight in rows if re.search(stack, folded)) / 1e6


def subjects(database, kind):
    return database.column("SELECT subject FROM diagnostics WHERE kind = ? AND severity = 'warning'", kind)


def total_ms(database, condition="1"):
    query = f"SELECT total(ms) FROM cpu_samples WHERE {condition}"
    return database.value(query)


@pytest.mark.alone
def test_auto_falls_back_under_seccomp_from_a_lone_copy(space, programs):
    space.become_ordinary_user()
    lone = shutil.copy(space.sp_rec, space / "lone-sp-rec")
    result = space.run(programs / "forbid", lone, programs / "behave", "coroutine")
    assert result.stdout == DONE
    assert len([line for line in result.stderr.splitlines() if "perf_event_open" in line]) == 1
    space.analyze("raw.bin")
    database = space.open()
    assert database.value("SELECT backend FROM runs") == "signal"
    assert cpu_ms(database, "main;work") > 30
    assert cpu_ms(database, "work") > 80


@pytest.mark.alone
def test_equal_threads_read_alike_and_match_their_clocks(space, programs):
    result, database = profile(space, programs / "behave", "threads")
    clocks = dict(line.split() for line in result.stdout.splitlines())
    sampled = dict(database.rows("SELECT thread, sum(weight) FROM cpu_samples GROUP BY thread_id"))
    assert sorted(clocks) == ["left", "right"]
    for name, clock in clocks.items():
        assert sampled[name] == pytest.approx(int(clock), rel=0.05)
    assert database.value("SELECT cpu_time_ns FROM runs") == pytest.approx(
        sum(map(int, clocks.values())), rel=0.05
    )
    assert database.column("SELECT DISTINCT unwind FROM cpu_samples WHERE function = 'work'") == ["complete"]
    assert not database.rows("SELECT 1 FROM stack_frames WHERE module LIKE '%spoolprof-agent%'")


@pytest.mark.parametrize(
    "how",
    [
        "close",
        "reset-signals",
        "coroutine",
        "die",
        "tiny-signal-stack",
        "handler-then-stack",
        "stack-then-handler",
    ],
)
def test_sampling_survives(space, programs, how):
    result, database = profile(space, programs / "behave", how, status=137 if how == "die" else 0)
    assert result.stdout == ("" if how == "close" else DONE)
    assert cpu_ms(database, "main;work") > 30
    if how == "coroutine":
        assert cpu_ms(database, "coroutine;work") > 30


def test_libraries_are_named_while_they_load_and_unload_through_runpath(space):
    space.build(
        """mkdir lib
        gcc -O2 -shared -fPIC -DNAME=first $SRC/agent/plugin.c -o lib/first.so
        gcc -O2 -shared -fPIC -DNAME=other $SRC/agent/plugin.c -o lib/other.so
        gcc -O2 $SRC/agent/behave.c -Wl,--enable-new-dtags,-rpath,'$ORIGIN/lib' -o loader"""
    )
    _, database = profile(space, "./loader", "load", "first.so", "other.so")
    leaves = database.column("SELECT function FROM cpu_samples WHERE function LIKE '%loads' ORDER BY time_ns")
    phases = [name for name, previous in zip(leaves, [None, *leaves], strict=False) if name != previous]
    assert phases == ["first_loads", "first_unloads", "other_loads", "other_unloads"]


@pytest.mark.parametrize(
    "launcher",
    [("env", "-i"), ("sh", "-c", '"$0"; :'), ("{}/behave", "spawn"), ("{}/static", "spawn", "/usr/bin/env")],
    ids=["env", "shell", "posix_spawn", "unseen"],
)
def test_children_are_followed_or_reported(space, programs, launcher):
    result, database = profile(space, *(word.format(programs) for word in launcher), programs / "behave")
    assert result.stdout == DONE
    if "static" in launcher[0]:
        assert subjects(database, "unseen_program") == [str(programs / "static")]
    else:
        assert cpu_ms(database, "main;work") > 30
        assert database.column("SELECT DISTINCT process FROM cpu_samples WHERE function = 'work'") == [
            "behave"
        ]
        assert database.value("SELECT count(*) FROM processes WHERE parent_process_id IS NULL") == 1
        assert not subjects(database, "unseen_program")


def test_a_nested_pid_namespace_gets_the_recorders_pids(space, programs):
    need_root()
    _, database = profile(space, "unshare", "--pid", "--fork", "--mount-proc", programs / "behave")
    assert cpu_ms(database, "main;work") > 30
    assert database.value("SELECT min(pid) FROM processes") > 1


@pytest.mark.plain_build
@pytest.mark.parametrize(
    "compiler", ["gcc -fsanitize=address", "gcc -fsanitize=address -static-libasan", "musl-gcc"]
)
def test_other_runtimes_start_and_are_sampled(space, compiler):
    need(compiler.split()[0])
    space.build(f"{compiler} -O1 $SRC/agent/behave.c -o program")
    result, database = profile(space, "-q", "--heap=4096", "env", "ASAN_OPTIONS=detect_leaks=0", "./program")
    assert result.stdout == DONE
    assert cpu_ms(database, "work") > 30


@pytest.mark.plain_build
@pytest.mark.parametrize("launcher", [(), ("env",)], ids=["command", "child"])
def test_a_32_bit_program_starts_in_peace_and_is_reported(space, launcher):
    if platform.machine() != "x86_64":
        pytest.skip("only x86-64 runs 32-bit programs here")
    if not os.path.exists("/lib32/libc.so.6"):
        cannot_run("needs libc6-i386")
    result, database = profile(space, *launcher, "/lib32/libc.so.6")
    assert "GNU C Library" in result.stdout
    assert "32-bit" in result.stderr
    assert "LD_PRELOAD" not in result.stderr
    assert subjects(database, "unseen_program") == ["/lib32/libc.so.6"]


def test_a_static_program_is_reported(space, programs):
    result, database = profile(space, programs / "static")
    assert result.stdout == DONE
    assert "statically linked" in result.stderr
    assert subjects(database, "unseen_program") == [str(programs / "static")]


@pytest.mark.plain_build
def test_a_go_program_is_reported(space):
    need("go")
    gofmt = Path(space.run("go", "env", "GOROOT").stdout.strip()) / "bin" / "gofmt"
    result, database = profile(space, "env", gofmt, input="package  main\n")
    assert result.stdout == "package main\n"
    assert "Go program" in result.stderr
    assert subjects(database, "unseen_program") == [str(gofmt)]


def test_a_setuid_program_is_reported(space, programs):
    need_root()
    shutil.copy(programs / "behave", space / "setuid")
    os.chown(space / "setuid", 65534, 65534)
    os.chmod(space / "setuid", 0o4755)
    if (
        os.statvfs(space.path).f_flag & os.ST_NOSUID
        or "NoNewPrivs:\t1" in Path("/proc/self/status").read_text()
    ):
        pytest.skip("setuid has no effect here")
    result, database = profile(space, "./setuid")
    assert result.stdout == DONE
    assert "setuid or setgid" in result.stderr
    assert subjects(database, "unseen_program") == ["./setuid"]


@pytest.mark.parametrize(
    ("how", "kind"),
    [
        ("take-signals", "signal_taken"),
        ("wait-for-signal", "signal_taken"),
        ("block-by-system-call", "unsampled_process"),
    ],
)
def test_losing_the_signal_is_reported(space, programs, how, kind):
    result, database = profile(space, programs / "behave", how)
    assert result.stdout == DONE
    assert "SIGURG" in result.stderr
    assert subjects(database, kind) == ["behave"]


@pytest.mark.alone
@pytest.mark.parametrize(
    ("how", "cause"),
    [
        ("threads", "short tasks"),
        ("processes", "short tasks"),
        ("vfork", "no timer"),
        ("killed", "no timer"),
        ("blocked", "no timer"),
        ("between-ticks", "between ticks"),
    ],
)
def test_time_without_samples_has_rows_on_its_own_thread(space, programs, how, cause):
    result, database = profile(space, programs / "spend", how)
    steady_ms, used_ms = (int(word) / 1e6 for word in result.stdout.split())
    assert total_ms(database) == pytest.approx(used_ms, rel=0.03)
    assert database.value("SELECT cpu_time_ns / 1e6 FROM runs") == pytest.approx(used_ms, rel=0.03)
    assert steady_ms / 2 < cpu_ms(database, "steady") < steady_ms + 0.05 * used_ms
    missed = f"function = '[unsampled: {cause}]' AND tid > 0"
    if how != "between-ticks":
        missed += " AND tid != (SELECT pid FROM processes WHERE parent_process_id IS NULL)"
    # On a busy machine, finding the tick takes long, and is sampled like any other work.
    assert total_ms(database, missed) > 0.5 * (used_ms - steady_ms - cpu_ms(database, "await_tick"))
    if how == "between-ticks":
        assert subjects(database, "in_step_with_tick") == ["spend"]
    if how == "vfork":
        assert database.value(f"SELECT max(time_ns) - min(time_ns) FROM cpu_samples WHERE {missed}") > 100e6
    if how == "blocked":
        # The thread sleeps for 400 ms between its work and its end.
        work_start = database.value("SELECT min(time_ns) FROM cpu_samples WHERE function = 'steady'")
        assert total_ms(database, f"{missed} AND time_ns < {work_start} - 200e6") > 250


@pytest.mark.alone
def test_each_program_of_a_script_has_its_own_time(space, programs):
    shutil.copy(programs / "static-spend", space / "launcher")
    script = f"{programs}/spend exec {programs}/static-spend; ./launcher child {programs}/behave; :"
    _, database = profile(space, "sh", "-c", script)
    totals = dict(database.rows("SELECT process, total(ms) FROM cpu_samples GROUP BY process"))
    assert totals["spend"] == pytest.approx(210, abs=20)
    assert totals["static-spend"] == pytest.approx(110, abs=20)
    assert totals["launcher"] == pytest.approx(110, abs=20)
    assert totals["behave"] == pytest.approx(70, abs=20)
    assert totals.get("sh", 0) < 15


def test_a_sample_has_the_name_of_its_moment(space, programs):
    _, database = profile(space, programs / "spend", "rename")
    assert database.rows(
        """SELECT DISTINCT function, thread FROM cpu_samples WHERE function IN ('main', 'steady')
           ORDER BY function"""
    ) == [("main", "first"), ("steady", "second")]


@pytest.mark.parametrize("how", ["coroutine", "signal-stack", "lock", "limit-and-fill", "fill"])
def test_a_program_with_little_room_runs_and_is_sampled(space, programs, how):
    space.become_ordinary_user()
    limit = ("prlimit", f"--as={300 << 20}") if how == "fill" else ()
    space.run(*limit, programs / "fragile", how)
    _, database = profile(space, "--heap=1", *limit, programs / "fragile", how)
    assert cpu_ms(database, "work") > 0
    assert database.value("SELECT count(*) FROM allocations WHERE size = 6") > 0


@pytest.mark.parametrize("limit", ["unlimited", 300 << 20])
def test_a_handler_has_the_stack_that_it_would_have_alone(space, programs, limit):
    command = ("prlimit", f"--as={limit}", programs / "fragile", "deep-handler")
    space.run(*command)
    _, database = profile(space, *command)
    assert cpu_ms(database, "use_much_stack;work") > 0


def test_the_heap_of_a_tiny_coroutine_is_recorded(space, programs):
    space.run(programs / "fragile", "tiny-coroutine")
    _, database = profile(space, "--heap=1", programs / "fragile", "tiny-coroutine")
    assert database.rows(
        """SELECT function, count(freed_ns) FROM allocations JOIN samples USING (sample_id)
           WHERE size IN (777, 778) GROUP BY function"""
    ) == [("allocate_in_coroutine", 1200)]


def test_signal_stacks_leave_a_limited_program_the_room_for_its_threads(space, programs):
    command = ("prlimit", f"--as={32 << 20}", programs / "fragile", "many-threads")
    space.run(*command)
    _, database = profile(space, *command)
    assert cpu_ms(database, "work") > 0
    assert subjects(database, "no_timer") == ["fragile"]


@pytest.mark.parametrize(
    ("how", "is_sampled"),
    [
        ("sandbox extras", True),
        ("sandbox timers", False),
        ("sandbox agent", False),
        ("strict", False),
        ("only-exit", False),
    ],
)
def test_a_program_that_sandboxes_itself_is_left_alone(space, programs, how, is_sampled):
    command = (programs / "fragile", *how.split(), programs / "fragile")
    space.run(*command)
    _, database = profile(space, "--heap=1", *command)
    assert total_ms(database) == pytest.approx(database.value("SELECT cpu_time_ns / 1e6 FROM runs"), rel=0.1)
    if is_sampled:
        assert not subjects(database, "sandboxed")
        assert (
            database.value("SELECT count(DISTINCT thread_id) FROM cpu_samples WHERE function = 'work'") == 5
        )
    elif how != "strict" or "Seccomp:\t0" in Path("/proc/self/status").read_text():
        assert "fragile" in subjects(database, "sandboxed")


def test_samples_and_exit_need_few_calls(space, programs):
    _, database = profile(space, "--heap", programs / "fragile", "unseen-filter")
    assert cpu_ms(database, "work") > 0
    assert database.value("SELECT count(freed_ns) FROM allocations WHERE size = 64 << 20") == 1


def test_the_agent_stays_out_under_a_filter_that_it_has_not_seen(space, programs):
    _, database = profile(space, programs / "static-fragile", "sandbox", "agent", programs / "fragile")
    assert subjects(database, "unseen_program") == [str(programs / "static-fragile")]


def test_the_agents_directory_is_locked_against_cleaners(space):
    script = 'flock --nonblock --conflict-exit-code 9 "${LD_PRELOAD%%/spoolprof-agent-*}" true'
    space.run(space.sp_rec, *SIGNAL, "sh", "-c", script, status=9)


def test_the_agent_loads_where_every_temporary_directory_is_noexec(space, programs):
    need_root()
    shutil.copy(programs / "behave", space / "behave")
    shutil.copy(space.sp_rec, space / "sp-rec")
    script = """for d in /tmp /var/tmp /dev/shm; do mount -t tmpfs -o noexec none $d; done
        ./sp-rec --backend signal --heap=1 --embed ./behave"""
    assert space.run("unshare", "--mount", "sh", "-ec", script).stdout == DONE
    space.analyze("raw.bin")
    assert cpu_ms(space.open(), "main;work") > 30
    assert {unwind for _, unwind in space.open().user_stacks("heap")} == {"complete"}


@pytest.mark.parametrize(
    ("options", "blow"),
    [(("--heap=1",), signal.SIGKILL), (("--heap=64",), signal.SIGSTOP)],
    ids=["killed", "stopped"],
)
def test_the_program_runs_on_without_sp_rec(space, programs, options, blow):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with space.start(
        space.sp_rec, "-q", *SIGNAL, *options, programs / "behave", "outlast", "50", **pipes
    ) as recorder:
        assert recorder.stdout.readline() == "waiting\n"
        victim = recorder.pid if blow == signal.SIGKILL else recording_process(recorder)
        try:
            os.kill(victim, blow)
            print(file=recorder.stdin, flush=True)
            assert recorder.stdout.readline() == "survived\n"
        finally:
            if blow == signal.SIGSTOP:
                os.kill(victim, signal.SIGCONT)
        _, errors = recorder.communicate(timeout=60)
    if blow == signal.SIGKILL:
        # The recording process may see its parent go, and warn, just before it is killed too.
        assert re.fullmatch(r"(sp-rec: behave: it was still running when the recording ended.*\n)?", errors)
    else:
        space.analyze("raw.bin")
        assert space.open().value("SELECT lost_samples FROM runs") > 10000


def test_stress_gives_the_same_output_every_time(space):
    """SP_STRESS_RUNS=100 gives the full count."""
    space.build(
        """g++ -O1 $SRC/agent/stress.cpp -o stress
        echo 'int nothing;' | gcc -shared -fPIC -xc - -o library.so"""
    )
    command = ("./stress", "./library.so", "100")
    expected = space.run(*command).stdout
    for run in range(int(os.environ.get("SP_STRESS_RUNS", "3"))):
        heap = [(), ("--heap",), ("--heap=20000",)][run % 3]
        assert space.run(space.sp_rec, *SIGNAL, *heap, *command, timeout=60).stdout == expected


def test_advice_after_a_fall_back_says_what_would_permit_perf_events(space, programs):
    result = space.run(programs / "forbid", space.sp_rec, programs / "static")
    (advice,) = [line for line in result.stderr.splitlines() if "statically linked" in line]
    assert "perf events, which were refused (" in advice
    assert "--backend perf" not in advice


@pytest.mark.alone
def test_a_static_command_has_all_its_time(space, programs):
    result, database = profile(space, programs / "static-spend")
    used_ms = int(result.stdout.split()[1]) / 1e6
    assert total_ms(database, "process = 'static-spend'") == pytest.approx(used_ms, abs=5)
