"""Numba fuses the expression, so it takes each sine again for every row.

Cause: math-function
Cure: take the sines and cosines before broadcasting
Source: https://github.com/numba/numba/issues/6387
"""

import sys
import time

import numba
import numpy as np

FIXED = sys.argv[1:] == ["fixed"]
rng = np.random.default_rng(0)


@numba.njit
def pattern(x, y):
    return np.sin(x) + np.cos(y)  # hot


@numba.njit
def pattern_fixed(x, y):
    across = np.sin(x)
    down = np.cos(y)
    return across + down


x, y = rng.uniform(0, 6, (1, 600)), rng.uniform(0, 6, (150, 1))
kernel = pattern_fixed if FIXED else pattern
kernel(x, y)

start = time.perf_counter()
for _ in range(450):
    image = kernel(x, y)
print(f"{time.perf_counter() - start:.4f}")
