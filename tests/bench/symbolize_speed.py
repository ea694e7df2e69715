#!/usr/bin/python3
"""Times libspoolprof against llvm-symbolizer, on 100,000 random addresses of a binary's code.

Each side starts cold, gives inlined frames, demangled names and lines, and prints them. Without
BINARY it installs and takes the debug builds of CPython and libstdc++, and libc's debug file.
"""

import argparse
import random
import resource
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e/support"))

from harness import BUILD, PROGRAMS, ROOT
from symbolizer_oracle import output, section_range, system_debug_file

ADDRESSES = 100_000
PACKAGES = "llvm python3-dbg libstdc++6-12-dbg libc6-dbg"


def default_binaries(directory: Path) -> list[Path]:
    (directory / "packages.txt").write_text(PACKAGES + "\n")
    subprocess.run([ROOT / "examples/install-packages", directory / "packages.txt"], check=True)
    libraries = Path("/usr/lib") / output("gcc", "-print-multiarch").strip()
    paths = [Path("/usr/bin/python3-dbg"), libraries / "debug/libstdc++.so.6", libraries / "libc.so.6"]
    return [path.resolve() for path in paths]


def cpu_seconds(command: list[str | Path], addresses: Path) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    with addresses.open() as stdin:
        subprocess.run(command, stdin=stdin, stdout=subprocess.DEVNULL, env={"PATH": "/usr/bin"}, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binaries", metavar="BINARY", nargs="*", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        directory = Path(temporary)
        driver, addresses = directory / "names", directory / "addresses"
        linking = [f"-L{BUILD}/lib", f"-Wl,-rpath,{BUILD}/lib", "-lspoolprof"]
        output(
            "gcc", "-O2", f"-I{ROOT}/analyze/include", PROGRAMS / "library/names.c", *linking, "-o", driver
        )
        print("| Binary, with its debug file | libspoolprof | `llvm-symbolizer` | Times as fast |")
        print("|---|---|---|---|")
        for binary in arguments.binaries or default_binaries(directory):
            chosen = random.Random(1).choices(section_range(binary, ".text"), k=ADDRESSES)
            addresses.write_text("".join(f"{address:#x}\n" for address in chosen))
            commands = [[driver, "resolve", binary, "-"], ["llvm-symbolizer", f"--obj={binary}"]]
            rounds = [
                [cpu_seconds(command, addresses) for command in commands] for _ in range(arguments.rounds)
            ]
            ours, theirs = map(statistics.median, zip(*rounds, strict=True))
            size = sum(path.stat().st_size for path in (binary, system_debug_file(binary)) if path.is_file())
            times = f"{ours:.2f} s | {theirs:.2f} s"
            print(f"| {binary.name}, {size / 1e6:.0f} MB | {times} | {theirs / ours:.1f} |")


if __name__ == "__main__":
    main()
