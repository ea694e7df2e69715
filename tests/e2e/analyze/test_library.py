"""spoolprof/symbolize.h and spoolprof/profile.h, held against what sp-analyze says."""

import json
import re
import subprocess

import pytest
from harness import BUILD, Workspace, need
from linking import link

pytestmark = pytest.mark.plain_build

LIBRARY = (BUILD / "lib/libspoolprof.so").resolve()
PLUGIN = """
namespace shop { int price(int x) { return x + 1; } int price(long x) { return x + 2; } }
extern "C" int entry(int x) { return shop::price(x) * 3; }
"""
HOST = r"""
#include <dlfcn.h>
#include <stdio.h>
#include <sys/auxv.h>
int main(void) {
    printf("%p %p %p %lx\n", main, stdout, (void *)0, getauxval(AT_SYSINFO_EHDR) + 0x800);
    fflush(stdout);
    getchar();
    printf("%p\n", dlsym(dlopen("./plugin.so", RTLD_NOW), "entry"));
    fflush(stdout);
    getchar();
}
"""
WORK = """
#define _GNU_SOURCE
#include <pthread.h>
#include <unistd.h>
#include "agent/burn.h"
static void *work(void *unused) {
    burn(60); pthread_setname_np(pthread_self(), "renamed"); usleep(800000); burn(60); return unused;
}
int main(void) { pthread_t other; pthread_create(&other, 0, work, 0); burn(60); pthread_join(other, 0); }
"""
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}


@pytest.fixture(scope="module")
def names(tmp_path_factory):
    return link(tmp_path_factory, "names", "spoolprof")


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    return link(tmp_path_factory, "samples", "spoolprof")


def symbols(space, path):
    lines = space.run("nm", "--defined-only", path).stdout.splitlines()
    return {name: int(address, 16) for address, kind, name in map(str.split, lines) if kind in "tT"}


def build_id(space, path):
    return re.search(r"Build ID: (\w+)", space.run("readelf", "-n", path).stdout)[1]


def build_plugin(space):
    need("g++")
    (space / "plugin.cc").write_text(PLUGIN)
    space.build("g++ -O1 -g -fPIC -shared plugin.cc -o plugin.so")
    return symbols(space, "plugin.so")


def many_offsets(space):
    return "".join(
        f"{start + step:x}\n" for start in symbols(space, LIBRARY).values() for step in (0, 30, 90)
    )


def test_a_batch_gets_the_frames_of_sp_analyze(space, names):
    offsets = many_offsets(space)
    answers = map(json.loads, space.analyze("symbolize", LIBRARY, input=offsets).stdout.splitlines())
    expected = [
        "\t".join(f"{f['function']}|{f['file'] or '-'}|{f['line'] or 0}" for f in answer["frames"])
        for answer in answers
    ]
    result = space.run(names, "resolve", LIBRARY, build_id(space, LIBRARY), input=offsets)
    assert result.stdout.splitlines() == expected and result.stderr == ""
    assert sum("\t" in line for line in expected) > 100


def test_a_warm_batch_allocates_nothing(space, names):
    cold, warm = map(int, space.run(names, "count", LIBRARY, "-", input=many_offsets(space)).stdout.split())
    assert cold > 100 and warm == 0


def test_a_build_id_finds_a_debug_file_and_refuses_another_binary(space, names):
    offset, wanted = f"{build_plugin(space)['entry']:x}\n", build_id(space, "plugin.so")
    space.build(
        f"mkdir debug; objcopy --only-keep-debug plugin.so debug/{wanted}.debug; cp {names} plugin.so"
    )
    assert "is another file now" in space.run(names, "resolve", "plugin.so", wanted, input=offset).stdout
    for path in ("plugin.so", "-"):
        result = space.run(names, "resolve", path, wanted, "--debug-dir=debug", input=offset)
        assert f"entry|{space / 'plugin.cc'}|3" in result.stdout


def test_names_lead_to_offsets(space, names):
    starts = build_plugin(space)
    for name, expected in [
        ("entry", ["entry"]),
        ("_ZN4shop5priceEl", ["_ZN4shop5priceEl"]),
        ("shop::price(int)", ["_ZN4shop5priceEi"]),
        ("shop::price", ["_ZN4shop5priceEi", "_ZN4shop5priceEl"]),
        ("price", []),
    ]:
        found = space.run(names, "find", "plugin.so", name).stdout.split()
        assert [int(offset, 16) for offset in found] == sorted(starts[symbol] for symbol in expected)


@pytest.mark.parametrize("linking", ["-pie", "-no-pie"])
def test_a_live_process_is_normalized(space, names, linking):
    entry = f"{build_plugin(space)['entry']:x} {build_id(space, 'plugin.so')}"
    (space / "host.c").write_text(HOST)
    space.build(f"gcc {linking} host.c -o host; cp {names} {BUILD}/lib/libspoolprof.so.1 .")
    space.become_ordinary_user()
    with space.start("./host", **PIPES) as host:
        main, data, _, vdso = host.stdout.readline().split()
        environment = {"LD_LIBRARY_PATH": "."}
        with space.start("./names", "normalize", str(host.pid), env=environment, **PIPES) as normalizer:

            def normalize(address):
                print(address, file=normalizer.stdin)
                return normalizer.stdout.readline().strip()

            assert normalize(main) == f"{symbols(space, 'host')['main']:x} {build_id(space, 'host')}"
            assert normalize(data) == f"{data[2:]} none" and normalize("0") == "0 none"
            print(file=host.stdin)
            loaded = host.stdout.readline().strip()
            assert normalize(loaded) == entry
            # Its headers are now only in the process, which not every system lets a sibling read.
            (space / "host").replace(space / "plugin.so")
            assert normalize(loaded) in (entry, f"{loaded[2:]} none")
            assert re.fullmatch(f"800 [0-9a-f]{{40}}|{vdso} none", normalize(vdso))


def test_the_calling_process_is_the_one_that_calls_now(space, tmp_path_factory):
    build_plugin(space)
    space.build(f"mkdir debug; cp plugin.so debug/{build_id(space, 'plugin.so')}.debug")
    names = space.run(link(tmp_path_factory, "orphan", "spoolprof")).stdout
    assert re.fullmatch(r"entry in plugin.so\n\w*clock_getres in \[vdso]\n", names)


def test_errors_are_values(space, names, samples):
    (space / "text").write_text("neither a binary nor a recording\n" * 9)
    for command, message in [
        ((names, "normalize", "2147483647"), "cannot find process"),
        ((names, "find", "text", "main"), "not a little-endian ELF file"),
        ((names, "resolve", "text", "-", "--follow"), "unknown option '--follow'"),
        ((names, "resolve", "text", "-", "--sysroot"), "--sysroot needs a directory"),
        ((samples, "text"), "neither a spool nor a perf.data"),
        ((samples, "absent"), "No such file"),
        ((samples, "/dev/null"), "not a regular file"),
    ]:
        assert message in space.run(*command, status=1).stderr
    assert "not a build ID" in space.run(names, "resolve", "text", "xy", input="0\n").stdout


def rows_of_analysis(space, recording):
    space.analyze(recording)
    database = space.open()
    stacks = {}
    for stack_id, frame in database.rows(
        "SELECT stack_id, printf('|%s,%s,%s,%d,%d,%s', function, module, file, line, inlined, kind)"
        " FROM stack_frames ORDER BY stack_id, depth"
    ):
        stacks[stack_id] = stacks.get(stack_id, "") + frame
    rows = database.rows(
        "SELECT printf('%s|%d|%d|%d|%d|%s|%s|%d|%s|%d', event, weight, time_ns, pid, tid, process, thread,"
        " coalesce(cpu, -1), unwind, guessed), stack_id FROM samples ORDER BY sample_id"
    )
    assert len(rows) > 50
    return [fields + stacks[stack_id] for fields, stack_id in rows]


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    """A spool of several chunks, with waits and a thread that is renamed."""
    space = Workspace(tmp_path_factory.mktemp("recorded"))
    (space / "work.c").write_text(WORK)
    space.build("gcc -O2 -g -pthread -I $SRC work.c -o work")
    space.record("--off-cpu", "--no-cache", "./work")
    return space


def test_the_samples_of_a_spool_are_those_of_an_analysis(recorded, samples):
    assert recorded.run(samples, "raw.bin").stdout.splitlines() == rows_of_analysis(recorded, "raw.bin")


def test_the_samples_of_perf_data_are_those_of_an_analysis(recorded, samples):
    need("perf")
    recorded.run("perf", "record", "-No", "perf.data", "-e", "cpu-clock:u", "--call-graph", "dwarf", "./work")
    assert recorded.run(samples, "perf.data").stdout.splitlines() == rows_of_analysis(recorded, "perf.data")


def test_a_growing_spool_gives_each_sample_once(space, recorded, samples):
    whole = (recorded / "raw.bin").read_bytes()
    lines = []
    with (space / "growing").open("wb", buffering=0) as growing:
        with space.start(samples, "growing", "--follow", **PIPES) as reader:
            for line in reader.stdout:
                lines.append(line.rstrip("\n"))
                if line == "waiting\n":
                    assert growing.write(whole[growing.tell() :][: max(growing.tell() // 4, 10)])
                    print(file=reader.stdin)
    assert reader.returncode == 0
    # A kernel function's name may come after its first sample.
    kernel_frames = re.compile(r"\|[^|]*,kernel")
    given = [kernel_frames.sub("", line) for line in lines if line != "waiting"]
    assert given == [kernel_frames.sub("", row) for row in rows_of_analysis(recorded, "raw.bin")]
    assert "waiting" in lines[next(i for i, line in enumerate(lines) if line != "waiting") :]


def test_a_cut_spool_is_read_with_a_warning(space, recorded, samples):
    (space / "cut").write_bytes((recorded / "raw.bin").read_bytes()[:-9])
    result = space.run(samples, "cut")
    assert result.stdout and "cut_input (cut)" in result.stderr
