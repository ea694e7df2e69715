#!/usr/bin/env python3
"""Compares our physical user frames with `perf script`'s, sample by sample, on one perf.data each.

Fails unless they agree on 99.9% of the stacks that perf completes, and we complete as many.
"""

import argparse
import functools
import os
import re
import sqlite3
import struct
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

HERE = Path(__file__).resolve().parent
NATIVE = HERE / "workloads/native.cpp"
WORKLOADS = {
    "interp": (None, [sys.executable, HERE / "workloads/interp.py", "2"]),
    "compile": (None, ["g++", "-O2", "-c", NATIVE, "-o", "/dev/null"]),
    "native": (["g++", "-O2", "-g", NATIVE, "-o", "native"], ["./native", "60"]),
}
# User mode only: after a sample inside execve, perf 6.1 misunwinds most of the new program.
RECORD = "perf record -q --no-bpf-event -e cpu-clock:u -F 999 -m 2048 --call-graph dwarf,32768"
ROOTS = {"_start", "_dl_start_user", "clone", "clone3", "__clone", "__clone3", "thread_start"}
ENTRY_CODE_SIZE = 64
KERNEL_START = 1 << 63


@functools.cache
def layout(path):
    """The entry address, and (offset, size, address) of each loaded segment."""
    if not os.path.isfile(path):
        return KERNEL_START, []
    with open(path, "rb") as file:
        start = file.read(65536)
    entry, table, entry_size, count = struct.unpack_from("<24xQQ14xHH", start)
    segments = [struct.unpack_from("<I4xQQ8xQ", start, table + i * entry_size) for i in range(count)]
    return entry, [(offset, size, address) for kind, offset, address, size in segments if kind == 1]


def address_of(path, offset):
    return next(
        (offset - start + base for start, size, base in layout(path)[1] if 0 <= offset - start < size), offset
    )


def perf_stacks(text):
    """For each thread, in time order: (frames from the leaf as (path, address), whether it is complete)."""
    threads = defaultdict(list)
    for block in filter(str.strip, re.split(r"\n(?=[ \d])", text)):
        lines = re.findall(r"^\t *([0-9a-f]+) (.*) \((.*)\)$", block, re.M)
        lines = [
            (path, int(offset, 16), name) for offset, name, path in lines if int(offset, 16) < KERNEL_START
        ]
        frames = [(path, address_of(path, offset)) for path, offset, _ in lines]
        at_entry = frames and 0 <= frames[-1][1] - layout(frames[-1][0])[0] < ENTRY_CODE_SIZE
        threads[int(block.split()[0])].append((frames, bool(at_entry or lines and lines[-1][2] in ROOTS)))
    return threads


def our_stacks(path):
    database, frames, threads = sqlite3.connect(path), defaultdict(list), defaultdict(list)
    for stack_id, *frame in database.execute(
        "SELECT stack_id, path, address FROM stack_frames JOIN modules USING (module_id)"
        " WHERE NOT inlined AND kind <> 'kernel' ORDER BY stack_id, depth"
    ):
        frames[stack_id].append(tuple(frame))
    for tid, stack_id, unwind in database.execute(
        "SELECT tid, stack_id, unwind FROM samples ORDER BY time_ns, sample_id"
    ):
        threads[tid].append((frames[stack_id], unwind == "complete"))
    return threads


def same(ours, theirs):
    """Not every perf steps back from a return address into the call."""
    return len(ours) == len(theirs) and all(
        a[0] == b[0] and b[1] - a[1] in (0, 1) for a, b in zip(ours, theirs, strict=True)
    )


def compare(name, ours, theirs, shown):
    tally = Counter()
    for tid in sorted({*ours, *theirs}):
        for (our_frames, we_complete), (perf_frames, perf_completes) in zip(
            ours[tid], theirs[tid], strict=True
        ):
            differs = perf_completes and not same(our_frames, perf_frames)
            tally.update(samples=1, ours=we_complete, perf=perf_completes, differ=differs)
            if differs and tally["differ"] <= shown:
                for who, frames in (("ours", our_frames), ("perf", perf_frames)):
                    print(f"  {who}:", *(f"{Path(path).name}+{address:#x}" for path, address in frames))
    agreement = 1 - tally["differ"] / max(tally["perf"], 1)
    print(
        f"{name}: {tally['samples']} samples; perf completes {tally['perf']}, we complete {tally['ours']};"
        f" {tally['differ']} of perf's differ, so {agreement:.3%} agree"
    )
    return tally["perf"] > 0 and agreement >= 0.999 and tally["ours"] >= tally["perf"]


def try_workload(name, options, directory):
    def run(*command):
        environment = {"PATH": os.environ["PATH"], "HOME": directory}
        return subprocess.run(
            command, cwd=directory, env=environment, check=True, stdout=subprocess.PIPE, text=True
        )

    build, command = WORKLOADS[name]
    if build:
        run(*build)
    run(*RECORD.split(), "-o", "perf.data", "--", *command)
    script = run(*"perf script -i perf.data --no-inline --max-stack 4096 -F tid,ip,sym,dso".split()).stdout
    run(options.bin.resolve() / "sp-analyze", "perf.data", "--db", "prof.sqlite")
    return compare(name, our_stacks(Path(directory, "prof.sqlite")), perf_stacks(script), options.show)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=[*WORKLOADS], help=", ".join(WORKLOADS))
    parser.add_argument("--bin", type=Path, default=HERE.parents[1] / "build/bin", help="where sp-analyze is")
    parser.add_argument("--show", type=int, default=3, metavar="N", help="print the first N that differ")
    options = parser.parse_args()
    passed = True
    for name in options.workloads:
        with tempfile.TemporaryDirectory() as directory:
            passed &= try_workload(name, options, directory)
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
