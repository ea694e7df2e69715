"""annotate --asm and top --by address, against objdump."""

import os
import re
import shutil
import struct

import pytest
import spool_format
from harness import need
from reporting import json_of, pick, words_of

BASE = 0x5500000000
TOOLS = {62: "", 183: "aarch64-linux-gnu-"}
ALIASES = {"movz": "mov", "movn": "mov", "nop": "xchg", "nopw": "cs"}
BUILD = "gcc -O2 -g $SRC/listed.c -o prog"


def objdump(space, program, function, tools=""):
    """The text of each instruction of the function and of its cold part, by address."""
    instructions = {}
    for part in (function, function + ".cold"):
        text = space.run(tools + "objdump", f"--disassemble={part}", "--no-show-raw-insn", program).stdout
        for address, instruction in re.findall(r"^ +([0-9a-f]+):\t(.*)", text, re.M):
            instructions[int(address, 16)] = " ".join(instruction.split())
    return instructions


def write_spool(space, program, machine, samples):
    """Samples without stacks at these addresses, of a binary that is known by its size and time."""
    spool = spool_format.Writer(arch=machine)
    spool.event(0, "cpu")
    spool.add(spool_format.LIVE_PROCESS, 0, 1, 1, 0, program)
    status = (space / program).stat()
    identity = (b"", status.st_size, status.st_mtime_ns, status.st_ino, 0)
    spool.add(spool_format.MAP, 0, 1, 1, BASE, 1 << 20, 0, str(space / program), *identity)
    for ms, address in enumerate(samples, 1):
        spool.add(spool_format.SAMPLE, ms, 1, 1, 0, 0, 10**6, 0, 0, 0, 1, 0, 0, 0, 0, raw=b"\0\xc0")
        spool.literals += struct.pack("<Q", BASE + address)
    (space / "raw.bin").write_bytes(spool.finish(len(samples) + 1))


def listing(space, profile, function, *options):
    rows = json_of(space, "annotate", profile, function, "--asm", *options)
    return {int(row["address"], 16): row for row in rows}


@pytest.mark.parametrize("machine", TOOLS, ids=["x86-64", "aarch64"])
@pytest.mark.parametrize("flags", ["-g", "-fno-plt"])
def test_the_listing_is_that_of_objdump(space, machine, flags):
    tools = TOOLS[machine]
    need(tools + "gcc", tools + "objdump")
    space.build(f"{tools}gcc -O2 -fPIE -pie {flags} $SRC/listed.c -o prog")
    expected = objdump(space, "prog", "churn", tools)
    entry, hot = [address for address, text in expected.items() if re.match(r"(push|stp|shr|eor) ", text)][
        -2:
    ]
    write_spool(space, "prog", machine, [entry, hot, hot, hot])

    rows = listing(space, "raw.bin", "^churn$")
    assert sorted(rows) == sorted(expected)
    assert {address: row["self_samples"] for address, row in rows.items() if row["self"]} == {
        entry: 1,
        hot: 3,
    }
    for address, text in expected.items():
        row = rows[address]
        ours = row["instruction"].split()[0]
        assert text.split()[0] in (ours, ALIASES.get(ours)), text
        branch = re.match(r"(?:j|call|b|cb|tb)\S* (?:\S+, )*([0-9a-f]+) <([\w@]+)", text)
        if branch:
            assert (int(row["target"], 16), row["target_function"]) == (int(branch[1], 16), branch[2])
        through_slot = re.match(r"call .*# \w+ <(\w+)", text)
        if through_slot:
            assert row["instruction"].endswith(f"<{through_slot[1]}>")

    (top, _) = json_of(space, "top", "raw.bin", "--by", "address")
    assert (top["address"], top["instruction"]) == (hex(hot), rows[hot]["instruction"])
    assert (top["self_percent"], top["outer_function"]) == (75, "churn")
    if flags == "-g":
        assert pick([rows[hot]], "inlined_function", "line", "outer_line") == [("mix", 6, 20)]
        inlined = {address for address, row in rows.items() if row["inlined_function"] == "mix"}
        assert set(listing(space, "raw.bin", "mix")) == inlined
        lines = words_of(space.analyze("annotate", "raw.bin", "churn", "--asm", "--context", "0").stdout)
        assert lines[-3].startswith("; listed.c:20 value = settle(")
        assert lines[-2].startswith("; inlined mix, listed.c:6 return (value ^")
        assert lines[-1].startswith(f"75.0% 3.0 ms 75.0% 3.0 ms {hot:#x} ")


def test_a_stripped_function_is_bounded_by_its_unwind_table(space):
    space.build(BUILD + " && strip prog -o bare")
    expected = objdump(space, "prog", "settle")
    write_spool(space, "bare", 62, [max(expected)])
    assert sorted(listing(space, "raw.bin", "bare")) == sorted(expected)
    assert "--asm shows" in space.analyze("annotate", "raw.bin", "bare").stdout


@pytest.mark.parametrize("linking", ["--build-id", "--build-id=none"])
def test_code_comes_from_the_cache_or_a_bundle_and_never_from_a_changed_binary(space, linking):
    space.build(f"{BUILD} -Wl,{linking}")
    expected = objdump(space, "prog", "churn")
    space.record("-F", "4999", "./prog", "1500000")
    space.analyze("raw.bin")
    space.analyze("pack", "raw.bin", "-o", "bundle.bin")
    space.analyze("bundle.bin", "--db", "bundled.sqlite")
    rows = listing(space, "prof.sqlite", "^churn$")
    assert sorted(rows) == sorted(expected)
    call = max(rows.values(), key=lambda row: row["total"])
    assert re.fullmatch(r"call 0x\w+ <settle>", call["instruction"]) and call["total"] > 5 * call["self"]
    (churn,) = (row for row in json_of(space, "top", "prof.sqlite") if row["function"] == "churn")
    assert sum(row["total"] for row in rows.values()) == churn["total"]
    # The cost of a hidden function is that of the call.
    assert listing(space, "prof.sqlite", "^churn$", "--hide", "settle")[int(call["address"], 16)]["self"] > 0

    space.build(f"{BUILD} -Wl,{linking} -O0")
    assert listing(space, "prof.sqlite", "^churn$") == rows
    shutil.rmtree(space / ".cache")
    assert listing(space, "bundle.bin", "^churn$") == rows
    piped = space.run("sh", "-c", 'cat bundle.bin | "$0" annotate - churn --asm', space.sp_analyze).stdout
    assert "<settle>" in piped
    os.mkdir(space / "elsewhere")
    for name in ("bundle.bin", "bundled.sqlite"):
        os.rename(space / name, space / "elsewhere" / name)
    assert listing(space, "elsewhere/bundled.sqlite", "^churn$") == rows

    bare = listing(space, "prof.sqlite", "^churn$")
    assert {row["instruction"] for row in bare.values()} == {None}
    assert sum(row["total"] for row in bare.values()) == churn["total"]
    warned = space.analyze("annotate", "prof.sqlite", "^churn$", "--asm").stderr
    assert "prog is not the file that was recorded" in warned
    ranked = json_of(space, "top", "prof.sqlite", "--by", "address")
    assert {row["instruction"] for row in ranked if row["module"] == "prog"} == {None}


def test_a_binary_that_the_analysis_lacked_is_not_read_later(space):
    space.build(BUILD)
    write_spool(space, "prog", 62, [max(objdump(space, "prog", "settle"))])
    os.rename(space / "prog", space / "away")
    space.analyze("raw.bin")
    os.rename(space / "away", space / "prog")
    assert "not found by the analysis" in space.analyze("annotate", "prof.sqlite", "prog", "--asm").stderr
