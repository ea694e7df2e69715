"""Runs the commands of docs/tutorial.md, and checks what it says that they show."""

import re

from harness import BUILD, ROOT, need, need_perf_events
from reporting import json_of


def test_the_tutorial_finds_and_fixes_the_slowdown(space):
    need("cc")
    need_perf_events()
    (space / "examples").symlink_to(ROOT / "examples")
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.DOTALL)
    path = f"{BUILD / 'bin'}:{space.environment['PATH']}"
    printed = space.run("sh", "-ec", "echo ====\n".join(blocks), env={"PATH": path}).stdout
    summary, tree, annotated, diff, assembly = printed.split("====\n")

    assert "strcmp" in summary.splitlines()[4]
    assert re.search(r"main .*find_entry .*strcmp", tree, re.DOTALL)
    total_of_line = {
        text: float(total) for total, text in re.findall(r"([\d.]+)% +\S+ ms +\d+ (.*)", annotated)
    }
    assert "strcmp(" in max(total_of_line, key=total_of_line.get)
    assert summary.splitlines()[0] == diff.splitlines()[0], "the fix must not change the answer"
    hottest = re.search(r"Hottest: (0x\w+)", assembly)[1]
    assert re.search(rf" ms +{hottest} +>? \w+", assembly)
    assert re.search(
        r"long_words\.c:35 .*\n(?:[^;]*\n)*.* ms +0x\w+ +(call|bl) +0x\w+ <strcmp@plt>", assembly
    )

    result = json_of(space, "diff", "scratch/before.sqlite", "scratch/after.bin")
    biggest = result["functions"][0]
    assert biggest["function"] == "strcmp" and biggest["significant"] and biggest["percent"] < -50
