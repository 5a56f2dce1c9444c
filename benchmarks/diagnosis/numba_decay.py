"""An envelope decays into subnormal numbers, where rounding keeps it.

Cause: denormals
Cure: set the level to zero once it is negligible
"""

import sys
import time

import numba
import numpy as np

FIXED = sys.argv[1:] == ["fixed"]


@numba.njit
def release(out, level, floor):
    for first in range(0, out.size, 1000):
        if level < floor:
            level = 0.0
        for i in range(first, first + 1000):
            level *= 0.9  # hot
            out[i] = level


out = np.empty(500_000)
floor = 1e-200 if FIXED else 0.0
release(out, 1.0, floor)

start = time.perf_counter()
for _ in range(700):
    release(out, 1.0, floor)
print(f"{time.perf_counter() - start:.4f}")
