"""One fused pass over three arrays of 96 MB. Each pass needs the end of the one before.

Cause: bandwidth
Cure: none
"""

import time

import numba
import numpy as np


@numba.njit("void(float32[::1], float32[::1], float32[::1])")
def advance(x, v, a):
    for i in range(x.size):
        x[i] += v[i] * a[i]  # hot


x, v, a = np.ones((3, 24_000_000), np.float32)

start = time.perf_counter()
for _ in range(47):
    advance(x, v, a)
    a[0] = -x[-1]
print(f"{time.perf_counter() - start:.4f}")
