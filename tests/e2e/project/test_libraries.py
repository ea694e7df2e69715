"""The shared libraries as they are installed: their symbols, and the examples built against them."""

import re
import shutil

import pytest
from harness import BUILD, ROOT, Workspace, need, need_perf_events

pytestmark = pytest.mark.plain_build

HEADERS = {"spoolprof": ["symbolize.h", "profile.h"], "spoolprof-record": ["record.h"]}
EXAMPLES = {"symbolize": "spoolprof", "profile": "spoolprof", "record": "spoolprof-record"}
PROCESS_WIDE = r"sigaction|signal|setlocale|setrlimit\d*|mallopt|setenv|chdir|umask|sqlite3_config|getopt\w*"
# stderr and exit are left out: libiberty uses them when its demangler for D or Ada finds no memory.
PRINTING = r"stdout|(__)?printf(_chk)?|puts|perror"


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    space = Workspace(tmp_path_factory.mktemp("prefix"))
    space.run("cmake", "--install", BUILD, "--prefix", space / "first")
    return shutil.move(space / "first", space / "moved")


def library_directory(prefix):
    return next(prefix.rglob("libspoolprof.so")).parent


def run_examples(space, prefix, directory):
    need_perf_events()
    environment = {"LD_LIBRARY_PATH": str(library_directory(prefix)), "PATH": "/nowhere"}
    stack = space.run(f"{directory}/symbolize", env=environment).stdout
    source = (ROOT / "examples/library/symbolize.c").read_text().splitlines()
    lines = re.match(r"print_stack at \S*symbolize.c:(\d+).*\nmain at \S*symbolize.c:(\d+)", stack).groups()
    assert "backtrace(" in source[int(lines[0]) - 1] and "print_stack();" in source[int(lines[1]) - 1]
    space.run(f"{directory}/record", env=environment)
    folded = space.run(f"{directory}/profile", "sort.bin", "--follow", env=environment).stdout
    assert len(re.findall(r"^_start;.*;main;.*qsort.* \d+$", folded, re.M)) >= 5


@pytest.mark.parametrize("compiler", ["gcc -std=c99", "g++ -x c++ -std=c++11"])
def test_the_examples_build_with_pkg_config(space, prefix, compiler):
    need(compiler.split()[0], "pkg-config")
    examples = prefix / "share/doc/spoolprof/examples/library"
    space.build(
        f"export PKG_CONFIG_PATH={library_directory(prefix)}/pkgconfig\n"
        + "\n".join(
            f"{compiler} -O2 -g -Wall -Wextra -Wpedantic -Werror {examples}/{name}.c"
            f" $(pkg-config --cflags --libs {library}) -o {name}"
            for name, library in EXAMPLES.items()
        )
    )
    run_examples(space, prefix, ".")


def test_the_examples_build_with_cmake(space, prefix):
    space.build(
        f"cmake -S {ROOT}/examples/library -B build -DCMAKE_PREFIX_PATH={prefix}"
        " -DCMAKE_BUILD_TYPE=RelWithDebInfo; cmake --build build"
    )
    run_examples(space, prefix, "build")


@pytest.mark.parametrize("name", HEADERS)
def test_a_library_exports_its_headers_and_leaves_the_process_alone(space, prefix, name):
    library = library_directory(prefix) / f"lib{name}.so"
    assert f"soname: [lib{name}.so.1]" in space.run("readelf", "-d", library).stdout
    text = "".join((prefix / "include/spoolprof" / header).read_text() for header in HEADERS[name])
    declared = set(re.findall(r"^\w.*\b(sp_\w+)\(", text, re.M))
    symbols = space.run("nm", "-D", library).stdout
    exported = re.findall(r" [TDBRW] (\S+)", symbols)
    assert {symbol.split("@@SPOOLPROF")[0] for symbol in exported} == declared
    assert all("@@" in symbol for symbol in exported)
    imports = re.findall(r" U (\S+)", symbols)
    assert not [symbol for symbol in imports if symbol.startswith("sp_")]
    assert not [symbol for symbol in imports if re.fullmatch(f"({PROCESS_WIDE}|{PRINTING})(@.*)?", symbol)]
