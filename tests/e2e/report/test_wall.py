"""--event wall: cpu, off-cpu and runnable together."""

import json

import pytest
from known_profiles import folded
from reporting import json_of, pick
from synthetic import MS, Synthetic


def request(profile, wait_ms=60):
    run = profile.run(cpu_time_ns=30 * MS)
    run.add(["main", "work"], count=30)
    run.add(["main", "read"], event="off-cpu", weight=wait_ms * MS, time_ns=30 * MS)
    run.add(["main", "work"], event="runnable", weight=10 * MS, time_ns=(30 + wait_ms) * MS)
    run.allocate(["main", "work"], 4096, time_ns=MS)
    return profile


@pytest.fixture
def database(space):
    request(Synthetic()).write(space / "prof.sqlite")


def test_reports_add_the_three_events_and_no_other(space, database):
    rows = json_of(space, "top", "prof.sqlite", "--event", "wall")
    assert pick(rows, "function", "event", "self", "total_percent") == [
        ("read", "wall", 60 * MS, 60),
        ("work", "wall", 40 * MS, 40),
        ("main", "wall", 0, 100),
    ]
    assert json_of(space, "top", "prof.sqlite", "--event", "wall", "--pid", "100") == rows
    assert json_of(space, "tree", "prof.sqlite", "--event", "wall")[0]["total"] == 100 * MS
    assert folded(space, "--event", "wall") == {"main;read": 60 * MS, "main;work": 40 * MS}
    text = space.analyze("top", "prof.sqlite", "--event", "wall").stdout
    assert "30.0% cpu, 60.0% off-cpu, 10.0% runnable" in text


@pytest.mark.parametrize("format", ["html", "svg", "speedscope", "firefox", "pprof", "callgrind"])
def test_every_export_takes_it(space, database, format):
    export = ["export", "prof.sqlite", "--format", format, "--event"]
    wall, cpu = (space.analyze(*export, event, text=False).stdout for event in ["wall", "cpu"])
    assert wall and wall != cpu


def test_json_keeps_the_parts_as_the_views_have_them(space, database):
    data = json_of(space, "export", "prof.sqlite", "--event", "wall")
    weights = {"cpu": 30 * MS, "off-cpu": 60 * MS, "runnable": 10 * MS}
    assert dict(pick(data["events"], "event", "weight")) == weights
    lines = space.analyze("export", "prof.sqlite", "--event", "wall", "--format", "jsonl").stdout
    assert sum(json.loads(line)["weight"] for line in lines.splitlines()) == 100 * MS


def test_diff_compares_it(space, database):
    request(Synthetic(), wait_ms=160).write(space / "slow.sqlite")
    whole = json_of(space, "diff", "prof.sqlite", "slow.sqlite", "--event", "wall")["whole"]
    assert (whole["event"], whole["before"], whole["after"]) == ("wall", 100 * MS, 200 * MS)
