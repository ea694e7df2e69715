"""The rules of docs/architecture.md that can be checked."""

import re
from collections import defaultdict

import pytest
from harness import ROOT

pytestmark = pytest.mark.plain_build

# Within a list, a folder may include those before it. A nested folder has a place of its own.
FORMATS = [
    "base",
    "spool",
    "kallsyms",
    "jit",
    "perf_event",
    "perf_data",
    "text_profile",
    "channel",
    "profile",
    "export",
    "export/json",
    "export/html",
]
ANALYZE = [
    "elf",
    "dwarf",
    "disassemble",
    "module",
    "source",
    "source/perf_data",
    "process",
    "unwind",
    "symbolize",
    "goroutine",
    "values",
    "store",
    "ingest",
    "pack",
    "query",
    "listing",
    "report",
    "diff",
    "budget",
    "live",
    "include/spoolprof",
    "library",
    "cli",
]
RECORDER = [
    "include",
    "include/spoolprof",
    "agent",
    "library",
    "target",
    "capture",
    "backend",
    "backend/perf",
    "backend/preload",
    "backend/callgrind",
    "output",
    "session",
    "cli",
]
ORDERS = {"formats": FORMATS, "analyze": ANALYZE, "recorder": RECORDER, "schema": [""]}
MAY_USE = {"formats": [], "schema": ["formats"], "recorder": ["formats"], "analyze": ["formats", "schema"]}
LIBRARY_USERS = {
    "sqlite3.h": ("analyze/store/", "analyze/query/"),
    "jansson.h": ("formats/export/", "analyze/report/", "analyze/budget/", "analyze/cli/"),
    "zstd.h": ("formats/perf_data/", "analyze/elf/"),
    "elfutils/": ("analyze/",),
}


def includes():
    for top in ORDERS:
        for path in (ROOT / top).rglob("*.[ch]"):
            for quote, header in re.findall(r'^#include (["<])(.*)[">]', path.read_text(), re.M):
                yield str(path.relative_to(ROOT)), header, quote == '"'


def place(path):
    top, *folders, _ = path.split("/")
    return top, ORDERS[top].index("/".join(folders))


def test_includes_point_one_way():
    pairs = [(source, header) for source, header, ours in includes() if ours]
    backwards = []
    for source, header in pairs:
        (top, rank), (header_top, header_rank) = place(source), place(header)
        if not (header_rank <= rank if top == header_top else header_top in MAY_USE[top]):
            backwards.append((source, header))
    assert len(pairs) > 100 and not backwards


def test_each_library_stays_in_its_layers():
    assert not [
        (source, header)
        for source, header, _ in includes()
        for library, users in LIBRARY_USERS.items()
        if header.startswith(library) and not source.startswith(users)
    ]


@pytest.mark.parametrize(
    "definition",
    [r"^(?:struct|union|enum) (\w+) \{", r"^(?!static (?!inline))\w[^=;(\n]*?\b(sp_\w+)\([^;{]*\)\n\{"],
    ids=["tags", "functions"],
)
def test_a_name_has_one_definition(definition):
    files = defaultdict(set)
    for top in ORDERS:
        for path in (ROOT / top).rglob("*.[ch]"):
            for name in re.findall(definition, path.read_text(), re.M):
                files[name].add(str(path.relative_to(ROOT)))
    assert len(files) > 200
    assert not {name: paths for name, paths in files.items() if len(paths) > 1}


def test_the_build_includes_nothing_from_the_docs():
    assert not [path for pattern in ("*.cmake", "CMakeLists.txt") for path in (ROOT / "docs").rglob(pattern)]


def test_links_in_the_docs_lead_somewhere():
    pages = [
        ROOT / "README.md",
        *(p for top in ("docs", "examples", "formats") for p in (ROOT / top).rglob("*.md")),
    ]
    links = [(page, link) for page in pages for link in re.findall(r"\]\(([\w./-]+)[#)]", page.read_text())]
    assert links and not [(page, link) for page, link in links if not (page.parent / link).exists()]
    readme = (ROOT / "README.md").read_text()
    assert not [page.name for page in (ROOT / "docs").glob("*.md") if f"docs/{page.name}" not in readme]
