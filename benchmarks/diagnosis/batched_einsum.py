"""einsum multiplies a stack of matrices without BLAS.

Cause: scalar-code
Cure: use matmul
Finding: no-blas
Source: https://github.com/numpy/numpy/issues/19647
"""

import sys
import time

import numpy as np
from threadpoolctl import threadpool_limits

FIXED = sys.argv[1:] == ["fixed"]
rng = np.random.default_rng(0)
threadpool_limits(1)
left, right = rng.random((2, 20, 64, 64))

start = time.perf_counter()
if FIXED:
    for _ in range(250):
        product = left @ right
else:
    for _ in range(250):
        product = np.einsum("bij,bjk->bik", left, right)  # hot
print(f"{time.perf_counter() - start:.4f}")
