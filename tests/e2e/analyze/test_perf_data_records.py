"""Records of perf.data that belong to others far away in the file, or that name the kernel's code."""

import struct

import perf_file as perf
import pytest

SECOND = 10**9
IN_KERNEL, IN_USER, DEFERRED = 2**64 - 128, 2**64 - 512, 2**64 - 640
BPF = 0xFFFF_FFFF_C000_0000


def chain(*entries):
    return perf.words(len(entries), *entries)


def databases(space, content):
    """Of the file, and of the bundle that is made of it."""
    (space / "perf.data").write_bytes(content)
    space.analyze("pack", "perf.data", "-o", "bundle.bin")
    for name in ("perf.data", "bundle.bin"):
        space.analyze(name)
        yield space.open()


def stacks(database, event="cpu"):
    frames = "SELECT function FROM stack_frames WHERE stack_id = ? ORDER BY depth DESC"
    ids = database.column("SELECT stack_id FROM samples WHERE event = ? ORDER BY sample_id", event)
    return [";".join(database.column(frames, stack_id)) for stack_id in ids]


@pytest.mark.parametrize("is_compressed", [False, True])
def test_a_deferred_chain_joins_the_samples_with_its_cookie(space, is_compressed):
    records = [
        perf.mmap(1, "/gone/app"),
        perf.ksymbol(1, BPF, 0x100, "filter"),
        perf.sample(10, BPF, mode=perf.KERNEL, rest=chain(IN_KERNEL, BPF, DEFERRED, 7)),
        perf.sample(20, BPF, mode=perf.KERNEL, rest=chain(IN_KERNEL, BPF, DEFERRED, 7)),
        perf.sample(30, 0x1300, rest=chain(DEFERRED, 9)),
        perf.sample(40, 0x1500, rest=chain(DEFERRED, 11)),  # its chain was lost
        perf.deferred_chain(50, 9, 0x1300, 0x1401),
    ]
    late = [perf.deferred_chain(9 * SECOND, 7, 0x1100, 0x1201)]
    if is_compressed:
        records = perf.compressed(b"".join(records + late), 81)
    else:
        records += [perf.ROUND] * 3 + late
    for database in databases(space, perf.file_mode(records, [perf.event(extra=perf.CALLCHAIN)])):
        in_call = "app+0x200;app+0x100;filter"
        assert stacks(database) == [in_call, in_call, "app+0x400;app+0x300", "app+0x500"]


def test_generated_kernel_code_has_the_name_of_its_moment(space):
    def sample(time):
        return perf.sample(time, BPF + 8, mode=perf.KERNEL, rest=chain(IN_KERNEL, BPF + 8, BPF + 0x200))

    records = [
        perf.ksymbol(0, BPF + 0x100, 0x100, "bpf_trampoline"),
        perf.ksymbol(5, BPF, 0x80, "bpf_prog_first"),
        sample(10),
        perf.ksymbol(15, BPF, 0x80, "bpf_prog_first", unregister=True),
        sample(20),
        perf.ksymbol(25, BPF, 0x40, "bpf_prog_second"),
        sample(30),
    ]
    for database in databases(space, perf.file_mode(records, [perf.event(extra=perf.CALLCHAIN)])):
        first, between, second = stacks(database)
        assert (first, second) == ("bpf_trampoline;bpf_prog_first", "bpf_trampoline;bpf_prog_second")
        assert between.startswith("bpf_trampoline;[kernel]+0x")


def wait_in_fields(time, length, *addresses):
    fields = perf.words(2, addresses[0], perf.PID << 32 | perf.PID, time, 0, length)
    return perf.record(9, fields + chain(IN_USER, *addresses), perf.USER)


def wait_in_raw_data(time, length, *addresses):
    raw = (
        perf.words(perf.PID << 32 | perf.PID, length) + chain(IN_USER, *addresses) + perf.words(0) + bytes(4)
    )
    return perf.sample(time, 0, pid=0, id=2, mode=perf.KERNEL, rest=struct.pack("<I", len(raw)) + raw)


@pytest.mark.parametrize(("wait", "extra"), [(wait_in_fields, perf.CALLCHAIN), (wait_in_raw_data, perf.RAW)])
@pytest.mark.parametrize("exits", [False, True])
def test_off_cpu_time_is_named_by_a_process_that_may_be_long_gone(space, wait, extra, exits):
    last = 2**64 - 2**32
    records = [
        perf.comm(SECOND, "app", exec=True),
        perf.mmap(SECOND, "/gone/app"),
        wait(4 * SECOND, 2 * SECOND, 0x1500),
        *[perf.exit_of(5 * SECOND)] * exits,
        perf.sample(60 * SECOND, pid=200),
        wait(last, 3000, 0x1100, 0x1201),
        wait(last + 1, 5000, 0x1300),
    ]
    events = [perf.event(), perf.event(config=perf.BPF_OUTPUT, extra=extra)]
    features = {**perf.machine(), **perf.event_names("cpu-clock", "offcpu-time")}
    for database in databases(space, perf.file_mode(records, events, features)):
        waits = database.rows("SELECT weight, pid FROM samples WHERE event = 'off-cpu' ORDER BY sample_id")
        assert dict(zip(stacks(database, "off-cpu"), waits, strict=True)) == {
            "app+0x500": (2 * SECOND, perf.PID),
            "app+0x200;app+0x100": (3000, perf.PID),
            "app+0x300": (5000, perf.PID),
        }
        assert database.value("SELECT time_ns FROM samples WHERE weight = ?", 2 * SECOND) == SECOND
        assert database.value("SELECT unit FROM events WHERE event = 'off-cpu'") == "nanoseconds"
        assert "waits_without_times" in database.column("SELECT kind FROM diagnostics")
    assert "2,000.0 ms" in space.analyze("top", "prof.sqlite", "--event", "off-cpu").stdout
