"""Programs whose waits have known reasons and wakers. No wait may get a wrong one."""

import os
from collections import Counter
from pathlib import Path

import pytest
from harness import ROOT, need_root
from recording import analyzed, attached, exit_status, install, records, running, soon, state
from reporting import json_of

WAITS = """
SELECT t.thread, {own} = w.stack_id ORDER BY depth LIMIT 1), reason, object, k.thread,
    {own} = w.waker_stack_id ORDER BY depth LIMIT 1)
FROM waits w JOIN threads t USING (thread_id) LEFT JOIN threads k ON k.thread_id = waker_thread_id
""".format(own="(SELECT function FROM stack_frames f WHERE module = 'blocking' AND f.stack_id")


@pytest.fixture
def blocking(space):
    need_root()
    return install(space, "waits/blocking.c", f"-I{ROOT}/recorder/include")


def waits_in(database, thread, function, reason):
    """(object, waker, the waker's function) of each. A page fault there has another reason."""
    return [row[3:] for row in database.rows(WAITS) if row[:3] == (thread, function, reason)]


def check_wakers(waits, thread, function, least=5):
    wakers = Counter(wait[1:] for wait in waits)
    assert set(wakers) <= {(thread, function), (None, None)}
    assert len(waits) >= least and wakers[thread, function] >= 0.99 * len(waits)


@pytest.mark.parametrize(
    ("case", "waiter", "reason", "waker"),
    [
        ("mutex", ("waiter", "look_up"), "lock", ("holder", "hold_first")),
        ("condition", ("consumer", "consume"), "lock", ("producer", "produce")),
        ("pipe", ("reader", "receive_byte"), "pipe", ("writer", "send_byte")),
        ("socket", ("reader", "receive_byte"), "network", ("writer", "send_byte")),
    ],
)
def test_a_wait_has_its_reason_and_waker(space, blocking, case, waiter, reason, waker):
    mounts = Path("/proc/self/mountinfo").read_text().count("tracefs")
    database = space.profile("--off-cpu", blocking, case)
    waits = waits_in(database, *waiter, reason)
    check_wakers(waits, *waker)
    if reason != "lock":
        assert {wait[0] for wait in waits} == {3}
    assert not database.rows("SELECT * FROM waits WHERE woken_ns NOT BETWEEN start_ns AND end_ns")
    whole = "SELECT folded FROM waits JOIN stacks s ON s.stack_id = waker_stack_id"
    assert all(
        f";play;{waker[1]};" in stack or ";main;" in stack
        for stack in database.column(whole)
        if waker[1] in stack
    )
    assert Path("/proc/self/mountinfo").read_text().count("tracefs") == mounts


@pytest.mark.plain_build
def test_waits_that_share_the_kernels_helpers_keep_their_own_reasons(space, blocking):
    database = space.profile("--off-cpu", blocking, "reasons")
    rows = [row for row in database.rows(WAITS) if row[0] == "waiter"]
    reasons = {
        "read_counter": "io",
        "poll_counter": "poll",
        "lock_file": "file_lock",
        "read_timer": "sleep",
        "spawn_child": "child",
    }
    for function, reason in reasons.items():
        assert Counter(row[2] for row in rows if row[1] == function).most_common(1)[0][0] == reason
    for function in ("read_counter", "poll_counter", "lock_file"):
        check_wakers(waits_in(database, "waiter", function, reasons[function]), "ender", "end_each_wait", 1)
    assert {wait[1:] for wait in waits_in(database, "waiter", "read_timer", "sleep")} == {(None, None)}


@pytest.mark.parametrize("options", [[], ["--scrub"]])
def test_a_chain_of_three_threads_waits_for_two_locks(space, blocking, options):
    printed = space.record("--off-cpu", *options, blocking, "chain").stdout
    database = analyzed(space)
    first, second = (
        waits_in(database, *at, "lock") for at in (("middle", "look_up"), ("waiter", "take_second"))
    )
    check_wakers(first, "holder", "hold_first")
    check_wakers(second, "middle", "hold_second")
    objects = [{wait[0] for wait in waits} for waits in (first, second)]
    addresses = [int(word, 16) for word in printed.split()]
    if not options:
        assert objects == [{address} for address in addresses]
        return
    assert [len(each) for each in objects] == [1, 1] and objects[0] != objects[1]
    assert database.value("SELECT max(object) FROM waits") < 100
    dump = space.analyze("dump", "--stack-bytes", "raw.bin").stdout
    for address in addresses:
        assert f"{address:x}" not in dump and address.to_bytes(6, "little").hex() not in dump


@pytest.mark.plain_build
def test_wakers_are_found_inside_a_pid_namespace(space, blocking):
    space.run("unshare", "-pf", "--mount-proc", space.sp_rec, "--off-cpu", blocking, "mutex")
    # A thread's two IDs are known once it has left a CPU.
    check_wakers(waits_in(analyzed(space), "waiter", "look_up", "lock")[1:], "holder", "hold_first")


@pytest.mark.plain_build
def test_an_interrupt_is_not_charged_to_the_thread_that_it_lands_on(space, blocking):
    database = space.profile("--off-cpu", blocking, "sleep")
    naps = waits_in(database, "sleeper", "nap", "sleep")
    assert len(naps) >= 50 and set(naps) == {(None, None, None)}
    assert database.value("SELECT count(woken_ns) FROM waits WHERE reason = 'sleep'") > 0


@pytest.mark.plain_build
def test_a_wake_up_that_races_with_the_switch_ends_the_right_wait(space, blocking):
    database = space.profile("--off-cpu", "--stack-size", "4096", blocking, "race")
    check_wakers(waits_in(database, "server", "serve", "lock"), "returner", "return_serve")
    assert set(waits_in(database, "server", "serve", "sleep")) == {(None, None, None)}


def test_an_outsider_is_no_waker_and_an_earlier_wait_has_its_reason(space, blocking):
    with running(space, blocking, "stdin") as reader:
        reader.stdout.readline()
        soon(lambda: state(reader.pid) == "S")
        with attached(space, "--off-cpu", "-p", str(reader.pid)) as recorder:
            for _ in range(10):
                soon(lambda: state(reader.pid) == "S")
                os.write(reader.stdin.fileno(), b"x")
                assert reader.stdout.read(1) == b"x"
            reader.stdin.close()
            assert exit_status(recorder) == 0
    assert {record["pid"] for record in records(space, "sample")} == {reader.pid}
    database = analyzed(space)
    assert waits_in(database, "blocking", "receive_byte", "io") == [(0, None, None)]
    assert set(waits_in(database, "blocking", "receive_byte", "pipe")) == {(0, None, None)}


@pytest.mark.plain_build
def test_rotation_keeps_the_wakers_and_following_gives_the_same(space, blocking):
    with running(space, space.sp_analyze, "--follow", "raw.bin", "--db", "followed.sqlite") as follower:
        space.record("--off-cpu", "--rotate", "0.1", blocking, "chain")
        assert exit_status(follower) == 0
    segments = sorted(space.path.glob("raw.bin.0*"))
    waits = waits_in(analyzed(space, *segments), "middle", "look_up", "lock")
    assert waits_in(space.open("followed.sqlite"), "middle", "look_up", "lock") == waits
    wakers = Counter(wait[1:] for wait in waits)
    # A rotation cuts a wait in two, and one part has the waker.
    assert len(segments) > 1 and wakers.pop((None, None), 0) < len(segments)
    assert set(wakers) == {("holder", "hold_first")}
    joined = json_of(space, "waits", "prof.sqlite", "--by", "lock", "--focus", "look_up")[0]
    assert joined["waits"] == pytest.approx(wakers["holder", "hold_first"], abs=1)


@pytest.mark.plain_build
def test_one_wait_in_n_stands_for_the_others(space, blocking):
    """Two kinds of wait take turns, so a period of 10 would only ever meet one."""
    database = space.profile("--off-cpu=10", blocking, "two-sleeps")
    rows = database.rows(
        """SELECT folded LIKE '%;long_nap;%', sum(weight / (end_ns - start_ns)),
               total(weight % (end_ns - start_ns))
           FROM waits JOIN samples USING (sample_id, stack_id) JOIN stacks USING (stack_id)
           WHERE reason = 'sleep' GROUP BY 1"""
    )
    assert rows == [(is_long, pytest.approx(500, rel=0.4), 0) for is_long in (0, 1)]
    assert len(records(space, "sample")) < 500
    assert "one short wait in 11" in database.value(
        "SELECT advice FROM diagnostics WHERE kind = 'sampled_waits'"
    )


@pytest.mark.plain_build
def test_without_the_privilege_the_rest_works(space, blocking):
    without_mounting = ["setpriv", "--bounding-set", "-sys_admin", "--inh-caps", "-sys_admin"]
    hide = 'mount -t tmpfs none /sys/kernel && exec "$@"'
    command = [space.sp_rec, "--off-cpu", blocking, "mutex"]
    said = space.run("unshare", "-m", "sh", "-c", hide, "sh", *without_mounting, *command).stderr
    assert "without who woke them" in said
    waits = waits_in(analyzed(space), "waiter", "look_up", "lock")
    assert waits and {wait[1:] for wait in waits} == {(None, None)}


@pytest.mark.plain_build
def test_an_ordinary_users_waits_for_a_lock_are_not_called_idle(space, blocking):
    space.become_ordinary_user()
    assert "root" in space.record("--off-cpu", blocking, "mutex").stderr
    rows = json_of(space, "waits", "raw.bin", "--thread", "waiter")
    assert rows and not any(row["idle"] or row["waker_thread"] for row in rows)
