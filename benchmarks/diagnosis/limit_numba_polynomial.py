"""A polynomial of degree 12 at many points in the cache, with vector multiply-adds.

Cause: arithmetic
Cure: none
"""

import time

import numba
import numpy as np

rng = np.random.default_rng(0)


@numba.njit(fastmath=True)
def series(x, out, c):
    for _ in range(1000):
        for i in range(x.size):
            y = c[0]
            for k in range(1, 13):
                y = y * x[i] + c[k]  # hot
            out[i] += y


x, out = rng.random((2, 2048), dtype=np.float32)
coefficients = tuple(rng.random(13, dtype=np.float32))
series(x, out, coefficients)

start = time.perf_counter()
for _ in range(750):
    series(x, out, coefficients)
print(f"{time.perf_counter() - start:.4f}")
