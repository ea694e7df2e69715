"""Names every address of a binary's code: through `symbolize`, or a made-up recording of them."""

import json
import re
import struct

from symbolizer_oracle import as_input, build_id, output, section_range

MAPPED_AT = 0x7000_0000_0000
PID = 100


def symbolize(space, binary, addresses, *options, **run_options):
    """The frames of each address."""
    result = space.analyze("symbolize", *options, binary, input=as_input(addresses), **run_options)
    return [json.loads(line)["frames"] for line in result.stdout.splitlines()]


def symbols(binary):
    """(name, range of addresses) for each function."""
    lines = output("llvm-nm", "--defined-only", "--print-size", binary)
    return [
        (name, range(int(start, 16), int(start, 16) + int(size, 16)))
        for start, size, name in re.findall(r"^(\w+) (\w+) [tTwW] (.*)", lines, re.M)
    ]


def _record(kind, misc, body):
    body += bytes(-len(body) % 8)
    return struct.pack("<IHH", kind, misc, 8 + len(body)) + body


def write_recording(path, binary, mapped_path=None):
    """A perf.data stream that maps the binary as the kernel would, with a sample at each byte of .text."""
    segment = re.search(r"LOAD +(\w+) (\w+) \w+ (\w+) \w+ R E", output("readelf", "-lW", binary))
    offset, address, size = (int(number, 16) for number in segment.groups())
    ip_tid_time_period, user, has_build_id = 0x107, 2, 1 << 14
    attributes = struct.pack("<IIQQQ", 1, 128, 0, 1_000_000, ip_tid_time_period).ljust(128, b"\0")
    identifier = bytes.fromhex(build_id(binary))
    mapping = struct.pack("<IIQQQ", PID, PID, MAPPED_AT, size + offset % 4096, offset - offset % 4096)
    mapping += struct.pack("<B3x20sII", len(identifier), identifier, 5, 2)
    records = [
        b"PERFILE2" + struct.pack("<Q", 16),
        _record(64, 0, attributes + struct.pack("<Q", 1)),
        _record(10, user | has_build_id, mapping + f"{mapped_path or binary}\0".encode()),
    ]
    for time, code in enumerate(section_range(binary, ".text"), 1):
        ip = MAPPED_AT + offset % 4096 + code - address
        records.append(_record(9, user, struct.pack("<QIIQQ", ip, PID, PID, time, 1_000_000)))
    path.write_bytes(b"".join(records))


def analyze(space, *options, recording="survey.data", **run_options):
    space.analyze(recording, "--db", "survey.sqlite", *options, **run_options)
    return space.open("survey.sqlite")


def survey(space, binary="prog"):
    write_recording(space / "survey.data", space / binary)
    return analyze(space)


def frames(database):
    return database.rows(
        """SELECT DISTINCT address, depth, f.function, signature, symbol, s.file, s.line, f.file, f.line
        FROM stack_frames s JOIN functions f USING (function_id) ORDER BY 1, 2"""
    )


def rows_named(database, function):
    return database.value("SELECT count(*) FROM functions WHERE function = ?", function)


def ways_met(database, function):
    """A set of "inlined" and "out of line"."""
    inlined = database.column("SELECT inlined FROM stack_frames WHERE function = ?", function)
    return {"inlined" if flag else "out of line" for flag in inlined}
