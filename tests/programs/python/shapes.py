"""Each way for Python code to be reached, for a tenth of a second. Tests find lines by their marks."""

import asyncio
import ctypes
import os
import subprocess
import sys
import threading

import numpy
from spin import spin

TIME = 0.1


def inner_generator():
    yield spin(TIME)  # mark: generator


def outer_generator():
    yield from inner_generator()


def consume():
    return list(outer_generator())


async def inner_coroutine():
    await asyncio.sleep(0)
    spin(TIME)


async def outer_coroutine():
    await inner_coroutine()


def compare(_left, _right):
    spin(TIME)
    return 0


def sort_in_c():
    comparison = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)(compare)
    ctypes.CDLL(None).qsort((ctypes.c_int * 2)(), 2, 4, comparison)


class Größe:
    def __init__(self):
        self.测量()

    def 测量(self):
        spin(TIME)


def in_thread():
    spin(TIME)


def in_fork():
    spin(TIME)


def sort_with_numpy(values):
    for _ in range(2):
        values.copy().sort(kind="stable")  # mark: numpy


def generate():
    """Each function is freed before the next is made, which then gets its address."""
    for number in range(10, 30):
        namespace = {"spin": spin}
        exec(f"def made{number}():\n    spin(0.012)\n", namespace)
        namespace[f"made{number}"]()
        namespace.clear()


def recurse(depth):
    return recurse(depth - 1) if depth else spin(TIME)


def recurse_through_c(depth):
    return sorted([depth - 1], key=recurse_through_c) if depth else spin(TIME)


consume()
asyncio.run(outer_coroutine())
sort_in_c()
Größe()
numbers = numpy.random.default_rng(1).random(600000)
sort_with_numpy(numbers)
generate()
recurse(800)
recurse_through_c(100)
if os.fork() == 0:
    in_fork()
    os._exit(0)
os.wait()
threading.Thread(target=in_thread).start()
subprocess.run([sys.executable, "-c", f"import spin; (lambda: spin.spin({TIME}))()"], check=True)
