"""Stacks that are deeper than their copies, and what a profile says when many stacks are cut."""

import json
import platform
import re
import shutil
import subprocess

import pytest
import spool_format as spool
from harness import Workspace, need_perf_events

ROWS = "SELECT sample_id, unwind, guessed, stack_id, folded FROM samples JOIN stacks USING (stack_id)"
COPY_FULL, HAS_FAR_STACK, IS_GOROUTINE = 4, 32, 128
CODE, SP = 0x400000, 0x7FFC0000


@pytest.fixture(scope="module")
def deep(tmp_path_factory):
    need_perf_events()
    space = Workspace(tmp_path_factory.mktemp("deep"))
    space.build("gcc -O2 -DDEPTH=100 -DFRAME=2048 $SRC/stacks/main.c $SRC/stacks/deep.c -o prog")
    space.record("sh", "-c", "./prog; ./prog; ./prog")
    space.analyze("raw.bin", "--jobs", "1")
    return space


def test_any_number_of_jobs_and_a_growing_file_give_the_same_rows(deep):
    expected = deep.open().rows(ROWS)
    assert sum(guessed for _, _, guessed, _, _ in expected) > len(expected) / 2
    deep.analyze("raw.bin", "--jobs", "4", "--db", "jobs.sqlite")
    assert deep.open("jobs.sqlite").rows(ROWS) == expected
    deep.analyze("raw.bin", "--follow", "--db", "followed.sqlite")
    assert deep.open("followed.sqlite").rows(ROWS) == expected

    data = (deep / "raw.bin").read_bytes()
    for size in (data.rindex(spool.MARKER) + 70, len(data)):
        (deep / "growing.bin").write_bytes(data[:size])
        deep.analyze("growing.bin", "--append", "--db", "appended.sqlite")
    assert deep.open("appended.sqlite").rows(ROWS) == expected


def test_a_far_stack_holds_nothing_but_addresses(deep):
    lines = deep.analyze("dump", "--stack-bytes", "raw.bin").stdout.splitlines()
    records = [json.loads(line) for line in lines]
    starts = [(int(record["start"], 16), record["size"]) for record in records if record["type"] == "map"]
    words = {tuple(pair) for record in records for pair in record.get("far_stack", [])}
    assert len(words) >= 60
    for address, value in ((int(address, 16), int(value, 16)) for address, value in words):
        assert 0 < value - address <= 8 << 20 or any(0 < value - start <= size for start, size in starts)


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    """A file, its build ID, and the offset of a function's first instruction."""
    space = Workspace(tmp_path_factory.mktemp("program"))
    space.build("gcc -O2 -pie -Wl,--build-id $SRC/stacks/main.c $SRC/stacks/untouched.c -o prog")
    text = subprocess.check_output(["readelf", "-nsW", space / "prog"], text=True)
    build_id = bytes.fromhex(re.search(r"Build ID: (\w+)", text)[1])
    return str(space / "prog"), build_id, int(re.search(r": (\w+) .* outer$", text, re.M)[1], 16)


def running(program, run_flags=0):
    path, build_id, _ = program
    writer = spool.Writer()
    writer.add(spool.RUN, 0, 0, 0, "prog", "host", "6.1", "perf", "", 65528, run_flags)
    writer.event(0, "cpu")
    writer.add(spool.EXEC, 0, 10, 10, "prog")
    writer.add(spool.MAP, 0, 10, 10, CODE, 0x4000, 0, path, build_id, 0, 0, 0, 0)
    writer.flush()
    return writer


def analyze(space, writer):
    (space / "raw.bin").write_bytes(writer.finish(1000))
    space.analyze("raw.bin")
    return space.open()


@pytest.mark.parametrize("is_on", [False, True])
def test_numa_balancing_is_named_where_it_was_on(space, program, is_on):
    writer = running(program, run_flags=2 * is_on)
    writer.sample(1, 10, 10, CODE + program[2])
    advice = analyze(space, writer).value("SELECT advice FROM diagnostics WHERE subject = 'untouched page'")
    assert ("numa_balancing" in advice) == is_on


def test_stacks_that_end_for_no_known_cause_are_a_warning(space, program):
    writer = running(program)
    for ms in range(1, 300):
        writer.sample(ms, 10, 10, CODE + program[2], stack=bytes(8))
    database = analyze(space, writer)
    assert database.column("SELECT DISTINCT unwind FROM samples") == ["unknown"]
    warnings = database.rows("SELECT kind, samples FROM diagnostics WHERE severity = 'warning'")
    assert warnings == [("few_whole_stacks", 299)]
    assert "No warnings" not in space.analyze("info", "prof.sqlite").stdout


@pytest.mark.parametrize(
    "numbers", [[], [SP], [SP + 9, 0, 1], [SP + 64, 1, 1, 2**61, 1, 9, 1], [2**64 - 1, 1, 1], [SP + 64, 9, 1]]
)
@pytest.mark.parametrize("kind", [0, IS_GOROUTINE])
def test_a_far_stack_that_makes_no_sense_is_ignored(space, program, numbers, kind):
    writer = running(program)
    words = b"".join(map(spool.encode, numbers))
    trailer = b"".join(map(spool.encode, (1000, 0, 0, words)))
    writer.sample(
        1, 10, 10, CODE + program[2], sp=SP, flags=COPY_FULL | HAS_FAR_STACK | kind, trailer=trailer
    )
    assert analyze(space, writer).user_stacks() == [("outer", "truncated")]


LARGE_FRAME = 0x20000


@pytest.fixture(scope="module")
def large_frame(tmp_path_factory):
    """A file, its build ID, and the addresses of its labels."""
    if platform.machine() != "x86_64":
        pytest.skip("the code is x86-64's")
    space = Workspace(tmp_path_factory.mktemp("large_frame"))
    space.build("gcc -shared -Wl,--build-id $SRC/stacks/large_frame.S -o prog")
    text = subprocess.check_output(["readelf", "-nsW", space / "prog"], text=True)
    labels = {
        name: CODE + int(value, 16) for value, name in re.findall(r"\d: (\w{16}) .* (\w+)$", text, re.M)
    }
    return str(space / "prog"), bytes.fromhex(re.search(r"Build ID: (\w+)", text)[1]), labels


def add_sample_in_leaf(writer, ms, labels, site, callers, has_moved_on):
    """`callers` are the far stack's return addresses, root first."""
    top = SP + 8 + LARGE_FRAME + 16 * (len(callers) - 1)
    numbers = [top, 1, callers[0], *(number for caller in callers[1:] for number in (2, caller))]
    far_stack = (50_000, 0 if has_moved_on else 8, 0, b"".join(map(spool.encode, numbers)))
    stack, trailer = labels[site].to_bytes(8, "little"), b"".join(map(spool.encode, far_stack))
    writer.sample(
        ms, 10, 10, labels["leaf"], sp=SP, stack=stack, flags=COPY_FULL | HAS_FAR_STACK, trailer=trailer
    )


def recovered(space, large_frame, reads):
    """The stacks of samples below the large frame. Each read is the caller that its far stack shows.

    In place of a caller, (caller, site) is for a sample at that site, which `buffered` had left by the read.
    """
    labels = large_frame[2]
    writer = running(large_frame)
    for ms, read in enumerate(reads, 1):
        has_moved_on = isinstance(read, tuple)
        caller, site = read if has_moved_on else (read, "in_buffered")
        add_sample_in_leaf(
            writer, ms, labels, site, (labels["in_root"], labels[f"in_{caller}"]), has_moved_on
        )
    return [stack for stack, _ in analyze(space, writer).user_stacks()]


@pytest.mark.parametrize("caller", ["left", "by_pointer", "by_tail_call"])
def test_calls_that_lead_elsewhere_do_not_hide_a_large_frames_caller(space, large_frame, caller):
    stacks = recovered(space, large_frame, ["other", caller, "printing"] * 20)
    assert set(stacks) == {f"root;{caller};buffered;leaf"}


@pytest.mark.parametrize("stranger", ["other", "printing"])
def test_a_call_that_leads_elsewhere_is_no_caller_however_often_it_is_read(space, large_frame, stranger):
    assert not [stack for stack in recovered(space, large_frame, [stranger] * 60) if stranger in stack]


def test_a_function_that_always_moves_on_gets_its_sole_caller(space, large_frame):
    stacks = recovered(space, large_frame, [("left", "later_in_buffered")] * 20)
    assert set(stacks) == {"root;left;buffered;leaf"}


@pytest.mark.parametrize("rival", ["right", "by_pointer"])
def test_a_function_with_two_callers_has_no_sole_one(space, large_frame, rival):
    stacks = recovered(
        space, large_frame, ["left"] * 20 + [("left", "later_in_buffered"), rival] + ["left"] * 20
    )
    assert stacks[20] == "root;[frames missing];buffered;leaf"


def test_reads_of_a_quick_function_with_two_callers_are_not_believed(space, large_frame):
    stacks = recovered(space, large_frame, ["left", ("right", "later_in_buffered")] * 30)
    assert set(stacks) == {"root;[frames missing];buffered;leaf"}


def test_a_call_within_another_module_is_no_caller(space, large_frame):
    """As libc's call of exit, which takes the place of its call of main."""
    path, build_id, labels = large_frame
    distance = 0x100000
    writer = running(large_frame)
    writer.add(
        spool.MAP,
        0,
        10,
        10,
        CODE + distance,
        0x4000,
        0,
        str(shutil.copy(path, space / "copy")),
        build_id,
        0,
        0,
        0,
        0,
    )
    callers = (labels["in_root"], labels["in_other"] + distance, labels["in_left"])
    for ms in range(1, 40):
        add_sample_in_leaf(writer, ms, labels, "in_buffered", callers, has_moved_on=False)
    stacks = {stack for stack, _ in analyze(space, writer).user_stacks()}
    assert not [stack for stack in stacks if "other;left" in stack]
    assert all(stack.endswith("left;buffered;leaf") for stack in stacks)
