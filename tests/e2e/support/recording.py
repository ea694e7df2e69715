"""What the tests of sp-rec share: programs to record, and a spool's records."""

import contextlib
import functools
import json
import os
import signal
import subprocess
import tempfile
import time
from pathlib import Path

from harness import PROGRAMS, need, need_perf_events

PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}


@functools.cache
def _compile(source, flags):
    need("gcc")
    with tempfile.TemporaryDirectory() as directory:
        program = Path(directory) / "program"
        subprocess.run(["gcc", "-O2", "-g", "-pthread", *flags, "-o", program, PROGRAMS / source], check=True)
        return program.read_bytes()


def install(space, source="recorder/service.c", *flags):
    """Puts the program in the workspace, compiled once for all tests, and returns its path there."""
    program = space / Path(source).stem
    program.write_bytes(_compile(source, flags))
    program.chmod(0o755)
    return f"./{program.name}"


def records(space, kind=None, spool="raw.bin", stack_bytes=False):
    lines = space.analyze("dump", *["--stack-bytes"] * stack_bytes, spool).stdout.splitlines()
    return [record for record in map(json.loads, lines) if kind in (None, record["type"])]


def analyzed(space, *spools):
    space.analyze(*spools or ["raw.bin"], "--force")
    return space.open()


def samples_in(database, function, event="cpu"):
    query = "SELECT total(total_samples) FROM function_totals WHERE function = ? AND event = ?"
    return database.value(query, function, event)


def soon(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)


@contextlib.contextmanager
def running(space, *command, **options):
    """A process with pipes for stdin and stdout, which does not outlive the block."""
    with space.start(*command, **{**PIPES, **options}) as process:
        try:
            yield process
        finally:
            process.kill()


def recorder(space, *arguments, **options):
    need_perf_events()
    return running(space, space.sp_rec, *arguments, **{"stderr": subprocess.PIPE, **options})


@contextlib.contextmanager
def attached(space, *arguments, **options):
    """sp-rec, once it says that it is recording."""
    with recorder(space, *arguments, **options) as process:
        said = b""
        while b"recording;" not in said:
            line = process.stderr.readline()
            assert line, said
            said += line
        yield process


def children(pid):
    """{pid: name}"""
    found = {}
    for path in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            head, tail = path.read_text(errors="replace").rsplit(")", 1)
            if int(tail.split()[1]) == pid:
                found[int(path.parent.name)] = head.split("(", 1)[1]
    return found


def state(pid):
    """R, S, T and so on, as ps shows it. A process that is gone counts as Z."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[0]
    except OSError:
        return "Z"


def recording_process(process):
    """The pid of sp-rec's child that drains the rings."""
    (pid,) = (pid for pid, name in children(process.pid).items() if name == "spoolprof")
    return pid


@contextlib.contextmanager
def stalled(process):
    """sp-rec drains nothing during the block."""
    pid = recording_process(process)
    os.kill(pid, signal.SIGSTOP)
    try:
        soon(lambda: state(pid) == "T")
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def await_ready(process):
    assert process.stdout.readline() == b"ready\n"


def order(process):
    process.stdin.write(b"\n")
    process.stdin.flush()


def exit_status(process):
    return process.wait(timeout=120)
