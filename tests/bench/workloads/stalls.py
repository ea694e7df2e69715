"""Reads the clock for a second, below DEPTH distinct functions, and prints the percentage of that time
in which it was held up. Unlike a run time, this does not vary with the machine's speed."""

import sys
from time import perf_counter_ns


def watch():
    start = last = perf_counter_ns()
    stalled = 0
    while last - start < 10**9:
        now = perf_counter_ns()
        if now - last > 2000:
            stalled += now - last
        last = now
    return 100 * stalled / (last - start)


namespace = {"level0": watch}
depth = int(sys.argv[1])
for level in range(1, depth):
    exec(f"def level{level}():\n    return level{level - 1}()\n", namespace)
print("measured", namespace[f"level{depth - 1}"]())
