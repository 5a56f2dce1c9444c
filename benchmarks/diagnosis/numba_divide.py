"""Every element is divided by the same number.

Cause: division
Cure: multiply by the reciprocal, which rounds differently
"""

import sys
import time

import numba
import numpy as np

FIXED = sys.argv[1:] == ["fixed"]
rng = np.random.default_rng(0)


@numba.njit(error_model="numpy")
def scale(out, x, widths):
    for width in widths:
        for i in range(x.size):
            out[i] += x[i] / width  # hot


@numba.njit(error_model="numpy")
def scale_fixed(out, x, widths):
    for width in widths:
        factor = 1 / width
        for i in range(x.size):
            out[i] += x[i] * factor


out, x, widths = np.zeros(1500), rng.random(1500), rng.uniform(1, 2, 2000)
kernel = scale_fixed if FIXED else scale
kernel(out, x, widths)

start = time.perf_counter()
for _ in range(520):
    kernel(out, x, widths)
print(f"{time.perf_counter() - start:.4f}")
