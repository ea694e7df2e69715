#!/usr/bin/python3
"""How well stacks are recovered without CFI: one recording of CPython is analyzed with the real
binaries, and again with copies whose CFI is erased. Run it as root.

Of the stacks that are whole with CFI, one is recovered if it is whole without it and has the same
machine frames. It is wrong if any frame that it has is not the true one at that depth.
"""

import argparse
import re
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from collections import defaultdict
from contextlib import closing
from pathlib import Path

from measuring import HERE, ROOT, SP_ANALYZE, SP_REC

sys.path.append(str(ROOT / "tests/e2e/support"))
import aarch64_guest

Stack = list[tuple[str, int]]


def run(*command: object, directory: Path) -> None:
    environment = {"PATH": "/usr/bin:/bin", "HOME": str(directory)}
    done = subprocess.run([*map(str, command)], cwd=directory, env=environment, capture_output=True)
    if done.returncode:
        raise SystemExit(done.stderr.decode())


def erase_sections(binary: Path, names: str) -> None:
    """Empties the sections in place, so that no address moves and the build ID still fits."""
    table = subprocess.run(["readelf", "-SW", binary], capture_output=True, text=True).stdout
    with binary.open("r+b") as file:
        for offset, size in re.findall(rf"\] (?:{names}) +\w+ +\w+ (\w+) (\w+)", table):
            file.seek(int(offset, 16))
            file.write(bytes(int(size, 16)))


def stacks_of(database: Path) -> list[tuple[Stack, bool]]:
    """Each sample's machine frames, leaf first, and whether they are whole."""
    frames = defaultdict(list)
    with closing(sqlite3.connect(database)) as connection:
        query = """SELECT stack_id, module, address FROM stack_frames
                   WHERE kind <> 'kernel' AND NOT inlined ORDER BY stack_id, depth"""
        for stack_id, module, address in connection.execute(query):
            frames[stack_id].append((module, address))
        query = "SELECT stack_id, unwind = 'complete' FROM samples ORDER BY sample_id"
        return [(frames[stack_id], whole) for stack_id, whole in connection.execute(query)]


def record_here(python: str, directory: Path) -> Path:
    command = [python, HERE / "workloads/interp.py", 3]
    run(SP_REC, "-F", 4999, "--no-embed", "-o", "raw.bin", "--", *command, directory=directory)
    return Path("/")


def record_in_guest(directory: Path) -> Path:
    root = directory / "root"
    aarch64_guest.prepare(root)
    packages = ["python3.11-minimal", "libpython3.11-minimal", "libpython3.11-stdlib", "libexpat1"]
    packages += ["libssl3", "libsqlite3-0", "libbz2-1.0", "liblzma5"]
    aarch64_guest.unpack_packages(packages, directory / "apt", root)
    shutil.copy(aarch64_guest.CROSS_LIBC / "libm.so.6", root / "lib")
    shutil.copy(HERE / "workloads/interp.py", root)
    script = "sp-rec -F 499 --no-embed -d 40 -o raw.bin /usr/bin/python3.11 /interp.py 1"
    aarch64_guest.boot(root, script, directory)
    return root


def analyze(name: str, sysroot: Path, directory: Path) -> Path:
    shutil.rmtree(directory / ".cache", ignore_errors=True)
    run(SP_ANALYZE, "raw.bin", "--sysroot", sysroot, "--db", f"{name}.sqlite", directory=directory)
    return directory / f"{name}.sqlite"


def compare(truth: Path, guess: Path, verbose: bool) -> str:
    pairs = [
        (true, found, whole)
        for (true, is_known), (found, whole) in zip(stacks_of(truth), stacks_of(guess), strict=True)
        if is_known and true
    ]
    recovered = sum(whole and found == true for true, found, whole in pairs)
    wrong = sum(found != (true if whole else true[: len(found)]) for true, found, whole in pairs)
    for true, found, _ in pairs:
        if verbose and found != true:
            same = next(i for i in range(len(true) + 1) if true[: i + 1] != found[: i + 1])
            print(
                f"after {true[same - 1][0]}+{true[same - 1][1]:#x}: {found[same : same + 1]}", file=sys.stderr
            )
    with closing(sqlite3.connect(guess)) as connection:
        (guessed,) = connection.execute("SELECT sum(guessed) FROM samples").fetchone()
    assert guessed >= 0.9 * recovered, "the CFI was not hidden"
    return f"{len(pairs):,} | {recovered / len(pairs):.2%} | {wrong / len(pairs):.3%}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", default="/usr/bin/python3", help="the interpreter to record")
    parser.add_argument("--aarch64", action="store_true", help="record Debian's, in a QEMU guest")
    parser.add_argument("--verbose", action="store_true", help="say where each stack departs")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        directory = Path(temporary)
        root = record_in_guest(directory) if options.aarch64 else record_here(options.python, directory)
        truth = analyze("truth", root, directory)
        with closing(sqlite3.connect(truth)) as connection:
            query = "SELECT DISTINCT path FROM modules WHERE path LIKE '/%'"
            paths = [path[1:] for (path,) in connection.execute(query) if (root / path[1:]).is_file()]
        copies = directory / "copies"
        for path in paths:
            (copies / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(root / path, copies / path)

        print("| Erased | Stacks | Recovered | Wrong |\n|---|---|---|---|")
        steps = {"CFI": r"\.eh_frame\w*|\.debug_frame", "CFI and all symbols": r"\.symtab|\.dynsym"}
        for what, sections in steps.items():
            for path in paths:
                erase_sections(copies / path, sections)
            guess = analyze("guess", copies, directory)
            print(f"| {what} | {compare(truth, guess, options.verbose)} |", flush=True)


if __name__ == "__main__":
    main()
