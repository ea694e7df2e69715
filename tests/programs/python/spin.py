"""Uses a given amount of the thread's CPU time, and more if a busy machine keeps the ticks from it."""

import time

TICKED = -4  # the kernel's CPUCLOCK_PROF, which only the ticks that meet the calling thread advance


def spin(seconds):
    end = time.thread_time() + seconds
    ticked_end = time.clock_gettime(TICKED) + seconds * 0.75
    while time.thread_time() < end or time.clock_gettime(TICKED) < ticked_end:
        for _ in range(20000):
            pass
