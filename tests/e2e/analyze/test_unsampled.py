"""Crafted spools in, exact rows out: unsampled time, thread names, and the shares of warnings."""

import json

import pytest
import spool_format as spool
from reporting import json_of
from test_timeline import MS, analyze, resumed, started

KERNEL, SHORT_TASKS, LOST, MISSED_TICKS, BETWEEN_TICKS, NO_TIMER, EXIT = 1, 2, 3, 5, 6, 7, 8
SWITCH_COST = 25
BY_CAUSE = "SELECT function, tid, round(sum(ms)) FROM cpu_samples WHERE unwind = 'unsampled' GROUP BY 1, 2"


def sampled(count):
    writer = started()
    for time in range(1, count + 1):
        writer.sample(time, 10, 10, 0x1100)
    return writer


def report(writer, start, end, cause, ms, pid=10, tid=10):
    writer.add(spool.UNSAMPLED, end, pid, tid, cause, writer.clock(start), round(ms * MS))


def count(writer, time, ms):
    writer.add(spool.CPU_TIME, time, 0, 0, round(ms * MS))


def test_rows_have_their_thread_time_and_region_and_are_in_every_total(space):
    writer = sampled(60)
    writer.add(spool.FORK, 60, 10, 11, 10, 10)
    writer.add(spool.REGION_BEGIN, 60, 10, 11, "io")
    report(writer, 60, 100, KERNEL, 40, tid=11)
    writer.add(spool.REGION_END, 100, 10, 11)
    count(writer, 100, 100)
    database = analyze(space, writer.finish(100))

    assert database.rows(
        """SELECT count(*), min(time_ns), max(time_ns), min(ms), max(ms), tid, region, cpu, module
        FROM cpu_samples WHERE unwind = 'unsampled' GROUP BY thread_id, region_id"""
    ) == [(40, 60.5 * MS, 99.5 * MS, 1, 1, 11, "io", None, None)]
    figures = "SELECT samples, weight, unsampled_rows, unsampled_weight, unnamed_samples FROM events"
    assert database.rows(figures) == [(100, 100 * MS, 40, 40 * MS, 60)]
    top = json_of(space, "top", "prof.sqlite")
    assert [(row["function"], row["self_percent"]) for row in top] == [
        ("shell+0x100", 60),
        ("[unsampled: kernel]", 40),
    ]
    assert json_of(space, "top", "prof.sqlite", "--from", "0.09")[0]["self"] == 10 * MS
    assert "in 60 samples (40.0% unsampled)" in space.analyze("top", "prof.sqlite").stdout
    for name in ("folded", "svg", "html", "speedscope", "firefox", "callgrind", "jsonl", "json"):
        text = space.analyze("export", "prof.sqlite", "--format", name, "-o", "-").stdout
        assert "[unsampled: kernel]" in text, name


@pytest.mark.parametrize(
    ("cause", "ms", "kept"),
    [(KERNEL, 5, False), (KERNEL, 7, True), (MISSED_TICKS, 20, False), (MISSED_TICKS, 25, True)],
)
def test_a_small_remainder_is_noise(space, cause, ms, kept):
    writer = sampled(200)
    report(writer, 200, 230, cause, ms)
    count(writer, 230, 200 + ms)
    database = analyze(space, writer.finish(230))
    assert database.value("SELECT unsampled_weight FROM events") == ms * MS * kept
    assert database.value("SELECT count(*) FROM diagnostics WHERE kind = 'unsampled_cpu_time'") == kept


@pytest.mark.parametrize(
    ("period", "samples", "cause", "ms", "kept"),
    [
        (4, 6, NO_TIMER, 11, True),
        (4, 29, BETWEEN_TICKS, 14, True),
        (10, 3, KERNEL, 20, True),
        (10, 10, SHORT_TASKS, 15, False),
    ],
)
def test_a_long_period_hides_only_its_own_unfinished_part(space, period, samples, cause, ms, kept):
    writer = started()
    end = period * samples
    for time in range(period, end + 1, period):
        writer.sample(time, 10, 10, 0x1100, weight=period * MS)
    report(writer, end, end + ms, cause, ms)
    count(writer, end + ms, end + ms)
    database = analyze(space, writer.finish(end + ms))
    assert database.value("SELECT unsampled_weight FROM events") == ms * MS * kept


@pytest.mark.parametrize(("ms", "kept"), [(5, False), (10, True)])
def test_beside_waits_less_is_noise(space, ms, kept):
    writer = sampled(400)
    report(writer, 400, 410, MISSED_TICKS, ms)
    writer.add(spool.SWITCH, 410, 10, 10, 0, 1)
    writer.add(spool.SWITCH, 420, 10, 10, 0, 0)
    count(writer, 420, 400 + ms)
    database = analyze(space, writer.finish(420))
    assert database.value("SELECT unsampled_weight FROM events WHERE event = 'cpu'") == ms * MS * kept


def test_exits_share_what_the_count_leaves_for_them(space):
    writer = sampled(50)
    for pid, longest in ((20, 10), (21, 30)):
        writer.add(spool.FORK, 50, pid, pid, 10, 10)
        writer.add(spool.EXIT, 60, pid, pid)
        report(writer, 60, 60, EXIT, longest, pid, pid)
    count(writer, 100, 70)
    database = analyze(space, writer.finish(100))
    assert database.rows(BY_CAUSE) == [("[unsampled: exit]", 20, 5), ("[unsampled: exit]", 21, 15)]
    assert database.value("SELECT max(time_ns) FROM samples") < 60 * MS


def test_time_that_the_host_took_is_not_the_kernels(space):
    writer = sampled(50)
    report(writer, 50, 100, KERNEL, 50)
    count(writer, 100, 80)
    assert analyze(space, writer.finish(100)).rows(BY_CAUSE) == [("[unsampled: kernel]", 10, 30)]


@pytest.mark.parametrize(
    ("pid", "owner"), [(10, (10, "shell", 0, "[unknown]")), (11, (0, "[unknown]", 0, "[unknown]"))]
)
def test_time_of_no_known_thread_is_charged_to_no_bystander(space, pid, owner):
    writer = sampled(50)
    count(writer, 50, 50)
    writer.add(spool.FORK, 50, pid, 11, 10, 10)
    count(writer, 100, 100)
    database = analyze(space, writer.finish(100))
    assert database.rows(
        """SELECT pid, process, tid, thread, sum(ms), min(time_ns) > 50e6 FROM cpu_samples
        WHERE function = '[unsampled]' GROUP BY thread_id"""
    ) == [(*owner, 50, 1)]


def test_a_pause_gets_no_rows(space):
    writer = sampled(50)
    writer.add(spool.GAP, 100, 0, 0, 3, 0, writer.clock(50), 0)
    count(writer, 100, 100)
    assert analyze(space, writer.finish(100)).rows(BY_CAUSE) == []


def test_a_growing_spool_and_a_later_segment_count_nothing_twice(space):
    writer = sampled(20)
    report(writer, 20, 40, KERNEL, 20)
    count(writer, 40, 40)
    writer.flush()
    analyze(space, writer.data)
    report(writer, 40, 70, KERNEL, 30)
    count(writer, 70, 70)
    later = resumed(1, 70)
    report(later, 70, 80, SHORT_TASKS, 10)
    count(later, 80, 10)
    database = analyze(space, writer.finish(70), later.finish(80), options=["--append"])
    assert database.rows(BY_CAUSE) == [("[unsampled: kernel]", 10, 50), ("[unsampled: short tasks]", 10, 10)]
    ((share, advice),) = database.rows("SELECT share, advice FROM diagnostics WHERE kind LIKE 'unsampled%'")
    assert share == 0.75
    assert advice.index("was in the kernel") < advice.index("-F 4999")


def test_the_cost_of_a_switch_is_taken_off_each_wait(space):
    writer = started()
    writer.add(SWITCH_COST, 1, 0, 0, 3000)
    writer.add(spool.SWITCH, 1, 10, 10, 0, 1)
    writer.add(spool.SWITCH, 2, 10, 10, 0, 0)
    assert analyze(space, writer.finish(3)).column("SELECT weight FROM samples") == [MS - 3000]


def test_switches_from_before_a_process_was_read_make_no_other_one(space):
    writer = spool.Writer()
    writer.event(0, "cpu")
    writer.add(spool.SWITCH, 1, 10, 10, 0, 0)
    writer.add(spool.SWITCH, 2, 10, 10, 0, 1)
    writer.add(spool.LIVE_PROCESS, 3, 10, 10, 1, writer.clock(3), "postgres")
    writer.add(spool.LIVE_THREAD, 3, 10, 10, writer.clock(3), "postgres")
    assert analyze(space, writer.finish(4)).column("SELECT process FROM processes") == ["postgres"]


def test_a_sample_has_the_thread_name_of_its_moment(space):
    writer = started()
    for time, name in enumerate(["parse", "idle", "parse", "done"], 1):
        writer.add(spool.THREAD_NAME, time, 10, 10, name)
        writer.sample(time, 10, 10, 0x1100)
    database = analyze(space, writer.finish(5), options=["--json", "prof.json", "--db", "prof.sqlite"])

    names = ["parse", "idle", "parse", "done"]
    assert database.column("SELECT thread FROM samples") == names
    assert database.column("SELECT thread FROM threads") == ["done"]
    assert [row["thread"] for row in json.loads((space / "prof.json").read_text())["samples"]] == names
    top = json_of(space, "top", "prof.sqlite", "--by", "thread")
    assert [(row["thread"], row["tid"], row["self_samples"]) for row in top] == [
        ("parse", 10, 2),
        ("done", 10, 1),
        ("idle", 10, 1),
    ]
    assert json_of(space, "top", "prof.sqlite", "--thread", "parse")[0]["self_samples"] == 2


@pytest.mark.parametrize(("allocations", "severity"), [(10, "warning"), (1000, "info")])
def test_a_warning_goes_by_the_share_of_its_own_event(space, allocations, severity):
    """Ten allocations have broken stacks. That is few or all of them, whatever the CPU samples are."""
    writer = sampled(1000 if severity == "warning" else 20)
    writer.event(1, "heap", "bytes")
    for number in range(allocations):
        writer.sample(1000, 10, 10, 0x9000 if number < 10 else 0x1100, event=1, weight=64)
    database = analyze(space, writer.finish(1001))
    assert database.rows(
        "SELECT severity, samples, event, share FROM diagnostics WHERE kind = 'broken_stacks'"
    ) == [(severity, 10, "heap", 10 / allocations)]


def test_a_correction_of_the_count_is_spread_over_the_input(space):
    writer = sampled(200)
    count(writer, 200, 200)
    count(writer, 400, 200)
    count(writer, 400, 240)
    database = analyze(space, writer.finish(400))
    halves = "SELECT time_ns < 200e6, sum(ms) FROM cpu_samples WHERE unwind = 'unsampled' GROUP BY 1"
    assert database.rows(halves) == [(0, 20), (1, 20)]
