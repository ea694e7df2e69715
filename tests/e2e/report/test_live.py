"""top --live under tmux, on spools that the test lets grow."""

import contextlib
import os
import shlex
import signal
import time
from pathlib import Path

import pytest
import spool_format as spool
from harness import need
from spool_format import Writer

ROTATION = 26
MS = 10**6
# No binary is found, so a function is named by its address.
EARLY, LATE, RARE = "shell+0x100", "shell+0x200", "shell+0x300"


class Terminal:
    def __init__(self, space, options, columns=100):
        need("tmux")
        self.space = space
        (space / "tmp").mkdir()
        view = shlex.join([str(space.sp_analyze), "top", "--live"])
        (space / "view").write_text(f"echo $$ >pid; TMPDIR=tmp exec {view} {options}\n")
        script = "trap : INT; stty -g >before; echo prompt; sh view; s=$?; stty -g >after; echo exit $s; cat"
        self.tmux("new", "-d", "-x", str(columns), "-y", "16", "sh", "-c", script)

    def tmux(self, *arguments):
        return self.space.run("tmux", "-u", "-f", "/dev/null", "-S", "socket", *arguments).stdout

    def keys(self, *keys):
        self.tmux("send-keys", *keys)

    def shows(self, *present, without=()):
        deadline = time.monotonic() + 60
        while True:
            screen = self.tmux("capture-pane", "-p")
            if all(text in screen for text in present) and not any(text in screen for text in without):
                return screen
            assert time.monotonic() < deadline, screen
            time.sleep(0.1)

    def pid(self):
        return int((self.space / "pid").read_text())

    def check_restored(self, status):
        self.shows("prompt", f"exit {status}", without=["q quit"])
        assert (self.space / "before").read_text() == (self.space / "after").read_text()
        assert self.tmux("display", "-p", "#{alternate_on} #{cursor_flag}") == "0 1\n"


@pytest.fixture
def terminal(space):
    yield lambda *arguments, **options: Terminal(space, *arguments, **options)
    space.run("tmux", "-S", "socket", "kill-server", status=None)


def begun(**options):
    writer = Writer(**options)
    start = options.get("start", 0)
    writer.event(0, "cpu")
    writer.add(spool.LIVE_PROCESS, start, 10, 10, 0, writer.clock(0), "shell")
    writer.add(spool.LIVE_THREAD, start, 10, 10, writer.clock(0), "shell")
    writer.add(spool.LIVE_THREAD, start, 10, 11, writer.clock(0), "worker")
    writer.map(start, 10, 0x1000, "/gone/shell")
    return writer


def work(writer, start, end, address, pid=10, **sample):
    """Nine samples a second at the address, one in the worker, and a count that they add up to."""
    for second in range(start, end):
        for tenth in range(9):
            writer.sample(second * 1000 + 50 + 100 * tenth, pid, pid, address, **sample)
        writer.sample(second * 1000 + 950, 10, 11, 0x1300)
        writer.add(spool.CPU_TIME, second * 1000 + 1000, 0, 0, (writer.samples + 10) * MS)
        writer.flush()


def grow(path, writer):
    with open(path, "ab") as file:
        file.write(writer.data[file.tell() :])


def test_it_follows_a_spool_and_answers_keys(space, terminal):
    screen = terminal("raw.bin")
    screen.shows("Waiting for raw.bin")
    writer = begun()
    work(writer, 0, 3, 0x1100)
    grow(space / "raw.bin", writer)
    screen.shows("[live]", "last 3.0 s", "in 30 samples", "90.0%", EARLY)

    screen.keys("p")
    screen.shows("[paused]")
    work(writer, 3, 30, 0x1200)
    grow(space / "raw.bin", writer)
    time.sleep(0.7)
    screen.keys("Down", "c")
    screen.shows("[paused]", "in 30 samples", "total 3.0 ms (10.0%)", RARE, without=[EARLY])
    screen.keys("Escape")
    screen.shows(EARLY)
    screen.keys("p")
    screen.shows("[live]", "last 5.0 s", "in 50 samples", LATE, without=[EARLY])

    screen.keys("t")
    screen.shows("Thread", "worker", without=[LATE])
    screen.keys("Down", "Enter")
    screen.shows("--tid 11", "in 5 samples", RARE, without=[LATE])
    screen.keys("f")
    screen.shows(LATE, "Module")
    for columns, rows in [(3, 2), (32, 8)]:
        screen.tmux("resize-window", "-x", str(columns), "-y", str(rows))
    assert screen.shows("x200", "q quit", without=["Module"]).splitlines()[7].startswith("q quit")
    screen.tmux("resize-window", "-x", "100", "-y", "16")

    writer.finish(30000)
    grow(space / "raw.bin", writer)
    screen.shows("[ended]", "in 50 samples", without=["unsampled"])
    screen.keys("q")
    screen.check_restored(0)
    assert not list((space / "tmp").iterdir())


def test_a_series_is_joined_at_its_end_and_followed_across_files(space, terminal):
    def write_file(number, address):
        writer = begun(segment=number, start=number * 2000)
        work(writer, number * 2, number * 2 + 2, address)
        writer.add(ROTATION, number * 2000 + 2000, 0, 0)
        (space / f"cpu.{number:06}").write_bytes(writer.finish(number * 2000 + 2000))

    for number in range(1, 30):
        write_file(number, 0x1100)
    screen = terminal("cpu --from -4")
    screen.shows("[live]", "in 40 samples", EARLY)
    write_file(30, 0x1200)
    screen.shows("in 40 samples", "45.0%", EARLY, LATE)
    for number in range(31, 40):
        write_file(number, 0x1200)
    screen.shows("in 40 samples", LATE, without=[EARLY])


def disk_used_by(pid):
    used = 0
    for descriptor in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            used += descriptor.stat().st_blocks * 512
    return used


def test_a_long_pipe_is_forgotten_but_for_what_still_runs(space, terminal):
    os.mkfifo(space / "pipe")
    screen = terminal("- <pipe --by line")
    writer = begun()
    # The daemon has its name and its code from a parent that is long gone.
    writer.add(spool.FORK, 0, 20, 20, 10, 10)
    writer.add(spool.EXEC, 0, 20, 20, "daemon")
    writer.map(0, 20, 0x5000, "/gone/daemon")
    writer.add(spool.FORK, 0, 21, 21, 20, 20)
    writer.map(0, 20, 0x5000, "/gone/later")
    writer.add(spool.EXIT, 0, 20, 20)
    with open(space / "pipe", "wb") as pipe:
        work(writer, 0, 1, 0x1100)
        pipe.write(writer.data)
        pipe.flush()
        screen.shows(EARLY)
        for second in range(1, 150):
            writer.data = writer.data[:64]
            for pid in range(1000, 1020):
                writer.add(spool.FORK, second * 1000, pid, pid, 10, 10)
                writer.map(second * 1000, pid, 0x1000, "/gone/job")
                writer.add(spool.EXIT, second * 1000, pid, pid)
            work(writer, second, second + 1, 0x1100, stack=bytes(16384))
            pipe.write(writer.data[64:])
        # The view may keep two minutes, from wherever it last started afresh.
        writer.data = writer.data[:64]
        work(writer, 150, 290, 0x1100)
        pipe.write(writer.data[64:])
        for second in range(290, 300):
            writer.data = writer.data[:64]
            work(writer, second, second + 1, 0x5100, pid=21)
            pipe.write(writer.data[64:])
        pipe.flush()
        screen.shows("daemon+0x100", without=[EARLY])
        writer.data = writer.data[:64]
        pipe.write(writer.finish(300000)[64:])
    screen.shows("[ended]", "in 50 samples", "daemon+0x100", RARE, without=["unsampled"])
    assert disk_used_by(screen.pid()) < 4 << 20  # of 22 MB
    screen.keys("t")
    screen.shows("daemon", "worker", without=[RARE])
    screen.keys("C-c")
    screen.check_restored(0)


NAPPING = """
import time
def crunch(seconds):
    end = time.process_time() + seconds
    while time.process_time() < end:
        for _ in range(10000):
            pass
crunch(0.05)
time.sleep(4.5)
crunch(0.15)
"""


@pytest.mark.plain_build
def test_a_real_recording_keeps_the_names_that_came_long_before(space, terminal):
    space.record("--python", "/usr/bin/python3", "-c", NAPPING)
    terminal("raw.bin --from -1 --focus crunch --sort total --hide '^[^c]'").shows(
        "[ended]", "%  ", " ms  crunch"
    )


@pytest.mark.parametrize("number, status", [(signal.SIGTERM, 0), (signal.SIGUSR1, 138)])
def test_a_signal_restores_the_terminal(space, terminal, number, status):
    screen = terminal("raw.bin")
    screen.shows("q quit")
    os.kill(screen.pid(), number)
    screen.check_restored(status)


def test_an_error_is_printed_on_the_restored_terminal(space, terminal):
    (space / "raw.bin").write_text("something else")
    screen = terminal("raw.bin")
    screen.check_restored(1)
    screen.shows("raw.bin is not a spool")


@pytest.mark.parametrize(
    "options, words",
    [([], "needs a terminal"), (["--from", "3"], "--from -30"), (["--format", "csv"], "no other --format")],
)
def test_refusals(space, options, words):
    assert words in space.analyze("top", "--live", "raw.bin", *options, status=2).stderr
