"""Every way of linking and unlinking a frame, for single_step.c. A line names what it calls."""

import ctypes
import os
import signal
import struct
import sys


def leaf(x):
    return x


def wide(x, a=1, b=2, c=3, d=4):
    return other_leaf(x) + a + b + c + d


def other_leaf(x):
    return x


def narrow(x):
    return leaf(x)


def produce():
    try:
        yield narrow(1)
    except KeyError:
        yield wide(2)


def delegate():
    yield from produce()


def fail(x):
    raise KeyError


class Thing:
    def __init__(self):
        leaf(1)

    @property
    def size(self):
        return other_leaf(1)


def once():
    narrow(1)
    wide(1, b=5)
    next(map(narrow, (1,)))
    next(map(wide, (1,)))
    narrow(*(1,))
    for _ in delegate():
        wide(1)
    generator = delegate()
    next(generator)  # delegate
    generator.throw(KeyError)  # delegate
    next(generator, None)  # delegate
    try:
        fail(1)
    except KeyError:
        narrow(Thing().size)


def main(warm_up):
    api = ctypes.pythonapi
    api.PyThreadState_Get.restype = ctypes.c_void_p
    names = "Py_Version", "_PyRuntime", "PyCode_Type"
    addresses = [ctypes.addressof(ctypes.c_char.in_dll(api, name)) for name in names]
    os.write(1, struct.pack("4Q", *addresses, api.PyThreadState_Get()))
    for _ in range(warm_up):
        once()
    pid, number = os.getpid(), int(signal.SIGUSR1)
    os.kill(pid, number)
    once()
    os.kill(pid, number)


main(int(sys.argv[1]))
