"""Python frames in crafted spools: those that are torn, nameless or past a limit."""

import struct

import pytest
from spool_format import EXEC, SAMPLE, X86_64_PC, X86_64_SP, Writer, encode

PYTHON_CODE, HAS_PYTHON_FRAMES = 28, 64
WHOLE, TOO_DEEP, TORN, MISSED = 1, 2, 3, 4
PID, PC, SP = 10, 0x1010, 0x7FFC0000
# Two instructions on the first line, and one on the line after the next.
LINE_TABLE = bytes([0x81, 0, 0x80 | 13 << 3, 2 << 1])


def begin():
    writer = Writer()
    writer.event(0, "cpu")
    writer.add(EXEC, 0, PID, PID, "python3")
    writer.map(0, PID, 0x1000, "/nowhere/python3.12")
    return writer


def define(writer, number, name, file="/app.py"):
    writer.add(PYTHON_CODE, 1, 0, 0, number, 5, 4, 1, name.encode("utf-32-le"), file.encode(), LINE_TABLE)


def add_sample(writer, outcome, *pairs):
    frames = bytes([outcome]) + b"".join(encode(number) for pair in pairs for number in pair)
    fields = (0, HAS_PYTHON_FRAMES, 10**6, 1 << X86_64_SP | 1 << X86_64_PC, 0, 0, 1, 0, 0, 0, 0)
    writer.add(SAMPLE, 2, PID, PID, *fields, raw=struct.pack("<H", 0xC002) + encode(frames))
    writer.literals += struct.pack("<3Q", SP, PC, PC)


def analyzed(space, writer):
    (space / "raw.bin").write_bytes(writer.finish(3))
    space.analyze("raw.bin")
    return space.open()


@pytest.mark.parametrize(("outcome", "unwind"), [(TORN, "broken"), (MISSED, "truncated")])
def test_a_failed_walk_is_marked_and_shows_no_frames(space, outcome, unwind):
    writer = begin()
    define(writer, 1, "stale")
    add_sample(writer, outcome, (1, 0), (0, SP))
    assert analyzed(space, writer).user_stacks() == [("[Python frames missing]", unwind)]


def test_python_frames_outlast_a_native_stack_that_ends_early(space):
    writer = begin()
    define(writer, 1, "<module>")
    define(writer, 2, "snake\U0001f40d")
    add_sample(writer, WHOLE, (2, 2), (3, 0), (2, 99), (1, 1), (0, SP + 64))
    database = analyzed(space, writer)
    assert database.rows("SELECT function, file, line, kind FROM stack_frames ORDER BY depth") == [
        ("snake\U0001f40d", "/app.py", 7, "python"),
        ("[unknown Python function]", None, None, "python"),
        ("snake\U0001f40d", "/app.py", None, "python"),
        ("<module>", "/app.py", 5, "python"),
    ]
    assert database.value("SELECT unwind FROM samples") != "complete"


def test_the_most_frames_that_a_sample_can_have_fit_a_stack(space):
    writer = begin()
    define(writer, 1, "again")
    add_sample(writer, TOO_DEEP, *[(1, 0)] * 8191)
    assert analyzed(space, writer).value("SELECT count(*) FROM stack_frames") == 8191


def test_a_name_past_the_limit_is_refused(space):
    writer = begin()
    define(writer, 1, "x" * 20000)
    (space / "raw.bin").write_bytes(writer.finish(3))
    assert "limit of 65535 bytes" in space.analyze("raw.bin", status=1).stderr
