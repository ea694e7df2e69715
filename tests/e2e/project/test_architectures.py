"""aarch64 recordings from a QEMU guest, unwound here; and what cannot be unwound at all."""

import json
import platform
import re
import shlex
import subprocess
from concurrent.futures import ThreadPoolExecutor

import aarch64_guest
import perf_file
import pytest
from harness import BUILD, ROOT, Workspace, cannot_run

RECORDINGS = {
    "plain": "sp-rec -o plain.bin plain",
    "signed": "sp-rec -o signed.bin signed",
    "scrubbed": "sp-rec --scrub -o scrubbed.bin signed",
    "agent": "sp-rec --backend signal -o agent.bin signed",
    "heap": "sp-rec --heap -o heap.bin signed",
    "allocations": "sp-rec --backend signal --heap=1 -o allocations.bin signed",
    "everything": "sp-rec -a -F 199 -o everything.bin signed",
    "ordinary": "su nobody -c '/opt/bin/sp-rec -o ordinary.bin /opt/bin/signed'",
}

FURTHER = {
    "bare": "sp-rec -o bare.bin bare",
    "vectors": "sp-rec --scrub -o vectors.bin vectors",
    "agent-vectors": "sp-rec --backend signal -o agent-vectors.bin vectors shorter",
}

FRAGILE = ["deep-handler", "tiny-coroutine"]


@pytest.fixture(scope="module")
def guest(tmp_path_factory):
    space = Workspace(tmp_path_factory.mktemp("aarch64"))
    aarch64_guest.prepare(space / "root")
    for name, protection in (("plain", "none"), ("signed", "standard")):
        flags = f"-O2 -g -mbranch-protection={protection}"
        space.build(f"{aarch64_guest.COMPILER} {flags} $SRC/architectures/frames.c -o root/opt/bin/{name}")
    space.build(f"{aarch64_guest.COMPILER} -O2 -Wl,-z,now $SRC/agent/fragile.c -o root/opt/bin/fragile")
    compile_for_guest = f"{aarch64_guest.COMPILER} -O2 -fomit-frame-pointer $SRC/architectures"
    without_cfi = "-fno-asynchronous-unwind-tables -fno-unwind-tables -mbranch-protection=standard"
    space.build(f"{compile_for_guest}/frames.c {without_cfi} -o root/opt/bin/bare")
    space.build(f"{compile_for_guest}/vectors.S -o root/opt/bin/vectors")
    steps = ["cat /proc/sys/kernel/perf_event_paranoid >paranoid", "cat /proc/cpuinfo >cpuinfo"]
    steps += [
        f"{command} 2>{name}.err; echo $? >{name}.status" for name, command in (RECORDINGS | FURTHER).items()
    ]
    for how in FRAGILE:
        steps += [
            f"sp-rec --backend signal --heap=1 -o /dev/null fragile {how} 2>{how}.err; echo $? >{how}.status"
        ]
    aarch64_guest.boot(space / "root", "\n".join(steps), space.path)
    return space


def profile(guest, name):
    assert (guest / f"{name}.status").read_text() == "0\n", (guest / f"{name}.err").read_text()
    if not (guest / f"{name}.sqlite").exists():
        guest.analyze(f"{name}.bin", "--sysroot", "root", "--db", f"{name}.sqlite")
    return guest.open(f"{name}.sqlite")


def ending_in(database, function):
    return [(stack, unwind) for stack, unwind in database.user_stacks() if stack.endswith(f";{function}")]


@pytest.mark.plain_build
@pytest.mark.parametrize("name", [*RECORDINGS, "bare"])
def test_leaves_and_signal_frames_are_unwound_to_the_start(guest, name):
    database = profile(guest, name)
    assert database.value("SELECT arch FROM runs") == "aarch64"
    assert "paca" in (guest / "cpuinfo").read_text(), "return addresses are not signed in this guest"
    leaves = ending_in(database, "leaf")
    direct = [stack for stack, _ in leaves if re.fullmatch(r"_start;.*;main;middle;leaf", stack)]
    handled = [
        stack for stack, _ in leaves if re.fullmatch(r"_start;.*;main;raiser;.*;handler;middle;leaf", stack)
    ]
    assert len(direct) >= 5 and len(handled) >= 5, set(leaves)
    assert len(direct) + len(handled) == len(leaves), set(leaves)
    assert {unwind for _, unwind in leaves} == {"complete"}


@pytest.mark.plain_build
@pytest.mark.parametrize("name", ["plain", "signed", "scrubbed", "agent"])
def test_the_vdso_is_left_without_cfi(guest, name):
    database = profile(guest, name)
    stacks = database.column(
        "SELECT folded FROM cpu_samples JOIN stacks USING (stack_id)"
        " WHERE module = '[vdso]' AND folded NOT LIKE '%;clock;%'"
    )
    right = [
        stack for stack in stacks if re.search(r";main;clock_reader;read_clock;clock_gettime;[^;]+$", stack)
    ]
    assert len(right) >= max(5, 0.9 * len(stacks)), set(stacks)
    assert not [stack for stack in stacks if ";main;" in stack and stack not in right]


@pytest.mark.plain_build
@pytest.mark.parametrize("name", ["vectors", "agent-vectors"])
def test_a_frame_of_sve_vectors_is_passed(guest, name):
    leaves = [row for row in profile(guest, name).user_stacks() if row[0].endswith("leaf")]
    assert len(leaves) >= 5
    assert all(re.fullmatch(r"_start;.*;main;leaf", stack) for stack, _ in leaves), set(leaves)


@pytest.mark.plain_build
@pytest.mark.parametrize("address_bits", [39, 42, 47, 48, 52])
def test_a_signature_starts_where_the_kernels_addresses_end(space, address_bits):
    aarch64_guest.need_cross_compiler()
    (space / "prog.s").write_text(
        "outer: .cfi_startproc; .cfi_undefined x30; bl leaf; nop; .cfi_endproc\n"
        "leaf: .cfi_startproc; ret; .cfi_endproc\n"
    )
    space.build(
        f"{aarch64_guest.COMPILER} -shared -nostdlib -Wl,-Ttext=0x800,--build-id=0x1234abcd prog.s -o prog"
    )
    base = (1 << address_bits) - 0x10000
    signature = (1 << 55) - (1 << address_bits)
    registers = [*[0] * 30, signature | base + 0x804, base - 0x1000, base + 0x808]
    event = perf_file.event(extra=perf_file.REGS_USER | perf_file.STACK_USER, registers=2**33 - 1)
    records = [
        perf_file.mmap(1, str(space / "prog"), base, build_id=bytes.fromhex("1234abcd")),
        perf_file.sample(2, base + 0x808, rest=perf_file.words(2, *registers, 64, *[0] * 8, 64)),
    ]
    (space / "perf.data").write_bytes(
        perf_file.file_mode(records, [event], perf_file.machine(arch="aarch64"))
    )
    space.analyze("perf.data")
    assert space.open().user_stacks() == [("outer;leaf", "complete")]


@pytest.mark.plain_build
def test_the_recorder_stays_small(guest):
    guest.run("aarch64-linux-gnu-strip", "-o", "stripped", "root/opt/bin/sp-rec")
    assert (guest / "stripped").stat().st_size <= 256_000


@pytest.mark.plain_build
def test_scrubbing_is_stated(guest):
    assert profile(guest, "scrubbed").value("SELECT scrubbed FROM runs") == 1


@pytest.mark.plain_build
@pytest.mark.parametrize("name", ["heap", "allocations"])
def test_allocations_have_their_callers(guest, name):
    stacks = profile(guest, name).column(
        "SELECT folded FROM allocations JOIN stacks USING (stack_id) WHERE size > 1e6"
    )
    assert len(stacks) >= 15
    assert all(re.match(r"_start;.*;main;allocator(;malloc)?$", stack) for stack in stacks), set(stacks)


@pytest.mark.plain_build
def test_an_ordinary_user_falls_back_to_the_signal_timer(guest):
    assert (guest / "paranoid").read_text() == "3\n"
    assert profile(guest, "ordinary").value("SELECT backend FROM runs") == "signal"
    assert "perf_event_paranoid" in (guest / "ordinary.err").read_text()


@pytest.mark.plain_build
def test_the_whole_system_is_recorded(guest):
    database = profile(guest, "everything")
    assert {"init", "signed"} <= set(database.column("SELECT process FROM processes"))
    assert database.value("SELECT count(*) FROM samples WHERE process IS NULL AND pid <> 0") == 0
    named = "SELECT count(*) FROM stack_frames WHERE kind = 'kernel' AND function LIKE 'el0%'"
    assert database.value(named) > 0


@pytest.mark.plain_build
def test_the_analyzer_compiles_for_aarch64():
    aarch64_guest.need_cross_compiler()

    def complaints(unit):
        words = shlex.split(unit["command"].replace("-isystem ", "-isystem"))
        definitions = [word for word in words if word.startswith(("-D", "-I", "-isystem", "-std"))]
        # The libraries' headers are the same for every architecture, so the host's will do.
        flags = ["-idirafter", "/usr/include", "-Wall", "-Wextra", "-Werror", "-c"]
        command = [aarch64_guest.COMPILER, *flags, *definitions, unit["file"], "-o", "/dev/null"]
        return subprocess.run(command, capture_output=True, text=True).stderr

    folders = tuple(f"{ROOT}/{folder}/" for folder in ("analyze", "formats", "schema"))
    units = [
        unit
        for unit in json.loads((BUILD / "compile_commands.json").read_text())
        if unit["file"].startswith(folders)
    ]
    assert len(units) > 50
    with ThreadPoolExecutor(2) as pool:
        found = "".join(pool.map(complaints, units))
    assert not found, found


@pytest.mark.plain_build
@pytest.mark.parametrize("how", FRAGILE)
def test_the_agent_leaves_a_programs_stacks_alone(guest, how):
    assert (guest / f"{how}.status").read_text() == "0\n", (guest / f"{how}.err").read_text()


def warnings(database):
    return database.column("SELECT kind FROM diagnostics WHERE severity = 'warning'")


def test_a_32_bit_process_gives_its_leaves_and_a_diagnostic(space):
    if platform.machine() != "x86_64":
        cannot_run("needs x86-64")
    space.build("gcc -m32 -O2 -g -static -nostdlib $SRC/architectures/i386.c -o prog")
    try:
        space.run("./prog")
    except OSError:
        pytest.skip("this kernel runs no 32-bit programs")
    database = space.profile("./prog")
    stacks = [(stack, unwind) for stack, unwind in database.user_stacks() if "leaf" in stack]
    assert len(stacks) >= 10
    assert {stack for stack, _ in stacks} == {"leaf"}
    assert "complete" not in {unwind for _, unwind in stacks}
    assert "unsupported_architecture" in warnings(database)


def test_another_architecture_gives_its_leaves_and_a_diagnostic(space):
    event = perf_file.event(extra=perf_file.REGS_USER | perf_file.STACK_USER, registers=2**32 - 1)
    state = perf_file.words(2, *[0x1200] * 32, 64, *[0x1300] * 8, 64)
    records = [perf_file.mmap(1, "/prog"), perf_file.sample(2, 0x1100, rest=state)]
    (space / "perf.data").write_bytes(
        perf_file.file_mode(records, [event], perf_file.machine(arch="riscv64"))
    )
    space.analyze("perf.data")
    database = space.open()
    assert database.rows("SELECT module, address FROM stack_frames") == [("prog", 0x100)]
    assert database.value("SELECT arch FROM runs") == "riscv64"
    assert "unsupported_architecture" in warnings(database)
