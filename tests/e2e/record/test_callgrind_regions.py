"""sp-rec --backend callgrind --regions."""

import json
import os
import re
import shutil

import pytest
from harness import ROOT, need

PARSE = "parse\né "


def count(space, *arguments, output="raw.bin", env=None):
    need("valgrind")
    if not (space / "regions").exists():
        space.build(f"cc -O2 -g -pthread -I{ROOT}/recorder/include $SRC/counts/regions.c -o regions")
    *options, how = arguments
    space.run(
        space.sp_rec,
        "--backend=callgrind",
        "--regions",
        *options,
        "-o",
        output,
        "./regions",
        how,
        env=env or {},
    )
    space.analyze(output, "--force")
    return space.open()


def calls_of_work(database):
    """By the path of the innermost region. Each call has 20,000 rounds of a few instructions."""
    weights = dict(
        database.rows("""SELECT path, sum(weight) FROM samples LEFT JOIN regions USING (region_id)
            WHERE function = 'work' GROUP BY 1""")
    )
    return {path: weight / min(weights.values()) for path, weight in weights.items()}


def top(space, profile="prof.sqlite"):
    printed = space.analyze("top", profile, "--by", "region", "--format", "json").stdout
    return {row["region"]: row for row in json.loads(printed)}


def budget(space, region, limit, status):
    (space / "budget.json").write_text(json.dumps({"regions": {region: {"instructions": limit}}}))
    return space.analyze("budget", "prof.sqlite", "budget.json", status=status).stdout


def gate(space, region, status):
    arguments = "raw.bin", "raw.bin", "--region", region, "--fail-over", "0"
    return space.analyze("diff", *arguments, status=status).stdout


def warnings(database):
    return sorted(database.rows("SELECT kind, subject FROM diagnostics WHERE kind GLOB '*region*'"))


def test_regions_nest_and_their_counts_are_exact(space):
    database = count(space, "nested")
    assert calls_of_work(database) == {
        None: 3,
        "warm-up": 1,
        "all": 2,
        "all/request": 2,
        f"all/request/{PARSE}": 2,
        "child": 2,
    }
    assert not warnings(database)
    assert database.column("SELECT DISTINCT unwind FROM samples") == ["complete"]
    rows = top(space)
    assert list(rows)[:2] == ["all", "request"]
    assert (rows["request"]["calls"], rows["request"]["total_ns"]) == (2, None)
    weight = rows["request"]["weight"]
    assert weight == database.value("SELECT sum(weight) FROM samples WHERE region IN ('request', ?)", PARSE)
    assert f"{weight:,}" in gate(space, "request", 0)
    budget(space, "request", weight, 0)
    budget(space, "request", weight - 1, 3)
    assert "no times" in space.analyze("slow", "prof.sqlite", "request", status=1).stderr

    count(space, "nested", output="again.bin")
    assert top(space) == rows


def test_a_region_inside_a_pause_is_left_out(space):
    database = count(space, "--paused", "nested")
    assert calls_of_work(database) == {None: 1, "all/request": 1, f"all/request/{PARSE}": 1, "child": 1}
    assert set(top(space)) == {"all", "request", PARSE, "child"}
    assert not warnings(database)


def test_no_region_is_charged_for_another_thread(space):
    database = count(space, "threads")
    assert calls_of_work(database) == {None: 3, "before": 1, "after": 1}
    assert warnings(database) == [("shared_region", "helps"), ("shared_region", "waits")]
    assert {name for name, row in top(space).items() if row["weight"] is None} == {"helps", "waits"}
    assert "Other threads" in budget(space, "waits", 10**9, 4)
    gate(space, "waits", 4)
    assert "shared_region" in gate(space, "*", 4)
    budget(space, "after", 10**9, 0)
    gate(space, "after", 0)


@pytest.mark.plain_build
def test_a_region_ends_at_an_exec(space):
    database = count(space, "unbalanced")
    assert calls_of_work(database) == {None: 1, "open": 1}
    assert warnings(database) == [("unbalanced_regions", "open"), ("unbalanced_regions", "sp_region_end")]


@pytest.mark.plain_build
def test_past_the_limit_no_region_is_decided(space):
    database = count(space, "flood")
    assert [kind for kind, _ in warnings(database)] == ["too_many_regions"]
    assert database.value("SELECT count(*) FROM regions") == 5000
    assert "limit of 10,000" in budget(space, "tiny", 10**9, 4)
    gate(space, "tiny", 4)


@pytest.mark.plain_build
def test_the_total_is_callgrinds_own(space):
    need("valgrind")
    # sp-rec may take Valgrind's log before the total is in it, so this sends the log elsewhere.
    (space / "valgrind").write_text(
        f"""#!/bin/bash
        exec {shutil.which("valgrind")} "${{@/#--log-file=*/--log-file={space / "valgrind.log"}}}"
        """
    )
    (space / "valgrind").chmod(0o755)
    database = count(space, "threads", env={"VALGRIND_OPTS": "-v", "PATH": f"{space.path}:{os.defpath}"})
    printed = (space / "valgrind.log").read_text()
    assert database.value("SELECT weight FROM events") == int(re.search(r"Collected : (\d+)", printed)[1])
