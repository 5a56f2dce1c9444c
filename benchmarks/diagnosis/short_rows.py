"""A sum over rows of three enters NumPy's inner loop once for each row.

Cause: call-overhead
Cure: add the three columns
Source: https://github.com/numpy/numpy/issues/22870
"""

import sys
import time

import numpy as np

FIXED = sys.argv[1:] == ["fixed"]
rng = np.random.default_rng(0)
pixels = rng.random((100_000, 3))

start = time.perf_counter()
if FIXED:
    for _ in range(280):
        brightness = pixels[:, 0] + pixels[:, 1] + pixels[:, 2]
else:
    for _ in range(280):
        brightness = pixels.sum(axis=1)  # hot
print(f"{time.perf_counter() - start:.4f}")
