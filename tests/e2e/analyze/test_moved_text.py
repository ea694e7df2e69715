"""Code that a program has moved to other memory, as for huge pages, keeps its names and callers."""

import subprocess

import pytest

pytestmark = pytest.mark.plain_build

BUILD = """SOURCE=$SRC/stacks/moved_text.c
           gcc -O2 -shared -fPIC -DMOVER $SOURCE -o libmover.so
           gcc -O2 -fno-toplevel-reorder $SOURCE -L. -lmover -Wl,-rpath,$PWD -o prog"""


def whole_share(database):
    stacks = database.user_stacks()
    whole = [stack for stack, unwind in stacks if stack.endswith("main;outer;leaf") and unwind == "complete"]
    assert stacks
    return len(whole) / len(stacks)


@pytest.mark.parametrize(
    "command",
    [
        "--scrub ./prog hot fixed",
        "./prog text writable",
        "./prog all memfd",
        "--backend signal ./prog text mremap",
    ],
)
def test_a_launched_program(space, command):
    space.build(BUILD)
    space.become_ordinary_user()
    assert whole_share(space.profile(*command.split())) > 0.85


@pytest.mark.parametrize("moving", ["hot mremap", "text memfd", "all fixed"])
def test_a_program_that_moved_its_code_before_the_recording(space, moving):
    space.build(BUILD)
    with space.start("./prog", *moving.split(), "wait", stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            database = space.profile("-p", str(process.pid), "-F", "999", "-d", "0.3")
        finally:
            process.kill()
    assert whole_share(database) > 0.85


@pytest.mark.parametrize("how", ["fixed", "mremap", "mremap,late"])
def test_other_code_in_the_same_place_gets_no_name_from_the_file(space, how):
    space.build(BUILD)
    functions = space.profile("./prog", "hot", f"{how},other").column("SELECT function FROM samples")
    assert functions.count("[unnamed generated code]") > 0.5 * len(functions)
    assert "leaf" not in functions
