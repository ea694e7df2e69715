"""Generated code gets its names, lines and callers from perf maps and jitdumps."""

import os
import re
import subprocess
from pathlib import Path

import pytest
from harness import BUILD, PROGRAMS, cannot_run, need, need_perf_events, need_root
from waiting import wait_until

SOURCES = PROGRAMS / "capture"
TOOLS = Path(os.environ.get("SP_TOOLS", BUILD / "tools")) / "bin"
HOT_JS = [
    "--no-turbo-inlining",
    "--sparkplug",
    "--always-sparkplug",
    "--interpreted-frames-native-stack",
    SOURCES / "hot.js",
]
BUILD_JIT = "gcc -O2 $SRC/capture/generate.c -o prog"


def tool(name):
    if (TOOLS / name).exists():
        return TOOLS / name
    need(name)
    return name


def profile(space, *arguments, **options):
    """Records, removes what the runtime wrote, and analyzes."""
    space.record(*arguments, **options)
    dump = space.analyze("dump", "raw.bin").stdout
    for pid in set(re.findall(r'"type":"exec","time_ns":\d+,"pid":(\d+)', dump)):
        for path in (Path(f"/tmp/perf-{pid}.map"), Path(f"/tmp/jit-{pid}.dump"), space / f"jit-{pid}.dump"):
            path.unlink(missing_ok=True)
    space.analyze("raw.bin")
    return space.open()


def matching(database, pattern):
    return [unwind for stack, unwind in database.user_stacks() if re.search(pattern, stack)]


def test_node_with_a_perf_map(space):
    database = profile(space, tool("node"), "--perf-basic-prof", *HOT_JS)
    assert len(matching(database, r"node::Start;.*outer [^;]*hot\.js[^;]*;[^;]*leaf [^;]*hot\.js[^;]*$")) > 50
    assert database.column("SELECT DISTINCT kind FROM stack_frames WHERE function LIKE '%leaf %'") == ["jit"]


def test_node_with_a_jitdump_has_lines(space):
    database = profile(space, "--scrub", tool("node"), "--perf-prof", *HOT_JS)
    assert len(matching(database, r"node::Start;.*outer[^;]*;[^;]*leaf[^;]*$")) > 50
    hottest = """SELECT f.file, f.line FROM samples JOIN stack_frames f USING (stack_id)
                 WHERE f.symbol LIKE ? GROUP BY 1, 2 ORDER BY count(*) DESC LIMIT 1"""
    assert database.rows(hottest, "%leaf %") == [(str(SOURCES / "hot.js"), 2)]
    assert database.rows(hottest, "%^outer %") == [(None, None)], "V8's lines for baseline code are wrong"
    leaves = database.rows("SELECT function, file, line FROM functions WHERE function LIKE '%leaf %'")
    assert leaves == [(f"JS:leaf {SOURCES}/hot.js:1:14", str(SOURCES / "hot.js"), 1)]


@pytest.mark.parametrize("option", ["perf", "perf_jit"])
def test_cpython(space, option):
    database = profile(space, tool("python3.13"), "-X", option, SOURCES / "hot.py")
    unwinds = matching(database, r"Py_BytesMain;.*py::<module>[^;]*;.*py::outer[^;]*;.*py::leaf")
    assert unwinds.count("complete") > 30


@pytest.mark.plain_build
def test_the_jvm_writes_its_map_at_exit(space):
    need("java", "javac")
    space.build("javac -J-XX:TieredStopAtLevel=1 -d . $SRC/capture/Hot.java")
    flags = ["-XX:+UnlockDiagnosticVMOptions", "-XX:+DumpPerfMapAtExit", "-XX:+PreserveFramePointer"]
    database = profile(space, "java", *flags, "-XX:-Inline", "Hot")
    assert len(matching(database, r"JavaMain;.*Hot\.leaf[^;]*$")) > 50


@pytest.mark.plain_build
def test_a_jvm_without_frame_pointers_skips_no_caller(space):
    need("java", "javac")
    space.build("javac -J-XX:TieredStopAtLevel=1 -d . $SRC/capture/Chain.java")
    flags = ["-XX:+UnlockDiagnosticVMOptions", "-XX:+DumpPerfMapAtExit", "-XX:-Inline"]
    database = profile(space, "java", *flags, "-XX:TieredStopAtLevel=1", "Chain")
    in_leaf = [row for row in database.user_stacks() if re.search(r"Chain\.leaf[^;]*$", row[0])]
    assert len(in_leaf) > 50
    # Its callers are middle, outer and main, each compiled or in the interpreter.
    whole = r"(;[^;]*(Interpreter|Chain\.)[^;]*){3};[^;]*Chain\.leaf[^;]*$"
    skipping = [stack for stack, unwind in in_leaf if unwind == "complete" and not re.search(whole, stack)]
    assert not skipping
    query = "SELECT advice FROM diagnostics WHERE kind = 'no_unwind_info' AND subject = '[jit]'"
    assert "-XX:+PreserveFramePointer" in database.value(query)


@pytest.mark.plain_build
def test_a_running_jvm_gets_its_names_from_the_command_that_sp_rec_gives(space):
    need("java", "javac", "jcmd")
    need_perf_events()
    space.build("javac -J-XX:TieredStopAtLevel=1 -d . $SRC/capture/Service.java")
    with space.start("java", "-XX:-Inline", "-Xbatch", "Service", stdout=subprocess.PIPE) as java:
        try:
            java.stdout.readline()
            attach = [space.sp_rec, "-F", "999", "-p", str(java.pid)]
            with space.start(*attach, stderr=subprocess.PIPE, text=True) as recorder:
                try:
                    advice = next(line for line in recorder.stderr if "jcmd" in line)
                    space.run(*advice.split("`")[1].split())
                finally:
                    recorder.terminate()
                    recorder.communicate()
        finally:
            java.terminate()
            Path(f"/tmp/perf-{java.pid}.map").unlink(missing_ok=True)
    space.analyze("raw.bin")
    assert (
        len(space.open().column("SELECT function FROM functions WHERE function LIKE '%Service.step%'")) == 1
    )


def test_nameless_generated_code_is_called_that_and_the_advice_fits_the_runtime(space):
    need("node")
    database = profile(space, "node", "--no-turbo-inlining", SOURCES / "hot.js")
    assert database.column("SELECT function FROM functions WHERE module = '[jit]'") == [
        "[unnamed generated code]"
    ]
    advice = database.value("SELECT advice FROM diagnostics WHERE kind = 'no_symbols' AND subject = '[jit]'")
    assert advice.endswith("Run node with --perf-basic-prof.")


@pytest.mark.parametrize("ordinary_user", [False, True])
def test_a_map_is_found_in_the_namespaces_of_its_process(space, ordinary_user):
    need("unshare", "mount")
    need_perf_events()
    space.build(BUILD_JIT)
    if ordinary_user:
        space.become_ordinary_user()
    if space.run("unshare", "-Urmpf", "true", status=None).returncode:
        cannot_run("needs user namespaces")
    command = ["unshare", "-Urmpf", "sh", "-c", "mount -t tmpfs none /tmp && exec ./prog write"]
    with space.start(space.sp_rec, *command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as recorder:
        assert recorder.stdout.readline() == b"/tmp/perf-1.map\n"
        wait_until(lambda: '"role":4' in space.analyze("dump", "raw.bin", status=None).stdout)
    space.analyze("raw.bin")
    assert len(matching(space.open(), "generated$")) > 20


def test_each_segment_of_an_attached_runtime_has_its_names(space):
    need_perf_events()
    script = "function spin() { let x = 1; for (let i = 0; i < 1e6; i++) x = x * 3 + i | 0; return x; }"
    script += "console.log(spin()); for (;;) spin();"
    flags = [
        "--perf-basic-prof",
        "--sparkplug",
        "--always-sparkplug",
        "--interpreted-frames-native-stack",
        "--no-turbo-inlining",
    ]
    with space.start(tool("node"), *flags, "-e", script, stdout=subprocess.PIPE) as node:
        try:
            node.stdout.readline()
            space.record("-p", str(node.pid), "-d", "1", "--rotate", "0.5")
        finally:
            node.kill()
            Path(f"/tmp/perf-{node.pid}.map").unlink(missing_ok=True)
    for segment in ("raw.bin.000001", "raw.bin.000002"):
        space.analyze(segment)
        assert matching(space.open(), "spin [^;]*$")


def test_the_map_of_an_earlier_process_is_not_read(space):
    space.build(BUILD_JIT)
    script = "echo 200000000 100 stale >/tmp/perf-$$.map; sleep 0.1; exec ./prog"
    database = profile(space, "sh", "-c", script)
    assert database.value("SELECT count(*) FROM samples") > 20
    assert not matching(database, "stale")


def test_a_symbolic_link_is_not_followed(space):
    space.build(BUILD_JIT)
    database = profile(space, "./prog", "link", space / "private")
    assert database.value("SELECT count(*) FROM samples") > 20
    assert not matching(database, "(?<!unnamed )generated")


def test_a_fifo_is_not_opened(space):
    space.build(BUILD_JIT)
    script = "(sleep 0.05; mkfifo /tmp/perf-$$.map) & sleep 0.3 | true; exec ./prog"
    assert profile(space, "sh", "-c", script, timeout=30).value("SELECT intact FROM runs") == 1


def test_another_users_map_is_not_read(space):
    need_root()
    space.build(BUILD_JIT)
    with space.start(
        space.sp_rec, "./prog", stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as recorder:
        path = Path(recorder.stdout.readline().strip())
        path.touch()
        os.chown(path, 65534, 65534)
        path.write_text("200000000 100 planted\n")
    path.unlink()
    space.analyze("raw.bin")
    assert not matching(space.open(), "planted")


@pytest.mark.plain_build
def test_code_in_a_memfd_and_a_pe_file_as_in_dotnet(space):
    space.build("gcc -O2 $SRC/capture/double_mapper.c -o libcoreclr.so")
    database = profile(space, "--scrub", "./libcoreclr.so", "with a map")
    endings = matching(database, r"main;[^;]*Shop::Serve[^;]*;[^;]*Enumerable::Count[^;]*$")
    assert len(endings) > 30 and set(endings) == {"complete"}

    database = profile(space, "./libcoreclr.so")
    assert (
        len(matching(database, r"main;\[unnamed generated code\];\[unnamed code of System.Linq.dll\]$")) > 30
    )
    assert "missing_binary" not in database.column("SELECT kind FROM diagnostics")
    assert "DOTNET_PerfMapEnabled=1" in database.value(
        "SELECT advice FROM diagnostics WHERE subject = '[jit]'"
    )
    space.analyze("pack", "raw.bin", "--strict", "-o", "bundle.bin")
