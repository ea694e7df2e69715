"""The Go callers of C code that breaks the frame-pointer chain."""

import json
import os
import platform
import re
from typing import NamedTuple

import pytest
from harness import Workspace, need, need_perf_events

ROOT = "runtime.goexit;runtime.main;main.main;"
MISSING = "[frames missing]"
OWNERS = {"often_leaf": "often", "seldom_leaf": "seldom", "other_leaf": "third"}


class Sample(NamedTuple):
    stack: str
    owner: str
    is_whole: bool
    is_wrong: bool


@pytest.fixture(scope="module")
def cgo(tmp_path_factory):
    need_perf_events()
    need("go")
    if platform.machine() != "x86_64":
        pytest.skip("only x86-64 code uses the frame pointer for data")
    space = Workspace(tmp_path_factory.mktemp("cgo"))
    go_build = "GOCACHE=$PWD/cache go build"
    space.build(f"{go_build} -o prog $SRC/stacks/cgo_callers.go")
    # The leaves keep their names in the dynamic symbols.
    options = "-buildmode=pie -ldflags='-s -w -extldflags=-rdynamic'"
    space.build(f"{go_build} -o stripped {options} $SRC/stacks/cgo_callers.go")
    return space


def samples_in_leaves(space, *arguments):
    space.record(*arguments)
    space.analyze("raw.bin")
    found = []
    for stack, unwind in space.open().user_stacks():
        owner = OWNERS.get(stack.rpartition(";")[2])
        if owner:
            is_whole = unwind == "complete"
            assert is_whole == (stack.startswith(ROOT) and MISSING not in stack), stack
            others = set(re.findall(r"main\.(often|seldom|third);", stack)) - {owner}
            found.append(Sample(stack, owner, is_whole, bool(others)))
    assert len(found) >= 50
    return found


def share(samples, holds):
    return sum(map(holds, samples)) / len(samples)


@pytest.mark.alone
def test_callers_that_take_long_turns_are_found(cgo):
    found = samples_in_leaves(cgo, "--scrub", "./prog", "turns", "100000000")
    assert share(found, lambda sample: sample.is_whole) >= 0.9
    assert share(found, lambda sample: sample.is_wrong) <= 0.01


@pytest.mark.alone
def test_callers_that_take_turns_quickly_are_missing_and_not_confused(cgo):
    found = samples_in_leaves(cgo, "./prog", "turns", "30000")
    assert share(found, lambda sample: sample.is_wrong) <= 0.02
    in_doubt = [sample for sample in found if sample.owner != "third"]
    expected = f"{ROOT}main.turns;{MISSING};main._Cfunc_work;runtime.cgocall;"
    assert share(in_doubt, lambda sample: sample.stack.startswith(expected)) >= 0.9


@pytest.mark.alone
def test_short_calls_are_not_given_to_a_caller_with_long_ones(cgo):
    found = samples_in_leaves(cgo, "./prog", "long-and-short", "500")
    short = [sample for sample in found if sample.owner == "seldom"]
    assert len(short) >= 50
    assert share(short, lambda sample: sample.is_wrong) <= 0.05


def test_c_is_not_given_to_a_caller_that_does_other_work_through_the_same_function(cgo):
    found = samples_in_leaves(cgo, "-F", "9999", "./prog", "sharing", "20000")
    assert not any("main.busy" in sample.stack for sample in found)


@pytest.mark.parametrize("arguments", [["./prog"], ["--scrub", "./stripped"]], ids=["plain", "stripped"])
def test_short_calls_from_several_sites_of_a_function_are_whole(cgo, arguments):
    found = samples_in_leaves(cgo, *arguments, "sites", "500")
    assert not any(sample.is_wrong for sample in found)
    for owner, caller in (("often", "twice"), ("third", "thrice")):
        own = [sample for sample in found if sample.owner == owner]
        expected = f"{ROOT}main.sites;main.{caller};main.{owner};"
        assert share(own, lambda sample, start=expected: sample.stack.startswith(start)) >= 0.9


def test_a_frame_at_one_of_several_calls_claims_no_line_address_or_inlined_function(cgo):
    found = samples_in_leaves(cgo, "./prog", "sites", "500")
    inlined = [sample for sample in found if sample.owner == "seldom"]
    expected = f"{ROOT}main.sites;main.inlining;{MISSING};main.seldom;"
    assert share(inlined, lambda sample: sample.stack.startswith(expected)) >= 0.9

    rows = cgo.open().rows(
        "SELECT f.function, count(*), count(f.line) FROM samples JOIN stack_frames f USING (stack_id)"
        " WHERE f.address IS NULL AND f.module = 'prog' GROUP BY f.function"
    )
    counts = {function: samples for function, samples, lines in rows if not lines}
    assert len(counts) == len(rows) and counts.keys() == {"main.twice", "main.thrice", "main.inlining"}

    def without_address(*arguments):
        printed = json.loads(cgo.analyze(*arguments, "--format", "json").stdout)
        return {row["function"]: row["total_samples"] for row in printed if not row["address"]}

    by_address = without_address("top", "prof.sqlite", "--by", "address", "--sort", "total", "-n", "0")
    assert counts.items() <= by_address.items()
    assert without_address("annotate", "--asm", "prof.sqlite", "main.twice") == {
        "main.twice": counts["main.twice"]
    }
    assert "[no address]" in cgo.analyze("annotate", "--asm", "prof.sqlite", "main.twice").stdout


def test_a_frame_pointer_that_is_saved_but_not_yet_changed_survives_scrubbing(cgo):
    """Such samples have a whole chain, so their goroutine is not read."""
    cgo.record("--scrub", "./prog", "saving", "1000000")
    cgo.analyze("raw.bin")
    stacks = [stack for stack, _ in cgo.open().user_stacks() if stack.endswith("saving_leaf")]
    assert len(stacks) >= 50
    assert all(stack.startswith(f"{ROOT}main.saving;") for stack in stacks)


@pytest.mark.alone
def test_reads_on_the_programs_own_cpu_do_not_draw_its_samples_into_the_scheduler(cgo):
    one_cpu = {min(os.sched_getaffinity(0))}
    arguments = ("-F", "1999", "./prog", "turns", "3000000")
    database = cgo.profile(*arguments, preexec_fn=lambda: os.sched_setaffinity(0, one_cpu))
    in_leaves = database.value("SELECT avg(function LIKE '%_leaf') FROM samples WHERE unwind <> 'unsampled'")
    assert in_leaves >= 0.85
