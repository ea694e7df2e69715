"""Alternates between two deep chains of calls, whose frames differ in size and take the same slots.
Every fifth call goes through C, and every seventh through a generator."""

import sys
import time

DEPTH = 40


def make_chain(letter, spare_locals):
    namespace = {}
    for level in range(DEPTH):
        call = f"{letter}{level + 1}(x)"
        if level % 5 == 4:
            call = f"next(map({letter}{level + 1}, (x,)))"
        body = "".join(f"    v{i} = x\n" for i in range(spare_locals * (level % 3)))
        if level % 7 == 6:
            source = (
                f"def {letter}{level}(x):\n    for y in {letter}{level}g(x):\n        x = y\n    return x\n"
            )
            source += f"def {letter}{level}g(x):\n    yield {call}\n"
        else:
            source = f"def {letter}{level}(x):\n{body}    return {call}\n"
        exec(source, namespace)
    exec(f"def {letter}{DEPTH}(x):\n    return x\n", namespace)
    return namespace[f"{letter}0"]


def main(seconds):
    a, b = make_chain("a", 0), make_chain("b", 2)
    print("ready", flush=True)
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        for i in range(200):
            a(i)
            b(i)


main(float(sys.argv[1]))
