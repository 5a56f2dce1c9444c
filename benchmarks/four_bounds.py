"""One line for each bound, which its comment names."""

import numba
import numpy as np


@numba.njit("f8(f8, i8)")
def chain(x, steps):
    for _ in range(steps):
        x = x * 0.999 + 0.5
    return x


def main():
    m = np.ones((1200, 1200))
    for _ in range(20):
        m @ m  # compute
    a, b, c = np.ones((3, 40_000_000))
    for _ in range(20):
        np.add(a, b, out=c)  # memory
    x = 1.0
    for _ in range(10_000_000):
        x = (x * 0.999 + 0.5) * 0.999 + 0.25  # interpreter
    chain(1.0, 400_000_000)  # latency
    np.add(a[:9], b[:9])  # None
    del a, b, c


main()
