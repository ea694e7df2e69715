"""diff, on databases with known contents. tests/unit/test_diff_statistics.c has more seeded trials."""

import random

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
    write(space, "before", {"parse": 1000, "render": 2000})
    write(space, "after", {"parse": 1500, "render": 1500, "added": 40})
    assert gate(space, "5") == gate(space, "5%", "--focus", "render") == 0
    assert gate(space, "5", "--focus", "parse") == gate(space, "5", "--focus", "added") == 3
    assert gate(space, "50", "--focus", "parse") == 0
    assert gate(space, "5", "--focus", "mistyped") == gate(space, "5", "--thread", "nobody") == 4
    result = space.analyze("diff", "after.sqlite", "before.sqlite", "--focus", "added", "--fail-over", "5")
    assert "counts as no cost" in result.stderr


@pytest.mark.plain_build
def test_seeded_profiles_meet_the_error_rates(space):
    generator = random.Random(4)
    profile = Synthetic()
    for rate in [5000] * 10 + [6000] * 5:
        run = profile.run()
        for function in "abcde":
            run.add(function, round(generator.gauss(rate / 5, (rate / 5) ** 0.5)))
    profile.write(space / "runs.sqlite")

    def failures(percent, pairs):
        common = "diff", "runs.sqlite", "runs.sqlite", "--fail-over", percent
        sides = [(f"--before-run={before}", f"--after-run={after}") for before, after in pairs]
        return sum(space.analyze(*common, *each, status=None).returncode == 3 for each in sides) / len(pairs)

    assert failures("5", [(a, b) for a in range(1, 5) for b in range(6, 11)]) <= 0.05
    assert failures("5", [(a, b) for a in range(1, 5) for b in range(11, 16)]) >= 0.95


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


def test_cut_stacks_cannot_hide_growth_from_the_focus(space):
    write(space, "before", {("main", "serve", "work"): 1000})
    write(
        space, "after", {("main", "serve"): 900}, adjust=lambda run: run.add("work", 900, unwind="truncated")
    )
    assert gate(space, "5", "--focus", "serve") == 4


def test_unsampled_time_can_neither_hide_nor_fake_growth(space):
    write(space, "before", {"work": 1000}, cpu_time_ns=1000 * MS)
    write(space, "after", {"work": 1000}, cpu_time_ns=2000 * MS)
    assert "100% of the CPU time before and 50%" in space.analyze(*DIFF, "--fail-over", "5", status=4).stdout
    assert gate(space, "5", "--no-inlines") == gate(space, "5", "--hide-module", "libc*") == 4
    write(space, "before", {"work": 500}, cpu_time_ns=2000 * MS)
    assert gate(space, "5") == 4
    write(space, "before", {"work": 500}, cpu_time_ns=500 * MS)
    assert gate(space, "5") == 3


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
    assert gate(space, "0", "--before-run", "1", "--after-run", "last") == 3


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
    result = space.analyze(*DIFF, "--fail-over", "5", "-o", "comment.md", status=3)
    text = (space / "comment.md").read_text()
    assert "**FAIL: " in text and "FAIL" in result.stderr and result.stdout == ""
    assert "| 1,000.0 ms | 2,000.0 ms | +1,000.0 ms | ± 107.4 ms | +100.0% | \\* | `parse` |" in text
    page = space.analyze(*DIFF, "--format", "html").stdout
    assert page.lower().startswith("<!doctype html") and "+100.0%" in page
    assert "would replace" in space.analyze(*DIFF, "-o", "after.sqlite", status=2).stderr
