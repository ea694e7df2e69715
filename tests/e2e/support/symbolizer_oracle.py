"""Holds `sp-analyze symbolize` against llvm-symbolizer, on random addresses of code."""

import json
import os
import random
import re
import subprocess
from collections import defaultdict
from pathlib import Path

from harness import SP_ANALYZE


def output(*command, stdin=""):
    environment = {"PATH": os.environ["PATH"], "LC_ALL": "C"}
    options = {"capture_output": True, "text": True, "errors": "replace", "timeout": 600}
    return subprocess.run(command, input=stdin, env=environment, check=True, **options).stdout


def section_range(binary, name):
    """Empty if there is no such section."""
    header = re.search(rf" {re.escape(name)} +\w+ +(\w+) \w+ (\w+)", output("readelf", "-SW", binary))
    return range(int(header[1], 16), int(header[1], 16) + int(header[2], 16)) if header else range(0)


def build_id(binary):
    note = re.search(r"Build ID: (\w+)", output("readelf", "-n", binary))
    return note[1] if note else ""


def system_debug_file(binary):
    identifier = build_id(binary)
    return Path(f"/usr/lib/debug/.build-id/{identifier[:2]}/{identifier[2:]}.debug")


def symbol_addresses(binary):
    addresses = defaultdict(set)
    for path in [binary, *filter(Path.is_file, [system_debug_file(binary)])]:
        for line in output("llvm-nm", "--defined-only", path).splitlines():
            address, _, name = line.split(" ", 2)
            addresses[name.split("@")[0]].add(int(address, 16))
    return addresses


def as_input(addresses):
    return "".join(f"{address:#x}\n" for address in addresses)


def our_frames(binary, addresses):
    for line in output(SP_ANALYZE, "symbolize", binary, stdin=as_input(addresses)).splitlines():
        yield [(frame["symbol"], frame["file"], frame["line"]) for frame in json.loads(line)["frames"]]


def llvm_frames(binary, addresses):
    """LLVM would find the debug file by itself, but not read its symbols."""
    binary = system_debug_file(binary) if system_debug_file(binary).is_file() else binary
    command = ["llvm-symbolizer", "--no-demangle", "--output-style=JSON", f"--obj={binary}"]
    for line in output(*command, stdin=as_input(addresses)).splitlines():
        yield [
            (frame["FunctionName"].split("@")[0] or None, frame["FileName"] or None, frame["Line"] or None)
            for frame in json.loads(line)["Symbol"]
        ]


def same_file(ours, theirs):
    """LLVM leaves ".." in, and joins a relative compilation directory to itself."""
    if not ours or not theirs:
        return ours == theirs
    ours, theirs = os.path.normpath(ours), os.path.normpath(theirs)
    return ours == theirs or (not os.path.isabs(ours) and theirs.endswith(f"/{ours}"))


def same_frame(ours, theirs, symbols):
    """Aliases and parts have the same name. Without a line, LLVM's file is a guess from the symbols."""
    names = [name and re.sub(r"\.(cold|part|isra|constprop)\b.*", "", name) for name in (ours[0], theirs[0])]
    same_name = names[0] == names[1] or symbols[names[0]] & symbols[names[1]]
    return same_name and ours[2] == theirs[2] and (not ours[2] or same_file(ours[1], theirs[1]))


def compare(binary, count, seed=1):
    """Gives how many addresses were tried, how many of them had inlined code, and the disagreements."""
    text = section_range(binary, ".text")
    addresses = sorted(random.Random(seed).sample(text, min(count, len(text))))
    symbols = symbol_addresses(binary)
    answers = list(zip(addresses, our_frames(binary, addresses), llvm_frames(binary, addresses), strict=True))
    differences = [
        (hex(address), ours, theirs)
        for address, ours, theirs in answers
        if len(ours) != len(theirs)
        or not all(same_frame(a, b, symbols) for a, b in zip(ours, theirs, strict=True))
    ]
    return len(answers), sum(len(theirs) > 1 for _, _, theirs in answers), differences
