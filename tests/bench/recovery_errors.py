#!/usr/bin/python3
"""How often a recovered stack has a wrong frame.

It records real programs with 64 KB copies, cuts the copies to 8 KB, recovers the outer frames, and
compares them, address by address, with those of the whole copy. It does so for sp-rec, which reads
the far stack, and for perf.data, where only the neighbouring samples help. It fails if 0.5% of either's
recovered stacks are wrong. As root, it installs the Rust sources that it compiles.
"""

import argparse
import os
import shutil
import sqlite3
import struct
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from contextlib import closing
from pathlib import Path

from measuring import BUILD, HERE, PERF_RECORD, SP_ANALYZE

MOST_WRONG = 0.005
CUT_SIZE = 8192
MISSING = "[frames missing]"
CRATES = Path("/usr/share/cargo/registry")
RUST_PACKAGES = {"rustc": "rustc", "regex-syntax": "librust-regex-syntax-dev"}


def workloads() -> dict[str, list[str]]:
    if not shutil.which("rustc") or not list(CRATES.glob("regex-syntax-*")):
        subprocess.run(["apt-get", "install", "-y", *RUST_PACKAGES.values()], check=True)
    sysroot = subprocess.check_output(["rustc", "--print", "sysroot"], text=True).strip()
    crate = max(CRATES.glob("regex-syntax-*")) / "src/lib.rs"
    rustc = [f"{sysroot}/bin/rustc", "--edition=2018", "--crate-type=lib", "--cap-lints=allow", str(crate)]
    return {
        "rustc": rustc,
        "rustc-O": [*rustc, "-O", "-Ccodegen-units=1"],
        "g++": ["g++", "-O2", "-c", str(HERE / "workloads/native.cpp")],
        "clang++": ["clang++", "-O2", "-c", str(HERE / "workloads/native.cpp")],
        "python": ["/usr/bin/python3", str(HERE / "workloads/interp.py"), "2"],
    }


def cut_perf_data(data: bytes) -> bytes:
    """The same pipe as `perf record --call-graph dwarf` would have written."""
    sample_record, attribute_record, stack_user = 9, 64, 1 << 13
    pieces, offset, sample_type, register_count = [data[:16]], 16, 0, 0
    while offset < len(data):
        kind, misc, size = struct.unpack_from("<IHH", data, offset)
        record = data[offset : offset + size]
        offset += size
        if kind == attribute_record and struct.unpack_from("<Q", record, 32)[0] & stack_user:
            sample_type = struct.unpack_from("<Q", record, 32)[0]
            register_count = struct.unpack_from("<Q", record, 88)[0].bit_count()
            record = record[:96] + struct.pack("<I", CUT_SIZE) + record[100:]
        elif kind == sample_record:
            at = 8 + 8 * (sample_type & 0x103CF).bit_count()  # the fields before the call chain
            at += 8 + 8 * struct.unpack_from("<Q", record, at)[0]
            at += 8 + (8 * register_count if struct.unpack_from("<Q", record, at)[0] else 0)
            room = struct.unpack_from("<Q", record, at)[0]
            if room:
                copied = struct.unpack_from("<Q", record, at + 8 + room)[0]
                stack = struct.pack(f"<Q{CUT_SIZE}sQ", CUT_SIZE, record[at + 8 :], min(copied, CUT_SIZE))
                body = record[8:at] + stack + record[at + 16 + room :]
                record = struct.pack("<IHH", kind, misc, 8 + len(body)) + body
        pieces.append(record)
    return b"".join(pieces)


def read_stacks(path: Path) -> dict[tuple, tuple]:
    """By thread and time: the ending, whether it was guessed, and the frames from the leaf up."""
    frames = defaultdict(list)
    with closing(sqlite3.connect(path)) as database:
        for stack_id, module, address, function in database.execute(
            "SELECT stack_id, module, address, function FROM stack_frames"
            " WHERE kind <> 'kernel' AND NOT inlined ORDER BY stack_id, depth"
        ):
            frames[stack_id].append((module, address, function))
        rows = database.execute(
            "SELECT tid, time_ns, unwind, guessed, stack_id FROM samples WHERE unwind <> 'unsampled'"
        )
        return {(tid, time): (unwind, guessed, frames[stack]) for tid, time, unwind, guessed, stack in rows}


def is_right(found: list, true: list, is_whole: bool) -> bool:
    if is_whole:
        return found == true
    names = [function for _, _, function in found]
    if MISSING not in names:
        return found == true[: len(found)]
    inner, outer = found[: names.index(MISSING)], found[names.index(MISSING) + 1 :]
    return inner == true[: len(inner)] and outer == true[len(inner) :][-len(outer) :]


def compare(true_path: Path, cut_path: Path) -> Counter:
    counts = Counter()
    true_stacks = read_stacks(true_path)
    for key, (unwind, guessed, found) in read_stacks(cut_path).items():
        true_unwind, true_guessed, true = true_stacks[key]
        if true_unwind != "complete" or true_guessed or (unwind == "complete" and not guessed):
            continue
        counts["cut"] += 1
        if not guessed:
            continue
        counts["recovered"] += 1
        counts["whole"] += unwind == "complete"
        if not is_right(found, true, unwind == "complete"):
            counts["wrong"] += 1
            names = [[(None, None, frame[2]) for frame in stack] for stack in (found, true)]
            counts["wrong function"] += not is_right(*names, unwind == "complete")
    return counts


def measure(directory: Path, source: str, command: list[str], options: list[str]) -> Counter:
    def run(*words: object) -> bytes:
        environment = {"PATH": os.environ["PATH"], "HOME": str(directory)}
        return subprocess.run(words, cwd=directory, env=environment, check=True, capture_output=True).stdout

    directory.mkdir(exist_ok=True)
    if source == "sp-rec":
        if not (directory / "raw.bin").exists():
            run(BUILD / "tests/sp-rec-cut", *options, "-o", "raw.bin", *command)
        run(BUILD / "tests/sp-analyze-cut", "raw.bin", "--db", "cut.sqlite")
    else:
        if not (directory / "raw.bin").exists():
            data = run(
                *PERF_RECORD, "-F", "999", "-m", "2048", "--call-graph", "dwarf,65528", "-o-", *command
            )
            (directory / "raw.bin").write_bytes(data)
            (directory / "cut.bin").write_bytes(cut_perf_data(data))
        run(SP_ANALYZE, "cut.bin", "--db", "cut.sqlite")
    if not (directory / "true.sqlite").exists():
        run(SP_ANALYZE, "raw.bin", "--db", "true.sqlite")
    return compare(directory / "true.sqlite", directory / "cut.sqlite")


def print_row(source: str, name: str, counts: Counter) -> None:
    figures = (counts[key] for key in ("cut", "recovered", "whole", "wrong", "wrong function"))
    share = counts["wrong"] / max(counts["recovered"], 1)
    print(f"{source:10}{name:9}", *(f"{figure:9}" for figure in figures), f"{share:9.2%}", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="the workloads (default: all)")
    parser.add_argument("--source", action="append", choices=["sp-rec", "perf.data"])
    parser.add_argument("--record-options", default="", help="for sp-rec, as in --record-options=--scrub")
    parser.add_argument("--keep", type=Path, help="keep the recordings here, and use those that are there")
    options = parser.parse_args()
    subprocess.run(["cmake", "--build", BUILD, "--target", "cut_copies"], check=True, capture_output=True)

    columns = ("cut", "recovered", "whole", "wrong", "function", "wrong")
    print(" " * 19, *(f"{column:>9}" for column in columns))
    commands, failed = workloads(), False
    with tempfile.TemporaryDirectory() as scratch:
        for source in options.source or ["sp-rec", "perf.data"]:
            total = Counter()
            for name in options.names or commands:
                directory = (options.keep or Path(scratch)).resolve() / f"{source}-{name}"
                counts = measure(directory, source, commands[name], options.record_options.split())
                print_row(source, name, counts)
                total += counts
            print_row(source, "all", total)
            failed |= total["wrong"] >= MOST_WRONG * max(total["recovered"], 1)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
