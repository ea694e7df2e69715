"""sp-rec around a command: what the command keeps, how a recording ends, and what is refused."""

import os
import pty
import resource
import shutil
import signal
import stat
import subprocess

import pytest
from harness import BUILD, NOBODY, ROOT, SP_REC, need, need_root
from recording import (
    analyzed,
    await_ready,
    exit_status,
    install,
    order,
    recorder,
    records,
    samples_in,
    soon,
)


def is_whole(space, spool="raw.bin"):
    return records(space, spool=spool)[-1]["type"] == "end"


@pytest.mark.alone
@pytest.mark.parametrize("ordinary", [False, True], ids=["as-is", "ordinary-user"])
def test_records_a_process_tree(space, ordinary):
    service = install(space)
    if ordinary:
        space.become_ordinary_user()
    script = f"{service} burn 150 'two words' | {service} burn 50"
    database = space.profile("--label", "k=old", "--label", "k=a=b", "sh", "-c", script)
    assert database.rows("SELECT key, value FROM labels") == [("k", "a=b")]
    assert database.rows("SELECT backend, intact FROM runs") == [("perf", 1)]
    assert f"{service} burn 150 'two words'" in database.column("SELECT command FROM processes")
    assert 0.19e9 < database.value("SELECT cpu_time_ns FROM runs") < 0.5e9
    assert 150 < samples_in(database, "burn") + database.value("SELECT lost_samples FROM runs") < 300
    assert samples_in(database, "burn") > 100
    assert samples_in(database, "main") >= 0.95 * samples_in(database, "burn")
    assert stat.S_IMODE((space / "raw.bin").stat().st_mode) == 0o600


@pytest.mark.parametrize(
    ("command", "status"),
    [(["sh", "-c", "exit 7"], 7), (["sh", "-c", "kill -9 $$"], 137), (["./none"], 127), (["/"], 126)],
)
def test_exit_status(space, command, status):
    space.record(*command, status=status)
    assert (space / "raw.bin").exists() == (status not in (126, 127))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "give a command"),
        ("--scru true", "unknown option --scru"),
        ("-F 0 true", "-F takes"),
        ("-c 10 true", "nanoseconds"),
        ("-e cpu -e cpu-clock true", "twice"),
        ("-e nothing true", "unknown event 'nothing'"),
        ("--label x true", "KEY=VALUE"),
        ("--keep 2 true", "--keep needs --rotate"),
        ("--rotate 1 -o - true", "--rotate needs a file"),
        ("--backend signal --off-cpu true", "does not support --off-cpu"),
        ("-p 2147483647", "No such process"),
        ("--cgroup .", "is not a cgroup"),
        ("-o no/such/file touch ran", "cannot create no/such/file: No such file"),
        ("-o . touch ran", "Is a directory"),
    ],
)
def test_own_failures_change_nothing(space, arguments, message):
    assert message in space.record(*arguments.split(), status=125).stderr
    assert not os.listdir(space.path)


def test_the_command_inherits_what_it_would_without_us(space):
    def set_up():
        for number in signal.SIGINT, signal.SIGCHLD, signal.SIGPIPE:
            signal.signal(number, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2])
        resource.setrlimit(resource.RLIMIT_NOFILE, (200, 1000))

    for command in (
        ["grep", "-E", "^Sig(Blk|Ign)|^Umask", "/proc/self/status"],
        ["cat", "/proc/self/limits", "-"],
        ["ls", "/proc/self/fd"],
        ["nice"],
        ["env"],
    ):
        options = {"preexec_fn": set_up, "input": "from stdin"}
        assert space.record(*command, **options).stdout == space.run(*command, **options).stdout


def test_closed_descriptors_stay_closed_and_get_no_spool(space):
    space.run("sh", "-c", '"$0" sh -c "! test -e /proc/self/fd/1" <&- >&- 2>&-', space.sp_rec)
    assert is_whole(space)


def test_ctrl_c_reaches_the_command_once(space):
    script = "trap 'echo got >>log' INT; test -t 0 && echo ready; read x; sleep 0.5; exit 3"
    terminal, line = pty.openpty()

    def take_terminal():
        open(os.ttyname(0)).close()
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # tests that run as a background job ignore it

    options = {"stdin": line, "start_new_session": True, "preexec_fn": take_terminal}
    with recorder(space, "sh", "-c", script, **options) as process:
        await_ready(process)
        os.write(terminal, b"\x03")
        soon((space / "log").exists)
        os.write(terminal, b"\n")
        assert exit_status(process) == 3
    os.close(terminal)
    os.close(line)
    assert (space / "log").read_text() == "got\n"
    assert is_whole(space)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_goes_on_to_the_command(space, number):
    options = {"preexec_fn": lambda: signal.signal(number, signal.SIG_DFL)}
    with recorder(space, install(space), "burn-on-order", **options) as process:
        await_ready(process)
        process.send_signal(number)
        assert exit_status(process) == 128 + number
    assert is_whole(space)


def test_the_spool_is_whole_though_the_command_ignores_the_signal(space):
    with recorder(space, "sh", "-c", "trap '' TERM; echo ready; read x") as process:
        await_ready(process)
        process.terminate()
        assert b"wrote" in process.stderr.readline()
        assert is_whole(space)
        order(process)
        assert exit_status(process) == 0


def test_after_the_duration_the_command_runs_on(space):
    with recorder(space, "-d", "0.2", "sh", "-c", "read x; exit 4") as process:
        assert b"wrote" in process.stderr.readline()
        assert 0.2e9 <= analyzed(space).value("SELECT duration_ns FROM runs WHERE intact") < 5e9
        order(process)
        assert exit_status(process) == 4


def test_killing_the_recorder_spares_the_command_and_the_spool(space):
    service = install(space)
    with recorder(
        space, "sh", "-c", f"{service} burn 100; sleep 1.3; echo ready; read x; echo on"
    ) as process:
        await_ready(process)
        process.kill()
        exit_status(process)
        order(process)
        assert process.stdout.read() == b"on\n"
    database = analyzed(space)
    assert samples_in(database, "burn") > 70
    assert database.value("SELECT intact FROM runs") == 0


def test_a_full_disk_spares_the_command_and_the_spool(space):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (400_000, 400_000))

    service = install(space)
    script = f"{service} burn 100; sleep 1; {service} noise 100"
    with recorder(space, "--no-cache", "sh", "-c", script, preexec_fn=limit_files) as process:
        await_ready(process)
        assert any(b"cannot write raw.bin: File too large" in line for line in process.stderr)
        order(process)
        assert exit_status(process) == 125
    assert samples_in(analyzed(space), "burn") > 70
    result = space.record("-o", "/dev/full", "sh", "-c", "sleep 0.1; echo on", status=125)
    assert "No space left" in result.stderr
    assert result.stdout == "on\n"


@pytest.mark.parametrize("option", ["--backend=perf", "--off-cpu"])
def test_a_refusal_names_its_cause_and_runs_nothing(space, option):
    forbid = install(space, "agent/forbid.c")
    result = space.run(forbid, space.sp_rec, option, "touch", "ran", status=125)
    assert "perf_event_open" in result.stderr
    assert "seccomp" in result.stderr
    assert os.listdir(space.path) == ["forbid"]


def test_a_daemon_is_recorded_until_the_command_ends(space):
    service = install(space)
    script = f"exec 3<&0; {service} burn-on-order <&3 | cat & sleep 0.2"
    with recorder(space, "sh", "-c", script) as process:
        await_ready(process)
        assert exit_status(process) == 0
        order(process)
        await_ready(process)
    assert "service" in analyzed(space).column("SELECT subject FROM diagnostics WHERE kind = 'outlived'")


def test_a_program_that_the_kernel_closes_to_us_is_named(space):
    need_root()
    service = install(space)
    space.become_ordinary_user()
    os.chown(space / service, NOBODY - 1, NOBODY - 1)
    (space / service).chmod(0o4711)
    result = space.record("sh", "-c", f"{service} burn 20; exit 5", status=5)
    assert "service: it is setuid" in result.stderr
    assert analyzed(space).column("SELECT subject FROM diagnostics WHERE kind = 'setuid'") == ["service"]


@pytest.mark.parametrize("output", ["link", "directory/victim", "own-link"])
def test_root_follows_no_other_users_link(space, output):
    need_root()
    (space / "victim").write_text("precious")
    for name, target in ("link", "victim"), ("directory", "."):
        (space / name).symlink_to(target)
        os.lchown(space / name, NOBODY, NOBODY)
    (space / "own-link").symlink_to("link")
    assert "symbolic link of another user" in space.record("-o", output, "true", status=125).stderr
    assert (space / "victim").read_text() == "precious"


def test_own_links_and_descriptors_are_followed(space):
    (space / "link").symlink_to("raw.bin")
    space.record("-o", "link", "true")
    assert (space / "link").is_symlink()
    assert is_whole(space)
    space.run("sh", "-c", '"$0" -o /dev/stdout echo noise >out', space.sp_rec)
    assert is_whole(space, "out")


@pytest.mark.plain_build
def test_it_stays_small(space):
    need("strip", "readelf")
    shutil.copy(SP_REC, space / "copy")
    space.run("strip", "copy")
    assert (space / "copy").stat().st_size <= 256_000
    dynamic = subprocess.check_output(["readelf", "-d", space / "copy"], text=True).splitlines()
    needed = {
        line.split("[")[1].split(".")[0] for line in dynamic if "NEEDED" in line and "ld-linux" not in line
    }
    assert needed == {"libc", "libz"}


@pytest.mark.plain_build
def test_the_static_recorder_needs_no_library(space):
    """The option changes only the link, so that is done with the objects of this build."""
    need("cmake", "ninja", "readelf")
    space.build(f"cmake -S {ROOT} -B static -G Ninja -DSP_RECORDER_ONLY=ON -DSP_STATIC_RECORDER=ON")
    link = space.run("ninja", "-C", "static", "-t", "commands", "-s", "bin/sp-rec").stdout
    assert link.count("-o bin/sp-rec") == 1
    space.build(
        f"cd {BUILD}; " + link.replace("-o bin/sp-rec", f"-o {space / 'sp-rec'} -Wl,--fatal-warnings")
    )
    assert "no dynamic section" in space.run("readelf", "-d", "sp-rec").stdout
    space.sp_rec = space / "sp-rec"
    space.build("gcc -O2 -g -DMAIN -DSHARE=4 $SRC/capture/work.c -o prog")
    for backend in ("perf", "signal"):
        assert samples_in(space.profile("--backend", backend, "./prog"), "leaf") > 5
