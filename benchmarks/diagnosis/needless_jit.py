"""Numba compiles a function that runs once on a small array.

Cause: start-up
Cure: leave the function to NumPy
"""

import sys
import time

import numba
import numpy as np

FIXED = sys.argv[1:] == ["fixed"]
rng = np.random.default_rng(0)


def spread(x):
    return x.max() - x.min()


values = rng.random(1000)
if not FIXED:
    spread = numba.njit(spread)

start = time.perf_counter()
result = spread(values)  # hot
print(f"{time.perf_counter() - start:.4f}")
