"""A filter keeps a random half of the values.

Cause: branches
Cure: always store, and advance the cursor by the comparison
"""

import sys
import time

import numba
import numpy as np

FIXED = sys.argv[1:] == ["fixed"]
rng = np.random.default_rng(0)


@numba.njit
def positive(values, out):
    count = 0
    for value in values:
        if value > 0:  # hot
            out[count] = value
            count += 1
    return count


@numba.njit
def positive_fixed(values, out):
    count = 0
    for value in values:
        out[count] = value
        count += value > 0
    return count


values, out = rng.standard_normal(300_000), np.empty(300_000)
kernel = positive_fixed if FIXED else positive
kernel(values, out)

start = time.perf_counter()
for _ in range(350):
    kernel(values, out)
print(f"{time.perf_counter() - start:.4f}")
