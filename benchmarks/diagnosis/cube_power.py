"""np.power calls the general pow for a cube.

Cause: math-function
Cure: multiply, which rounds differently
Finding: slow-path
"""

import sys
import time

import numpy as np

FIXED = sys.argv[1:] == ["fixed"]
rng = np.random.default_rng(0)
v = rng.standard_normal(12_000)

start = time.perf_counter()
if FIXED:
    for _ in range(3100):
        cubes = v * v * v
else:
    for _ in range(3100):
        cubes = np.power(v, 3.0)  # hot
print(f"{time.perf_counter() - start:.4f}")
