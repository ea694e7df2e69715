"""Times by the clock, `timeline`, and `diff` on two windows."""

import sqlite3

import pytest
from reporting import csv_of, json_of, pick, words_of
from synthetic import MS, Frame, Synthetic

DB = "prof.sqlite"
S = 1000 * MS
BERLIN = "CET-1CEST,M3.5.0,M10.5.0/3"


def seconds(space, started_at, count=10):
    """A sample in each second, of a function that is named for it."""
    profile = Synthetic()
    run = profile.run(duration_ns=count * S)
    for second in range(count):
        run.add(["main", f"s{second}"], time_ns=second * S + 500 * MS)
    with sqlite3.connect(profile.write(space / DB)) as connection:
        connection.execute("UPDATE _runs SET started_at = ?", [started_at])
    connection.close()


def chosen(space, *options, zone="UTC"):
    rows = json_of(space, "top", DB, *options, env={"TZ": zone})
    return sorted(int(row["function"][1:]) for row in rows if row["self"])


@pytest.mark.parametrize(
    "time, zone",
    [
        ("-3", "UTC"),
        ("-3000ms", "UTC"),
        ("07:08:16", "UTC"),
        ("07:08:15.6", "UTC"),
        ("07:08:15,600", "UTC"),
        ("09:08:16", BERLIN),
        ("07:08:16Z", BERLIN),
        ("12:38:16+05:30", BERLIN),
        ("2024-05-06T07:08:16Z", BERLIN),
        ("2024-05-06t07:08:15.999999999z", BERLIN),
        ("2024-05-05T23:08:16-08:00", BERLIN),
        ("2024-05-06 07:08:16.000 UTC", BERLIN),
        ("2024-05-06 09:08:16.000 CEST", BERLIN),
        ("2024-05-06 09:08:16+02", "UTC"),
        ("2024/05/06 09:08:16", BERLIN),
        ("06/May/2024:09:08:16 +0200", "UTC"),
        ("06 May 2024 09:08:16.000", BERLIN),
        ("May  6 09:08:16", BERLIN),
    ],
)
def test_one_moment_in_every_form(space, time, zone):
    seconds(space, "2024-05-06T07:08:09Z")
    assert chosen(space, "--from", time, zone=zone) == [7, 8, 9]
    assert chosen(space, "--from", "5", "--to", time, zone=zone) == [5, 6]


@pytest.mark.parametrize(
    "started_at, zone, start, end, expected",
    [
        ("2024-12-31T23:59:55Z", "UTC", "23:59:58", "00:00:01", [3, 4, 5]),
        ("2024-12-31T23:59:55Z", "UTC", "Dec 31 23:59:58", "Jan 1 00:00:01", [3, 4, 5]),
        ("2024-12-31T22:59:55Z", BERLIN, "00:00", "00:05", [5, 6, 7, 8, 9]),
        ("2025-01-01T00:00:00Z", "UTC", "23:59", "00:00:02", [0, 1]),
        # 02:30 comes twice on this day, an hour apart.
        ("2024-10-27T00:29:58Z", BERLIN, "02:30", "02:30:01", [2]),
        ("2024-10-27T01:29:58Z", BERLIN, "02:30", "02:30:01", [2]),
        ("2024-03-31T00:59:55Z", BERLIN, "01:59:59", "03:00:01", [4, 5]),
    ],
)
def test_midnight_and_summer_time(space, started_at, zone, start, end, expected):
    seconds(space, started_at)
    assert chosen(space, "--from", start, "--to", end, zone=zone) == expected


@pytest.mark.parametrize(
    "options, status, words",
    [
        (["--from", "25:00"], 2, "a time of day"),
        (["--from", "--3"], 2, "from the end"),
        (["--from", "2023-02-29T00:00:00Z"], 2, "is not a day"),
        (["--from", "9999-01-01T00:00:00Z"], 2, "is not a day"),
        (["--from", "07:08:10 PST"], 2, "'PST' is not the local time zone"),
        (["--from", "-2", "--to", "-4"], 2, "--to must be later than --from"),
        (["--from", "07:08:15", "--to", "07:08:11"], 2, "--to must be later than --from"),
        (["--from", "09:08:10"], 1, "(2024-05-06T07:08:09.500+00:00 to 2024-05-06T07:08:18.500+00:00)"),
        (["--event", "wall"], 1, "needs sp-rec --off-cpu"),
    ],
)
def test_refusals_name_the_cause(space, options, status, words):
    seconds(space, "2024-05-06T07:08:09Z")
    assert words in space.analyze("top", DB, *options, status=status, env={"TZ": "UTC"}).stderr


def test_a_clock_needs_the_start_of_the_run(space):
    seconds(space, None)
    assert "does not say when it started" in space.analyze("top", DB, "--to", "07:08", status=1).stderr
    assert chosen(space, "--from", "-1") == [9]
    assert json_of(space, "timeline", DB)[0]["time"] is None


def test_each_run_has_its_own_end(space):
    profile = Synthetic()
    for count in [10, 30]:
        profile.run().add(["main"], count=count)
    profile.write(space / DB)
    assert json_of(space, "top", DB, "--run", "all", "--from", "-4ms")[0]["self"] == 8 * MS


@pytest.fixture
def spike(space):
    """10% of a CPU for four seconds, but for a spike in the third and a pause in the fifth."""
    profile = Synthetic()
    run = profile.run(duration_ns=6 * S)
    main, worker = run.thread("app"), run.thread("compactor", tid=101)
    for second in range(4):
        run.add(["main", "serve"], count=100, time_ns=second * S, thread=main)
    run.add(["main", "compact"], count=300, time_ns=2 * S + 100 * MS, thread=worker)
    asleep = ["main", "lock", Frame("schedule", module="[kernel]", kind="kernel")]
    run.add(asleep, event="off-cpu", weight=2 * S, time_ns=1500 * MS, thread=main)
    run.gap(4 * S, 5 * S, reason="paused")
    profile.write(space / DB)


def test_timeline_gives_each_step_its_cost_and_leader(space, spike):
    rows = json_of(space, "timeline", DB, "--step", "1", env={"TZ": BERLIN})
    assert pick(rows, "start_ns", "weight", "function", "leader_percent", "recorded_ns") == [
        (0, 100 * MS, "serve", 100, S),
        (S, 100 * MS, "serve", 100, S),
        (2 * S, 400 * MS, "compact", 75, S),
        (3 * S, 100 * MS, "serve", 100, S),
        (4 * S, 0, None, None, 0),
        (5 * S, 0, None, None, S),
    ]
    assert rows[2]["time"] == "2024-05-06T09:08:11.000000+02:00"
    lines = words_of(space.analyze("timeline", DB, "--step", "1", env={"TZ": "UTC"}).stdout)
    assert lines[5] == "2 s 07:08:11 ██████████ 400.0 ms 0.40 75.0% compact app"
    assert lines[7] == "4 s 07:08:13 not recorded"
    assert lines[-1].endswith("The costliest is --from 2 --to 3.")
    by_thread = csv_of(space, "timeline", DB, "--step", "1", "--by", "thread", "--from", "2", "--to", "4")
    assert pick(by_thread, "thread", "tid") == [("compactor", "101"), ("app", "100")]


def test_timeline_adds_up_the_processes_of_a_program(space):
    profile = Synthetic()
    run = profile.run(duration_ns=2 * S)
    for pid, process, count in [(1, "ld", 40), (2, "cc1", 30), (3, "cc1", 30)]:
        run.add("main", count, thread=run.thread(pid=pid, process=process), time_ns=0)
    profile.write(space / DB)
    rows = json_of(space, "timeline", DB, "--step", "1", "--by", "program")
    assert pick(rows, "program", "leader_percent") == [("cc1", 60), (None, None)]


def test_timeline_shares_a_wait_among_its_steps(space, spike):
    rows = json_of(space, "timeline", DB, "--step", "1", "--event", "wall", "--to", "4")
    assert [row["weight"] // MS for row in rows] == [100, 600, 1400, 600]
    assert [row["function"] for row in rows] == ["serve", "lock", "lock", "lock"]


def test_timeline_chooses_a_round_step_and_limits_a_given_one(space, spike):
    rows = json_of(space, "timeline", DB)
    assert (len(rows), rows[0]["end_ns"], sum(row["weight"] for row in rows)) == (30, 200 * MS, 700 * MS)
    assert "the limit is 100000" in space.analyze("timeline", DB, "--step", "0.00001", status=2).stderr
    assert "a microsecond or more" in space.analyze("timeline", DB, "--step", "0", status=2).stderr


def test_a_window_of_wall_time_is_the_sum_of_its_parts(space, spike):
    def total(event):
        rows = json_of(space, "top", DB, "--event", event, "--from", "2.0005", "--to", "2.0101")
        return sum(row["self"] for row in rows)

    assert total("wall") == total("cpu") + total("off-cpu") == 10 * MS + 9_600_000


SPIKE = ["--after-from", "2", "--after-to", "3"]


@pytest.mark.parametrize("operands", [[DB], [DB, DB]])
def test_diff_of_two_windows(space, spike, operands):
    result = json_of(space, "diff", *operands, "--before-from", "1", "--before-to", "2", *SPIKE)
    assert pick([result["whole"]], "per", "before", "after") == [("run", 100 * MS, 400 * MS)]
    assert pick(result["functions"], "function", "significant") == [("compact", True), ("serve", False)]
    assert result["check"]["doubt"] is None
    printed = space.analyze("diff", *operands, "--before-to", "2", *SPIKE, "--fail-over", "10", status=3)
    assert f"Before: {DB} --to 2, " in printed.stdout and "warning" not in printed.stderr


def test_windows_of_unequal_length_are_compared_by_the_second(space, spike):
    def whole(*options):
        return pick([json_of(space, "diff", DB, *options)["whole"]], "per", "before", "after")[0]

    assert whole("--before-to", "2", *SPIKE) == ("second", 100 * MS, 400 * MS)
    assert whole("--before-to", "2", *SPIKE, "--per", "run") == ("run", 200 * MS, 400 * MS)
    assert whole("--before-from", "-1", *SPIKE) == ("run", 0, 400 * MS)


def test_windows_that_overlap_or_miss_the_run_decide_nothing(space, spike):
    assert "windows overlap" in space.analyze("diff", DB, *SPIKE, "--fail-over", "10", status=4).stdout
    assert "no sample matches" in space.analyze("diff", DB, "--before-from", "60", *SPIKE, status=1).stderr
