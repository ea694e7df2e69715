"""What the installed perf records, analyzed by us."""

import os
import re
import signal
import struct
import subprocess
import time

import pytest
from harness import Workspace, need, need_perf_events

RECORD = ["perf", "record", "-q", "--no-bpf-event", "-F", "999", "-e", "cpu-clock", "-o", "perf.data"]
DWARF = ["--call-graph", "dwarf,4096"]
WHOLE_STACK = r"_start;.*;main;outer;middle;inlined_a;inlined_b;leaf"
COMPILE = "gcc -O2 -g $SRC/stacks/main.c $SRC/stacks/chain.c"


@pytest.fixture(autouse=True)
def perf():
    need("perf")
    need_perf_events()


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    space = Workspace(tmp_path_factory.mktemp("program"))
    space.build(f"{COMPILE} -o prog")
    return space / "prog"


def perfs_count(space):
    return len(space.run("perf", "script", "-i", "perf.data", "-G", "-F", "tid").stdout.split())


def analyze(space):
    space.analyze("perf.data")
    return space.open()


def assert_leaves(database, pattern, unwind="complete"):
    leaves = [(stack, ending) for stack, ending in database.user_stacks() if stack.endswith("leaf")]
    assert len(leaves) >= 20
    assert all(re.fullmatch(pattern, stack) and unwind in (None, ending) for stack, ending in leaves), set(
        leaves
    )


@pytest.mark.parametrize(
    "options", [[], ["-z"], ["-o", "-"], ["-z", "-o", "-"], ["--buildid-mmap"]], ids=" ".join
)
def test_every_sample_arrives_with_its_stack(space, program, options):
    output = space.run(*RECORD, *DWARF, *options, program, text=False).stdout
    if output:
        (space / "perf.data").write_bytes(output)
    database = analyze(space)
    assert_leaves(database, WHOLE_STACK)
    run = database.rows(
        "SELECT samples, intact, command, abs(strftime('%s', started_at) - ?) < 300 FROM runs", time.time()
    )
    assert run == [(perfs_count(space), 1, str(program), 1)]
    assert database.column("SELECT process FROM processes") == ["prog"]


def test_perf_can_be_piped_in(space, program):
    with space.start(*RECORD, *DWARF, "-o", "-", program, stdout=subprocess.PIPE) as perf:
        space.analyze("-", stdin=perf.stdout)
    assert_leaves(space.open(), WHOLE_STACK)


def test_frame_pointer_recordings_keep_their_chains(space):
    space.build(f"{COMPILE} -O0 -o prog")
    space.run(*RECORD, "-g", "./prog")
    assert_leaves(analyze(space), r".*;main;outer;middle;inlined_a;inlined_b;leaf", unwind=None)


def test_flat_recordings_of_several_events(space, program):
    space.run(*RECORD, "-e", "page-faults/period=1/", program)
    database = analyze(space)
    assert_leaves(database, "leaf", unwind=None)
    events = database.rows("SELECT event, unit FROM events WHERE samples > 10 ORDER BY event")
    assert events == [("cpu", "nanoseconds"), ("page-faults", "count")]
    assert database.value("SELECT count(*) FROM samples") == perfs_count(space)


def test_a_rebuilt_binary_comes_from_perfs_cache(space):
    space.build(f"{COMPILE} -o prog")
    space.run(*RECORD, *DWARF, "./prog")
    space.build(f"rm prog; {COMPILE} -DLEAF=other -o prog")
    assert_leaves(analyze(space), WHOLE_STACK)


@pytest.mark.parametrize("when", ["afterwards", "meanwhile"])
def test_a_rebuilt_binary_lends_no_names(space, when):
    space.build(f"{COMPILE} -o prog; {COMPILE} -DLEAF=other -o next")
    if when == "afterwards":
        space.run(*RECORD, *DWARF, "-z", "./prog")
        time.sleep(0.05)
        space.build("cat next >prog")
    else:
        space.run(*RECORD, *DWARF, "-k", "mono", "sh", "-c", "./prog; cat next >prog")
    database = analyze(space)
    assert "other" not in database.column("SELECT function FROM functions")
    assert database.value("SELECT count(*) FROM samples WHERE function LIKE 'prog+0x%'") >= 20


def test_a_killed_perf_leaves_its_samples(space, program):
    command = [*RECORD, *DWARF, "-m", "32", "sh", "-c", f"while :; do {program}; done"]
    with space.start(*command, start_new_session=True) as perf:
        try:
            deadline = time.monotonic() + 60
            while not (space / "perf.data").exists() or (space / "perf.data").stat().st_size < 500_000:
                assert time.monotonic() < deadline
                time.sleep(0.02)
        finally:
            os.killpg(perf.pid, signal.SIGKILL)
    database = analyze(space)
    assert_leaves(database, WHOLE_STACK)
    assert database.value("SELECT intact FROM runs") == 0


def test_an_attached_process_has_its_name_and_mappings(space):
    (space / "loop.c").write_text("int once(); int main() { for (;;) once(); }")
    space.build(f"{COMPILE} -Dmain=once -c; gcc *.o loop.c -o prog")
    with space.start("./prog") as target:
        try:
            space.run(*RECORD, *DWARF, "-p", str(target.pid), "--", "sleep", "0.7")
        finally:
            target.kill()
    database = analyze(space)
    assert_leaves(database, WHOLE_STACK.replace("main", "main;once"))
    assert database.rows("SELECT pid, process FROM processes") == [(target.pid, "prog")]


def test_a_directory_from_threads_is_called_that(space, program):
    space.run(*RECORD, "--threads", program, "50")
    for path in ("perf.data", "perf.data/data"):
        assert "perf record --threads" in space.analyze(path, status=1).stderr
    (space / "other").mkdir()
    assert "Is a directory" in space.analyze("other", status=1).stderr


def test_moving_between_cpus_is_not_taken_for_multiplexing(space):
    """perf's real times, with the event rewritten to one that needs a counter."""
    need("taskset")
    loop = "i=0; while [ $i -lt 100000 ]; do i=$((i+1)); done"
    script = "; ".join(f"taskset -pc {cpu} $$; {loop}" for cpu in sorted(os.sched_getaffinity(0))[:2])
    command = [word.replace("cpu-clock", "cpu-clock:S") for word in RECORD]
    space.run(*command, "--running-time", "sh", "-c", script)
    as_recorded = analyze(space).value("SELECT weight FROM events")
    data = bytearray((space / "perf.data").read_bytes())
    struct.pack_into("<I", data, struct.unpack_from("<Q", data, 24)[0], 0)
    (space / "perf.data").write_bytes(data)
    assert analyze(space).rows("SELECT event, weight FROM events") == [("cycles", as_recorded)]
