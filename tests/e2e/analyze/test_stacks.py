"""Builds, records and analyzes the programs of stack_cases.toml, whose right stacks are known."""

import re
import shlex
import tomllib
from collections import Counter
from pathlib import Path

import pytest
from harness import PROGRAMS, need

CASES = tomllib.loads(Path(__file__).with_name("stack_cases.toml").read_text())
SOURCES = PROGRAMS / "stacks"
SLOW_TO_BUILD = {
    "c-called-from-go",
    "go",
    "go-past-the-copy",
    "go-stripped",
    "go-system-stack",
    "goroutines",
    "rust-v0",
}


def check_stacks(database, expected):
    stacks = database.user_stacks()
    guessed = database.column("SELECT guessed FROM samples WHERE event = 'cpu' AND unwind <> 'unsampled'")
    matches = {stack for stack in {stack for stack, _ in stacks} if re.search(expected["stack"], stack)}
    matching = [
        {"leaf": stack.rpartition(";")[2], "unwind": unwind, "guessed": guess}
        for (stack, unwind), guess in zip(stacks, guessed, strict=True)
        if stack in matches
    ]
    commonest = Counter((stack[-200:], unwind) for stack, unwind in stacks).most_common(3)
    assert len(matching) >= expected.get("share", 0.85) * len(stacks), commonest
    for column in {"unwind", "guessed"} & expected.keys():
        assert sum(row[column] == expected[column] for row in matching) >= 0.98 * len(matching), commonest
    if expected.get("one_leaf"):
        assert len({row["leaf"] for row in matching}) == 1


def check_lines(database, source):
    for number, text in enumerate(source.read_text().splitlines(), 1):
        if mark := re.search(r"line of (\w+)", text):
            assert database.rows(
                "SELECT DISTINCT file, line FROM stack_frames WHERE function = ? AND stack_id IN"
                " (SELECT stack_id FROM samples WHERE function = 'leaf')",
                mark[1],
            ) == [(str(source), number)]


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.plain_build] * (name in SLOW_TO_BUILD)) for name in CASES]
)
def test_stack_case(space, name):
    case = CASES[name]
    need(*case.get("needs", []))
    space.build(f"SRC=$SRC/stacks\n{case.get('build', '')}")
    space.record(*shlex.split(case.get("run", "./prog").replace("$SRC", shlex.quote(str(SOURCES)))))
    space.build(f"SRC=$SRC/stacks\n{case.get('before_analysis', '')}")
    space.analyze("raw.bin")
    database = space.open()

    assert database.value("SELECT count(*) FROM samples") >= 30
    for expected in case["expect"]:
        check_stacks(database, expected)
    if "never" in case:
        assert not [stack for stack, _ in database.user_stacks() if re.search(case["never"], stack)]
    if "lines" in case:
        check_lines(database, SOURCES / case["lines"])
    if "diagnostic" in case:
        assert tuple(case["diagnostic"]) in database.rows("SELECT kind, subject FROM diagnostics")
