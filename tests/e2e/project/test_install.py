"""cmake --install, the Debian packages, the man pages and bash completion."""

import gzip
import re
import shutil

import pytest
from harness import BUILD, ROOT, SP_ANALYZE, SP_REC, Workspace, need

pytestmark = pytest.mark.plain_build

VERSION = re.search(r"project\(spoolprof VERSION ([\d.]+)", (ROOT / "CMakeLists.txt").read_text())[1]
MARKED_PROGRAM = """
#include <spoolprof.h>
#include "agent/burn.h"
KEEP static void work(void) { burn(200); }
int main(void) { sp_region_begin("job"); work(); sp_region_end(); return 0; }
"""


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    """The file of each package, by name."""
    need("cpack", "dpkg-deb", "dpkg-shlibdeps", "file")
    space = Workspace(tmp_path_factory.mktemp("packages"))
    space.run("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", space.path, umask=0o077)
    return {path.name.split("_")[0]: path for path in space.path.glob("*.deb")}


def field(space, package, name):
    return space.run("dpkg-deb", "--field", package, name).stdout.strip()


def do_the_main_job(space, prefix):
    need("gcc")
    (space / "marked.c").write_text(MARKED_PROGRAM)
    space.build(f"gcc -O2 -g -I {prefix}/include -I $SRC marked.c -o marked")
    space.sp_rec, space.sp_analyze = prefix / "bin/sp-rec", prefix / "bin/sp-analyze"
    for program in (space.sp_rec, space.sp_analyze):
        assert space.run(program, "--version").stdout == f"{program.name} {VERSION}\n"
        assert VERSION.encode() in gzip.decompress(
            (prefix / f"share/man/man1/{program.name}.1.gz").read_bytes()
        )
        assert (prefix / "share/bash-completion/completions" / program.name).is_file()
    for backend in ("perf", "signal"):
        database = space.profile("--backend", backend, "--regions", "./marked")
        assert database.column("SELECT backend FROM runs") == [backend]
        assert database.column("SELECT name FROM regions") == ["job"]
        stacks = database.user_stacks()
        assert sum("main;work" in stack and end == "complete" for stack, end in stacks) > len(stacks) / 2
        assert database.value("SELECT sum(ms) FROM cpu_samples") > 50
    assert space.run(prefix / "bin/sp-fleet", "--version").stdout == f"sp-fleet {VERSION}\n"
    assert (prefix / "share/man/man1/sp-fleet.1.gz").is_file()
    assert '["work",' in space.analyze("export", "prof.sqlite", "--format", "html").stdout


def test_cmake_install(space):
    space.run("cmake", "--install", BUILD, "--prefix", space / "first")
    shutil.move(space / "first", space / "moved")
    do_the_main_job(space, space / "moved")
    assert (space / "moved/share/doc/spoolprof/examples/queries/trust.sql").is_file()


def test_cmake_names_what_is_too_old(space):
    (space / "linux").mkdir()
    (space / "linux/perf_event.h").write_text("struct perf_event_attr { int type; };\n")
    (space / "sqlite3.pc").write_text("Name: SQLite\nDescription: old\nVersion: 3.33.0\n")
    configure = ["cmake", "-S", ROOT, "-B", "build"]
    assert "Linux 5.12" in space.run(*configure, env={"CPATH": str(space.path)}, status=1).stderr
    result = space.run(*configure, env={"PKG_CONFIG_PATH": str(space.path)}, status=1)
    assert "3.33.0" in result.stdout + result.stderr


def test_packages_work_and_do_not_know_the_build_tree(space, packages):
    for package in packages.values():
        space.run("dpkg-deb", "--extract", package, "root")
    do_the_main_job(space, space / "root/usr")
    for program in (space / "root/usr/bin").iterdir():
        assert (
            bytes(BUILD) not in program.read_bytes() and bytes(ROOT / "formats") not in program.read_bytes()
        )


def test_the_recorder_is_a_small_package_of_its_own(space, packages):
    assert sorted(packages) == [
        "libspoolprof-dev",
        "libspoolprof-record1",
        "libspoolprof1",
        "spoolprof",
        "spoolprof-recorder",
    ]
    depends = {
        name: {word.split()[0] for word in field(space, package, "Depends").split(",")}
        for name, package in packages.items()
    }
    assert depends["spoolprof-recorder"] == {"libc6", "zlib1g"}
    assert depends["libspoolprof-record1"] == {"libc6", "spoolprof-recorder"}
    assert depends["libspoolprof-dev"] == {"libspoolprof1", "libspoolprof-record1"}
    development = space.run("dpkg-deb", "--contents", packages["libspoolprof-dev"]).stdout
    for name in ("spoolprof/record.h", "libspoolprof.so", "spoolprof-record.pc", "spoolprof-config.cmake"):
        assert f"/{name}" in development
    assert depends["spoolprof"] >= {"libc6", "libdw1", "libelf1", "libsqlite3-0", "libjansson4", "libzstd1"}
    listing = space.run("dpkg-deb", "--contents", packages["spoolprof-recorder"]).stdout
    entries = [line.split() for line in listing.splitlines()]
    assert {entry[-1]: entry[0] for entry in entries if entry[0] != "drwxr-xr-x"} == {
        "./usr/bin/sp-rec": "-rwxr-xr-x",
        "./usr/include/spoolprof.h": "-rw-r--r--",
        "./usr/share/bash-completion/completions/sp-rec": "-rw-r--r--",
        "./usr/share/man/man1/sp-rec.1.gz": "-rw-r--r--",
    }
    assert {entry[1] for entry in entries} == {"root/root"}


def help_options(space, *command):
    lines = re.findall(r"^ +((?:-\w, )?--[\w-]+)", space.run(*command, "--help").stdout, re.MULTILINE)
    return {option for line in lines for option in line.split(", ")}


def subcommands(space):
    return re.findall(r"^  ([a-z]+) [A-Z]", space.analyze("--help").stdout, re.MULTILINE)


def man_options(name):
    """The options that each section or subsection describes, by the first word of its heading."""
    text = (ROOT / "docs" / "man" / f"{name}.1").read_text().replace("\\-", "-")
    return {
        section.split()[0]: set(
            re.findall(r"\\fB(--?\w[\w-]*)", " ".join(re.findall(r"\.TP\n(.*)", section)))
        )
        for section in re.split(r"^\.S[HS] ", text, flags=re.MULTILINE)
    }


def test_man_pages_have_exactly_the_options_of_help(space):
    assert set().union(*man_options("sp-rec").values()) == help_options(space, SP_REC)
    sections = man_options("sp-analyze")
    assert sections["OPTIONS"] | sections["COMMON"] | sections["UNWINDING"] == help_options(space, SP_ANALYZE)
    assert [heading for heading in sections if heading.islower()] == subcommands(space)
    for subcommand in subcommands(space):
        described = sections[subcommand] | ({"-h", "--help"} if subcommand == "dump" else sections["COMMON"])
        if subcommand not in ("symbolize", "pack", "dump"):
            described |= sections["UNWINDING"]
        if subcommand not in ("query", "symbolize", "pack", "dump"):
            described |= sections["FILTERS"]
        assert described == help_options(space, SP_ANALYZE, subcommand) | {"-h", "--help"}, subcommand


@pytest.mark.parametrize("subcommand", ["ingest", "top", "sql", "folded"])
def test_sp_fleets_man_page_and_completion_have_the_options_of_help(space, subcommand):
    command = [BUILD / "bin/sp-fleet", subcommand]
    options = set(re.findall(r"(?<= )--?[a-z][a-z-]*", space.run(*command, "--help").stdout))
    sections = man_options("sp-fleet")
    assert sections[subcommand] | sections["COMMON"] == options
    assert complete(space, *command, "--") == {option for option in options if option.startswith("--")}


def test_man_pages_format_without_warnings(space):
    need("groff")
    assert space.run("groff", "-man", "-ww", "-z", *(ROOT / "docs" / "man").iterdir()).stderr == ""


def complete(space, program, *words):
    """What Tab offers at the end of the last word."""
    script = f"""source "$0"; COMP_WORDS=("$@"); COMP_CWORD={len(words)}
        _{program.name.replace("-", "_")} "$1"; printf '%s\\n' "${{COMPREPLY[@]}}" """
    result = space.run("bash", "-c", script, ROOT / "docs" / "completion.bash", program, *words)
    assert result.stderr == ""
    return set(result.stdout.splitlines()) - {""}


def test_completion_offers_every_option_and_subcommand(space):
    assert complete(space, SP_ANALYZE, "") == set(subcommands(space))
    for command in [(SP_REC,), (SP_ANALYZE,), *((SP_ANALYZE, name) for name in subcommands(space))]:
        long_options = {option for option in help_options(space, *command) if option.startswith("--")}
        assert complete(space, *command, "--") == long_options


def test_completion_of_arguments(space):
    (space / "my profile").touch()
    (space / "my folder").mkdir()
    for words, expected in [
        ((SP_REC, "-e", "cache"), {"cache-misses", "cache-references"}),
        ((SP_REC, "--backend", "=", "s"), {"signal"}),
        ((SP_REC, "-F", ""), set()),
        ((SP_REC, "--label", "a", "=", "b", "-o", "x", "--scr"), {"--scrub"}),
        ((SP_REC, "-F", "99", "dirnam"), {"dirname"}),
        ((SP_REC, "-q", "ls", "--scr"), set()),
        ((SP_REC, "--", "ls", "my p"), {"my profile"}),
        ((SP_ANALYZE, "top", "my"), {"my profile", "my folder"}),
        ((SP_ANALYZE, "raw.bin", "--sysroot", "my"), {"my folder"}),
        ((SP_ANALYZE, "export", "--format", "js"), {"json", "jsonl"}),
        ((SP_ANALYZE, "diff", "--format", "="), {"table", "csv", "json", "markdown", "html"}),
    ]:
        assert complete(space, *words) == expected, words


@pytest.mark.parametrize(
    "subcommand, option",
    [("top", "--by"), ("top", "--sort"), ("top", "--format"), ("top", "--heap-view"), ("diff", "--per")],
)
def test_completed_values_are_those_of_help(space, subcommand, option):
    text = space.analyze(subcommand, "--help").stdout
    description = re.search(rf"{option} \w+ (.*?)\n(?= +-|\n)", text, re.DOTALL)[1]
    values = set(re.findall(r"\w+", re.sub(r"\(.*?\)|, for .*", "", description))) - {"or"}
    assert complete(space, SP_ANALYZE, subcommand, option, "") == values
