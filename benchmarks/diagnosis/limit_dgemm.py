"""A large float64 matrix product.

Cause: arithmetic
Cure: none
"""

import time

import numpy as np
from threadpoolctl import threadpool_limits

rng = np.random.default_rng(0)
threadpool_limits(1)
a, b, out = rng.random((3, 1000, 1000))

start = time.perf_counter()
for _ in range(13):
    a[0, 0] += 1
    np.matmul(a, b, out=out)  # hot
print(f"{time.perf_counter() - start:.4f}")
