"""A triangular product in place, through SciPy's BLAS.

Cause: arithmetic
Cure: none
"""

import time

import numpy as np
import scipy.linalg.blas
from threadpoolctl import threadpool_limits

rng = np.random.default_rng(0)
threadpool_limits(1)
factor = np.asfortranarray(np.eye(1500) + rng.random((1500, 1500)) / 1500, np.float32)
draws = rng.random((1500, 1500), dtype=np.float32).T

start = time.perf_counter()
for _ in range(15):
    draws = scipy.linalg.blas.strmm(1.0, factor, draws, overwrite_b=True)  # hot
print(f"{time.perf_counter() - start:.4f}")
