"""Every thread of both programs at work. CI also runs this under ThreadSanitizer."""

import filecmp
import re

from harness import need, need_perf_events

SCRIPT = "for i in 1 2 3; do ./nested >/dev/null & done; /usr/bin/python3 -c 'sum(range(5000000))'; wait"


def check_jobs(space, *inputs):
    for jobs in "128":
        space.analyze(*inputs, "--jobs", jobs, "--db", jobs)
    assert all(filecmp.cmp(space / "1", space / jobs, shallow=False) for jobs in "28")
    assert space.open("8").value("SELECT count(*) FROM modules") >= 3


def test_a_spool_gives_the_same_database_for_any_number_of_jobs(space):
    space.build("g++ -O1 -g $SRC/nested.cpp -o nested")
    space.record("-F", "4000", "--embed", "--rotate", "1", "sh", "-c", SCRIPT)
    check_jobs(space, *sorted(space.path.glob("raw.bin.*")))


def test_a_perf_data_file_does_too(space):
    need("perf")
    need_perf_events()
    space.build("g++ -O1 -g $SRC/nested.cpp -o nested")
    options = "-q -o perf.data --no-bpf-event -N -e cpu-clock -F 2000 --call-graph dwarf,8192"
    space.run("perf", "record", *options.split(), "sh", "-c", SCRIPT)
    check_jobs(space, "perf.data")


def test_a_binary_that_ran_many_times_is_opened_once(space):
    need("strace")
    space.build("gcc -O2 -g -static -nostdlib $SRC/tiny.c -o tiny")
    space.record("--no-cache", "sh", "-c", "for i in 1 2 3 4 5 6; do ./tiny; done")
    trace = ["strace", "-f", "-e", "trace=open,openat", "-o", "trace"]
    space.run(*trace, space.sp_analyze, "raw.bin", env={"ASAN_OPTIONS": "detect_leaks=0"})
    assert space.open().value("SELECT count(DISTINCT process_id) FROM samples WHERE module = 'tiny'") == 6
    assert len(re.findall(r'/tiny", O_RDONLY.* = \d', (space / "trace").read_text())) == 1
