"""No byte of the kernel's argument and environment block is in a sample."""

import platform

import pytest
from harness import cannot_run, need_root
from recording import install, records

AT_TOP = 8
# Whatever part of these a copy held, it would have a run of Qs in it.
SECRET = "Q" * 300
SECRET_HEX = (b"Q" * 6).hex()


def samples_without_secret(space):
    samples = records(space, "sample", stack_bytes=True)
    assert not [sample for sample in samples if SECRET_HEX in sample["stack"] + "".join(sample["user_chain"])]
    return samples


@pytest.mark.parametrize("bits", ["-m64", "-m32"])
@pytest.mark.parametrize("stack_size", ["64", "256", "600", "4096", "65528"])
def test_the_block_is_cut_wherever_the_copy_ends(space, bits, stack_size):
    if platform.machine() != "x86_64":
        cannot_run("the program is written for x86")
    program = install(space, "recorder/top_of_stack.c", bits, "-nostdlib", "-static", "-fno-pie")
    space.record("--stack-size", stack_size, "-F", "4000", program, SECRET, env={"S": SECRET * 300})
    samples = [sample for sample in samples_without_secret(space) if sample["stack_size"]]
    assert samples
    if int(stack_size) >= 4096:
        assert all(sample["flags"] & AT_TOP for sample in samples)


def test_a_program_started_through_the_loader_is_cut(space):
    loader = space.run("sh", "-c", "ldd /bin/true | grep -o '/[^ ]*/ld-[^ ]*'").stdout.split()[0]
    space.record(loader, install(space), "burn", "50", env={"A": "a" * 99, "S": SECRET})
    assert sum(bool(sample["flags"] & AT_TOP) for sample in samples_without_secret(space)) > 20


def test_samples_inside_execve_hold_no_strings(space):
    need_root()
    space.record("-F", "20000", install(space, "recorder/exec_loop.c", "-static"), "200")
    assert len(samples_without_secret(space)) > 100


def test_scrubbing_leaves_out_arguments(space):
    space.record("--scrub", "sh", "-c", f"{install(space)} burn 100 {SECRET}; :")
    everything = records(space)
    assert SECRET[:6] not in str(everything)
    assert {record["command"] for record in everything if "command" in record} == {"sh", "./service"}
