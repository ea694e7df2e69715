"""Binaries and debug files are found wherever they were put, and no other file is taken for them."""

import os
import random
import re
import socket
import tempfile
from pathlib import Path

import pytest
from code_survey import analyze, frames, survey, write_recording
from harness import Workspace, cannot_run, need
from symbolizer_oracle import as_input, build_id, output, section_range

SOURCES = "$SRC/names/widgets.cpp $SRC/names/widgets_second.cpp"
SPLIT_OFF = "objcopy --only-keep-debug prog prog.dbg; strip prog"
LINKED = f"{SPLIT_OFF}; objcopy --add-gnu-debuglink=prog.dbg prog"
DWZ = "cp prog twin; dwz -m common.dwz prog twin; rm twin"


class Built:
    """A program with DWARF, and the frames that it gives while everything is in place."""

    def __init__(self, space):
        need("g++")
        space.build(f"g++ -O2 -g -w {SOURCES} -o prog")
        self.program = space / "prog"
        self.frames = frames(survey(space))
        self.id = build_id(self.program)

    def copy_to(self, space, script="", mapped_path=None):
        space.build(f"cp {self.program} prog")
        write_recording(space / "survey.data", space / "prog", mapped_path)
        space.build(f"ID={self.id}; BY_ID=.build-id/{self.id[:2]}; REST={self.id[2:]}; {script}")


@pytest.fixture(scope="module")
def built():
    with tempfile.TemporaryDirectory(prefix="spoolprof-") as directory:
        yield Built(Workspace(Path(directory).resolve()))


def is_unnamed(database):
    return database.value("SELECT count(*) FROM functions WHERE function NOT GLOB 'prog+0x*'") == 0


def advice(database):
    return " ".join(database.column("SELECT advice FROM diagnostics WHERE subject LIKE '%prog'"))


@pytest.mark.parametrize(
    ("script", "options"),
    [
        ("objcopy --compress-debug-sections=zlib prog", ""),
        ("objcopy --compress-debug-sections=zstd prog", ""),
        ("objcopy -R .debug_aranges prog", ""),
        (LINKED, ""),
        (f"{LINKED}; mkdir .debug; mv prog.dbg .debug", ""),
        (DWZ, ""),
        (DWZ.replace("dwz -m", "dwz --dwarf-5 -m"), ""),
        (f"{DWZ}; {SPLIT_OFF}; mkdir d; mv prog.dbg common.dwz d", "--debug-dir d"),
        (f"{SPLIT_OFF}; mkdir -p d/$BY_ID; mv prog.dbg d/$BY_ID/$REST.debug", "--debug-dir . --debug-dir d"),
        ("mkdir d; cp prog d; strip prog", "--debug-dir d"),
        ("mkdir d; mv prog d; cp /bin/true prog", "--debug-dir d"),
        ("mkdir -p d/$BY_ID; mv prog d/$BY_ID/$REST", "--debug-dir d"),
        ("mkdir -p .debug/$BY_ID/$REST; mv prog .debug/$BY_ID/$REST/elf", ""),
    ],
)
def test_every_layout_gives_the_same_frames(space, built, script, options):
    need("dwz")
    built.copy_to(space, script)
    assert frames(analyze(space, *options.split())) == built.frames


def test_a_sysroot_keeps_its_links_inside(space, built):
    script = f"""{SPLIT_OFF}; mkdir -p root/opt root/real root/usr/lib/debug/$BY_ID
        mv prog prog.dbg root/real; ln -s /real root/opt/app
        ln -s ../../../../../../../../real/prog.dbg root/usr/lib/debug/$BY_ID/$REST.debug"""
    built.copy_to(space, script, "/opt/app/prog")
    assert is_unnamed(analyze(space))
    assert frames(analyze(space, "--sysroot", "root")) == built.frames
    for link in (built.program.parent, "../" * 20 + str(built.program.parent), "app"):
        space.build(f"ln -sfn {link} root/opt/app")
        assert is_unnamed(analyze(space, "--sysroot", "root"))


@pytest.mark.parametrize(
    ("script", "complaint"),
    [
        ("cp /bin/true prog", "is not the file that was recorded"),
        ("objcopy --only-keep-debug prog", "is not the file that was recorded"),
        ("rm prog; mkfifo prog", "is not a regular file"),
        ("rm prog", "No such file"),
    ],
)
def test_another_file_at_the_path_gives_no_names(space, built, script, complaint):
    built.copy_to(space, script)
    database = analyze(space, "--debug-dir", ".")
    assert is_unnamed(database)
    assert complaint in advice(database)


def test_a_debuglink_without_build_ids_needs_the_right_checksum(space, built):
    built.copy_to(space, f"objcopy -R .note.gnu.build-id prog; {LINKED}")
    addresses = as_input(section_range(space / "prog", ".text"))
    assert "shop::price" in space.analyze("symbolize", "prog", input=addresses).stdout
    space.build("echo >> prog.dbg")
    assert "shop::price" not in space.analyze("symbolize", "prog", input=addresses).stdout


def test_minidebuginfo_gives_the_functions(space, built):
    need("xz")
    mini = "objcopy -g prog.dbg; xz prog.dbg; objcopy --add-section .gnu_debugdata=prog.dbg.xz prog"
    built.copy_to(space, f"{SPLIT_OFF}; {mini}")
    database = analyze(space)
    assert database.rows("SELECT symbols_from FROM modules") == [("minidebuginfo",)]
    assert "shop::file_private" in database.column("SELECT function FROM functions")


def check_falls_back_to_symbols(database, missing):
    assert {"shop::price", "shop::second_file"} <= set(database.column("SELECT function FROM functions"))
    assert database.value("SELECT count(line) FROM stack_frames WHERE function = 'shop::price'") > 0
    assert re.search(f"{missing}.* is missing", advice(database))


def test_a_missing_dwz_file_is_reported(space, built):
    need("dwz")
    built.copy_to(space, f"{DWZ}; rm common.dwz; mkfifo common.dwz")
    check_falls_back_to_symbols(analyze(space), "common.dwz")


@pytest.mark.parametrize(
    ("compiler", "packer"),
    [
        ("g++ -gdwarf-4", "dwp"),
        ("clang++ -gdwarf-5", "llvm-dwp"),
        ("g++ -gdwarf-5 -fdebug-types-section", None),
    ],
)
def test_split_dwarf(space, compiler, packer):
    need("g++", "clang++", "dwp", "llvm-dwp")
    space.build(f"{compiler} -O2 -w -gsplit-dwarf -c {SOURCES}; g++ widgets.o widgets_second.o -o prog")
    whole = frames(survey(space))
    assert any(depth for _, depth, *_ in whole)
    space.analyze("pack", "survey.data", "-o", "bundle.bin")
    if packer:
        space.build(f"{packer} -o package widgets.dwo widgets_second.dwo")
    space.build("mkdir d; mv *.dwo d; mkfifo widgets.dwo; cp d/widgets.dwo widgets_second.dwo")
    database = analyze(space)
    check_falls_back_to_symbols(database, r"widgets\.dwo")
    assert database.value("SELECT max(depth) FROM stack_frames") == 0
    assert frames(analyze(space, "--debug-dir", "d")) == whole
    if packer:
        space.build("mv package prog.dwp")
        assert frames(analyze(space)) == whole
        space.analyze("pack", "survey.data", "-o", "bundle.bin")
    space.build("rm -rf d prog*")
    assert frames(analyze(space, recording="bundle.bin")) == whole


def test_a_bundle_holds_the_debug_file_and_the_dwz_file(space, built):
    need("dwz")
    built.copy_to(space, f"{DWZ}; {LINKED}")
    space.analyze("pack", "survey.data", "-o", "bundle.bin")
    space.build("rm prog prog.dbg common.dwz")
    assert frames(analyze(space, recording="bundle.bin")) == built.frames


def test_no_server_is_asked_without_the_flag(space, built):
    built.copy_to(space, "rm prog")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        environment = {"DEBUGINFOD_URLS": f"http://127.0.0.1:{listener.getsockname()[1]}"}
        assert is_unnamed(analyze(space, env=environment))
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
    assert "DEBUGINFOD_URLS" in space.analyze("survey.data", "--debuginfod", status=1).stderr


def test_debuginfod_gives_the_binary_and_its_debug_files(space, built):
    """The server listens on every interface, so it gets a network of its own."""
    need("debuginfod", "debuginfod-find", "dwz", "unshare", "ip")
    if space.run("unshare", "-Urn", "true", status=None).returncode:
        cannot_run("needs network namespaces")
    built.copy_to(space, f"{DWZ}; {SPLIT_OFF}; mkdir served; mv prog prog.dbg common.dwz served")
    script = f"""
        ip link set lo up
        debuginfod -F -p 8002 -d :memory: -c 1 served >server.log 2>&1 &
        trap "kill -KILL $!" EXIT
        export DEBUGINFOD_URLS=http://127.0.0.1:8002
        await() {{
            for try in $(seq 600); do
                DEBUGINFOD_CACHE_PATH=$PWD/probe$try debuginfod-find "$@" && return
                sleep 0.1
            done
            exit 1
        }}
        await executable {built.id}
        await debuginfo {built.id}
        await debuginfo {build_id(space / "served/common.dwz")}
        "$0" survey.data --debuginfod
    """
    space.run("unshare", "-Urn", "sh", "-ec", script, space.sp_analyze)
    assert frames(space.open()) == built.frames


def test_damaged_files_never_crash_or_hang(space, built):
    original = built.program.read_bytes()
    addresses = as_input(section_range(built.program, ".text")[::7])
    sections = re.findall(r"\] \.\S+ +\w+ +\w+ (\w+) (\w+)", output("readelf", "-SW", built.program))
    places = [(int(offset, 16), int(size, 16)) for offset, size in sections] + [
        (0, 800),
        (len(original) - 2400, 2400),
    ]
    chance = random.Random(1)
    for _ in range(int(os.environ.get("SP_DAMAGE_ROUNDS", "100"))):
        damaged = bytearray(original)
        for offset, size in chance.sample([place for place in places if place[1] > 32], 4):
            for _ in range(chance.choice((1, 2, 8))):
                damaged[offset + chance.randrange(size)] = chance.choice(
                    (0, 1, 0x80, 0xFF, chance.randrange(256))
                )
        (space / "damaged").write_bytes(damaged)
        result = space.analyze("symbolize", "damaged", input=addresses, status=None, timeout=60)
        assert result.stderr == "" or re.fullmatch("sp-analyze: .*\n", result.stderr), result.stderr
        assert result.returncode == 1 or len(result.stdout.splitlines()) == len(addresses.splitlines())
