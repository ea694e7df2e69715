"""Uses nearly all of its CPU time in `work`, and most of its wall time in `nap`."""

import time


def work():
    for _ in range(30000):
        pass


def nap():
    time.sleep(0.001)


print("ready", flush=True)
while True:
    work()
    nap()
