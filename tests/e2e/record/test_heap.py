"""sp-rec --heap, on both backends."""

import platform
import tempfile
from pathlib import Path

import pytest
from harness import ROOT, Workspace, cannot_run, need, need_perf_events

JEMALLOC = Path(f"/usr/lib/{platform.machine()}-linux-gnu/libjemalloc.so.2")

# Function: allocations, bytes, bytes never freed.
EXACT = {
    "many": (20000, 480000, 0),
    "leak": (1, 1001, 1001),
    "zeroed": (1, 330, 0),
    "grown": (3, 300030, 300000),
    "not_grown": (1, 77, 77),
    "arrayed": (1, 63, 0),
    "aligned": (4, 728, 0),
    "with_new": (4, 574, 4),
    "for_another_thread": (1, 4321, 0),
    "in_child": (1, 606, 606),
    "before_main": (1, 99, 99),
}
AFTER_BAD_ALLOC = ("refused", 5)
LEAF_SIZES = "SELECT DISTINCT function, size FROM allocations JOIN samples USING (sample_id)"


@pytest.fixture(scope="module")
def programs():
    if not JEMALLOC.exists():
        cannot_run("needs libjemalloc2")
    with tempfile.TemporaryDirectory(prefix="spoolprof-") as directory:
        Workspace(Path(directory)).build(
            f"""g++ -O1 -w -c $SRC/agent/allocate.cpp
            g++ allocate.o -o glibc
            g++ allocate.o {JEMALLOC} -o jemalloc"""
        )
        yield Path(directory)


def totals(database, function):
    ((count, weight, leaked),) = database.rows(
        """SELECT count(*), sum(weight), sum(weight * (freed_ns IS NULL)) FROM allocations
           WHERE stack_id IN (SELECT stack_id FROM stack_frames WHERE function = ?)""",
        function,
    )
    return count, weight, leaked


@pytest.mark.parametrize(
    ("backend", "allocator"), [("perf", "glibc"), ("signal", "glibc"), ("signal", "jemalloc")]
)
def test_every_allocation_is_counted_and_matched(space, programs, backend, allocator):
    if backend == "perf":
        need_perf_events()
    space.run(space.sp_rec, "--backend", backend, "--heap=1", programs / allocator, "exact")
    space.analyze("raw.bin")
    database = space.open()
    assert {function: totals(database, function) for function in EXACT} == EXACT
    assert AFTER_BAD_ALLOC in database.rows(LEAF_SIZES)
    assert database.value("SELECT lost_samples FROM runs") == 0
    assert not database.rows("SELECT 1 FROM stack_frames WHERE module LIKE '%spoolprof-agent%'")
    stacks = {entry for entry in database.user_stacks("heap") if entry[0].endswith(";many")}
    assert [(";main;" in stack, unwind) for stack, unwind in stacks] == [(True, "complete")]


@pytest.mark.parametrize("allocator", ["glibc", "jemalloc"])
def test_sampled_weights_are_unbiased(space, programs, allocator):
    """At the default interval the error of the total has a deviation of 2%, and that of a third 4%."""
    database = space.profile("--heap", programs / allocator, "mixed")
    thirds = [totals(database, f"{size}_blocks") for size in ("small", "medium", "large")]
    assert sum(weight for _, weight, _ in thirds) == pytest.approx(2**30, rel=0.1)
    for count, weight, leaked in thirds:
        assert count < 1000
        assert weight == pytest.approx(2**30 / 3, rel=0.2)
        assert leaked == 0


def test_the_spool_carries_the_agent_to_another_machine(space, programs):
    space.record("--heap=1", "--no-cache", programs / "glibc", "peak")
    (space / "root").mkdir()
    space.run("cp", "--parents", programs / "glibc", "root")
    space.analyze("raw.bin", "--sysroot", "root")
    assert totals(space.open(), "kept") == (1, 1000000, 1000000)


def test_heap_views(space, programs):
    space.profile("--heap=1", programs / "glibc", "peak")
    expected = {
        "allocated": {"kept": 1000000, "at_peak": 5000000, "passing": 20000000},
        "peak": {"kept": 1000000, "at_peak": 5000000},
        "leaked": {"kept": 1000000},
    }
    for view, weights in expected.items():
        folded = space.analyze(
            "export", "prof.sqlite", "--heap-view", view, "--format", "folded", "-o", "-"
        ).stdout
        leaves = dict(line.rpartition(";")[2].rsplit(" ", 1) for line in folded.splitlines())
        assert {name: int(leaves[name]) for name in expected["allocated"] if name in leaves} == weights
        assert "kept" in space.analyze("top", "prof.sqlite", "--heap-view", view).stdout


@pytest.mark.plain_build
def test_rusts_default_allocator(space):
    need("rustc")
    space.build("rustc -C opt-level=1 $SRC/agent/boxes.rs -o boxes")
    assert totals(space.profile("--heap=1", "./boxes"), "boxes::make_boxes") == (51, 50400, 0)


@pytest.mark.plain_build
def test_the_agents_own_allocations_do_not_count(space):
    need("musl-gcc")
    space.build(
        """echo '#include <stdlib.h>
        int main(void) { return !malloc(123); }' | musl-gcc -xc - -o program"""
    )
    assert space.profile("--heap=1", "./program").rows(LEAF_SIZES) == [("main", 123)]


def test_cxx_loaded_into_a_c_program(space):
    space.build(
        """g++ -O1 -w -shared -fPIC $SRC/agent/allocate.cpp -o library.so
        echo '#include <dlfcn.h>
        int main(void) {
            void *library = dlopen("./library.so", RTLD_NOW);
            ((void (*)(void))dlsym(library, "with_new"))();
            ((void (*)(void))dlsym(library, "refused"))();
        }' | gcc -xc - -o host"""
    )
    database = space.profile("--heap=1", "./host")
    assert totals(database, "with_new") == EXACT["with_new"]
    assert AFTER_BAD_ALLOC in database.rows(LEAF_SIZES)


@pytest.mark.parametrize("binding", ["RTLD_NOW", "RTLD_LAZY"])
def test_a_deep_bound_library_allocates_and_frees_in_sight(space, binding):
    space.build(
        f"""echo '#include <stdlib.h>
        void *swap(void *block) {{ free(block); return realloc(calloc(1, 222), 333); }}' |
            gcc -shared -fPIC -xc - -o library.so
        echo '#include <dlfcn.h>
        #include <stdlib.h>
        int main(void) {{
            void *(*swap)(void *) = dlsym(dlopen("./library.so", {binding} | RTLD_DEEPBIND), "swap");
            free(swap(malloc(111)));
        }}' | gcc -xc - -o host"""
    )
    assert space.profile("--heap=1", "./host").rows(
        """SELECT function, size, freed_ns IS NOT NULL FROM allocations JOIN samples USING (sample_id)
           WHERE function IN ('main', 'swap') ORDER BY size"""
    ) == [("main", 111, 1), ("swap", 222, 1), ("swap", 333, 1)]


def test_the_budget_example(space, programs):
    def check(budget, *command):
        tools = {"SP_REC": str(space.sp_rec), "SP_ANALYZE": str(space.sp_analyze)}
        return space.run(ROOT / "examples" / "allocation-budget", budget, *command, env=tools, status=None)

    assert check("27000000", programs / "glibc", "peak").returncode == 0
    over = check("25000000", programs / "glibc", "peak")
    assert over.returncode == 3
    assert "passing" in over.stdout
    space.build("echo 'int main(void) { return 0; }' | gcc -static -xc - -o static")
    assert check("27000000", "sh", "-c", "./static; :").returncode == 4
    assert check("27000000", "false").returncode == 1
