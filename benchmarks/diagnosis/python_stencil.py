"""A heat equation, one grid point at a time.

Cause: interpreter
Cure: update whole slices at once
"""

import sys
import time

import numpy as np

FIXED = sys.argv[1:] == ["fixed"]
rng = np.random.default_rng(0)
u = rng.random((400, 400))
v = u.copy()

start = time.perf_counter()
if FIXED:
    for _ in range(2):
        v[1:-1, 1:-1] = 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])
        u, v = v, u
else:
    for _ in range(2):
        for i in range(1, 399):
            for j in range(1, 399):
                v[i, j] = 0.25 * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1])  # hot
        u, v = v, u
print(f"{time.perf_counter() - start:.4f}")
