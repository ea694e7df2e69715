"""Two waits whose native stacks are the same, a lock, a child's wait, and an allocation."""

import os
import threading
import time


def long_nap():
    time.sleep(0.09)  # mark: long


def short_nap():
    time.sleep(0.03)


def take(lock):
    lock.acquire()


def allocate():
    return bytearray(50 << 20)  # mark: allocation


def child_nap():
    time.sleep(0.2)


if os.fork() == 0:
    child_nap()
    os._exit(0)
held = threading.Lock()
held.acquire()
threading.Thread(target=take, args=(held,)).start()
for _ in range(5):
    long_nap()
    short_nap()
held.release()
allocate()
os.wait()
