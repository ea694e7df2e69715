"""sp-rec on what is already running: -p and --cgroup."""

import os
import resource
import signal
from pathlib import Path
from subprocess import TimeoutExpired

import pytest
from harness import cannot_run, need, need_root
from recording import (
    analyzed,
    attached,
    await_ready,
    exit_status,
    install,
    order,
    recording_process,
    records,
    running,
    samples_in,
)


def descriptors(process):
    return len(os.listdir(f"/proc/{recording_process(process)}/fd"))


@pytest.mark.alone
@pytest.mark.parametrize("ordinary", [False, True], ids=["as-is", "ordinary-user"])
def test_old_and_new_threads_and_children(space, ordinary):
    service = install(space)
    if ordinary:
        space.become_ordinary_user()
    with running(space, service, "family") as target:
        await_ready(target)
        with attached(space, "-F", "999", "-p", str(target.pid)) as process:
            before = descriptors(process)
            order(target)
            await_ready(target)
            # Of 203 new tasks, only the first can have begun before the attach.
            assert descriptors(process) <= before + 2 * os.cpu_count() + 8
            process.send_signal(signal.SIGINT)
            assert exit_status(process) == 0
        order(target)
        assert exit_status(target) == 0
    database = analyzed(space)
    lost = database.value("SELECT lost_samples FROM runs")
    for function in "old_thread", "new_thread", "old_child", "new_child":
        assert max(45 - lost, 25) <= samples_in(database, function) <= 95, function
    assert database.rows("SELECT command, intact FROM runs") == [("./service family", 1)]
    assert database.value("SELECT cpu_time_ns FROM runs") < 0.38e9


@pytest.mark.parametrize(("options", "frequency"), [([], 99), (["-e", "cpu"], 99), (["-F", "250"], 250)])
def test_the_rate_is_lower_when_attaching(space, options, frequency):
    with running(space, "sh", "-c", "while :; do :; done") as target:
        space.record(*options, "-p", str(target.pid), "-d", "1")
    assert {sample["weight"] for sample in records(space, "sample")} == {10**9 // frequency}


@pytest.mark.alone
def test_no_thread_is_missed_or_counted_twice_in_the_race(space):
    def few_descriptors():
        resource.setrlimit(resource.RLIMIT_NOFILE, (40, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))

    threads = 150
    with running(space, install(space), "chain", str(threads)) as target:
        await_ready(target)
        with attached(space, "-F", "2000", "-p", str(target.pid), preexec_fn=few_descriptors) as process:
            with pytest.raises(TimeoutExpired):
                process.wait(0.7)
            order(target)
            assert exit_status(process) == 0
    database = analyzed(space)
    counts = database.column(
        "SELECT count(*) FROM samples JOIN stack_frames f USING (stack_id)"
        " WHERE f.function = 'burn' GROUP BY tid"
    )
    assert len(counts) == threads
    # Each burns 8 periods.
    assert sum(count > 13 for count in counts) <= 2
    assert database.value("SELECT count(*) FROM threads") == threads + 1


def test_another_users_process_is_refused(space):
    need_root()
    with running(space, install(space), "burn-on-order") as target:
        space.become_ordinary_user()
        message = space.record("-p", str(target.pid), status=125).stderr
    assert f"cannot attach to process {target.pid}" in message
    assert "another user's" in message
    assert not (space / "raw.bin").exists()


def test_binaries_come_through_the_targets_mount_namespace(space):
    need_root()
    need("unshare", "mount")
    script = f"mkdir m; mount -t tmpfs none m; mv {install(space)} m; exec m/service burn-on-order 80"
    with running(space, "unshare", "-m", "sh", "-ec", script) as target:
        await_ready(target)
        with attached(space, "-F", "999", "-p", str(target.pid)) as process:
            order(target)
            await_ready(target)
            process.terminate()
            assert exit_status(process) == 0
    assert samples_in(analyzed(space), "burn") > 50


def test_a_thread_that_was_blocked_all_along_has_its_wait(space):
    need_root()
    with running(space, install(space), "burn-on-order") as target:
        await_ready(target)
        space.record("--off-cpu", "-p", str(target.pid), "sleep", "0.3")
    database = analyzed(space)
    waited = database.value("SELECT total FROM function_totals WHERE event = 'off-cpu' AND function = 'main'")
    assert waited == pytest.approx(database.value("SELECT duration_ns FROM runs"), rel=0.05)


@pytest.fixture
def cgroup():
    need_root()
    mounts = [line.split() for line in Path("/proc/mounts").read_text().splitlines()]
    roots = [Path(mount[1]) for mount in mounts if mount[2] == "cgroup2" and "rw" in mount[3].split(",")]
    if not roots:
        cannot_run("needs a writable cgroup v2 hierarchy")
    own = Path("/proc/self/cgroup").read_text().split("0::/")[1].strip()
    directory = roots[0] / own / f"spoolprof-test-{os.getpid()}"
    directory.mkdir()
    yield directory
    directory.rmdir()


@pytest.mark.alone
def test_a_cgroup_with_its_residents_and_newcomers(space, cgroup):
    service = install(space)
    with (
        running(space, service, "burn-on-order", "60") as resident,
        running(space, service, "burn-on-order", "60") as newcomer,
        running(space, service, "burn-on-order", "60") as outsider,
    ):
        targets = resident, newcomer, outsider
        for target in targets:
            await_ready(target)
        (cgroup / "cgroup.procs").write_text(str(resident.pid))
        with attached(space, "-F", "999", "--cgroup", cgroup) as process:
            (cgroup / "cgroup.procs").write_text(str(newcomer.pid))
            for target in targets:
                order(target)
                await_ready(target)
            process.terminate()
            assert exit_status(process) == 0
    database = analyzed(space)
    assert set(database.column("SELECT pid FROM samples")) == {resident.pid, newcomer.pid}
    assert samples_in(database, "burn") > 90
    assert 0.11e9 < database.value("SELECT cpu_time_ns FROM runs") < 0.3e9
