"""A Numba function returns a new 40 MB array from each call.

Cause: page-faults
Cure: write into an array that is kept
"""

import sys
import time

import numba
import numpy as np

FIXED = sys.argv[1:] == ["fixed"]


@numba.njit
def shifted(x):
    return x + 1.0  # hot


@numba.njit
def shift_into(x, out):
    for i in range(x.size):
        out[i] = x[i] + 1.0


x = np.ones(5_000_000)
if FIXED:
    shift_into(x[:2], np.empty(2))
else:
    shifted(x[:2])

start = time.perf_counter()
if FIXED:
    out = np.empty_like(x)
    for _ in range(14):
        shift_into(x, out)
else:
    for _ in range(14):
        out = shifted(x)
print(f"{time.perf_counter() - start:.4f}")
