"""The perf.data reader, on files that are built here and read back with `dump`."""

import json
import os
import platform
import struct
import time
from pathlib import Path

import perf_file as perf
import pytest

SECOND = 10**9
UNVERIFIED = 2


def dump(space, content, *options):
    if content is not None:
        (space / "perf.data").write_bytes(content)
    return [json.loads(line) for line in space.analyze("dump", *options, "perf.data").stdout.splitlines()]


def fields(records, kind, *names):
    found = [tuple(record[name] for name in names) for record in records if record["type"] == kind]
    return [value for (value,) in found] if len(names) == 1 else found


def is_whole(records):
    return records[-1]["type"] == "end"


@pytest.mark.parametrize("mode", [perf.file_mode, perf.pipe_mode])
def test_rounds_are_merged_by_time_and_unknown_records_are_skipped(space, mode):
    unknown = [perf.record(40, bytes(48)), perf.record(200, bytes(12))]
    with_payload = [perf.record(66, struct.pack("<II", 16, 0)) + b"\xff" * 16]
    first, second = [perf.sample(30), perf.sample(50), perf.sample(10)], [perf.sample(60), perf.sample(40)]
    records = dump(
        space, mode([*first, *unknown, perf.ROUND, *with_payload, *second, perf.ROUND, perf.sample(55)])
    )
    assert fields(records, "sample", "time_ns") == [10, 30, 40, 50, 55, 60]
    assert records[0]["origin_ns"] == 10
    assert fields(records, "run", "host", "arch", "backend") == [("elsewhere", "x86_64", "perf.data")]
    assert is_whole(records)


@pytest.mark.parametrize("kind", [81, 83])
def test_records_may_straddle_compressed_ones(space, kind):
    stack = bytes(range(256)) * 128
    rest = perf.words(len(stack)) + stack + perf.words(300)
    data = b"".join(perf.sample(time, rest=rest) for time in range(1, 101))
    packed = [each for piece in perf.compressed(data, kind, 50001) for each in (piece, perf.ROUND)]
    records = dump(space, perf.file_mode(packed, [perf.event(extra=perf.STACK_USER)]), "--stack-bytes")
    assert fields(records, "sample", "time_ns", "stack") == [
        (time, stack[:300].hex()) for time in range(1, 101)
    ]
    assert is_whole(records)


def test_chains_are_read_from_records_that_are_not_aligned(space):
    chain = perf.words(5, 2**64 - 128, 0xFFFF_FFFF_8100_0000, 2**64 - 512, 0x1100, 0x1200)
    samples = [perf.record(200, bytes(3)), perf.sample(1, mode=perf.KERNEL, rest=chain)]
    records = dump(space, perf.pipe_mode(samples, [perf.event(extra=perf.CALLCHAIN)]))
    assert fields(records, "sample", "kernel_chain", "user_chain") == [
        (["0xffffffff81000000"], ["0x1100", "0x1200"])
    ]


def test_events_are_told_apart_and_never_share_a_name(space):
    events = [
        perf.event(config=config)
        for config in (perf.CPU_CLOCK, perf.DUMMY, perf.TASK_CLOCK, perf.PAGE_FAULTS)
    ]
    events += [perf.event(config=perf.PAGE_FAULTS), perf.event(kind=4, config=0x1C2)]
    records = dump(space, perf.file_mode([perf.sample(id, id=id) for id in range(1, 7)], events))
    assert fields(records, "event", "id", "name", "unit") == [
        (0, "cpu", "nanoseconds"),
        (2, "task-clock", "nanoseconds"),
        (3, "page-faults", "count"),
        (4, "page-faults#5", "count"),
        (5, "4:0x1c2", "count"),
    ]
    assert fields(records, "sample", "event") == [0, 2, 3, 4, 5]


def test_a_leader_samples_for_its_group(space):
    events = [perf.event(perf.HARDWARE, config, perf.READ, read_format=4 | 8) for config in (0, 1)]
    counts = [(100, 7), (250, 7), (300, 10)]
    samples = [perf.sample(time, rest=perf.words(2, a, 1, b, 2)) for time, (a, b) in enumerate(counts, 1)]
    weights = fields(dump(space, perf.file_mode(samples, events)), "sample", "event", "weight")
    assert weights == [(0, 100), (1, 7), (0, 150), (0, 50), (1, 3)]


ATOM, CORE, CACHE = 10, 4, 3


def events_and_samples(space, events, names):
    features = perf.machine() | perf.event_names(*names)
    samples = [perf.sample(id, id=id) for id in range(1, len(events) + 1)]
    records = dump(space, perf.file_mode(samples, events, features))
    name_of = dict(fields(records, "event", "id", "name"))
    assert len(name_of) == len(set(name_of.values()))
    return [name_of[event] for event in fields(records, "sample", "event")]


def test_the_kinds_of_core_of_a_hybrid_cpu_are_one_event(space):
    def generic(pmu, config=0, kind=perf.HARDWARE, flags=0):
        return perf.event(kind, pmu << 32 | config, flags=flags)

    events = [
        (generic(ATOM, flags=perf.EXCLUDE_KERNEL), "cpu_atom/cycles/Pu", "cycles"),
        (generic(ATOM, flags=perf.EXCLUDE_USER), "cpu_atom/cycles/k", "cycles:k"),
        (generic(CORE, flags=perf.EXCLUDE_USER), "cpu_core/cycles/k", "cycles:k"),
        (generic(CORE, flags=perf.EXCLUDE_KERNEL), "cpu_core/cycles/Pu", "cycles"),
        (generic(CORE, 1), "cpu_core/instructions:p/", "instructions"),
        (generic(ATOM, 1), "cpu_atom/instructions:p/", "instructions"),
        (generic(CORE, 1), "cpu_core/instructions/", "cpu_core/instructions/"),
        (generic(ATOM, 2, CACHE), "cpu_atom/LLC-loads/", "LLC-loads"),
        (generic(CORE, 2, CACHE), "cpu_core/LLC-loads/", "LLC-loads"),
        (perf.event(ATOM, 0x5D0), "cpu_atom/mem-stores/P", "mem-stores:P"),
        (perf.event(CORE, 0x2CD), "cpu_core/mem-stores/P", "mem-stores:P"),
        (perf.event(ATOM, 0xC5), "cpu_atom/branch-misses/P", "branch-misses"),
        (perf.event(CORE, 0xC5), "cpu_core/branch-misses/P", "branch-misses"),
        (perf.event(CORE, 0x400), "cpu_core/slots/", "cpu_core/slots/"),
        (perf.event(20, 1), "uncore_imc_0/reads/", "uncore_imc_0/reads/"),
        (perf.event(21, 1), "uncore_imc_1/reads/", "uncore_imc_1/reads/"),
    ]
    attributes, names, wanted = zip(*events, strict=True)
    assert events_and_samples(space, attributes, names) == list(wanted)
    assert events_and_samples(space, [generic(ATOM), generic(CORE)], []) == ["cycles", "cycles"]


TIMES_AND_ID = 1 | 2 | 4


def weights_and_notes(space, records, events):
    records = dump(space, perf.file_mode(records, events))
    return fields(records, "sample", "weight"), fields(records, "note", "kind", "subject", "severity")


def test_multiplexed_counters_are_scaled(space):
    def reading(time, id, enabled, running):
        return perf.sample(time, id=id, rest=perf.words(1000, enabled, running, id))

    events = [perf.event(perf.HARDWARE, config, perf.READ, TIMES_AND_ID) for config in (0, 1)]
    samples = [reading(1, 1, 100, 100), reading(2, 2, 200, 90), reading(3, 2, 400, 100)]
    assert weights_and_notes(space, samples, events) == (
        [1000, 4000, 4000],
        [("multiplexed", "instructions", 0)],
    )

    # A thread that moves between the kinds of core misses nothing. CPUs that are half counted do.
    hybrid = [perf.event(perf.HARDWARE, pmu << 32, perf.READ, TIMES_AND_ID) for pmu in (ATOM, CORE)]
    samples = [reading(1, 1, 100, 100), reading(2, 2, 400, 300), reading(3, 1, 600, 300)]
    assert weights_and_notes(space, samples, hybrid) == ([1000] * 3, [])
    all_tasks = perf.record(73, perf.words(1, 2**64 - 1) + bytes(16))
    samples[1] = reading(2, 2, 600, 300)
    assert weights_and_notes(space, [all_tasks, *samples], hybrid)[0] == [2000] * 3


def test_groups_and_counts_at_exit_tell_of_multiplexing_too(space):
    group = [perf.event(perf.HARDWARE, config, perf.READ, TIMES_AND_ID | 8) for config in (0, 1)]
    sample = perf.sample(1, rest=perf.words(2, 300, 100, 50, 1, 7, 2))
    assert weights_and_notes(space, [sample], group)[0] == [150, 21]

    at_exit = perf.side_record(8, perf.words(perf.PID << 32 | perf.PID, 1000, 500, 200, 1), 2)
    event = perf.event(perf.HARDWARE, 0, read_format=TIMES_AND_ID)
    assert weights_and_notes(space, [perf.sample(1), at_exit], [event])[0] == [2500]


@pytest.mark.parametrize(("count", "severities"), [(1, []), (2, [0] * 2), (5, [1] * 5)])
def test_a_file_that_cannot_tell_of_multiplexing_says_so(space, count, severities):
    events = [perf.event(perf.HARDWARE, config) for config in range(count)] + [perf.event()]
    weights, notes = weights_and_notes(space, [perf.sample(1)], events)
    assert weights == [1000]
    assert [(kind, severity) for kind, _, severity in notes] == [
        ("multiplexing_unknown", severity) for severity in severities
    ]


@pytest.mark.parametrize("major", [0, 8, 253, 259])
def test_a_leaked_build_id_flag_is_no_build_id(space, major):
    true_id, short_id = bytes(range(1, 21)), bytes(range(101, 109))
    false_id = struct.pack("<IQQ", 1, 1234, 0)[: major % 256]
    listed = perf.build_id("/listed", true_id) + perf.build_id("/spoiled", false_id)
    maps = [perf.mmap_with_leaked_flag(2, path, major, 1, 1234) for path in ("/listed", "/spoiled")]
    maps += [perf.mmap(3, "/injected", build_id=true_id), perf.mmap(4, "/short", build_id=short_id)]
    records = dump(space, perf.file_mode([*maps, perf.sample(5)], features=perf.machine() | {2: listed}))
    assert fields(records, "map", "build_id") == [true_id.hex(), "", true_id.hex(), short_id.hex()]
    assert fields(records, "map", "inode")[1] == 1234


def test_losses_are_counted_once_and_have_spans(space):
    timeline = [perf.sample(10), perf.sample(20, cpu=1), perf.lost(30, 5), perf.throttle(40, True)]
    timeline += [perf.throttle(45, False), perf.sample(50), perf.lost_in_all(7)]
    gaps = fields(dump(space, perf.file_mode(timeline)), "gap", "reason", "start_ns", "time_ns", "samples")
    assert gaps == [(1, 10, 30, 5), (2, 40, 45, 0), (1, 50, 51, 2)]


def test_tasks_that_were_already_running_are_stated_once(space):
    made_up = [perf.fork(0, 7, 1), perf.comm(0, "server", 7), perf.mmap(0, "/server", pid=7)]
    made_up += [perf.comm(0, "worker", 7, 8), perf.comm(0, "perf-exec")]
    records = dump(space, perf.file_mode([*made_up, perf.comm(5, "true", exec=True), perf.sample(6)]))
    assert fields(records, "live_process", "pid", "parent_pid", "name", "start_ns") == [(7, 1, "server", 5)]
    assert fields(records, "live_thread", "tid", "name") == [(7, "server"), (8, "worker")]
    assert fields(records, "exec", "pid", "name") == [(perf.PID, "true")]
    assert "perf-exec" not in str(records)


def test_the_command_is_found_when_its_exec_is_in_a_later_ring(space):
    arguments = ["perf", "record", "-g", "./prog", "--fast"]
    features = {11: struct.pack("<I", len(arguments)) + b"".join(map(perf.string, arguments))}
    timeline = [perf.sample(5, cpu=1), perf.comm(1, "prog", exec=True), perf.ROUND]
    records = dump(space, perf.file_mode(timeline, features=features))
    assert fields(records, "run", "command") == fields(records, "command", "command") == ["./prog --fast"]


def test_build_ids_come_from_the_mapping_or_the_list(space):
    listed = perf.build_id("/b", b"\xbb" * 16) + perf.build_id("/two", b"1") + perf.build_id("/two", b"2")
    maps = [
        perf.mmap(1, "/a", build_id=b"\xaa" * 20),
        perf.mmap(2, "/b"),
        perf.mmap(3, "/two"),
        perf.mmap(4, "/bin/sh"),
    ]
    records = dump(space, perf.file_mode(maps, features={**perf.machine(), 2: listed}))
    assert (
        fields(records, "map", "build_id", "flags")
        == [("aa" * 20, 0), ("bb" * 16, 0)] + [("", UNVERIFIED)] * 2
    )


def on_this_machine(records):
    """With the features that `perf record -k mono` writes."""
    clock = struct.pack("<IIQQ", 1, 1, time.time_ns(), time.monotonic_ns())
    features = {**perf.machine(platform.node(), platform.machine()), 29: clock}
    return perf.file_mode(records, [perf.event(monotonic=True)], features)


def test_a_file_without_a_build_id_is_trusted_until_it_changes(space):
    program = space / "prog"
    program.write_text("first")
    content = on_this_machine([perf.mmap(time.monotonic_ns(), str(program), inode=program.stat().st_ino)])
    records = dump(space, content)
    assert fields(records, "map", "flags", "file_size") == [(0, 5)]
    assert abs(records[0]["origin_unix_ns"] - time.time_ns()) < 60 * SECOND
    os.utime(program, ns=(0, time.time_ns() + SECOND))
    assert fields(dump(space, None), "map", "flags") == [UNVERIFIED]


def test_an_id_that_perf_read_from_a_namesake_is_ignored(space):
    namesake = space / "prog"
    namesake.write_bytes(b"header" + b"\xaa" * 20)
    maps = [perf.mmap(time.monotonic_ns(), str(namesake), inode=namesake.stat().st_ino + 1)]
    for id, expected in [(b"\xaa" * 20, ("", UNVERIFIED)), (b"\xbb" * 20, ("bb" * 20, 0))]:
        records = dump(space, on_this_machine([perf.build_id(str(namesake), id), *maps]))
        assert fields(records, "map", "build_id", "flags") == [expected]


@pytest.mark.parametrize("state", ["fresh", "stale", "link"])
def test_a_perf_map_is_read_only_if_the_process_wrote_it(space, state):
    pid = 2**22 + os.getpid()  # above every real one
    path, start = Path(f"/tmp/perf-{pid}.map"), time.monotonic_ns()
    try:
        if state == "link":
            path.symlink_to(space / "other")
        path.write_text("1000 10 generated\n")
        if state == "stale":
            os.utime(path, ns=(0, time.time_ns() - 3600 * SECOND))
        timeline = [perf.comm(start, "jit", pid, exec=True), perf.mmap(start + 1, "//anon", pid=pid)]
        records = dump(space, on_this_machine(timeline))
    finally:
        path.unlink()
    assert fields(records, "file", "name", "size") == ([(f"{pid}-0", 18)] if state == "fresh" else [])
    assert fields(records, "note", "kind") == ([] if state == "fresh" else ["jit_map_not_used"])


def test_kernel_names_come_from_perfs_cache_and_are_moved(space):
    text, moved, id = 0xFFFF_FFFF_8100_0000, 0xFFFF_FFFF_9200_0000, b"\xab" * 20
    cached = space / ".debug/.build-id/ab" / ("ab" * 19)
    cached.mkdir(parents=True)
    symbols = [(0, "T _text"), (0x100, "T schedule"), (0x200, "T _etext"), (0x9000, "t probe\t[driver]")]
    symbols.append((0x9100, "t remove\t[driver]"))
    (cached / "kallsyms").write_text("".join(f"{text + offset:x} {rest}\n" for offset, rest in symbols))
    kernel = perf.mmap(
        0, "[kernel.kallsyms]_text", moved, 0x200, moved, pid=2**32 - 1, build_id=id, mode=perf.KERNEL
    )
    samples = [
        perf.sample(time, moved + offset, mode=perf.KERNEL) for time, offset in [(1, 0x110), (2, 0x9010)]
    ]
    (space / "perf.data").write_bytes(perf.file_mode([kernel, *samples]))
    space.analyze("perf.data")
    core, module = space.open().column("SELECT function FROM samples ORDER BY time_ns")
    assert core == "schedule"
    assert "probe" not in module


def test_an_unfinished_file_gives_its_samples_and_keeps_its_id(space):
    samples = [perf.sample(time) for time in range(1, 6)]
    whole = dump(space, perf.file_mode(samples))
    killed = dump(space, perf.file_mode(samples, finished=False)[:-1])
    assert fields(killed, "sample", "time_ns") == [1, 2, 3, 4]
    assert not is_whole(killed)
    assert killed[0]["recording_id"] == whole[0]["recording_id"]
    assert dump(space, perf.file_mode(samples[1:]))[0]["recording_id"] != whole[0]["recording_id"]


def test_damage_is_a_gap(space):
    timeline = [
        perf.sample(1),
        perf.record(9, perf.words(1, 0, 0, 2)),
        perf.sample(3),
        bytes(8),
        perf.sample(4),
    ]
    records = dump(space, perf.file_mode(timeline))
    assert fields(records, "sample", "time_ns") == [1, 3]
    assert fields(records, "gap", "reason", "samples") == [(4, 1), (4, 0)]
    assert not is_whole(records)


def bomb():
    """Each block of four bytes repeats one byte for 128 KB, which reads as unknown records."""
    block = (131072 << 3 | 2).to_bytes(3, "little") + b"\x7f"
    return perf.file_mode([perf.record(81, b"\x28\xb5\x2f\xfd\x00\x58" + block * 16000)])


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (b"2ELIFREP" + bytes(200), "big-endian"),
        (b"PERFFILE" + bytes(200), "newer perf"),
        (perf.file_mode([])[:60], "cut short"),
        (b"PERFILE2" + perf.words(16), "before it describes any event"),
        (perf.file_mode([perf.ROUND], features={24: perf.words(1)}), "--threads"),
        (perf.file_mode([perf.ROUND], [perf.event()] * 257), "more than 256 events"),
        (bomb(), "expand more than"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_read_is_refused_by_name(space, content, complaint):
    (space / "perf.data").write_bytes(content)
    message = space.analyze("dump", "perf.data", status=1).stderr
    assert "perf.data" in message
    assert complaint in message
