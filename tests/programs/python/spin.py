"""Uses a given amount of the thread's CPU time."""

import time


def spin(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        for _ in range(20000):
            pass
