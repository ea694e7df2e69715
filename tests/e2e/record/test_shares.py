"""Real programs whose CPU time divides in a known way: what the profile says must be the truth."""

import os
from pathlib import Path

import pytest
from harness import cannot_run, need_perf_events, need_root
from recording import install
from reporting import json_of

pytestmark = [pytest.mark.alone, pytest.mark.plain_build]

SHARE = """SELECT 100 * total(ms) FILTER (WHERE stack_id IN (
    SELECT stack_id FROM stack_frames WHERE function = ?)) / sum(ms) FROM cpu_samples"""


def record_costs(space, *arguments, ordinary_user=False, options=()):
    """The true share of steady(), and the profile."""
    program = install(space, "shares/costs.c")
    if ordinary_user:
        space.become_ordinary_user()
    truth = float(space.record("--backend", "perf", "--no-cache", *options, program, *arguments).stdout)
    space.analyze("raw.bin", "--force")
    return truth, space.open()


def advice(database):
    return database.value("SELECT advice FROM diagnostics WHERE kind = 'unsampled_cpu_time'")


@pytest.mark.parametrize("mode", ["short-threads", "short-processes"])
def test_short_tasks_keep_their_share(space, mode):
    truth, database = record_costs(space, mode)
    assert database.value(SHARE, "steady") == pytest.approx(truth, abs=5)
    assert database.value(SHARE, "[unsampled: short tasks]") > 40
    assert "record with -F 9999" in advice(database) or "record with -F 19999" in advice(database)
    owners = "SELECT count(DISTINCT thread_id) FROM samples WHERE unwind = 'unsampled' AND tid"
    assert database.value(owners) > 1000


def test_kernel_time_of_an_ordinary_user_is_on_its_thread_and_at_its_time(space):
    if int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) != 2:
        cannot_run("needs perf_event_paranoid 2")
    truth, database = record_costs(space, "system-calls", "600", ordinary_user=True)
    assert database.value(SHARE, "steady") == pytest.approx(truth, abs=5)
    assert "perf_event_paranoid at 1" in advice(database)
    assert database.column("SELECT DISTINCT thread FROM samples") == ["costs"]
    after_steady = """SELECT sum(ms) FROM cpu_samples WHERE function = '[unsampled: kernel]' AND time_ns > (
        SELECT max(time_ns) FROM samples JOIN stack_frames f USING (stack_id) WHERE f.function = 'steady')"""
    assert database.value(after_steady) == pytest.approx(600, rel=0.1)


def test_a_healthy_profile_has_no_unsampled_rows(space):
    need_root()
    _, database = record_costs(space, "steady", "500")
    assert database.rows("SELECT unsampled_rows FROM events") == [(0,)]
    assert database.rows("SELECT exit_status FROM runs") == [(0,)]


def test_a_script_of_short_commands_ranks_them_by_their_true_cost(space):
    program = install(space, "shares/brief.c")
    for name in ("small", "medium", "large"):
        os.link(space / program, space / name)
    script = "for i in $(seq 100); do ./small 0; ./medium 700; ./large 1500; done"
    truth = dict.fromkeys(["small", "medium", "large"], 0)
    for line in space.record("--backend", "perf", "-F", "99", "sh", "-c", script).stdout.splitlines():
        name, nanoseconds = line.split()
        truth[name] += int(nanoseconds)
    shown = dict.fromkeys(truth, 0)
    for row in json_of(space, "top", "raw.bin", "--by", "process"):
        if row["process"] in shown:
            shown[row["process"]] += row["self"]
    assert shown["small"] < shown["medium"] < shown["large"]
    for name in truth:
        assert shown[name] / sum(shown.values()) == pytest.approx(truth[name] / sum(truth.values()), abs=0.1)


@pytest.mark.parametrize("placement", ["same", "apart"])
@pytest.mark.parametrize("ordinary_user", [False, True])
def test_time_adds_up_to_wall_time_however_often_threads_switch(space, placement, ordinary_user):
    program = install(space, "shares/ping_pong.c")
    if ordinary_user:
        space.become_ordinary_user()
    database = space.profile("--off-cpu", "--stack-size", "512", program, placement)
    wall = database.value("SELECT sum(end_ns - start_ns) FROM threads WHERE tid")
    # What a virtual machine's host takes away is in none of the three.
    stolen = database.value(
        """SELECT max(0, ? - total(weight) - (SELECT cpu_time_ns FROM runs)) FROM samples
        WHERE event <> 'cpu'""",
        wall,
    )
    assert stolen < 0.2 * wall
    assert database.value("SELECT sum(weight) FROM samples") + stolen == pytest.approx(wall, rel=0.02)


@pytest.fixture
def cpu_cgroup():
    """One in which the scheduler shares the CPUs out by thread, as in a container."""
    need_root()
    for root in (Path("/sys/fs/cgroup/cpu"), Path("/sys/fs/cgroup")):
        if (root / "cgroup.procs").exists() and os.access(root, os.W_OK):
            group = root / f"spoolprof-shares-{os.getpid()}"
            group.mkdir()
            if list(group.glob("cpu.shares")) + list(group.glob("cpu.weight")):
                yield group
                group.rmdir()
                return
            group.rmdir()
    cannot_run("needs a cgroup with the cpu controller")


def test_a_starved_recorder_sheds_stack_bytes_before_samples(space, cpu_cgroup):
    need_perf_events()
    program = install(space, "shares/costs.c")
    space.become_ordinary_user()
    cpus = ",".join(map(str, sorted(os.sched_getaffinity(0))[:2]))
    script = f'echo $$ > {cpu_cgroup}/cgroup.procs; exec setpriv --reuid=$0 --regid=$0 --clear-groups "$@"'
    command = ["taskset", "-c", cpus, space.sp_rec, "--no-cache", program, "busy-threads", "16"]
    truth = float(space.run("sh", "-c", script, str(space.user), *command, user=None, group=None).stdout)
    space.analyze("raw.bin")
    database = space.open()
    assert database.value(SHARE, "steady") == pytest.approx(truth, abs=5)
    assert database.value("SELECT 100.0 * lost_samples / (samples + lost_samples) FROM runs") < 30
