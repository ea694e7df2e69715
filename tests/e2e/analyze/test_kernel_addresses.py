"""No database or export tells where the kernel, its modules or its BPF programs lie."""

import gzip
import sqlite3
import struct
import zlib
from contextlib import closing

import spool_format
from harness import ROOT

KERNEL_SYMBOL = 22
FRAMES = "SELECT function, address FROM stack_frames WHERE kind = 'kernel' ORDER BY stack_id, depth"
FORMATS = ["html", "svg", "speedscope", "firefox", "json", "jsonl", "folded", "pprof", "callgrind"]


def add_symbols(writer, symbols):
    entries = [
        (2 * KERNEL_SYMBOL, 0, b"".join(map(spool_format.encode, (0, 0, start, 0x2000, name))))
        for name, start in symbols.items()
    ]
    section = spool_format.sequence(entries)
    fields = (writer.number, 1, 0, 0, 0, len(section), len(section), 0, 0, 0, 0, 0, zlib.crc32(section))
    header = struct.pack("<8sIBBBBIIIIQQQI", spool_format.MARKER, *fields)
    checksum = zlib.crc32(writer.data[16:32] + writer.data[56:60] + header)
    writer.data += header + struct.pack("<I", checksum) + section
    writer.number += 1


def boot(slide, identity=b"one"):
    """One sample in the kernel, a module and a BPF program, and under two nameless functions."""
    text, modules = 0xFFFFFFFF81000000 + (slide << 21), 0xFFFFFFFFC0000000 + (slide * 3 << 12)
    symbols = {"bpf_prog_1": modules + 0x9040 + 64 * slide, "driver": modules + 0x100, "read": text + 0x500}
    chain = [*(start + 0x1011 for start in symbols.values()), text + 0x70124, modules + 0x70124]
    writer = spool_format.Writer(identity=identity)
    add_symbols(writer, symbols)
    writer.event(0, "cpu")
    tokens = struct.pack("<2H", 0xC000, 0xC000 + len(chain) - 1)
    writer.add(spool_format.SAMPLE, 1, 10, 10, 0, 0, 10**6, 0, 0, 0, 1, 0, len(chain), 0, 0, raw=tokens)
    writer.literals += struct.pack(f"<{1 + len(chain)}Q", chain[0], *chain)
    return writer.finish(2)


def test_the_database_is_the_same_wherever_the_kernel_lies(space):
    for slide in (1, 77):
        (space / "raw.bin").write_bytes(boot(slide))
        space.analyze("raw.bin", "--db", f"{slide}.sqlite")
    assert (space / "1.sqlite").read_bytes() == (space / "77.sqlite").read_bytes()
    assert space.open("1.sqlite").rows(FRAMES) == [
        ("bpf_prog_1", 0x1011),
        ("driver", 0x1010),
        ("read", 0x1010),
        ("[kernel]+0x1123", 0x1123),
        ("[kernel]+0x2123", 0x2123),
    ]


def test_runs_share_named_frames_and_no_others(space):
    for slide in (1, 2, 3):
        (space / "raw.bin").write_bytes(boot(slide, bytes([slide])))
        space.analyze("raw.bin", "--append")
    frames = space.open().rows(FRAMES)
    assert len(frames) == 15 and len(set(frames)) == 3 + 6


def test_a_version_1_database_gives_none_away(space):
    path = space / "prof.sqlite"
    path.write_bytes(gzip.decompress((ROOT / "tests/fixtures/v1/prof.sqlite.gz").read_bytes()))
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(
            """UPDATE _frames SET kind = 1, variant = 2, address = 0xffffffff9a400000 + address
                WHERE module_id = 2;
            UPDATE _functions SET function = '[kernel]+0xffffffff9a400' || substr(function, -3)
                WHERE module_id = 2"""
        )
    secrets = [b"ffff9a4", bytes.fromhex("9a400100")]  # as text, and as an integer
    assert all(secret in path.read_bytes() for secret in secrets)
    for name in FORMATS:
        content = space.analyze("export", "prof.sqlite", "--format", name, text=False).stdout
        content = gzip.decompress(content) if name == "pprof" else content
        assert b"[kernel]+0x" in content and not [secret for secret in secrets if secret in content], name

    read = space.analyze("query", "prof.sqlite", FRAMES, "--format", "csv").stdout
    (space / "raw.bin").write_bytes(boot(1))
    space.analyze("raw.bin", "--append")
    assert space.analyze("query", "prof.sqlite", FRAMES, "--format", "csv").stdout.startswith(read)
    assert [address % 4096 for _, address in space.open().rows(FRAMES)[:3]] == [0x100, 0x200, 0x300]
    assert not [secret for secret in secrets if secret in path.read_bytes()]
