"""sp-rec in a job: each signal reaches the command once, and the shell's job control works."""

import contextlib
import ctypes
import os
import pty
import re
import select
import signal
import time
from pathlib import Path

import pytest
from harness import need, need_perf_events, need_root
from recording import (
    analyzed,
    await_ready,
    children,
    exit_status,
    install,
    order,
    recorder,
    recording_process,
    records,
    running,
    soon,
    state,
)

COUNTER = "recorder/count_signals.c"
GROUPS = pytest.mark.parametrize("moves", [[], ["own-group"]], ids=["same-group", "own-group"])
# It is passed on after all that came before it, so no later copy of those needs waiting for.
FENCE = signal.SIGRTMAX


def signals_until_fence(process, supervisor):
    """What count_signals has got: at least one signal, and whatever sp-rec still held."""
    got = [int(process.stdout.readline())]
    os.kill(supervisor, FENCE)
    while (number := int(process.stdout.readline())) != FENCE:
        got.append(number)
    return got


def to_the_group(pid, number):
    os.killpg(pid, number)


def as_timeout_does(pid, number):
    os.kill(pid, number)
    os.killpg(pid, number)


def to_a_service(pid, number):
    for each in [pid, *children(pid)]:
        os.kill(each, number)


def matching(pid, text):
    """sp-rec and those of its children that have the text in their command line."""
    return [each for each in [pid, *children(pid)] if text in Path(f"/proc/{each}/cmdline").read_bytes()]


def by_our_name(pid, number):
    for each in matching(pid, b"sp-rec"):
        os.kill(each, number)


def by_the_commands_name(pid, number):
    for each in matching(pid, b"count_signals"):
        os.kill(each, number)


@GROUPS
@pytest.mark.parametrize(
    "send", [os.kill, to_the_group, as_timeout_does, to_a_service, by_our_name, by_the_commands_name]
)
def test_a_signal_arrives_once(space, send, moves):
    with recorder(space, install(space, COUNTER), *moves, start_new_session=True) as process:
        process.stdout.readline()
        for number in signal.SIGUSR1, signal.SIGALRM, signal.SIGTERM:
            send(process.pid, number)
            assert signals_until_fence(process, process.pid) == [number]
        process.stdin.close()
        assert exit_status(process) == 0
    assert records(space)[-1]["type"] == "end"


@GROUPS
@pytest.mark.parametrize("send", [os.kill, to_the_group])
def test_rare_signals_arrive_as_they_would_alone(space, send, moves):
    with recorder(space, install(space, COUNTER), *moves, start_new_session=True) as process:
        process.stdout.readline()
        for number in signal.SIGXCPU, signal.SIGXFSZ, signal.SIGPIPE, signal.SIGSEGV, signal.SIGCHLD:
            send(process.pid, number)
            assert signals_until_fence(process, process.pid) == [number]
        for _ in range(100):
            send(process.pid, signal.SIGRTMIN)
        os.kill(process.pid, signal.SIGRTMIN)
        assert signals_until_fence(process, process.pid) == [signal.SIGRTMIN] * 101
        assert ctypes.CDLL(None).sigqueue(process.pid, signal.SIGRTMIN, ctypes.c_long(77)) == 0
        assert signals_until_fence(process, process.pid) == [77]
        process.stdin.close()
        assert exit_status(process) == 0
    assert records(space)[-1]["type"] == "end"


def test_queued_signals_arrive_once_though_sp_rec_is_held_up_amid_them(space):
    with recorder(space, install(space, COUNTER), start_new_session=True) as process:
        process.stdout.readline()
        for reading_seconds in 0.0001, 0.0002, 0.0003, 0.0004, 0.0005, 0.0006:
            process.send_signal(signal.SIGSTOP)
            for _ in range(100):
                os.killpg(process.pid, signal.SIGRTMIN)
            process.send_signal(signal.SIGCONT)
            time.sleep(reading_seconds)
            process.send_signal(signal.SIGSTOP)
            time.sleep(0.08)
            process.send_signal(signal.SIGCONT)
            assert signals_until_fence(process, process.pid).count(signal.SIGRTMIN) == 100


def test_only_one_process_has_our_name(space):
    with recorder(space, install(space, COUNTER)) as process:
        command = int(process.stdout.readline())
        family = children(process.pid)
        assert family[command] == "count_signals"
        assert not [name for name in family.values() if "sp-rec" in name]


def test_a_signal_that_is_sent_again_arrives_again(space):
    with recorder(space, install(space, COUNTER), start_new_session=True) as process:
        process.stdout.readline()
        for send in os.killpg, os.kill, os.kill, os.killpg:
            send(process.pid, signal.SIGUSR1)
            assert signals_until_fence(process, process.pid) == [signal.SIGUSR1]
            time.sleep(0.1)


def test_under_nohup_a_hangup_reaches_the_command_and_ends_nothing(space):
    with running(space, "nohup", space.sp_rec, install(space, COUNTER)) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGHUP)
        assert signals_until_fence(process, process.pid) == [signal.SIGHUP]
        time.sleep(1.2)
        assert state(recording_process(process)) != "Z"


@pytest.mark.parametrize("backend", ["perf", "signal"])
def test_killing_sp_rec_leaves_only_the_command(space, backend):
    with recorder(space, "--backend", backend, install(space, COUNTER)) as process:
        command = int(process.stdout.readline())
        helpers = set(children(process.pid)) - {command}
        assert helpers
        process.kill()
        soon(lambda: all(state(pid) == "Z" for pid in helpers))
        assert state(command) != "Z"
    space.record("true")


def test_a_killed_recording_is_a_failure_that_spares_the_command(space):
    with recorder(space, "sh", "-c", "echo ready; read x; echo on") as process:
        await_ready(process)
        os.kill(recording_process(process), signal.SIGKILL)
        assert any(b"killed by signal 9" in line for line in process.stderr)
        order(process)
        assert process.stdout.read() == b"on\n"
        assert exit_status(process) == 125


def test_a_pipe_ends_with_the_recording_though_the_command_runs_on(space):
    with recorder(space, "-d", "0.1", "--no-embed", "-o", "-", "sh", "-c", "read x; exit 4") as process:
        (space / "raw.bin").write_bytes(process.stdout.read())
        order(process)
        assert exit_status(process) == 4
    assert records(space)[-1]["type"] == "end"


def test_the_recordings_cpu_time_counts_as_sp_recs(space):
    with recorder(space, "-F", "10000", "-p", str(os.getpid()), "sh", "-c", "echo ready; read x") as process:
        await_ready(process)
        recording = Path(f"/proc/{recording_process(process)}/stat")

        def seconds_used():
            return sum(map(int, recording.read_text().split()[13:15])) / os.sysconf("SC_CLK_TCK")

        while seconds_used() < 0.05:
            pass
        order(process)
        usage = os.wait4(process.pid, 0)[2]
    assert usage.ru_utime + usage.ru_stime >= 0.05


@pytest.mark.alone
@pytest.mark.plain_build
def test_an_ordinary_user_loses_next_to_nothing_beside_500_busy_threads(space):
    need_root()
    setting = Path("/proc/sys/kernel/sched_autogroup_enabled")
    if not setting.exists() or setting.read_text() != "1\n":
        pytest.skip("this scheduler does not share the CPUs out by session")
    if re.search(r"[:,]cpu[:,].*/.", Path("/proc/self/cgroup").read_text()):
        pytest.skip("in a cpu cgroup the scheduler shares the CPUs out by thread")
    program = install(space, "shares/costs.c")
    space.become_ordinary_user()
    space.record("--no-cache", program, "busy-threads", "8", start_new_session=True)
    assert analyzed(space).value("SELECT 100.0 * lost_samples / (samples + lost_samples) FROM runs") < 1


class Shell:
    """An interactive bash on a terminal of its own."""

    def __init__(self, terminal):
        self.terminal, self.unread = terminal, ""

    def type(self, keys):
        os.write(self.terminal, keys.encode())

    def expect(self, pattern):
        while not (match := re.search(pattern, self.unread)):
            assert select.select([self.terminal], [], [], 60)[0], f"no {pattern} in {self.unread}"
            self.unread += os.read(self.terminal, 4096).decode()
        self.unread = self.unread[match.end() :]
        return match

    def job(self):
        return os.tcgetpgrp(self.terminal)

    def status(self):
        self.expect("prompt>")
        self.type("echo status=$?\n")
        return int(self.expect(r"status=(\d+)\s+prompt>")[1])


@contextlib.contextmanager
def on_a_terminal(space, *command, **options):
    need_perf_events()
    terminal, line = pty.openpty()
    streams = {"stdin": line, "stdout": line, "stderr": line}
    try:
        with running(space, "setsid", "--ctty", *command, **streams, **options):
            yield Shell(terminal)
    finally:
        os.close(terminal)
        os.close(line)


@pytest.fixture
def shell(space):
    need("bash", "setsid")
    environment = {"PS1": "prompt>", "REC": str(space.sp_rec)}
    with on_a_terminal(space, "bash", "--norc", "--noediting", "-i", env=environment) as shell:
        shell.expect("prompt>")
        yield shell


@pytest.mark.parametrize("output", ["", "--no-embed -o - >raw.bin"], ids=["file", "stdout"])
def test_the_command_is_the_shells_job(space, shell, output):
    shell.type(f"$REC -q {output} {install(space, COUNTER)}\n")
    command = int(shell.expect(r"\n(\d+)\r")[1])
    job = shell.job()
    assert command in children(job)
    assert (os.getpgid(command), os.getsid(command)) == (job, os.getsid(job))
    assert os.getsid(job) != job

    shell.type("\x1a")
    shell.expect("Stopped")
    assert shell.status() == 128 + signal.SIGTSTP
    soon(lambda: state(command) == "T")
    shell.type("bg\n")
    shell.expect("prompt>")
    soon(lambda: state(job) == "T")  # as the command reads the terminal
    shell.type("fg\n")
    soon(lambda: shell.job() == job and state(command) == "S")

    shell.type("\x03")
    shell.expect("02\r")
    os.kill(job, FENCE)
    assert int(shell.expect(r"(\d\d)\r")[1]) == FENCE
    shell.type("\x04")
    assert shell.status() == 0
    assert records(space)[-1]["type"] == "end"


def test_the_keys_reach_a_command_in_a_group_of_its_own(space, shell):
    shell.type("$REC -q timeout 100 sh -c 'echo pid=$$; exec sleep 100'\n")
    command = int(shell.expect(r"pid=(\d+)\r")[1])
    job = shell.job()
    assert os.getpgid(command) != job
    shell.type("\x1a")
    assert shell.status() == 128 + signal.SIGTSTP
    soon(lambda: state(command) == "T")
    shell.type("fg\n")
    soon(lambda: state(command) == "S")
    shell.type("\x03")
    assert shell.status() == 128 + signal.SIGINT


def test_ctrl_z_stops_nothing_where_no_shell_could_continue_it(space):
    script = "trap 'echo continued' CONT; echo started; sleep 100 & wait; kill $!"
    with on_a_terminal(space, space.sp_rec, "-q", "timeout", "100", "sh", "-c", script) as terminal:
        terminal.expect("started")
        terminal.type("\x1a")
        terminal.expect("continued")


def test_job_control_while_attached(space, shell):
    with running(space, install(space), "burn-on-order") as target:
        await_ready(target)
        shell.type(f"$REC -p {target.pid}\n")
        shell.expect("recording;")
        (recording,) = children(shell.job())
        shell.type("\x1a")
        assert shell.status() == 128 + signal.SIGTSTP
        soon(lambda: state(recording) == "T")
        shell.type("fg\n")
        soon(lambda: state(recording) != "T")
        shell.type("\x03")
        assert shell.status() == 0
        assert target.poll() is None
    assert records(space)[-1]["type"] == "end"
