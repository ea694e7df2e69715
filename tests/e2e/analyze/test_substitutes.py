"""What gives names when the mapped file, or its debug file, is gone or cannot be recognized."""

import struct

import perf_file as perf
import pytest
from symbolizer_oracle import build_id, output

COMPILE = "gcc -O2 -g $SRC/stacks/main.c $SRC/stacks/chain.c -o prog"
SPLIT = "objcopy --only-keep-debug prog prog.dbg; strip prog; objcopy --add-gnu-debuglink=prog.dbg prog"
PAGE, BIAS = 4096, 0x5555_0000_0000


def address_of(program, function):
    return next(
        int(line.split()[0], 16)
        for line in output("nm", program).splitlines()
        if line.endswith(f" {function}")
    )


def write_recording(space, *, extra_pages=0, **identity):
    """One sample in `leaf`, from another machine."""
    segment = next(
        line.split() for line in output("readelf", "-lW", space / "prog").splitlines() if " R E " in line
    )
    offset, address, size = (int(segment[column], 16) for column in (1, 2, 5))
    pages = (address % PAGE + size + PAGE - 1) // PAGE + extra_pages
    mapping = perf.mmap(
        1, "/srv/prog", BIAS + address // PAGE * PAGE, pages * PAGE, offset // PAGE * PAGE, **identity
    )
    sample = perf.sample(2, BIAS + address_of(space / "prog", "leaf"))
    (space / "perf.data").write_bytes(perf.file_mode([mapping, sample]))


def analyze(space, *arguments):
    space.analyze(*arguments)
    database = space.open()
    kinds = database.column("SELECT kind FROM diagnostics WHERE subject = '/srv/prog'")
    return database.value("SELECT function FROM samples"), kinds


@pytest.mark.parametrize("option", ["--debug-dir=root/srv", "--debug-dir=root", "--sysroot=root"])
def test_a_binary_that_the_user_gives_is_used_if_it_fits(space, option):
    space.build(f"{COMPILE}; mkdir -p root/srv; cp prog root/srv")
    write_recording(space, inode=7)
    assert analyze(space, "perf.data", option) == ("leaf", ["unverified_binary"])
    space.analyze("pack", "perf.data", option, "-o", "bundle.bin")
    assert analyze(space, "bundle.bin") == ("leaf", ["unverified_binary"])
    assert analyze(space, "perf.data")[1] == ["missing_binary"]

    write_recording(space, extra_pages=1)
    assert analyze(space, "perf.data", option)[1] == ["missing_binary"]
    write_recording(space, build_id=b"another build")
    assert analyze(space, "perf.data", option)[1] == ["missing_binary"]


@pytest.mark.parametrize("linker", ["bfd", "lld"])
def test_a_debug_file_alone_gives_names_and_lines(space, linker):
    space.build(
        f"{COMPILE} -fuse-ld={linker} -Wl,--build-id;"
        "mkdir debug; objcopy --only-keep-debug prog debug/prog.debug"
    )
    write_recording(space, build_id=bytes.fromhex(build_id(space / "prog")))
    space.analyze("pack", "perf.data", "--debug-dir=debug", "-o", "bundle.bin")
    for arguments in (["perf.data", "--debug-dir=debug"], ["bundle.bin"]):
        assert analyze(space, *arguments) == ("leaf", ["missing_binary"])
        assert space.open().value(
            "SELECT count(*) FROM stack_frames WHERE file LIKE '%/chain.c' AND line > 0"
        )
    write_recording(space, build_id=b"another build")
    assert analyze(space, "perf.data", "--debug-dir=debug")[0].startswith("prog+0x")


@pytest.mark.plain_build
@pytest.mark.parametrize(
    "build",
    [
        f"{COMPILE}; {SPLIT}",
        f"{COMPILE} -Wl,--build-id=none; {SPLIT}",
        f"{COMPILE} -gdwarf-4 -gsplit-dwarf; dwp -e prog; rm *.dwo",
    ],
)
def test_debug_files_outlast_a_rebuild(space, build):
    space.build(build)
    space.record("./prog")
    space.build(build.replace("-O2", "-O0"))
    space.analyze("raw.bin")
    assert any(stack.endswith("inlined_a;inlined_b;leaf") for stack, _ in space.open().user_stacks())


def test_dot_in_a_source_map_is_the_start_of_relative_paths(space):
    space.build(
        "mkdir project; cp $SRC/stacks/* project; cd project;"
        "gcc -O2 -g -fdebug-prefix-map=$PWD=. main.c chain.c -o ../prog"
    )
    write_recording(space)
    space.analyze("perf.data", "--debug-dir=.")
    for old in (".", "./"):
        assert (
            "SPIN" in space.analyze("annotate", "prof.sqlite", "^leaf$", f"--source-map={old}=project").stdout
        )


def test_ada_symbols_are_spelled_only_in_a_module_of_gnats(space):
    for marker, expected in (("_ada_ledger", "ledger.books.tally"), ("other", "ledger__books__tally__2")):
        space.build(f"{COMPILE} -g0; objcopy --redefine-sym outer={marker} prog")
        write_recording(space)
        space.build("objcopy --redefine-sym leaf=ledger__books__tally__2 prog")
        assert analyze(space, "perf.data", "--debug-dir=.")[0] == expected


def test_go_code_starts_where_the_module_says_since_1_26(space):
    space.build(COMPILE)
    write_recording(space)
    names, units, files = b"main.crunch\0", struct.pack("<I", 0), b"main.go\0"
    programs = bytes([0, 2, 16, 0, 2 * 8, 16, 0])  # file 0 and line 7, for 16 bytes
    functions = struct.pack("<3I", 0, 12, 16) + struct.pack("<9I", 0, 0, 0, 0, 0, 1, 4, 0, 0)
    parts = [names, units, files, programs, functions]
    offsets = [72 + sum(map(len, parts[:count])) for count in range(len(parts))]
    header = struct.pack("<IHBB", 0xFFFFFFF1, 0, 1, 8) + perf.words(1, 1, 0, *offsets)
    (space / "table").write_bytes(header + b"".join(parts))
    (space / "module").write_bytes(bytes(176) + perf.words(address_of(space / "prog", "leaf")))
    space.build("strip prog; objcopy --add-section .gopclntab=table --add-section .go.module=module prog")
    assert analyze(space, "perf.data", "--debug-dir=.")[0] == "main.crunch"
    assert space.open().rows("SELECT file, line FROM stack_frames") == [("main.go", 7)]
