"""The same dense matrix is factorised at every time step.

Cause: arithmetic
Cure: factorise once
Finding: repeated-work
"""

import sys
import time

import numpy as np
import scipy.linalg
from threadpoolctl import threadpool_limits

FIXED = sys.argv[1:] == ["fixed"]
rng = np.random.default_rng(0)
threadpool_limits(1)
system = rng.random((800, 800)) / 800 + np.eye(800)
state = np.ones(800)

start = time.perf_counter()
if FIXED:
    factors = scipy.linalg.lu_factor(system)
    for _ in range(43):
        state = scipy.linalg.lu_solve(factors, state)
else:
    for _ in range(43):
        state = np.linalg.solve(system, state)  # hot
print(f"{time.perf_counter() - start:.4f}")
