"""Prints the line tables of some library code, each with the lines that Python itself reads from it."""

import argparse
import asyncio.base_events


def codes_in(code):
    yield code
    for constant in code.co_consts:
        if hasattr(constant, "co_code"):
            yield from codes_in(constant)


for module in argparse, asyncio.base_events:
    with open(module.__file__) as source:
        for code in codes_in(compile(source.read(), "", "exec")):
            lines = (line or 0 for line, *_ in code.co_positions())
            print(
                code.co_firstlineno,
                len(code.co_linetable),
                *code.co_linetable,
                len(code.co_code) // 2,
                *lines,
            )
