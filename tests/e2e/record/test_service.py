"""sp-rec on a service: other events, blocked time, rotation, pipes, and overload."""

import os
import resource
import statistics
import subprocess

import pytest
from harness import need_root
from recording import (
    analyzed,
    await_ready,
    exit_status,
    install,
    order,
    recorder,
    records,
    samples_in,
    soon,
    stalled,
)

WAITED = "SELECT total FROM function_totals WHERE event = 'off-cpu' AND function = ?"
KEPT_AND_LOST = """
    SELECT e.samples - e.unsampled_rows, r.lost_samples, r.cpu_time_ns
    FROM runs r JOIN events e USING (run_id)"""
LOST_TIME = "SELECT total(weight) FROM samples WHERE function = '[unsampled: lost]'"
ACCOUNTED = """
    SELECT t.thread, total(s.weight), t.end_ns - t.start_ns FROM threads t JOIN samples s USING (thread_id)
    WHERE t.thread IN ('locker', 'sleeper') GROUP BY thread_id"""


@pytest.mark.alone
def test_several_events_each_at_its_rate(space):
    database = space.profile(
        "-F", "200", "-e", "faults", "-c", "1", "-e", "cpu", install(space), "burn", "200"
    )
    assert database.rows("SELECT event, unit FROM events ORDER BY 1") == [
        ("cpu", "nanoseconds"),
        ("page-faults", "count"),
    ]
    assert database.rows("SELECT DISTINCT event, weight FROM samples ORDER BY 1") == [
        ("cpu", 5_000_000),
        ("page-faults", 1),
    ]


def test_a_hardware_event_is_sampled_or_said_to_be_missing(space):
    result = space.record("-e", "cycles", install(space), "burn", "50", status=None)
    if result.returncode:
        assert (result.returncode, os.listdir(space.path)) == (125, ["service"])
        assert "no hardware counter that can sample cycles" in result.stderr
    else:
        assert samples_in(analyzed(space), "burn", "cycles")


@pytest.mark.alone
def test_one_long_wait_outweighs_many_naps(space):
    need_root()
    database = space.profile("--off-cpu", install(space), "waits")
    assert database.value(WAITED, "wait_for_mutex") > 0.8e9
    assert database.value(WAITED, "take_naps") > 0.1e9
    # On a busy machine some naps really last long, so the typical one stands for them all.
    naps = database.column(
        "SELECT weight FROM samples JOIN stack_frames f USING (stack_id)"
        " WHERE event = 'off-cpu' AND f.function = 'take_naps'"
    )
    assert len(naps) * statistics.median(naps) < database.value(WAITED, "wait_for_mutex")
    assert database.value(WAITED, "wait_for_ever") > 0.8e9
    accounts = database.rows(ACCOUNTED)
    assert len(accounts) == 2
    for thread, accounted, lifetime in accounts:
        assert accounted == pytest.approx(lifetime, rel=0.05), thread


def test_without_privilege_waits_have_durations_only(space):
    need_root()
    service = install(space)
    space.become_ordinary_user()
    assert "CAP_PERFMON" in space.record("-q", "--off-cpu", service, "waits").stderr
    waited = "SELECT total(weight) FROM samples WHERE event = 'off-cpu' AND thread = 'locker'"
    assert analyzed(space).value(waited) > 0.8e9


def segments(space):
    return sorted(name for name in os.listdir(space.path) if name.startswith("raw.bin"))


@pytest.mark.alone
def test_segments_read_alone_and_together(space):
    need_root()
    service = install(space)
    space.record("--rotate", "0.3", "--off-cpu", "sh", "-c", f"{service} burn 500 & {service} waits; wait")
    names = segments(space)
    assert len(names) >= 3
    assert names == [f"raw.bin.{number + 1:06}" for number in range(len(names))]
    alone = analyzed(space, names[1])
    assert samples_in(alone, "main") > 0
    assert alone.value(WAITED, "wait_for_ever") > 0.1e9
    assert f"{service} waits" in alone.column("SELECT command FROM processes")

    together = analyzed(space, *names)
    assert together.rows("SELECT intact, lost_samples FROM runs") == [(1, 0)]
    assert together.value("SELECT count(*) FROM processes WHERE command = ?", f"{service} waits") == 1
    assert samples_in(together, "burn") > 0.9 * 550
    assert together.value(WAITED, "wait_for_mutex") > 0.8e9


def test_a_restart_continues_the_numbering_and_keeps_the_newest(space):
    space.record("--rotate", "1h", "true")
    (space / "raw.bin.000007").write_text("not a spool")
    space.record("--rotate", "0.1", "--keep", "2", "sleep", "0.5")
    stranger, *kept = segments(space)
    assert stranger == "raw.bin.000007"
    numbers = [records(space, "header", name)[0]["segment"] for name in kept]
    assert kept == [f"raw.bin.{number:06}" for number in (numbers[0], numbers[0] + 1)]
    assert numbers[0] >= 8


def test_a_pipe_carries_the_binaries_and_none_of_the_commands_output(space):
    script = f"echo noise; {install(space)} burn 100"
    result = space.record("--no-cache", "-o", "-", "sh", "-c", script, text=False)
    assert b"noise\n" in result.stderr
    (space / "service").unlink()
    space.analyze("-", "--db", "prof.sqlite", input=result.stdout, text=False)
    assert samples_in(space.open(), "burn") > 70


def test_a_closed_pipe_spares_the_command(space):
    with recorder(space, "-o", "-", "sh", "-c", "read x; echo on") as process:
        process.stdout.close()
        assert any(b"Broken pipe" in line for line in process.stderr)
        order(process)
        assert process.stderr.read() == b"on\n"
        assert exit_status(process) == 125


@pytest.mark.alone
def test_a_stuck_pipe_loses_only_what_the_buffer_cannot_hold(space):
    need_root()
    with recorder(space, "-F", "5000", "--no-embed", "-o", "-", install(space), "noise", "700") as process:
        assert any(line == b"ready\n" for line in process.stderr)
        spool, said = process.communicate(b"\n", timeout=120)
    (space / "raw.bin").write_bytes(spool)
    assert b"the output is too slow" in said
    database = analyzed(space)
    kept, lost, cpu_time_ns = database.rows(KEPT_AND_LOST)[0]
    assert kept * 32768 > 60 << 20
    assert lost == database.value("SELECT sum(samples) FROM gaps WHERE reason = 'lost' AND end_ns > start_ns")
    assert kept + lost == pytest.approx(cpu_time_ns / 200_000, rel=0.2)
    assert database.value(LOST_TIME) == pytest.approx(lost * 200_000, rel=0.2)


def while_stopped(process, action):
    """Has the command do something while sp-rec drains nothing."""
    await_ready(process)
    with stalled(process):
        action()


@pytest.mark.alone
def test_samples_that_overflow_a_ring_are_counted(space):
    with recorder(space, install(space), "burn-on-order", "400") as process:
        while_stopped(process, lambda: (order(process), await_ready(process)))
        order(process)
        assert exit_status(process) == 0
        assert b"lost" in process.stderr.read()
    database = analyzed(space)
    kept, lost, cpu_time_ns = database.rows(KEPT_AND_LOST)[0]
    assert lost > 100
    assert kept + lost == pytest.approx(cpu_time_ns / 1e6, rel=0.2)
    assert database.value(LOST_TIME) == pytest.approx(lost * 1e6, rel=0.2)


def test_lost_mappings_are_read_again(space):
    service = install(space)
    (space / "successor").write_bytes((space / service).read_bytes())
    (space / "successor").chmod(0o755)
    one_cpu = ["taskset", "-c", str(min(os.sched_getaffinity(0)))]
    with recorder(space, *one_cpu, service, "flood", "./successor") as process:
        while_stopped(process, lambda: (order(process), await_ready(process)))
        size = (space / "raw.bin").stat().st_size
        soon(lambda: (space / "raw.bin").stat().st_size > size + 1000)
        order(process)
        assert exit_status(process) == 0
    database = analyzed(space)
    assert database.value("SELECT count(*) FROM gaps WHERE reason = 'lost'")
    assert samples_in(database, "after_flood") > 70
    assert database.column("SELECT DISTINCT process FROM samples WHERE function = 'burn'") == ["successor"]


@pytest.mark.alone
def test_little_locked_memory_shrinks_the_copy_with_a_notice(space):
    service = install(space)
    space.become_ordinary_user()
    limit = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_MEMLOCK, (65536, 65536))}
    result = space.record(service, "burn", "100", stdout=subprocess.DEVNULL, **limit)
    database = analyzed(space)
    stack_size = database.value("SELECT stack_size FROM runs")
    assert stack_size < 65528
    assert f"lowered to {stack_size} bytes" in result.stderr
    kept = samples_in(database, "main")
    assert kept > 30
    assert kept + database.value("SELECT lost_samples FROM runs") > 70
