"""The same sparse matrix is factorised at every time step.

Cause: scalar-code other-work
Cure: factorise once
Finding: repeated-work
"""

import sys
import time

import numpy as np
import scipy.sparse
import scipy.sparse.linalg
from threadpoolctl import threadpool_limits

FIXED = sys.argv[1:] == ["fixed"]
rng = np.random.default_rng(0)
threadpool_limits(1)
side = 64
offsets = [-side, -1, 0, 1, side]
system = scipy.sparse.diags_array(
    [-1.0, -1.0, 5.0, -1.0, -1.0], offsets=offsets, shape=(side**2, side**2), format="csc"
)
heat = rng.random(side**2)

start = time.perf_counter()
if FIXED:
    solve = scipy.sparse.linalg.factorized(system)
    for _ in range(48):
        heat = solve(heat)
else:
    for _ in range(48):
        heat = scipy.sparse.linalg.spsolve(system, heat)  # hot
print(f"{time.perf_counter() - start:.4f}")
