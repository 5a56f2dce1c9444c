"""np.linalg.solve computes in float64 though its input is float32.

Cause: arithmetic
Cure: use SciPy's LU, which computes in float32 and is less accurate
Finding: slow-path
"""

import sys
import time

import numpy as np
import scipy.linalg
from threadpoolctl import threadpool_limits

FIXED = sys.argv[1:] == ["fixed"]
rng = np.random.default_rng(0)
threadpool_limits(1)
system = rng.random((1200, 1200), dtype=np.float32)
load = rng.random(1200, dtype=np.float32)

start = time.perf_counter()
if FIXED:
    for _ in range(8):
        system[0, 0] += 1
        answer = scipy.linalg.lu_solve(scipy.linalg.lu_factor(system, check_finite=False), load)
else:
    for _ in range(8):
        system[0, 0] += 1
        answer = np.linalg.solve(system, load)  # hot
print(f"{time.perf_counter() - start:.4f}")
