"""NumPy and SciPy each have a BLAS, whose idle threads spin while the other's need the cores.

Cause: synchronisation
Cure: give the BLAS libraries one thread
Source: https://github.com/scipy/scipy/issues/15050
"""

import sys
import time

import numpy as np
import scipy.linalg
from threadpoolctl import threadpool_limits

FIXED = sys.argv[1:] == ["fixed"]
rng = np.random.default_rng(0)
threadpool_limits(1 if FIXED else 2)
samples = rng.random((300, 220))

start = time.perf_counter()
for _ in range(24):
    factor = scipy.linalg.cholesky(samples.T @ samples)  # hot
print(f"{time.perf_counter() - start:.4f}")
