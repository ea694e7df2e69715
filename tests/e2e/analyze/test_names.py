"""One function has one name and one row, whatever the toolchain made of it."""

import json
import platform
import re
import subprocess
from pathlib import Path

import pytest
from code_survey import frames, rows_named, survey, symbolize, symbols, ways_met
from harness import PROGRAMS, cannot_run, need
from symbolizer_oracle import compare, output, section_range, system_debug_file

PARTS = "$SRC/names/parts.c $SRC/names/parts_second.c"
WIDGETS = "$SRC/names/widgets.cpp $SRC/names/widgets_second.cpp"
COLLECTED = "-O2 -ffunction-sections -Wl,--gc-sections -Wl,--build-id"
BOTH_WAYS = {"inlined", "out of line"}


def marked_line(source, function):
    lines = (PROGRAMS / source).read_text().splitlines()
    return str(PROGRAMS / source), next(n for n, text in enumerate(lines, 1) if f"line of {function}" in text)


def system_library(name):
    library = Path(output("gcc", f"-print-file-name={name}").strip()).resolve()
    if not system_debug_file(library).is_file():
        cannot_run("needs libc6-dbg")
    return library


def check_parts(database):
    for function in ("with_cold_part", "cloned", "public_name", "sum", "main", "second_file"):
        assert rows_named(database, function) == 1, function
    assert rows_named(database, "namesake") == 2
    for function in ("private_name", "__public_name", "sum_narrow", "sum_wide", "discarded"):
        assert rows_named(database, function) == 0, function
    variants = "SELECT DISTINCT function_id, function FROM stack_frames WHERE symbol GLOB 'sum_*'"
    assert [function for _, function in database.rows(variants)] == ["sum"]
    assert database.column("SELECT function FROM functions WHERE function GLOB '*.*'") == []


@pytest.mark.parametrize(
    "build",
    [
        "gcc -gdwarf-5",
        "gcc -gdwarf-4 -fuse-ld=gold",
        "gcc -gdwarf-2 -no-pie -fno-pie",
        "gcc -g -gdwarf64 -fuse-ld=mold",
        "gcc -g -flto -fno-ipa-icf",  # gcc writes no DWARF for a copy that it folded
        "gcc -g -gz=zlib-gnu",
        "gcc -gdwarf-5 -gsplit-dwarf",
        "gcc -gdwarf-4 -gsplit-dwarf",
        "clang -gdwarf-5 -fuse-ld=lld",
        "clang -gdwarf-4",
        "clang -gdwarf-5 -gsplit-dwarf",
    ],
)
def test_c_functions_with_dwarf(space, build):
    need("gcc", "clang", "ld.lld", "mold", "llvm-nm")
    space.build(f"{build} {COLLECTED} -w -c {PARTS}; {build} {COLLECTED} parts.o parts_second.o -o prog")
    database = survey(space)
    check_parts(database)
    assert rows_named(database, "from_header") == 1
    assert ways_met(database, "from_header") == BOTH_WAYS
    calls = database.rows(
        """SELECT callee.file, callee.line, caller.file, caller.line
        FROM stack_frames callee JOIN stack_frames caller USING (stack_id)
        WHERE callee.function = 'from_header' AND caller.function = 'with_cold_part'"""
    )
    header, source = (
        marked_line("names/parts.h", "from_header"),
        marked_line("names/parts.c", "with_cold_part"),
    )
    assert (*header, *source) in calls
    assert database.rows("SELECT symbols_from FROM modules") == [("dwarf",)]


@pytest.mark.parametrize("flags", ["", "-fuse-ld=gold", "-fuse-ld=lld", "-fuse-ld=mold", "-flto"])
def test_c_functions_from_symbols_alone(space, flags):
    need("gcc", "ld.lld", "mold")
    space.build(f"gcc {COLLECTED} {flags} {PARTS} -o prog")
    database = survey(space)
    check_parts(database)
    assert (
        database.value("SELECT count(DISTINCT symbol) FROM stack_frames WHERE function = 'with_cold_part'")
        == 2
    )


def signatures(database, function):
    return sorted(database.column("SELECT signature FROM functions WHERE function = ?", function))


@pytest.mark.parametrize(
    "build", ["g++ -g", "g++ -g -flto", "g++ -g -fdebug-types-section", "clang++ -g", "g++"]
)
def test_cxx_functions(space, build):
    need("g++", "clang++")
    space.build(f"{build} -O2 -w -Wl,--build-id {WIDGETS} -o prog")
    database = survey(space)
    assert signatures(database, "shop::price") == ["shop::price(double)", "shop::price(int)"]
    assert signatures(database, "shop::twice<int>") == ["int shop::twice<int>(int)"]
    assert signatures(database, "shop::label") == ["shop::label[abi:tagged](int)"]
    assert signatures(database, "plain_c") == signatures(database, "main") == [None]
    assert database.value("SELECT count(*) FROM functions WHERE function GLOB 'main::*::operator()'") == 2
    for function, parameters in {
        "shop::Widget::weigh": "(int) const",
        "shop::file_private": "(shop::Widget const&, unsigned long)",
        "shop::(anonymous namespace)::Hidden::count": "(char const*) const",
    }.items():
        assert signatures(database, function) == [function + parameters]
        assert ways_met(database, function) == (BOTH_WAYS if "-g" in build else {"out of line"})


def test_templates_of_different_lambdas_are_different_functions(space):
    need("g++")
    space.build("g++ -std=c++17 -g -O2 -fno-ipa-icf $SRC/names/lambdas.cpp -o prog")
    database = survey(space)
    for pattern, count in {
        "apply<*": 2,
        "apply_all<*": 2,
        "Holder<*::operator()": 2,
        "std::_Function_handler<*::_M_invoke": 2,
        "both_ways<*": 1,
    }.items():
        assert database.value("SELECT count(*) FROM functions WHERE function GLOB ?", pattern) == count, (
            pattern
        )


def test_target_clones_of_clang_have_the_name_in_the_source(space):
    need("clang")
    if platform.machine() != "x86_64":
        cannot_run("needs x86-64")
    space.build("clang -O2 -g $SRC/names/clones.c -o prog")
    assert survey(space).column("SELECT function FROM functions WHERE function GLOB 'scaled*'") == ["scaled"]


def test_rust_closures_without_dwarf_are_different_functions(space):
    space.build("gcc $SRC/names/closures.c -o prog")
    assert rows_named(survey(space), "r::main::{{closure}}") == 2


def test_line_tables_alone_keep_qualified_names(space):
    need("clang++")
    space.build(f"clang++ -O2 -gline-tables-only -w {WIDGETS} -o prog")
    database = survey(space)
    assert signatures(database, "shop::price") == ["shop::price(double)", "shop::price(int)"]
    assert database.value("SELECT min(line) FROM stack_frames WHERE function = 'shop::second_file'") > 0


@pytest.mark.parametrize("flags", ["", "-Wl,--no-eh-frame-hdr", "-g -fno-asynchronous-unwind-tables"])
def test_stripped_code_is_named_by_its_start_and_never_by_a_neighbour(space, flags):
    need("gcc", "llvm-nm")
    space.build(
        f"gcc -O2 -rdynamic {flags} {PARTS} -o whole; strip --keep-section=.debug_frame whole -o prog"
    )
    functions = symbols(space / "whole")
    statics = [code for name, code in functions if name.startswith(("namesake", "cloned", "complain"))]
    assert len(statics) == 4
    for code in statics:
        assert {found[0]["function"] for found in symbolize(space, "prog", code)} == {f"prog+{code.start:#x}"}
    for name, function in {"second_file": "second_file", "sum_wide": "sum"}.items():
        assert {found[0]["function"] for found in symbolize(space, "prog", dict(functions)[name])} == {
            function
        }


@pytest.mark.parametrize("hash_style", ["gnu", "sysv"])
def test_a_file_without_section_headers_keeps_its_dynamic_symbols(space, hash_style):
    need("gcc", "llvm-objcopy")
    space.build(
        f"""gcc -O2 -rdynamic -s -Wl,--hash-style={hash_style} {PARTS} -o whole; mkdir bare
        llvm-objcopy --strip-sections whole bare/whole"""
    )
    text = section_range(space / "whole", ".text")
    names = symbolize(space, "bare/whole", text)
    assert names == symbolize(space, "whole", text)
    assert {"main", "second_file", "public_name", "sum"} <= {found[0]["function"] for found in names}


def test_a_label_without_a_size_ends_with_its_function(space):
    need("gcc", "llvm-nm")
    body = ".cfi_startproc\nnop\nnop\nret\n.cfi_endproc\n"
    (space / "labels.s").write_text(f".globl exported\nexported:\n{body}private:\n{body}")
    space.build("gcc -shared -nostdlib labels.s -o whole.so; strip whole.so -o bare.so")
    text = section_range(space / "whole.so", ".text")
    for binary, second in {"whole.so": "private", "bare.so": f"bare.so+{text[len(text) // 2]:#x}"}.items():
        names = [found[0]["function"] for found in symbolize(space, binary, text)]
        assert names == ["exported"] * (len(text) // 2) + [second] * (len(text) // 2)


@pytest.mark.parametrize(
    ("target", "linker"),
    [
        ("x86_64", "x86_64-linux-gnu-ld.bfd"),
        ("x86_64", "x86_64-linux-gnu-ld.bfd -z ibtplt"),
        ("x86_64", "x86_64-linux-gnu-ld.gold"),
        ("x86_64", "ld.lld"),
        ("x86_64", "ld.lld -z force-ibt"),
        ("x86_64", "mold -m elf_x86_64"),
        ("aarch64", "aarch64-linux-gnu-ld.bfd"),
        ("aarch64", "aarch64-linux-gnu-ld.gold"),
        ("aarch64", "ld.lld -z force-bti -z pac-plt"),
        ("aarch64", "mold -m aarch64linux"),
    ],
)
def test_stubs_and_variants_of_every_linker(space, target, linker):
    need("clang", "llvm-objdump", linker.split()[0])
    space.build(
        f"""clang --target={target}-linux-gnu -O1 -fPIC -fasynchronous-unwind-tables -c $SRC/names/stubs.c
        {linker} -shared stubs.o -o whole.so; llvm-strip whole.so -o stubs.so"""
    )
    listing = output("llvm-objdump", "--disassemble-symbols=caller", space / "whole.so")
    stubs = [int(address, 16) for address in re.findall(r"\t(?:callq|bl)\t0x(\w+)", listing)]
    for step in (0, 4):
        names = [
            found[0]["function"] for found in symbolize(space, "stubs.so", [stub + step for stub in stubs])
        ]
        assert names == ["first_import@plt", "second_import@plt", "also_by_address@plt"]
    variants = [code.start for name, code in symbols(space / "whole.so") if name.startswith("variant")]
    assert [found[0]["function"] for found in symbolize(space, "stubs.so", variants)] == ["chosen"] * 2


def test_stubs_of_a_static_program_are_named_by_their_ifunc(space):
    need("gcc")
    space.build(f"gcc -O2 -static {PARTS} -o prog")
    names = {
        found[0]["function"] for found in symbolize(space, "prog", section_range(space / "prog", ".plt"))
    }
    assert {"sum@plt", "memcpy@plt", "strlen@plt"} <= names


def test_libc_has_the_same_public_names_with_and_without_its_debug_file(space):
    need("gcc", "llvm-nm")
    libc = system_library("libc.so.6")
    space.build(f"objcopy -R .note.gnu.build-id -R .gnu_debuglink {libc} bare.so")
    functions = dict(symbols(system_debug_file(libc)))
    starts = [code.start for code in functions.values()]
    full, bare = (
        dict(zip(functions, (found[-1]["function"] for found in symbolize(space, path, starts)), strict=True))
        for path in (libc, "bare.so")
    )
    assert {name: full[name] for name in bare if not bare[name].startswith("bare.so+")} == {
        name: function for name, function in bare.items() if not function.startswith("bare.so+")
    }
    assert bare["__libc_malloc"] == "malloc"
    assert bare["__libc_start_main_impl"] == "__libc_start_main"
    assert bare["_IO_new_fclose"] == "fclose"
    variants = {name for name in functions if re.match("__memmove_(avx|evex|ssse3|generic|falkor)", name)}
    assert {bare[name] for name in variants} == {"memmove"}


@pytest.mark.parametrize("mangling", ["", "-C symbol-mangling-version=v0"])
def test_rust_names_have_no_hash(space, mangling):
    need("rustc", "llvm-nm")
    space.build(f"rustc -O -g {mangling} $SRC/names/words.rs -o prog")
    code = [address for name, code in symbols(space / "prog") if "5words" in name for address in code]
    names = {frame["function"] for found in symbolize(space, "prog", code) for frame in found}
    assert {"words::main", "words::counting::count"} <= names
    assert [name for name in names if re.search(r"^_[ZR]|::h[0-9a-f]{16}|\[[0-9a-f]+\]", name)] == []


@pytest.mark.plain_build
def test_go_names_and_lines_survive_stripping(space):
    need("go", "llvm-nm")
    space.build("GOCACHE=$PWD/cache go build -o whole $SRC/stacks/chain.go; strip whole -o prog")
    functions = dict(symbols(space / "whole"))
    for symbol, function in {"main.leaf": "main.leaf", "runtime.goexit.abi0": "runtime.goexit"}.items():
        whole, bare = (
            [
                (found[-1]["function"], found[0]["file"], found[0]["line"])
                for found in symbolize(space, path, functions[symbol])
            ]
            for path in ("whole", "prog")
        )
        assert whole == bare
        assert {name for name, _, _ in whole} == {function}
        assert all(line for _, _, line in whole)
    database = space.profile("./prog")
    files = database.column("SELECT file FROM functions WHERE function = 'main.leaf'")
    assert files == [str(PROGRAMS / "stacks/chain.go")]


@pytest.mark.parametrize("compiler", ["libc", "g++", "clang++"])
def test_inline_chains_and_lines_agree_with_llvm(space, compiler):
    need("llvm-symbolizer", "llvm-nm", "g++", "clang++")
    if compiler != "libc":
        space.build(f"{compiler} -O2 -g -w {WIDGETS} -o prog")
    tried, inlined, differences = compare(
        system_library("libc.so.6") if compiler == "libc" else space / "prog", 600
    )
    assert inlined >= 20
    assert len(differences) <= 0.005 * tried, differences[:3]


def test_an_answer_does_not_depend_on_earlier_questions(space):
    need("g++")
    space.build(f"g++ -O2 -g -flto -w {WIDGETS} -o prog")
    text = section_range(space / "prog", ".text")
    assert symbolize(space, "prog", text) == symbolize(space, "prog", text[::-1])[::-1]


def test_names_that_are_not_utf8_give_valid_json(space):
    need("gcc")
    (space / "odd.s").write_bytes(b'.globl "caf\xe9"\n"caf\xe9": ret\n')
    space.build("gcc -shared -nostdlib odd.s -o odd.so")
    ((frame,),) = symbolize(space, "odd.so", section_range(space / "odd.so", ".text")[:1])
    assert frame == {"function": "caf\\xe9", "symbol": "caf\\xe9", "file": None, "line": None}


def test_symbolize_answers_each_line_at_once_and_refuses_bad_input(space):
    need("gcc", "llvm-nm")
    space.build(f"gcc -O2 -g {PARTS} -o prog; mkfifo pipe; echo text > text; gcc -c $SRC/names/stubs.c")
    main = dict(symbols(space / "prog"))["main"].start
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with space.start(space.sp_analyze, "symbolize", "prog", **pipes) as process:
        for word in (f"{main:x}", f"0X{main:X}"):
            print(word, file=process.stdin, flush=True)
            answer = json.loads(process.stdout.readline())
            assert (answer["address"], answer["frames"][-1]["function"]) == (hex(main), "main")
    assert process.returncode == 0
    assert '"prog+0xffffffffffffffff"' in space.analyze("symbolize", "prog", "f" * 16).stdout
    for word in ("main", "-1", "0x", "1" * 17):
        assert "is not an address" in space.analyze("symbolize", "prog", input=word, status=1).stderr
    for path, complaint in {
        "none": "No such",
        "pipe": "regular file",
        "text": "ELF",
        "stubs.o": "link it",
    }.items():
        assert complaint in space.analyze("symbolize", path, status=1).stderr
    assert "needs a BINARY" in space.analyze("symbolize", status=2).stderr


def test_a_missing_binary_gives_its_addresses(space):
    need("gcc")
    space.build(f"gcc -O2 {PARTS} -o prog")
    addresses = [row[0] for row in frames(survey(space))]
    (space / "prog").unlink()
    space.analyze("survey.data")
    assert sorted(space.open().column("SELECT function FROM functions")) == [
        f"prog+{a:#x}" for a in addresses
    ]
