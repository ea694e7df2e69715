"""diff, on databases with known contents. tests/unit/test_diff_statistics.c has more seeded trials."""

import random
import sqlite3
from contextlib import closing

import pytest
from reporting import csv_of, json_of, pick
from synthetic import MS, Frame, Synthetic

DIFF = ("diff", "before.sqlite", "after.sqlite")


def write(space, side, *runs, adjust=None, **facts):
    """Each run maps a leaf under main, or a whole stack, to its number of samples."""
    profile = Synthetic()
    for counts in runs:
        run = profile.run(**facts)
        for leaf, count in counts.items():
            run.add(leaf if isinstance(leaf, tuple) else ["main", leaf], count)
        if adjust:
            adjust(run)
    profile.write(space / f"{side}.sqlite")


def alter(space, side, script):
    with closing(sqlite3.connect(space / f"{side}.sqlite")) as connection:
        connection.executescript(script)


def write_counted(space, side, *milliseconds, samples=1000, adjust=None, **facts):
    """A run for each of the kernel's counts. All have the same samples."""
    profile = Synthetic()
    for count in milliseconds:
        run = profile.run(cpu_time_ns=count * MS, **facts)
        run.add("main;work", samples)
        if adjust:
            adjust(run)
    profile.write(space / f"{side}.sqlite")


def write_unsampled(space, side, work, unsampled, tid=100, pid=100):
    """Three runs, each with samples of thread 100, and unsampled rows on `tid`."""
    profile = Synthetic()
    for _ in range(3):
        run = profile.run(cpu_time_ns=(work + unsampled) * MS)
        main = run.thread("main")
        other = main if tid == 100 else run.thread("other", pid=pid, tid=tid or -1)
        run.add("main;work", work, thread=main)
        run.add("[unsampled: kernel]", unsampled, thread=other, unwind="unknown")
    profile.write(space / f"{side}.sqlite")
    alter(
        space,
        side,
        f"""UPDATE _samples SET outcome = 12 WHERE outcome = 10; UPDATE _threads SET tid = max(tid, 0);
            UPDATE _events SET unsampled_rows = {unsampled}, unsampled_weight = {unsampled * MS}""",
    )


def gate(space, percent, *options):
    return space.analyze(*DIFF, "--fail-over", percent, *options, status=None).returncode


def test_costs_are_absolute_and_have_intervals(space):
    write(space, "before", {"steady": 1000, "grows": 500, "gone": 100})
    write(space, "after", {"steady": 1010, "grows": 1500, "new": 50})
    result = json_of(space, *DIFF)
    assert pick(result["functions"], "function", "change", "percent", "significant") == [
        ("grows", 1000 * MS, 200, True),
        ("gone", -100 * MS, -100, True),
        ("new", 50 * MS, None, True),
        ("steady", 10 * MS, 1, False),
    ]
    whole = result["whole"]
    assert (whole["before"], whole["after"], whole["percent"]) == (1600 * MS, 2560 * MS, 60)
    assert whole["change_high"] - whole["change"] == pytest.approx(1.96 * 4160**0.5 * MS, rel=0.001)
    assert (whole["percent_low"], whole["percent_high"]) == pytest.approx((50.3, 70.4), abs=0.2)
    assert "sampling noise only" in space.analyze(*DIFF).stdout
    assert pick(csv_of(space, *DIFF, "--sort", "total", "-n", "2"), "cost", "function", "percent") == [
        ("whole", "", "60.0"),
        ("total", "grows", "200.0"),
        ("total", "main", "60.0"),
    ]


def test_the_gate_judges_the_whole_or_the_focus(space):
    write(space, "before", *[{"parse": 1000, "render": 2000}] * 2)
    write(space, "after", *[{"parse": 1500, "render": 1500, "added": 40}] * 2)
    assert gate(space, "5") == gate(space, "5%", "--focus", "render") == 0
    assert gate(space, "5", "--focus", "parse") == gate(space, "5", "--focus", "added") == 3
    assert gate(space, "50", "--focus", "parse") == 0
    assert gate(space, "5", "--focus", "mistyped") == gate(space, "5", "--thread", "nobody") == 4


def test_a_focus_that_is_gone_is_undecided(space):
    write(space, "before", {"parse": 1000, "render": 1000, "rare": 5, ("main", "lex", "lex_word"): 500})
    write(space, "after", {"parse": 1000, "draw": 3000, "lex": 400})
    assert "renamed" in space.analyze(*DIFF, "--fail-over", "5", "--focus", "render", status=4).stdout
    assert "such as render" in space.analyze(*DIFF, "--fail-over=5", "--focus=parse|render", status=4).stdout
    assert gate(space, "5", "--focus", "parse", "--focus", "render") == 4
    assert gate(space, "5", "--focus", "parse|rare") == gate(space, "5", "--focus", "^lex") == 0
    assert gate(space, "5", "--focus", "parse|render", "--hide", "render") == 4
    assert gate(space, "5", "--focus", "parse|lex", "--hide", "parse|lex") == 0


def test_a_region_that_is_gone_is_undecided(space):
    def marks(step, last, cost):
        def mark(run):
            parse = run.region("parse", 0, 10**10)
            run.add("main;parse", 1000, region=run.region(step, 0, 10**10, parent=parse))
            run.add("main;work", cost, region=run.region(last, 0, 10**10))

        return mark

    write(space, "before", {}, {}, adjust=marks("lex", "render", 1000))
    write(space, "after", {}, {}, adjust=marks("scan", "draw", 3000))
    both = "--region", "parse", "--region", "render"
    assert "such as render" in space.analyze(*DIFF, "--fail-over=5", *both, status=4).stdout
    assert gate(space, "5", *both, "--region", "draw") == 3
    assert gate(space, "5", "--region", "parse") == 0


@pytest.mark.parametrize("kind", ["own_allocator", "unseen_program"])
def test_allocations_that_were_not_seen_are_no_saving(space, kind):
    def hide_them(run):
        run.allocate("main", 10, time_ns=0)
        run.diagnostic(kind, "Link it dynamically.")

    write(space, "before", {"work": 2000}, adjust=lambda run: run.allocate("main", 1000, time_ns=0))
    write(space, "after", {"work": 2000}, adjust=hide_them)
    assert kind in space.analyze(*DIFF, "--fail-over=5", "--event=heap", status=4).stdout
    assert gate(space, "5", "--event=cpu") == 0


def test_a_function_that_no_longer_leaks_is_not_gone(space):
    write(space, "before", {}, adjust=lambda run: run.allocate("main;load", 1000, time_ns=0))

    def free_it(run):
        run.allocate("main;load", 1000, time_ns=0, freed_ns=MS)
        run.allocate("main;other", 10, time_ns=0)

    write(space, "after", {}, adjust=free_it)
    assert gate(space, "5", "--heap-view", "leaked", "--focus", "load") == 0


def test_one_run_a_side_fails_only_on_what_no_spread_explains(space):
    write_counted(space, "before", 1000)
    for count, status, words in [
        (1040, 0, "PASS"),
        (1060, 4, "Record more runs"),
        (1700, 4, "Record more runs"),
        (2000, 3, "even if runs differ by 75%"),
    ]:
        write_counted(space, "after", count)
        text = " ".join(space.analyze(*DIFF, "--fail-over", "5", status=status).stdout.split())
        assert words in text and "95% interval" not in text
    result = json_of(space, *DIFF)
    assert (result["check"]["noise"], result["whole"]["percent"]) == ("assumed", 100)
    assert 10 < result["whole"]["percent_low"] < 15
    write_counted(space, "before", 2, samples=2)
    write_counted(space, "after", 6, samples=6)
    assert gate(space, "5") == 4


def test_without_filters_the_kernels_count_is_judged(space):
    write_counted(space, "before", 1000, 1001, 1002)
    write_counted(space, "after", 1060, 1061, 1062)
    result = json_of(space, *DIFF, "--fail-over", "2", status=3)
    assert (result["whole"]["before"], result["whole"]["after"]) == (1001 * MS, 1061 * MS)
    assert (result["check"]["measure"], result["check"]["noise"]) == ("count", "runs")
    assert "kernel's count" in space.analyze(*DIFF).stdout
    assert gate(space, "2", "--no-inlines") == gate(space, "2", "--hide-module", "libc*") == 3
    assert (gate(space, "5.9"), gate(space, "6")) == (4, 0)
    write_counted(space, "after", 1000, 1001, samples=500, adjust=lambda run: run.gap(0, MS, samples=500))
    assert gate(space, "2") == 0


@pytest.mark.parametrize(
    ("facts", "status"),
    [({"adjust": lambda run: run.gap(0, MS, "paused")}, 0), ({"intact": False}, 4)],
    ids=["paused", "cut"],
)
def test_a_count_of_more_than_was_recorded_is_not_judged(space, facts, status):
    write_counted(space, "before", 1000, 1001)
    write_counted(space, "after", 3000, 3001, **facts)
    assert json_of(space, *DIFF, "--fail-over", "5", status=status)["check"]["measure"] == "samples"


def test_the_count_is_only_for_cpu_time_that_every_run_has(space):
    def add_cycles(run):
        run.add("main", 1000, event="cycles")

    write_counted(space, "before", 1000, 1001, adjust=add_cycles)
    write_counted(space, "after", 3000, 3001, adjust=add_cycles)
    assert (gate(space, "5", "--event", "cycles"), gate(space, "5", "--event", "cpu")) == (0, 3)
    alter(space, "after", "UPDATE _segments SET cpu_time_ns = NULL WHERE run_id = 2")
    assert json_of(space, *DIFF, "--event", "cpu")["check"]["measure"] == "samples"


@pytest.mark.parametrize(
    ("before", "after", "status"), [(0, 0, 0), (1, 1, 0), ("NULL", 139, 0), (0, "NULL", 0), (0, 139, 4)]
)
def test_runs_that_ended_differently_are_undecided(space, before, after, status):
    write_counted(space, "before", 1000, 1001)
    write_counted(space, "after", 500, 501)
    alter(space, "before", f"UPDATE _runs SET exit_status = {before}")
    alter(space, "after", f"UPDATE _runs SET exit_status = {after} WHERE run_id = 2")
    text = space.analyze(*DIFF, "--fail-over", "5", status=status).stdout
    assert ("ended differently" in text) == (status == 4)


def test_the_method_that_gave_the_interval_is_named(space):
    for before, after, noise, words in [
        ([800, 801, 802], [848, 850, 852], "runs", "spread between runs (Welch's t)"),
        ([800] * 3, [848] * 3, "sampling", "one sample a run"),
        ([780, 800, 820], [848], "runs", "spread between runs (Student's t)"),
        ([800, 801, 802], [848], "sampling", "sampling noise, as that is wider"),
    ]:
        write(space, "before", *({"work": count} for count in before))
        write(space, "after", *({"work": count} for count in after))
        assert words in " ".join(space.analyze(*DIFF).stdout.split())
        assert json_of(space, *DIFF)["check"]["noise"] == noise
        assert gate(space, "2", "--focus", "work") == (3 if len(after) > 1 else 4)


def test_a_side_may_be_several_recordings(space):
    for name, rounds in [("old1", 2), ("old2", 2), ("-old3", 2), ("new1", 1), ("new2", 1)]:
        loop = f"i=0; while [ $i -lt {rounds}0000 ]; do i=$((i+1)); done; exit {rounds}"
        space.record("-o", f"./{name}.bin", "sh", "-c", loop, status=rounds)
    sides = "old1.bin", "old2.bin", "./-old3.bin", "--versus", "new1.bin", "new2.bin"
    result = json_of(space, "diff", "--fail-over", "5", *sides, status=4)
    assert pick([result["before"], result["after"]], "profile", "runs") == [
        ("old1.bin and 2 more", 3),
        ("new1.bin and 1 more", 2),
    ]
    assert "exit status 2" in result["check"]["doubt"] and result["check"]["measure"] == "count"
    space.analyze("old1.bin", "old2.bin")
    text = space.analyze("diff", "prof.sqlite", "--versus", "new1.bin", "--", "-old3.bin").stdout
    assert "After: new1.bin and 1 more, mean of 2 runs" in " ".join(text.split())
    for arguments, complaint in [
        (["old1.bin", "old2.bin", "new1.bin"], "--versus"),
        (["old1.bin", "old2.bin", "--versus"], "AFTER is missing"),
        (["--versus", "new1.bin", "new2.bin"], "BEFORE is missing"),
        (["old1.bin", "--versus", "new1.bin", "--versus", "new2.bin"], "twice"),
        (["old1.bin", "prof.sqlite", "--versus", "new1.bin"], "only input of its side"),
        (["-", "old1.bin", "--versus", "-"], "only once"),
        ([*sides, "-o", "new2.bin"], "would replace"),
    ]:
        assert complaint in space.analyze("diff", *arguments, status=2).stderr


@pytest.mark.plain_build
def test_seeded_profiles_meet_the_error_rates(space):
    generator = random.Random(4)
    profile = Synthetic()
    for rate in [5000] * 10 + [6000] * 5:
        run = profile.run()
        for function in "abcde":
            run.add(function, round(generator.gauss(rate / 5, (rate / 5) ** 0.5)))
    profile.write(space / "runs.sqlite")

    def statuses(pairs):
        common = "diff", "runs.sqlite", "runs.sqlite", "--fail-over", "5"
        sides = [(f"--before-run={a},{a + 1},{a + 2}", f"--after-run={b},{b + 1},{b + 2}") for a, b in pairs]
        return {space.analyze(*common, *each, status=None).returncode for each in sides}

    assert statuses([(a, b) for a in range(1, 4) for b in range(6, 9)]) == {0}
    assert statuses([(a, b) for a in range(1, 4) for b in range(11, 14)]) == {3}


@pytest.mark.parametrize(
    ("count", "facts", "reason"),
    [
        (15, {}, "too little data"),
        (0, {}, "no samples"),
        (2000, {"adjust": lambda run: run.gap(0, MS, samples=500)}, "lost 20.0%"),
        (2000, {"intact": False}, "cut short"),
    ],
)
def test_the_gate_does_not_guess(space, count, facts, reason):
    write(space, "before", {"work": 15 if count == 15 else 2000})
    write(space, "after", {"work": count}, **facts)
    assert reason in space.analyze(*DIFF, "--fail-over", "5", status=4).stdout
    assert json_of(space, *DIFF, "--fail-over", "5", status=4)["check"]["verdict"] == "undecided"
    space.analyze(*DIFF)


@pytest.mark.parametrize(("subject", "status"), [("sp_region_end", 4), ("parse", 0)])
def test_a_region_that_may_have_ended_early_is_undecided(space, subject, status):
    def mark(run):
        run.add("main;parse", 4000, region=run.region("parse", 0, 10**10))

    def mark_badly(run):
        mark(run)
        run.diagnostic("unbalanced_regions", "Pair the calls.", subject=subject)

    write(space, "before", {}, {}, {}, adjust=mark)
    write(space, "after", {}, {}, {}, adjust=mark_badly)
    assert gate(space, "10", "--region", "parse") == status
    assert gate(space, "10") == 0


@pytest.mark.parametrize(("focus", "status"), [("^main$", 4), ("^parse$", 0)])
def test_growth_that_a_resume_parts_from_its_caller_is_not_passed(space, focus, status):
    def count(run, filling):
        run.add("main;parse", event="instructions", weight=1000)
        run.add("set_up;fill", event="instructions", weight=filling)
        run.diagnostic("paused_counts", "", severity="info")

    write(space, "before", {}, adjust=lambda run: count(run, 100))
    write(space, "after", {}, adjust=lambda run: count(run, 900))
    for side in ("before", "after"):
        alter(space, side, "UPDATE _runs SET backend = 'callgrind'")
    assert gate(space, "5", "--focus", focus) == status


def test_cut_stacks_cannot_hide_growth_from_the_focus(space):
    write(space, "before", {("main", "serve", "work"): 1000})
    write(
        space, "after", {("main", "serve"): 900}, adjust=lambda run: run.add("work", 900, unwind="truncated")
    )
    assert gate(space, "5", "--focus", "serve") == 4


def test_unsampled_time_can_neither_hide_nor_fake_growth_in_the_focus(space):
    write_unsampled(space, "before", work=500, unsampled=500)
    write_unsampled(space, "after", work=500, unsampled=900)
    result = json_of(space, *DIFF, "--fail-over", "5", status=3)
    assert pick(result["functions"][:1], "function", "percent") == [("[unsampled: kernel]", 80)]
    assert result["after"]["samples"] == 1500
    text = space.analyze(*DIFF, "--fail-over", "5", "--focus", "work", status=4).stdout
    assert "without samples went from 500.0 ms to 900.0 ms" in text
    assert gate(space, "5", "--where", "function = 'work'") == 4
    assert gate(space, "90", "--focus", "work") == gate(space, "5", "--focus", "work", "--to", "0.5") == 0
    assert gate(space, "5", "--thread", "main") == gate(space, "5", "--focus", "work|unsampled") == 3
    write_unsampled(space, "after", work=900, unsampled=100)
    assert gate(space, "5", "--focus", "work") == 4
    write_unsampled(space, "after", work=900, unsampled=500)
    assert gate(space, "5", "--focus", "work") == 3


@pytest.mark.parametrize(("pid", "tid", "status"), [(100, 101, 0), (200, 0, 0), (100, 0, 4), (0, 0, 4)])
def test_unsampled_time_counts_unless_it_is_known_to_be_another_threads(space, pid, tid, status):
    write_unsampled(space, "before", 500, 500, tid, pid)
    write_unsampled(space, "after", 500, 900, tid, pid)
    assert gate(space, "5", "--thread", "main", "--focus", "work") == status


def test_time_that_only_the_count_shows_cannot_hide_growth_either(space):
    write_counted(space, "before", 1000, 1001)
    write_counted(space, "after", 1500, 1501)
    assert (gate(space, "5"), gate(space, "5", "--focus", "work")) == (3, 4)


def test_waits_of_several_runs_are_judged_by_their_spread(space):
    for side, length in [("before", 100 * MS), ("after", 150 * MS)]:
        profile = Synthetic()
        for extra in range(3):
            profile.run().add("main;sleep", weight=length + extra * MS, event="off-cpu")
        profile.write(space / f"{side}.sqlite")
    assert (gate(space, "40"), gate(space, "60")) == (3, 0)


def test_several_runs_use_their_spread(space):
    write(space, "before", *({"work": count} for count in [1800, 2200, 1900, 2100]))
    write(space, "after", *({"work": count} for count in [2000, 2400, 2200]))
    result = json_of(space, *DIFF, "--fail-over", "0", status=4)
    assert (result["before"]["runs"], result["after"]["runs"], result["check"]["noise"]) == (4, 3, "runs")
    assert result["whole"]["percent"] == 10 and result["whole"]["percent_low"] < -5
    assert "sampling noise only" not in space.analyze(*DIFF).stdout
    assert gate(space, "0", "--before-run", "1", "--after-run", "last") == 4


def test_a_run_on_both_sides_cannot_water_a_change_down(space):
    write(space, "runs", {"work": 2000}, {"work": 2010}, {"work": 2020})
    both = "diff", "runs.sqlite", "runs.sqlite", "--fail-over", "5"
    assert "share 2 runs" in space.analyze(*both, "--before-run", "1,2", status=4).stdout
    assert "the same runs" in space.analyze(*both).stderr
    assert space.analyze(*both, "--before-run", "1,2", "--after-run", "3").stderr == ""


def test_per_second_leaves_out_pauses(space):
    write(space, "before", {"work": 1000}, duration_ns=2000 * MS)
    write(
        space,
        "after",
        {"work": 3000},
        duration_ns=8000 * MS,
        adjust=lambda run: run.gap(6000 * MS, 8000 * MS, "paused"),
    )
    assert gate(space, "5") == 3
    whole = json_of(space, *DIFF, "--per", "second", "--fail-over", "5")["whole"]
    assert (whole["before"], whole["after"], whole["per"]) == (500 * MS, 500 * MS, "second")


def test_functions_are_matched_across_rebuilds(space):
    def build(version, scale):
        def frame(name, file="main.c", **more):
            return Frame(name, f"app-{version}", f"/ci/{version}/{file}", line=version, **more)

        frames = [
            frame("moved", f"v{version}.c"),
            frame("helper", "net/util.c"),
            frame("helper", "disk/util.c"),
            frame("helper", "other.c"),
            frame("put", signature="put(int)"),
            frame("put", signature="put(char)"),
            Frame(f"JS:run /ci/{version}/app.js:{version}:1", None, kind="jit"),
            Frame(f"libz.so+0x{version}00", "libz.so", build_id=f"0{version}", unnamed=True),
            Frame("libm.so+0x100", "libm.so", unnamed=True),
        ]
        return {each: scale * count for count, each in list(enumerate(frames, 1))[:: 3 - 2 * version]}

    write(space, "before", build(1, 1))
    write(space, "after", build(2, 2))
    rows = json_of(space, *DIFF)["functions"]
    assert sorted(pick(rows, "before", "after")) == [(count * MS, 2 * count * MS) for count in range(1, 10)]
    assert {"[unnamed code]", "libm.so+0x100"} <= {row["function"] for row in rows}


def test_exact_allocations_have_no_noise(space):
    write(space, "before", {}, adjust=lambda run: run.allocate("main", 1000, time_ns=0, freed_ns=MS))
    write(space, "after", {}, adjust=lambda run: run.allocate("main", 1101, time_ns=0))
    assert (gate(space, "10"), gate(space, "11")) == (3, 0)
    assert gate(space, "11", "--heap-view", "leaked") == 3
    assert gate(space, "11", "--heap-view", "leaked", "--focus", "mistyped") == 4
    assert gate(space, "11", "--heap-view", "peak", "--from", "1h") == 4


def test_different_events_are_not_compared(space):
    write(space, "before", {"work": 10})
    write(space, "after", {}, adjust=lambda run: run.add("main", event="cycles"))
    assert "cannot compare cpu" in space.analyze(*DIFF, status=1).stderr


def test_markdown_and_html(space):
    write(space, "before", {"parse": 1000})
    write(space, "after", {"parse": 2000})
    result = space.analyze(*DIFF, "--fail-over", "2", "-o", "comment.md", status=3)
    text = (space / "comment.md").read_text()
    assert "**FAIL: " in text and "FAIL" in result.stderr and result.stdout == ""
    assert "| 1,000.0 ms | 2,000.0 ms | +1,000.0 ms | ± 107.4 ms | +100.0% | \\* | `parse` |" in text
    page = space.analyze(*DIFF, "--format", "html").stdout
    assert page.lower().startswith("<!doctype html") and "+100.0%" in page
    assert "would replace" in space.analyze(*DIFF, "-o", "after.sqlite", status=2).stderr


@pytest.mark.parametrize("name", ["out.txt", "out.csv", "out.json", "out.md", "out.html"])
def test_the_output_replaces_only_its_own_kind_and_holds_no_arguments(space, name):
    write(space, "before", {"parse": 1000}, command="curl -u me:secret")
    write(space, "after", {"parse": 2000}, command="curl -u me:secret")
    for other in ((space / "after.sqlite").read_bytes(), b"# Notes\n", b"name,cost\na,1\n", b'{"a": 1}\n'):
        (space / name).write_bytes(other)
        assert "--force" in space.analyze(*DIFF, "-o", name, status=1).stderr
        assert (space / name).read_bytes() == other
    space.analyze(*DIFF, "-o", name, "--force")
    space.analyze(*DIFF, "-o", name)
    assert "me:secret" not in (space / name).read_text()
