"""BLAS has no integer product, so NumPy runs a plain loop.

Cause: scalar-code
Cure: multiply as float64, which is exact for these values
Finding: no-blas
Source: https://github.com/numpy/numpy/issues/14556
"""

import sys
import time

import numpy as np
from threadpoolctl import threadpool_limits

FIXED = sys.argv[1:] == ["fixed"]
rng = np.random.default_rng(0)
threadpool_limits(1)
links = rng.integers(0, 2, (120, 120))

start = time.perf_counter()
if FIXED:
    for _ in range(330):
        paths = (links.astype(float) @ links.astype(float)).astype(int)
else:
    for _ in range(330):
        paths = links @ links  # hot
print(f"{time.perf_counter() - start:.4f}")
