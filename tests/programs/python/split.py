"""Two splits of 3 to 1. In the second, the smaller side makes a system call about every 10 µs.

It seldom reads its CPU clock: each reading lets a busy scheduler end its turn between two ticks."""

import os
import time

deadline = time.thread_time()


def spin(seconds, calls_kernel=False):
    global deadline
    deadline += seconds
    while time.thread_time() < deadline:
        for _ in range(800):
            if calls_kernel:
                os.getppid()
            for _ in range(700):
                pass


def three():
    spin(0.15)


def one():
    spin(0.05)


def quiet_three():
    spin(0.15)


def calling_one():
    spin(0.05, calls_kernel=True)


for _ in range(6):
    three()
    one()
    quiet_three()
    calling_one()
