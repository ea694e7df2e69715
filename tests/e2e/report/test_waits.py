"""The reports waits and slow, on databases with known contents and on recorded programs."""

import json
import re

import pytest
from harness import PROGRAMS, ROOT, need_root
from recording import install
from reporting import csv_of, json_of
from synthetic import MS, Frame, Synthetic

DB = "prof.sqlite"
REASONS = {"lock": 2, "sleep": 3, "disk": 4, "pipe": 6, "poll": 7}
SCHEDULE = Frame("schedule", "[kernel]", kind="kernel")


def own(function, line=None):
    return Frame(function, file="/src/app.c", line=line)


def libc(function):
    return Frame(function, "libc.so.6", file="/usr/src/debug/glibc/x.c")


def wait(
    run, thread, stack, start, end, reason="lock", on=None, waker=None, by=None, woken=None, region=None
):
    """Times are in milliseconds."""
    options = {"event": "off-cpu", "thread": thread, "time_ns": start * MS, "region": region}
    sample_id = run.add([*stack, SCHEDULE], weight=(end - start) * MS, **options)
    blocked = waker and ((woken or end) - start) * MS
    row = (sample_id, None, blocked, REASONS[reason], on, waker, by and run.profile.stack(by))
    run.profile.tables["_waits"].append(row)


def prose(space, *arguments):
    return " ".join(space.analyze(*arguments).stdout.split())


@pytest.fixture
def chain(space):
    """front waits for middle, which waits for back, which computes and then writes to a disk."""
    profile = Synthetic()
    run = profile.run()
    main, front, middle, back, timer = (
        run.thread(name, tid=100 + number)
        for number, name in enumerate(["main", "front", "middle", "back", "timer"])
    )
    lock, unlock = libc("pthread_mutex_lock"), libc("pthread_mutex_unlock")
    wait(run, main, [own("main", 5), libc("pthread_join")], 0, 900, on=0x99)
    run.add([own("main", 4)], 100, thread=main, time_ns=900 * MS)
    wait(run, timer, [own("tick", 7), libc("nanosleep")], 0, 1000, "sleep")
    serve, flush = [own("work"), own("serve", 10), lock], [own("work"), own("flush", 20), lock]
    wait(run, front, serve, 0, 110, on=0xA0, waker=middle, by=[own("flush", 21), unlock], woken=100)
    wait(run, front, serve, 200, 205, on=0xC0)
    wait(run, middle, flush, 10, 90, on=0xB0, waker=back, by=[own("compact", 31), unlock])
    run.add([own("flush"), own("encode")], 10, thread=middle, time_ns=90 * MS)
    # Only what overlaps the waits counts.
    run.add([own("compact"), own("merge"), libc("memcpy")], 70, thread=back, time_ns=0)
    wait(run, back, [own("compact", 30), libc("fsync")], 70, 85, "disk", on=3)
    run.add([own("unrelated")], 500, thread=back, time_ns=100 * MS)
    profile.write(space / DB)
    return space


def test_waiting_goes_by_the_users_line_and_idle_threads_come_last(chain):
    rows = json_of(chain, "waits", DB)
    keys = ("function", "line", "reason", "call", "idle", "total_ns", "waits", "longest_ns", "object")
    assert [tuple(row[key] for key in keys) for row in rows] == [
        ("serve", 10, "lock", "pthread_mutex_lock", False, 115 * MS, 2, 110 * MS, None),
        ("flush", 20, "lock", "pthread_mutex_lock", False, 80 * MS, 1, 80 * MS, "0xb0"),
        ("compact", 30, "disk", "fsync", False, 15 * MS, 1, 15 * MS, "fd 3"),
        ("tick", 7, "sleep", "nanosleep", True, 1000 * MS, 1, 1000 * MS, None),
        ("main", 5, "lock", "pthread_join", True, 900 * MS, 1, 900 * MS, "0x99"),
    ]
    table = csv_of(chain, "waits", DB, "-n", "2")
    assert [row["function"] for row in table] == ["serve", "flush"] and list(table[0]) == list(rows[0])


def test_a_lock_is_followed_through_the_chain_whatever_the_filters(chain):
    first, second = json_of(chain, "waits", DB, "--by", "lock", "--thread", "front")
    assert (first["object"], first["total_ns"], first["cpu_delay_ns"]) == ("0xa0", 110 * MS, 10 * MS)
    assert (first["waker_thread"], first["waker_function"]) == ("middle", "flush")
    assert (first["meanwhile_function"], first["meanwhile_ns"]) == ("merge", 60 * MS)
    assert (second["object"], second["waker_thread"], second["meanwhile"]) == ("0xc0", None, None)

    text = prose(chain, "waits", DB)
    assert "Lock 0xa0 in process 100 110.0 ms in 1 wait, the longest 110.0 ms" in text
    assert "Released by 100%: middle (102) in flush" in text
    through = "middle (102) waited (lock) in flush < work, while back (103)"
    assert f"60%: {through} ran merge < compact 15%: {through} waited (disk) in compact" in text
    assert "10%: middle (102) ran encode < flush" in text
    assert "unrelated" not in text and "schedule" not in text


def test_a_window_cuts_the_wait_and_what_happened_meanwhile(chain):
    (row,) = json_of(chain, "waits", DB, "--thread", "front", "--from", "20ms", "--to", "50ms")
    assert (row["total_ns"], row["cpu_delay_ns"], row["meanwhile_ns"]) == (30 * MS, 0, 30 * MS)


def test_a_wait_that_rotations_cut_counts_once(space):
    profile = Synthetic()
    run = profile.run()
    waiter, holder, reader = (run.thread(name, tid=tid) for tid, name in enumerate("abc", 1))
    stack = [own("take"), libc("pthread_mutex_lock")]
    wait(run, waiter, stack, 0, 10, on=8)
    wait(run, waiter, stack, 10, 20, on=8)
    wait(run, waiter, stack, 20, 30, on=8, waker=holder, by=[own("give")], woken=28)
    wait(run, waiter, stack, 30, 31, on=8)
    wait(run, waiter, stack, 32, 33, on=8)
    run.add([own("work")], 28, thread=holder, time_ns=0)
    for start in range(0, 40, 10):
        wait(run, reader, [own("listen"), libc("read")], start, start + 10, "pipe", on=0)
    profile.write(space / DB)
    keys = ("idle", "waits", "total_ns", "longest_ns", "cpu_delay_ns", "waker_ns", "meanwhile_ns")
    assert [tuple(row[key] for key in keys) for row in json_of(space, "waits", DB)] == [
        (False, 2, 32 * MS, 31 * MS, 3 * MS, 31 * MS, 28 * MS),
        (True, 1, 40 * MS, 40 * MS, 0, 0, 0),
    ]


def test_wakers_that_wait_for_each_other_end_the_chain(space):
    profile = Synthetic()
    run = profile.run()
    one, other = run.thread("one", tid=1), run.thread("other", tid=2)
    wait(run, one, [own("ping")], 0, 10, on=8, waker=other)
    wait(run, other, [own("pong")], 0, 10, on=16, waker=one)
    profile.write(space / DB)
    assert [row["meanwhile_ns"] for row in json_of(space, "waits", DB)] == [10 * MS] * 2


def test_polls_at_one_line_are_told_apart_by_their_callers(space):
    profile = Synthetic()
    run = profile.run()
    run.add("main", 100)
    for start, caller in ((100, "read_client"), (200, "await_lock"), (300, "await_lock")):
        wait(
            run, None, [own(caller), own("wait_for_events", 9), libc("epoll_wait")], start, start + 50, "poll"
        )
    profile.write(space / DB)
    assert [(row["path"], row["waits"]) for row in json_of(space, "waits", DB)] == [
        ("wait_for_events < await_lock", 2),
        ("wait_for_events < read_client", 1),
    ]


@pytest.mark.parametrize("event", ["off-cpu", "wall"])
def test_top_charges_a_wait_to_the_users_call(chain, event):
    costs = {row["function"]: row["self"] for row in json_of(chain, "top", DB, "--event", event)}
    assert "schedule" not in costs and (costs["tick"], costs["serve"]) == (1000 * MS, 115 * MS)
    assert costs.get("memcpy") == (70 * MS if event == "wall" else None)
    changes = json_of(chain, "diff", DB, DB, "--event", event)["functions"]
    assert {row["function"]: row["after"] for row in changes} == {
        function: cost for function, cost in costs.items() if cost
    }
    assert "[kernel]" not in prose(chain, "top", DB, "--event", event, "--by", "module")
    assert json_of(chain, "top", DB, "--event", event, "--by", "file")[0]["file"] == "/src/app.c"
    assert json_of(chain, "waits", DB, "--event", event) == json_of(chain, "waits", DB)


@pytest.mark.parametrize(("missing", "is_idle"), [(None, True), ("no_wakers", False)])
def test_a_missing_waker_means_a_timeout_only_if_wakers_were_recorded(space, missing, is_idle):
    profile = Synthetic()
    run = profile.run()
    for start in range(0, 50, 10):
        wait(run, None, [own("take"), libc("sem_timedwait")], start, start + 9, on=8)
    if missing:
        run.diagnostic(missing, "that needs root", "info")
    profile.write(space / DB)
    assert [row["idle"] for row in json_of(space, "waits", DB)] == [is_idle]


def test_waits_are_markers_in_the_firefox_export(chain):
    def markers(*options):
        chain.analyze("export", DB, "--format", "firefox", "-o", "out.json", *options)
        return {thread["name"]: thread for thread in json.loads((chain / "out.json").read_text())["threads"]}

    threads = markers()
    assert list(threads) == ["main", "front", "middle", "back", "timer"]
    front = threads["front"]
    table, strings = front["markers"], front["stringArray"]
    assert [strings[name] for name in table["name"]] == ["Wait: lock"] * 2
    assert (table["startTime"], table["endTime"]) == ([0, 200], [110, 205])
    data, functions = table["data"][0], []
    assert (data["waker"], data["cpuDelay"]) == ("middle (102) in pthread_mutex_unlock < flush", 10)
    stack = data["cause"]["stack"]
    while stack is not None:
        function = front["frameTable"]["func"][front["stackTable"]["frame"][stack]]
        functions.append(strings[front["funcTable"]["name"][function]])
        stack = front["stackTable"]["prefix"][stack]
    assert functions == ["schedule", "pthread_mutex_lock", "serve", "work"]
    assert (data["object"], threads["back"]["markers"]["data"][0]["object"]) == ("0xa0", "fd 3")
    assert "waker" not in markers("--event", "wall", "--thread", "front")["front"]["markers"]["data"][0]


@pytest.fixture
def requests(space):
    """Of 100 calls of 2 ms, two also refill a cache through a common helper, and meet a lock."""
    profile = Synthetic()
    run = profile.run()
    server, keeper = run.thread("server", tid=1), run.thread("keeper", tid=2)
    for number in range(100):
        start, is_slow = 100 * number, number % 50 == 49
        call = run.region("request", start * MS, (start + (33 if is_slow else 2)) * MS, thread=server)
        here = {"thread": server, "region": call}
        run.add([own("handle"), own("parse"), own("hash")], 2, time_ns=start * MS, **here)
        if is_slow:
            inner = run.region("request", (start + 2) * MS, (start + 22) * MS, thread=server, parent=call)
            run.add([own("handle"), own("refill"), own("hash")], 20, thread=server, region=inner)
            stack = [own("handle"), own("store", 8), libc("pthread_mutex_lock")]
            wait(
                run, server, stack, start + 22, start + 32, on=8, waker=keeper, by=[own("keep")], region=call
            )
            run.add([own("keep"), own("compact")], 20, thread=keeper, time_ns=(start + 20) * MS)
        run.add([own("between_calls")], 5, thread=server, time_ns=(start + 50) * MS)
    profile.write(space / DB)
    return space


def test_slow_divides_the_difference_among_its_causes(requests):
    rows = json_of(requests, "slow", DB, "request")
    assert [tuple(row[key] for key in ("function", "kind", "extra_ms", "typical_ms")) for row in rows] == [
        ("refill", "cpu", 20, 0),
        ("store", "lock", 10, 0),
        ("[not sampled]", "unknown", 1, 0),
        ("hash", "cpu", 0, 2),
    ]
    assert rows[0]["path"] == "hash < refill < handle" and rows[1]["meanwhile_function"] == "compact"
    text = prose(requests, "slow", DB, "req*")
    assert "the slowest 2 of 100 calls take 33.0 ms each, and typical ones 2.00 ms" in text
    assert "100%: keeper (2) ran compact < keep" in text
    assert json_of(requests, "slow", DB, "request", "--slowest", "4")[0]["extra_ms"] == 10
    assert json_of(requests, "slow", DB, "request", "--event", "wall") == rows
    assert "of 50 calls" in prose(requests, "slow", DB, "request", "--from", "5")


def test_the_reports_say_what_is_missing(requests):
    assert "the regions are: request" in requests.analyze("slow", DB, "reply", status=1).stderr
    assert "only one call" in requests.analyze("slow", DB, "request", "--to", "50ms", status=1).stderr
    assert "off-cpu" in requests.analyze("waits", DB, "--event", "cpu", status=2).stderr
    profile = Synthetic()
    profile.run().add("main")
    profile.write(requests / DB)
    assert "sp-rec --off-cpu" in requests.analyze("waits", DB, status=1).stderr
    assert "sp-rec --regions" in requests.analyze("slow", DB, "request", status=1).stderr


def record(space, case, *options):
    need_root()
    space.record(
        "--off-cpu", *options, install(space, "waits/blocking.c", f"-I{ROOT}/recorder/include"), case
    )


@pytest.mark.plain_build
def test_a_recorded_chain_ends_in_the_computation(space):
    record(space, "chain")
    rows = {row["function"]: row for row in json_of(space, "waits", "raw.bin") if row["reason"] == "lock"}
    source = (PROGRAMS / "waits/blocking.c").read_text().splitlines()
    assert "the line of look_up" in source[rows["look_up"]["line"] - 1]
    last = rows["take_second"]
    assert (last["idle"], last["waker_thread"], last["waker_function"]) == (False, "middle", "hold_second")
    chain = r"middle \(\d+\) waited \(lock\) in look_up [^%]*while holder \(\d+\) [^%]*rebuild_index"
    assert re.search(chain, prose(space, "waits", "raw.bin", "--focus", "take_second"))


@pytest.mark.plain_build
@pytest.mark.parametrize(("case", "cause"), [("slow-path", "refill_cache"), ("held-lock", "look_up")])
def test_slow_puts_the_planted_cause_first(space, case, cause):
    record(space, case, "--regions")
    # A busy machine plants a cause of its own.
    rows = json_of(space, "slow", "raw.bin", "request", "--slowest", "10")
    first = next(row for row in rows if not row["function"].startswith("["))
    assert first["function"] == cause
    assert first["waker_function"] == ("keep_house" if case == "held-lock" else None)
