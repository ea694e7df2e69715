"""Synthetic profiles that the tests of filters and exports share."""

from synthetic import MS, Frame, Synthetic

MAIN = Frame("main", file="/src/main.c", line=10)
PARSE = Frame("parse", file="/src/parse.c", line=20)
HASH = Frame("hash", file="/src/hash.h", line=5, inlined=True)
WALK = Frame("walk", file="/src/walk.c", line=30)
VISIT = Frame("visit", file="/src/walk.c", line=44)
MEMCPY = Frame("memcpy", module="libc.so.6")
COMPARE = Frame("std::less<int>::operator()", file="/src/sort.h", line=7, signature="less(int, int)")
FAULT = Frame("page_fault", module="[kernel]", kind="kernel")

HOSTILE_NAMES = [
    "</script><b>",
    "a\"b'c\\d",
    "semi;colon",
    "new\nline\rfn=(1) x",
    "\x1b[31mred\x07",
    "=SUM(A1)",
    "(7) %s%n",
    "snow\u2603\U0001f600",
]


def service():
    """Two runs. The second has 100 ms of CPU time in three threads, waits, allocations and regions."""
    profile = Synthetic()
    old = profile.run(command="app --old", labels={"build": "old"})
    old.add([MAIN, PARSE], count=7)
    old.add([MAIN], count=2, event="page-faults", weight=50)

    run = profile.run(command="app --new", labels={"build": "new", "zone": "a"}, cpu_time_ns=101 * MS)
    main = run.thread("app", pid=100)
    worker = run.thread("worker-1", pid=100, tid=101)
    child = run.thread("gzip", pid=200, process="gzip", end_ns=120 * MS)
    request = run.region("request", 0, 50 * MS, thread=main)
    decode = run.region("decode", 30 * MS, 50 * MS, thread=main, parent=request)
    run.add([MAIN, PARSE], count=30, thread=main, region=request)
    run.add([MAIN, PARSE, HASH], count=15, thread=main, region=decode)
    run.add([MAIN, PARSE, HASH, MEMCPY], count=5, thread=main, region=decode, guessed=True)
    run.add([MAIN, WALK, VISIT, WALK, VISIT], count=20, thread=worker, cpu=1)
    run.add([WALK, COMPARE], count=10, thread=worker, unwind="truncated", cpu=1)
    run.add([MAIN, MEMCPY, FAULT], count=12, thread=child)
    run.add([MEMCPY], count=6, thread=child, unwind="broken", cpu=None)
    run.add([Frame("app+0x40", unnamed=True)], count=2, thread=child, unwind="no_unwind_info")

    run.add([MAIN, "lock"], event="off-cpu", weight=900 * MS, time_ns=100 * MS, thread=main)
    run.add([MAIN, "nap"], event="off-cpu", weight=10 * MS, time_ns=80 * MS, thread=worker)

    run.allocate([MAIN, "early"], 100, time_ns=1 * MS, freed_ns=5 * MS, thread=main)
    run.allocate([MAIN, "leak"], 30, time_ns=2 * MS, thread=main)
    run.allocate([MAIN, "grow"], 400, time_ns=10 * MS, freed_ns=20 * MS, thread=worker)
    run.allocate([MAIN, "regrow"], 500, time_ns=20 * MS, freed_ns=30 * MS, thread=worker)
    run.allocate([MAIN, "exits"], 64, time_ns=90 * MS, weight=300, thread=child)
    run.allocate([MAIN, "late"], 350, time_ns=200 * MS, freed_ns=210 * MS, thread=main)

    run.diagnostic("lost", "3 samples were lost", samples=3)
    run.gap(60 * MS, 63 * MS, samples=3)
    return profile


def hostile():
    """A function, file, module, thread, region and label of each name, with 1 ms, 2 ms, ... of cost."""
    profile = Synthetic()
    run = profile.run(command="\n".join(HOSTILE_NAMES), labels={name: name for name in HOSTILE_NAMES})
    for number, name in enumerate(HOSTILE_NAMES, 1):
        thread = run.thread(name, pid=number, process=name)
        region = run.region(name, 0, MS, thread=thread)
        run.add(
            [MAIN, Frame(name, module=name, file=name, line=1)], count=number, thread=thread, region=region
        )
        run.diagnostic(name, name)
    return profile


def folded(space, *options, profile="prof.sqlite"):
    """The weight of each stack, as the folded export gives it."""
    text = space.analyze("export", profile, "--format", "folded", *options).stdout
    pairs = [line.rsplit(" ", 1) for line in text.split("\n")[:-1]]
    assert len(dict(pairs)) == len(pairs), "a stack is given twice"
    return {stack: int(weight) for stack, weight in pairs}
