"""np.linalg.norm is called on each vector of two numbers.

Cause: call-overhead
Cure: take all the norms in one call
Source: https://github.com/numpy/numpy/issues/8532
"""

import sys
import time

import numpy as np

FIXED = sys.argv[1:] == ["fixed"]
rng = np.random.default_rng(0)
velocities = rng.random((20_000, 2))

start = time.perf_counter()
if FIXED:
    for _ in range(17):
        speeds = np.linalg.norm(velocities, axis=1)
else:
    for _ in range(17):
        speeds = [np.linalg.norm(velocity) for velocity in velocities]  # hot
print(f"{time.perf_counter() - start:.4f}")
