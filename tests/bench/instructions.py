"""Counts the instructions of one analysis, which a noisy machine does not change.

The spool is made here from a seed: stacks of the native workload's real return addresses, laid out
as its CFI says. It is the same wherever the compiler is.
"""

import bisect
import random
import re
import struct
import subprocess
import sys

from measuring import ROOT, SP_ANALYZE

sys.path.insert(0, str(ROOT / "tests/e2e/support"))
import spool_format  # noqa: E402

SAMPLES, DEEPEST, BASE, STACK_TOP = 10000, 40, 0x555500000000, 0x7FFC00000000


def output_of(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def call_sites(binary):
    """(return address, frame size) for the calls of functions whose frame hangs on the stack pointer."""
    table = output_of("readelf", "--debug-dump=frames-interp", binary)
    rows = sorted((int(start, 16), cfa) for start, cfa in re.findall(r"^([0-9a-f]{16}) (\S+)", table, re.M))
    listing = output_of("objdump", "-d", "--no-show-raw-insn", binary)
    for address in (int(text, 16) for text in re.findall(r"\tcall .*\n +([0-9a-f]+):", listing)):
        cfa = rows[bisect.bisect_left(rows, (address, "")) - 1][1]
        if cfa.startswith("rsp+") and 16 <= int(cfa[4:]) <= 256:
            yield BASE + address, int(cfa[4:])


def write_spool(binary, path):
    sites, choose = list(call_sites(binary)), random.Random(1)
    build_id = bytes.fromhex(re.search(r"Build ID: (\w+)", output_of("readelf", "-n", binary))[1])
    writer = spool_format.Writer()
    writer.event(0, "cpu")
    writer.add(spool_format.EXEC, 0, 1, 1, "native")
    writer.add(spool_format.MAP, 0, 1, 1, BASE, 1 << 24, 0, str(binary), build_id, 0, 0, 0, 0)
    frames = []  # root first
    for time in range(SAMPLES):
        del frames[max(0, len(frames) - choose.randrange(6)) :]
        frames += choose.choices(sites, k=min(choose.randrange(1, 6), DEEPEST - len(frames)))
        stack = b""
        for (_, size), caller in zip(frames, [0, *(address for address, _ in frames)], strict=False):
            stack = bytes(size - 8) + struct.pack("<Q", caller) + stack
        writer.sample(time, 1, 1, frames[-1][0] - 1, sp=STACK_TOP - len(stack), stack=stack)
        if time % 500 == 499:
            writer.flush()
    path.write_bytes(writer.finish(SAMPLES))


def measure(bench):
    write_spool(bench.directory / "native", bench.directory / "synthetic.bin")
    bench.remove("bench.sqlite")
    callgrind = ["valgrind", "--tool=callgrind", "--callgrind-out-file=callgrind.out"]
    bench.run(*callgrind, SP_ANALYZE, "synthetic.bin", "--jobs", "1", "--db", "bench.sqlite")
    count = int(re.search(r"^summary: (\d+)", (bench.directory / "callgrind.out").read_text(), re.M)[1])
    complete = bench.value("SELECT complete_samples FROM events")
    print(
        f"{count:,} instructions, {count // SAMPLES:,} a sample; {complete:,} of {SAMPLES:,} stacks complete"
    )
