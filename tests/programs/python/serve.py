"""Works between calls of epoll_wait, which the kernel does not restart, until its input ends. It goes
through ctypes because Python itself would hide an EINTR. Another thread waits all the while."""

import ctypes
import errno
import sys
import threading

libc = ctypes.CDLL(None, use_errno=True)


def work():
    for _ in range(30000):
        pass


def await_end():
    sys.stdin.read()


def serve():
    waiter = threading.Thread(target=await_end)
    waiter.start()
    epoll, event = libc.epoll_create1(0), ctypes.create_string_buffer(16)
    interruptions = 0
    print("ready", flush=True)
    while waiter.is_alive():
        work()
        if libc.epoll_wait(epoll, event, 1, 1) < 0 and ctypes.get_errno() == errno.EINTR:
            interruptions += 1
    print(interruptions)


serve()
