"""A new Numba function is compiled for every parameter value.

Cause: start-up
Cure: compile one function, and pass the rate to it
"""

import sys
import time

import numba
import numpy as np

FIXED = sys.argv[1:] == ["fixed"]


def decay(x, rate):
    for _ in range(100):
        x -= rate * x
    return x


def specialised(rate):
    @numba.njit
    def kernel(x):
        for _ in range(100):
            x -= rate * x
        return x

    return kernel


numba.njit(lambda: 0)()

start = time.perf_counter()
if FIXED:
    kernel = numba.njit(decay)
    for rate in np.linspace(0.01, 0.1, 9):
        left = kernel(1.0, rate)
else:
    for rate in np.linspace(0.01, 0.1, 9):
        left = specialised(rate)(1.0)  # hot
print(f"{time.perf_counter() - start:.4f}")
