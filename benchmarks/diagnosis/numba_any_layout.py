"""A signature that allows any stride keeps Numba from using vector loads.

Cause: scalar-code
Cure: declare the arrays contiguous
"""

import sys
import time

import numba
import numpy as np

FIXED = sys.argv[1:] == ["fixed"]
rng = np.random.default_rng(0)
array = "float32[::1]" if FIXED else "float32[:]"


@numba.njit(f"void({array}, {array}, {array})")
def blend(out, a, b):
    for _ in range(1000):
        for i in range(out.size):
            out[i] += a[i] * b[i]  # hot


out, a, b = rng.random((3, 2000), dtype=np.float32)

start = time.perf_counter()
for _ in range(590):
    blend(out, a, b)
print(f"{time.perf_counter() - start:.4f}")
