"""--python, on each version of CPython that it knows."""

import itertools
import json
import os
import re
import shutil
import signal
import tempfile
import time
from pathlib import Path

import pytest
from harness import BUILD, PROGRAMS, ROOT, Workspace, cannot_run, need, need_root
from recording import attached, await_ready, exit_status, install, records, running, stalled

TOOLS = Path(os.environ.get("SP_TOOLS", BUILD / "tools"))
PREFIXES = {"3.11": Path("/usr"), "3.12": TOOLS / "python3.12", "3.13": TOOLS, "3.14": TOOLS / "python3.14"}
SOURCES = PROGRAMS / "python"
MISSING = "[Python frames missing]"
TORN_OR_MISSED = "3", "4"
# The sanitizers see the same code of ours with any version.
VERSIONS = ["3.11", *(pytest.param(v, marks=pytest.mark.plain_build) for v in ("3.12", "3.13", "3.14"))]


def interpreter(version):
    path = (PREFIXES[version] / "bin" / f"python{version}").resolve()
    if not path.exists():
        cannot_run(f"needs Python {version}")
    return path


def prepare(space):
    for source in SOURCES.glob("*.py"):
        shutil.copy(source, space.path)
    space.environment["OPENBLAS_NUM_THREADS"] = "1"


def line_of(name, mark):
    lines = (SOURCES / name).read_text().splitlines()
    (number,) = (n for n, line in enumerate(lines, 1) if line.endswith(f"# mark: {mark}"))
    return number


def stacks(database, event="cpu", kinds=("python",)):
    """(functions of those kinds from the root, weight) for each sample."""
    frames = {}
    for stack_id, function, kind in database.rows(
        "SELECT stack_id, function, kind FROM stack_frames ORDER BY stack_id, depth DESC"
    ):
        if kind in kinds or function == MISSING:
            frames.setdefault(stack_id, []).append(function)
    samples = database.rows("SELECT stack_id, weight FROM samples WHERE event = ? ORDER BY time_ns", event)
    return [(frames.get(stack_id, []), weight) for stack_id, weight in samples]


def weight_of(database, function, event="cpu"):
    return sum(weight for stack, weight in stacks(database, event) if function in stack)


def paths_to(database, function, kinds=("python",)):
    """The distinct ways from the root to the function, joined by semicolons."""
    found = (stack for stack, _ in stacks(database, kinds=kinds) if function in stack)
    return {";".join(stack[: stack.index(function) + 1]) for stack in found}


@pytest.fixture(scope="module", params=VERSIONS)
def python(request):
    return interpreter(request.param)


@pytest.fixture(scope="module")
def shapes(python):
    with tempfile.TemporaryDirectory(prefix="spoolprof-") as directory:
        space = Workspace(Path(directory).resolve())
        prepare(space)
        space.database = space.profile("--python", python, "shapes.py")
        yield space


@pytest.mark.plain_build
@pytest.mark.parametrize("version", PREFIXES)
def test_offsets_are_those_of_the_headers(space, version):
    need("gcc")
    interpreter(version)
    headers = PREFIXES[version] / "include" / f"python{version}"
    space.build(f"gcc -w -I{ROOT} -I{headers} -x c $SRC/python/layout.c.in -o layout")
    rows = [line.split() for line in space.run("./layout").stdout.splitlines()]
    assert len(rows) > 30
    assert [row for row in rows if row[1] != row[2]] == []


@pytest.mark.plain_build
def test_lines_are_those_that_python_gives(space, python):
    need("gcc")
    sources = f"$SRC/python/check_lines.c {ROOT}/analyze/symbolize/python_code.c"
    space.build(f"gcc -O1 -I{ROOT} -ffunction-sections -Wl,--gc-sections {sources} -o check")
    total, wrong = space.run("./check", input=space.run(python, SOURCES / "lines.py").stdout).stdout.split()
    assert int(total) > 10000 and int(wrong) == 0


@pytest.fixture(scope="module")
def stepper(tmp_path_factory):
    need("gcc")
    space = Workspace(tmp_path_factory.mktemp("stepper"))
    sources = f"{ROOT}/recorder/agent/python_walk.c {ROOT}/analyze/symbolize/python_code.c"
    flags = f"-O1 -D_GNU_SOURCE -I{ROOT} -ffunction-sections -Wl,--gc-sections"
    space.build(f"gcc {flags} $SRC/python/single_step.c {sources} -o step")
    return space


@pytest.mark.plain_build
@pytest.mark.parametrize("warm_up", ["0", "200"], ids=["cold", "specialized"])
def test_at_every_instruction_a_walk_is_right_or_torn(stepper, python, warm_up):
    source = (SOURCES / "stepped.py").read_text().splitlines()
    *walks, counts = stepper.run("./step", python, "-S", SOURCES / "stepped.py", warm_up).stdout.splitlines()
    steps, torn = map(int, counts.split())
    assert steps > 3000 and torn < 0.05 * steps
    wrong = set()
    for outcome, *frames in map(str.split, walks):
        places = [frame.split(":") for frame in frames]
        calls = [(callee, source[int(line) - 1]) for (callee, _), (_, line) in itertools.pairwise(places)]
        is_possible = all(re.search(rf"\b{callee.split('.')[0]}\b", text) for callee, text in calls)
        if outcome not in TORN_OR_MISSED and not (is_possible and frames and "<module>:" in frames[-1]):
            wrong.add(" ".join(frames))
    assert wrong == set()


@pytest.mark.alone
def test_splits_of_three_to_one(space, python):
    prepare(space)
    database = space.profile("--python", python, "split.py")
    for large, small in [("three", "one"), ("quiet_three", "calling_one")]:
        most, least = weight_of(database, large), weight_of(database, small)
        assert most / (most + least) == pytest.approx(0.75, abs=0.05), (large, most, least)
    assert re.search(r"\bspin\b", space.analyze("top", "prof.sqlite", "--limit", "1").stdout)


def chain_of(letter):
    chain = ["<module>", "main"]
    for level in range(41):
        chain += [f"{letter}{level}", f"{letter}{level}g"] if level % 7 == 6 else [f"{letter}{level}"]
    return chain


def assert_only_possible_stacks(database, least):
    deep = [stack for stack, _ in stacks(database) if any(re.match(r"[ab]\d", name) for name in stack)]
    deep = [stack for stack in deep if "make_chain" not in stack]
    assert len(deep) >= least
    assert [s for s in deep if s != chain_of("a")[: len(s)] and s != chain_of("b")[: len(s)]] == []
    assert all(stack == [MISSING] for stack, _ in stacks(database) if MISSING in stack)


def test_no_stack_is_impossible(space, python):
    prepare(space)
    database = space.profile("--python", python, "alternate.py", "1.5")
    assert_only_possible_stacks(database, 100)
    assert weight_of(database, MISSING) < 0.1 * weight_of(database, "main")


def test_generators_and_coroutines_are_in_order(shapes):
    assert paths_to(shapes.database, "inner_generator") == {
        "<module>;consume;outer_generator;inner_generator"
    }
    (path,) = paths_to(shapes.database, "inner_coroutine")
    assert re.fullmatch(r"<module>;run;Runner.run;.*;Handle._run;outer_coroutine;inner_coroutine", path)


def test_c_that_calls_back_lies_between(shapes):
    (path,) = paths_to(shapes.database, "compare", kinds=("python", "user"))
    assert re.search(r";<module>;sort_in_c;.*ffi_call.*qsort.*;compare$", path)


def test_numpy_is_under_the_line_that_called_it(shapes):
    lines = dict(
        shapes.database.rows(
            "SELECT caller.line, count(*) FROM samples s JOIN stack_frames leaf USING (stack_id)"
            " JOIN stack_frames caller USING (stack_id) WHERE leaf.depth = 0"
            " AND leaf.module LIKE '_multiarray_umath%' AND caller.function = 'sort_with_numpy'"
            " AND caller.file = ? GROUP BY 1",
            str(shapes / "shapes.py"),
        )
    )
    assert list(lines) == [line_of("shapes.py", "numpy")]


def test_threads_forks_and_new_programs(shapes):
    assert paths_to(shapes.database, "in_thread") == {
        "Thread._bootstrap;Thread._bootstrap_inner;Thread.run;in_thread"
    }
    assert paths_to(shapes.database, "in_fork") == {"<module>;in_fork"}
    assert ["<module>", "<lambda>", "spin"] in [stack for stack, _ in stacks(shapes.database)]


def test_names_are_qualified_and_may_be_any_text(shapes):
    assert paths_to(shapes.database, "Größe.测量") == {"<module>;Größe.__init__;Größe.测量"}


def test_code_at_a_reused_address_has_its_own_name(shapes):
    made = [
        stack[2] for stack, _ in stacks(shapes.database) if stack[1:2] + stack[3:] == ["generate", "spin"]
    ]
    assert made == sorted(made)
    assert len(set(made)) >= 12


def test_deep_recursion_keeps_every_python_frame(shapes):
    for function, depth in [("recurse", 801), ("recurse_through_c", 101)]:
        found = [s for s, _ in stacks(shapes.database) if function in s and s[-1] == "spin"]
        assert found
        assert all(stack == ["<module>", *[function] * depth, "spin"] for stack in found)


def test_the_interpreter_is_hidden_unless_it_is_asked_for(shapes):
    query = (
        "SELECT count(*) FROM stack_frames WHERE module LIKE 'python3%'"
        " AND stack_id IN (SELECT stack_id FROM stack_frames WHERE kind = 'python')"
    )
    assert shapes.database.value(query) == 0
    shapes.analyze("raw.bin", "--interpreter-frames", "--db", "all.sqlite")
    whole = shapes.open("all.sqlite")
    assert whole.value(query) > 0
    assert stacks(whole) == stacks(shapes.database)
    assert "give the spool" in shapes.analyze("top", "prof.sqlite", "--interpreter-frames", status=2).stderr
    callers = whole.column(
        "SELECT DISTINCT caller.module FROM stack_frames f JOIN stack_frames caller USING (stack_id)"
        " WHERE f.function = 'outer_generator' AND caller.depth = f.depth + 1"
    )
    assert len(callers) == 1 and callers[0].startswith("python3")


def test_annotate_shows_python_lines(shapes):
    text = shapes.analyze("annotate", "prof.sqlite", "inner_generator").stdout
    assert re.search(rf"%.*\b{line_of('shapes.py', 'generator')}\b.*yield spin\(TIME\)", text)


@pytest.mark.plain_build
def test_a_subinterpreter_is_under_its_caller(space):
    prepare(space)
    inner = "import sys; sys.path.append('.'); import spin; spin.spin(0.15)"
    script = f"import _interpreters as i\ndef outer(): i.exec(i.create(), {inner!r})\nouter()"
    database = space.profile("--python", interpreter("3.14"), "-c", script)
    assert paths_to(database, "spin") == {"<module>;outer;<module>;spin"}


@pytest.mark.plain_build
def test_perf_stubs_do_not_repeat_the_functions(space):
    prepare(space)
    script = "import os, spin; spin.spin(0.15); print(os.getpid())"
    pid = space.record("--python", interpreter("3.12"), "-X", "perf", "-c", script).stdout.strip()
    Path(f"/tmp/perf-{pid}.map").unlink()
    for options, has_stubs in [((), False), (("--interpreter-frames",), True)]:
        space.analyze("raw.bin", "--force", *options)
        assert paths_to(space.open(), "spin") == {"<module>;spin"}
        found = [stack for stack, _ in stacks(space.open(), kinds=("python", "jit")) if "spin" in stack]
        assert any(name.startswith("py::") for stack in found for name in stack) == has_stubs


def test_an_ordinary_user_in_a_virtual_environment(space):
    prepare(space)
    space.run(interpreter("3.11"), "-m", "venv", "--copies", "--without-pip", "env")
    space.become_ordinary_user()
    database = space.profile("--python", "env/bin/python", "-c", "import spin; spin.spin(0.2)")
    assert paths_to(database, "spin") == {"<module>;spin"}
    assert not database.column("SELECT kind FROM diagnostics WHERE kind LIKE '%python%'")


def test_a_shared_interpreter_that_comes_by_dlopen(space):
    prepare(space)
    script = "import sys; sys.path.append('.'); import spin; spin.spin(0.2)"
    host = install(space, "python/embed.c")
    database = space.profile("--python", host, "libpython3.11.so.1.0", script)
    (path,) = paths_to(database, "spin", kinds=("python", "user"))
    assert path.endswith(";main;<module>;spin")


@pytest.mark.parametrize("flags", [(), ("-DVERSION=0x030e00f0", "-DFREE_THREADED=1")])
def test_an_unknown_version_gets_native_frames_and_a_message(space, flags):
    said = space.record(
        "--python", install(space, "python/impostor.c", "-rdynamic", f"-I{ROOT}", *flags)
    ).stderr
    assert "does not know this version of Python" in said
    space.analyze("raw.bin")
    assert paths_to(space.open(), "main", kinds=("user",))
    assert space.open().value("SELECT severity FROM diagnostics WHERE kind = 'no_python_frames'") == "warning"


def test_a_wild_pointer_does_not_crash_the_program(space):
    program = install(space, "python/impostor.c", "-rdynamic", f"-I{ROOT}", "-DVERSION=0x030c00f0")
    database = space.profile("--python", (space / program).rename(space / "python3"))
    assert "broken" in {unwind for stack, unwind in database.user_stacks() if MISSING in stack}
    assert not database.column("SELECT function FROM stack_frames WHERE kind = 'python'")


def test_without_the_option_a_profile_of_cpython_names_it(space):
    prepare(space)
    space.record(interpreter("3.11"), "-c", "import spin; spin.spin(0.15)")
    assert "sp-rec --python" in space.analyze("raw.bin").stderr
    assert "sp-rec --python" in space.analyze("top", "prof.sqlite").stderr
    assert space.open().value("SELECT severity FROM diagnostics WHERE kind = 'python'") == "info"


def test_scrubbed_segments_stand_alone(space):
    prepare(space)
    script = "import spin; secret = 'swordfish'; spin.spin(0.9)"
    (space / "job.py").write_text(script)
    space.record("--python", "--scrub", "--no-cache", "--rotate", "0.2", interpreter("3.11"), "job.py")
    segments = sorted(space.path.glob("raw.bin.0*"))
    assert len(segments) >= 3
    named = 0
    for segment in segments[1:]:
        space.analyze(segment.name, "--force")
        functions = space.open().column("SELECT DISTINCT function FROM stack_frames WHERE kind = 'python'")
        assert "[unknown Python function]" not in functions
        named += "spin" in functions
        dump = json.dumps(records(space, spool=segment.name, stack_bytes=True))
        assert "swordfish" not in dump and b"swordfish".hex() not in dump
    assert named >= 2

    query = "SELECT time_ns, function, file, line FROM samples ORDER BY 1, 2"
    space.analyze(*(segment.name for segment in segments), "--db", "whole.sqlite")
    for segment in segments:
        space.analyze(segment.name, "--db", "parts.sqlite", "--append")
    assert space.open("parts.sqlite").rows(query) == space.open("whole.sqlite").rows(query)


def test_the_database_is_the_same_for_any_number_of_jobs(shapes):
    for jobs in "1", "3":
        shapes.analyze("raw.bin", "--jobs", jobs, "--db", f"{jobs}.sqlite")
    assert (shapes / "1.sqlite").read_bytes() == (shapes / "3.sqlite").read_bytes()


def test_allocations_get_python_frames(space):
    prepare(space)
    database = space.profile("--python", "--heap", interpreter("3.11"), "waits.py")
    largest = database.rows(
        "SELECT f.function, f.line FROM stack_frames f WHERE kind = 'python' AND stack_id ="
        " (SELECT stack_id FROM samples WHERE event = 'heap' ORDER BY weight DESC LIMIT 1) ORDER BY depth"
    )
    assert largest[0] == ("allocate", line_of("waits.py", "allocation"))


def assert_waits_are_told_apart(database):
    """A wait that ends before the recorder gets a CPU has no frames, but none has wrong ones."""
    for function, count, least_ms in [("long_nap", 5, 90), ("short_nap", 5, 30), ("child_nap", 1, 200)]:
        waits = [w for stack, w in stacks(database, "off-cpu") if stack == ["<module>", function]]
        assert 1 <= sum(weight >= 0.9 * least_ms * 1e6 for weight in waits) <= count, (function, waits)
    assert weight_of(database, "take", "off-cpu") > 400e6
    lines = database.column("SELECT DISTINCT line FROM stack_frames WHERE function = 'long_nap'")
    assert line_of("waits.py", "long") in lines


def test_waits_get_python_frames(space, python):
    need_root()
    prepare(space)
    database = space.profile("--python", "--off-cpu", python, "waits.py")
    assert_waits_are_told_apart(database)
    assert database.value("SELECT count(*) FROM processes") == 2
    assert database.value("SELECT count(*) FROM threads WHERE tid") == 3


def test_an_ordinary_users_waits_get_python_frames(space):
    prepare(space)
    space.become_ordinary_user()
    assert_waits_are_told_apart(space.profile("--python", "--off-cpu", interpreter("3.11"), "waits.py"))


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="threads are paused only on x86-64")
class TestAttaching:
    def test_no_stack_is_impossible(self, space, python):
        prepare(space)
        with running(space, python, "alternate.py", "60") as process:
            await_ready(process)
            space.record("--python", "-F", "1500", "-d", "0.7", "-p", str(process.pid))
        space.analyze("raw.bin")
        assert_only_possible_stacks(space.open(), 10)

    def test_the_program_gets_no_eintr(self, space):
        prepare(space)
        with running(space, interpreter("3.11"), "serve.py") as process:
            await_ready(process)
            space.record("--python", "--off-cpu", "-F", "4000", "-d", "1", "-p", str(process.pid))
            process.stdin.close()
            assert process.stdout.read() == b"0\n"
            assert exit_status(process) == 0
        space.analyze("raw.bin")
        assert paths_to(space.open(), "work") == {"<module>;serve;work"}
        assert weight_of(space.open(), "await_end", "off-cpu") > 0.5e9

    @pytest.mark.plain_build
    def test_a_late_pause_does_not_charge_a_sleep(self, space):
        """The recorder is held up, and then finds the program woken but without a CPU."""
        prepare(space)
        space.become_ordinary_user()
        pinned = "taskset", "-c", str(min(os.sched_getaffinity(0)))
        with (
            running(space, *pinned, "sh", "-c", "while :; do :; done"),
            running(space, *pinned, "chrt", "--batch", "0", interpreter("3.11"), "naps.py") as process,
        ):
            await_ready(process)
            with attached(space, "--python", "-F", "4000", "-p", str(process.pid)) as recording:
                for _ in range(30):
                    with stalled(recording):
                        time.sleep(0.01)
                    time.sleep(0.005)
                recording.send_signal(signal.SIGINT)
                assert exit_status(recording) == 0
        space.analyze("raw.bin")
        nap, work, missing = (weight_of(space.open(), name) for name in ("nap", "work", MISSING))
        assert nap < 0.1 * (work + missing)

    def test_an_ordinary_user_is_told_of_the_pauses(self, space):
        prepare(space)
        space.become_ordinary_user()
        with running(space, interpreter("3.11"), "alternate.py", "60") as process:
            await_ready(process)
            said = space.record("--python", "-F", "999", "-d", "0.5", "-p", str(process.pid)).stderr
        assert "pauses" in said
        space.analyze("raw.bin")
        if "permission to trace" not in said:
            assert_only_possible_stacks(space.open(), 5)


@pytest.mark.parametrize("options", [["-a"], ["-e", "page-faults", "true"]])
def test_what_python_does_not_go_with_is_refused(space, options):
    assert "--python works" in space.run(space.sp_rec, "--python", *options, status=125).stderr
