#!/usr/bin/python3
"""How often the recovered Go callers of C are wrong.

It builds Debian's SQLite with frame pointers, so that the kernel's chain gives the true stacks. It
hides those chains from the recorder and the analysis, and compares what they recover, address by
address. It fails if 0.5% of the recovered stacks are wrong. Run it as root: it installs its packages.
"""

import argparse
import re
import sqlite3
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from library_stacks import DATABASE, shell
from measuring import BUILD, HERE, ROOT, SP_ANALYZE
from recovery_errors import MISSING, MOST_WRONG

SQLITE = """mkdir -p apt/lists/partial
sed 's/^Types: deb$/Types: deb-src/' /etc/apt/sources.list.d/debian.sources >apt/debian.sources
apt="apt-get -qq -o Dir::Etc::SourceParts=$PWD/apt -o Dir::State::Lists=$PWD/apt/lists -o Dir::Cache=$PWD/apt"
$apt update
$apt source sqlite3
(cd sqlite3-*/ && ./configure && make sqlite3.c)
gcc -O2 -fno-omit-frame-pointer -shared -fPIC -DSQLITE_ENABLE_COLUMN_METADATA sqlite3-*/sqlite3.c \
    -o libsqlite3.so.0 -lm"""
PROGRAMS = f"""export CGO_CFLAGS='-O2 -g -fno-omit-frame-pointer'
go build -o sqlite $W/sqlite.go
{DATABASE}"""
COMMANDS = ["./sqlite", "./database 1", "./database 4"]


class Frame(NamedTuple):
    module: str | None
    address: int | None
    function: str


class Stack(NamedTuple):
    is_whole: bool
    frames: list[Frame]  # from the leaf up


def read_stacks(path: Path) -> dict[tuple, Stack]:
    frames = defaultdict(list)
    with closing(sqlite3.connect(path)) as database:
        for stack_id, *frame in database.execute(
            "SELECT stack_id, module, address, function FROM stack_frames"
            " WHERE kind <> 'kernel' ORDER BY stack_id, depth"
        ):
            frames[stack_id].append(Frame(*frame))
        rows = database.execute("SELECT tid, time_ns, unwind = 'complete', stack_id FROM samples")
        return {(tid, time): Stack(is_whole, frames[stack]) for tid, time, is_whole, stack in rows}


def is_right(found: Stack, true: Stack, by_address: bool) -> bool:
    pattern = ""
    for frame in found.frames:
        address = frame.address if by_address and frame.address else r"\w+"
        pattern += "(.*\n)*" if frame.function == MISSING else f"{re.escape(frame.function)} {address}\n"
    text = "".join(f"{frame.function} {frame.address}\n" for frame in true.frames)
    return bool(re.match(pattern + ("$" if found.is_whole else ""), text))


def compare(true_path: Path, hidden_path: Path) -> Counter:
    counts = Counter()
    true_stacks = read_stacks(true_path)
    for key, found in read_stacks(hidden_path).items():
        true = true_stacks[key]
        # The C library keeps no frame pointer, so the truth is not known in it.
        if not true.is_whole or not true.frames or not true.frames[0].module.startswith("libsqlite3"):
            continue
        counts["cut"] += 1
        if found.frames[-1].function.startswith("runtime.asmcgocall"):
            continue
        counts["recovered"] += 1
        counts["whole"] += found.is_whole
        counts["wrong"] += not is_right(found, true, by_address=True)
        counts["function"] += not is_right(found, true, by_address=False)
    return counts


def measure(directory: Path, command: str, options: str) -> Counter:
    shell(
        f"""LD_LIBRARY_PATH=$PWD {BUILD}/tests/sp-rec-cut {options} -o raw.bin -- {command}
        {SP_ANALYZE} raw.bin --db true.sqlite
        {BUILD}/tests/sp-analyze-cut raw.bin --db hidden.sqlite""",
        directory,
    )
    return compare(directory / "true.sqlite", directory / "hidden.sqlite")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--directory", type=Path, help="keep the build of SQLite here")
    options = parser.parse_args()
    subprocess.run([ROOT / "examples/install-packages", HERE / "library_packages.txt"], check=True)
    subprocess.run(["cmake", "--build", BUILD, "--target", "cut_copies"], check=True, capture_output=True)
    columns = ("cut", "recovered", "whole", "wrong", "function")
    total = Counter()
    with tempfile.TemporaryDirectory() as temporary:
        directory = (options.directory or Path(temporary)).resolve()
        directory.mkdir(exist_ok=True)
        if not (directory / "libsqlite3.so.0").exists():
            shell(SQLITE, directory)
        shell(PROGRAMS, directory)
        print(" " * 28, *(f"{column:>9}" for column in columns))
        for command in COMMANDS:
            for record_options in ("-F 199", "-F 999", "-F 1999 --scrub", "-F 9999"):
                counts = measure(directory, command, record_options)
                print(
                    f"{command:13}{record_options:15}", *(f"{counts[key]:9}" for key in columns), flush=True
                )
                total += counts
    print(f"{'all':28}", *(f"{total[key]:9}" for key in columns))
    return int(total["wrong"] >= MOST_WRONG * max(total["recovered"], 1))


if __name__ == "__main__":
    sys.exit(main())
