"""Kernel names: they are right with and without their cache, and a follower gets them in time."""

import os
import struct
import subprocess
from pathlib import Path

import pytest
import spool_format
from harness import cannot_run, need_root
from recording import exit_status, order, recorder, records, soon

KERNEL_SYMBOL = 22
CACHE = ".cache/spoolprof/kernel-symbols-1"
IN_KERNEL = "dd if=/dev/zero of=/dev/null bs=64k".split()


@pytest.fixture(scope="module")
def kallsyms():
    need_root()
    lines = map(str.split, Path("/proc/kallsyms").read_text().splitlines())
    symbols = {(int(address, 16), name) for address, _, name, *_ in lines}
    if not any(address for address, _ in symbols):
        cannot_run("the kernel's addresses are hidden")
    return symbols


def record_and_check(space, kallsyms, *options):
    space.record(*options, "timeout", "0.2", *IN_KERNEL, status=124)
    named = {(int(symbol["start"], 16), symbol["name"]) for symbol in records(space, "kernel_symbol")}
    assert any("read" in name for _, name in named) and named <= kallsyms


def test_the_cache_is_used_and_holds_no_address(space, kallsyms):
    record_and_check(space, kallsyms)
    cache = space / CACHE
    first = cache.stat()
    record_and_check(space, kallsyms)
    assert (cache.stat().st_ino, cache.stat().st_mtime_ns) == (first.st_ino, first.st_mtime_ns)
    assert first.st_mode & 0o777 == 0o600
    (stext,) = (address for address, name in kallsyms if name == "_stext")
    assert struct.pack("<Q", stext) not in cache.read_bytes()


@pytest.mark.parametrize(
    "spoil",
    [
        lambda data: b"x" + data[1:].replace(b"read", b"reed"),
        lambda data: data[: len(data) // 2],
        lambda data: data[:64] + b"\xff" * 4096 + data[4160:],
    ],
    ids=["another-boot", "cut", "damaged"],
)
def test_a_cache_that_does_not_fit_is_written_anew(space, kallsyms, spoil):
    record_and_check(space, kallsyms)
    sound = (space / CACHE).read_bytes()
    (space / CACHE).write_bytes(spoil(sound))
    record_and_check(space, kallsyms)
    assert (space / CACHE).read_bytes() == sound


@pytest.mark.parametrize("option", ["--no-cache", "--embed", "--cache-size=1K"])
def test_the_cache_can_be_turned_off(space, kallsyms, option):
    record_and_check(space, kallsyms, option)
    assert not (space / CACHE).exists()


def test_the_cache_gives_no_names_to_a_recording_that_may_not_know_them(space, kallsyms):
    without_syslog = ["setpriv", "--bounding-set=-syslog", "--inh-caps=-syslog"]
    if space.run(*without_syslog, "grep", "-w", "_stext", "/proc/kallsyms").stdout[:16].strip("0"):
        pytest.skip("this kernel shows its addresses to everyone")
    record_and_check(space, kallsyms)
    space.run(*without_syslog, space.sp_rec, "timeout", "0.2", *IN_KERNEL, status=124)
    assert not records(space, "kernel_symbol")
    assert "kernel_names_hidden" in [note["kind"] for note in records(space, "note")]


def test_a_pipe_gets_a_chunk_each_second_even_at_a_low_rate(space):
    """A busy machine can delay a chunk, so only the shortest interval is checked."""
    command = ["timeout", "60", *IN_KERNEL]
    with recorder(space, "-F", "19", "--no-embed", "-o", "-", *command, stderr=subprocess.DEVNULL) as process:
        data, sampled = b"", []
        while len(sampled) < 4:
            piece = os.read(process.stdout.fileno(), 1 << 20)
            assert piece
            data += piece
            sampled = [chunk for chunk in whole_chunks(data) if spool_format.SAMPLE in types_in(chunk)]
        process.terminate()
        process.communicate()
    ends = [struct.unpack_from("<Q", data, chunk.offset + 32)[0] for chunk in sampled]
    assert min(later - earlier for earlier, later in zip(ends, ends[1:], strict=False)) < 1e9


def test_names_come_before_their_samples_once_the_table_is_read(space, kallsyms):
    """The second program is in other kernel code, and starts when the first one's names are out."""
    script = 'timeout 0.2 "$@"; read line; timeout 0.2 cat /dev/urandom >/dev/null; true'
    with recorder(space, "sh", "-c", script, "sh", *IN_KERNEL) as process:
        spool = space / "raw.bin"
        soon(lambda: spool.exists() and any(map(names_in, whole_chunks(spool.read_bytes()))))
        order(process)
        assert exit_status(process) == 0
    chunks = whole_chunks(spool.read_bytes())
    last_sampled = max(i for i, chunk in enumerate(chunks) if spool_format.SAMPLE in types_in(chunk))
    assert any(b"random" in chunk.records for chunk in chunks[:last_sampled] if names_in(chunk))
    assert not any(map(names_in, chunks[last_sampled:]))


def names_in(chunk):
    return KERNEL_SYMBOL in types_in(chunk)


def types_in(chunk):
    return {kind for kind, *_ in spool_format.records(chunk)}


def whole_chunks(data):
    end = 64
    while end + 64 <= len(data):
        size = 64 + sum(struct.unpack_from("<I4xI", data, end + 16))
        if end + size > len(data):
            break
        end += size
    return list(spool_format.chunks(data[:end]))
