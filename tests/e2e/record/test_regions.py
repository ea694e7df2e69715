"""spoolprof.h, with --regions and --paused."""

import csv
import tempfile
from pathlib import Path

import pytest
from harness import ROOT, Workspace, need, need_perf_events

INCLUDE = ROOT / "recorder" / "include"


@pytest.fixture(scope="module")
def marks():
    with tempfile.TemporaryDirectory(prefix="spoolprof-") as directory:
        Workspace(Path(directory)).build(f"gcc -O2 -I{INCLUDE} $SRC/agent/marks.c -o marks")
        yield Path(directory) / "marks"


@pytest.fixture(params=["perf", "signal"])
def profile(request, space):
    def run(*arguments):
        if request.param == "perf":
            need_perf_events()
        space.run(space.sp_rec, "--backend", request.param, *arguments)
        space.analyze("raw.bin")
        return space.open()

    return run


def test_regions_nest_and_label_samples(space, profile, marks):
    database = profile("--regions", marks, "nested")
    assert database.rows(
        "SELECT name, depth, count(*), count(DISTINCT thread_id), min(end_ns - start_ns) >= 20e6 "
        "FROM regions GROUP BY path ORDER BY depth"
    ) == [("request", 0, 6, 2, 1), ("parse", 1, 6, 2, 1)]
    assert database.rows(
        """SELECT DISTINCT s.function, r.name FROM cpu_samples s LEFT JOIN regions r USING (region_id)
           WHERE s.function IN ('parse', 'render') ORDER BY 1"""
    ) == [("parse", "parse"), ("render", "request")]
    assert not database.rows("SELECT 1 FROM diagnostics WHERE kind LIKE '%region%'")

    inside = space.analyze("top", "prof.sqlite", "--region", "parse").stdout
    assert "parse" in inside
    assert "render" not in inside
    table = space.analyze("top", "prof.sqlite", "--by", "region", "--format", "csv").stdout
    assert [row["calls"] for row in csv.DictReader(table.splitlines())] == ["6", "6"]


@pytest.mark.alone
def test_a_pause_leaves_out_samples_allocations_and_regions(profile, marks):
    database = profile("--paused", "--regions", "--heap=1", marks, "paused")
    functions = set(database.column("SELECT function FROM stack_frames"))
    assert {"parse", "render"} <= functions
    assert "warm_up" not in functions
    assert database.value("SELECT total(ms) FROM cpu_samples WHERE unwind = 'unsampled'") < 50
    assert database.column("SELECT size FROM allocations") == [222] * 3
    assert database.column("SELECT DISTINCT name FROM regions ORDER BY depth") == ["all", "request", "parse"]
    assert database.column("SELECT end_ns - start_ns >= 60e6 FROM gaps WHERE reason = 'paused'") == [1, 1]


def test_unbalanced_calls_give_a_diagnostic(space, marks):
    database = space.profile("--regions", marks, "unbalanced")
    assert database.column("SELECT name FROM regions") == ["open"]
    assert database.rows("SELECT 1 FROM diagnostics WHERE kind LIKE '%region%'")


def test_a_flood_of_regions_is_counted_exactly(space, marks):
    assert space.profile("--regions", marks, "flood").value("SELECT count(*) FROM regions") == 50000


@pytest.mark.parametrize(("option", "hint"), [("--paused", "sp_resume"), ("--regions", "sp_region_begin")])
def test_a_program_without_marks_is_pointed_out(space, option, hint):
    assert hint in space.record(option, "true").stderr


@pytest.mark.plain_build
@pytest.mark.parametrize(
    ("compiler", "regions"),
    [
        ("gcc -std=gnu89 -no-pie -fno-pic", 1),
        ("g++ -xc++ -std=c++98", 1),
        ("clang++ -xc++ -std=c++20 -Wzero-as-null-pointer-constant -Wold-style-cast", 1),
        ("musl-gcc", 1),
        ("gcc -static", 0),
        ("gcc -DSPOOLPROF_DISABLE", 0),
    ],
)
def test_the_header_needs_nothing_linked(space, compiler, regions):
    need(compiler.split()[0])
    (space / "main.c").write_text(
        '#include "spoolprof.h"\nint main(void) { sp_region_begin("one"); sp_region_end(); return 0; }\n'
    )
    space.build(f"{compiler} -O2 -Wall -Wextra -Wpedantic -Werror -I{INCLUDE} main.c -Wl,--fatal-warnings")
    space.run("./a.out")
    assert space.profile("--regions", "./a.out").value("SELECT count(*) FROM regions") == regions


def test_the_regions_example(space):
    space.build(f"gcc -O2 -I{INCLUDE} {ROOT}/examples/regions.c -o regions")
    database = space.profile("--regions", "--paused", "./regions")
    assert dict(database.rows("SELECT name, count(*) FROM regions GROUP BY name")) == {
        "request": 200,
        "look up": 200,
        "sort": 200,
    }
