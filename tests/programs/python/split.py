"""Two splits of 3 to 1. In the second, the smaller side makes a system call about every 10 µs."""

import time

from spin import spin


def three():
    spin(0.15)


def one():
    spin(0.05)


def quiet_three():
    spin(0.15)


def calling_one():
    end = time.thread_time() + 0.05
    while time.thread_time() < end:  # the system call
        for _ in range(500):
            pass


for _ in range(6):
    three()
    one()
    quiet_three()
    calling_one()
