import os


def leaf():
    total = 0
    for i in range(2_000_000):
        total += i
    return total


def outer():
    return leaf()


outer()
print(os.getpid())
