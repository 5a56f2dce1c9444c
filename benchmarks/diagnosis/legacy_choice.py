"""np.random.choice shuffles the whole population to draw 32 of it.

Cause: other-work
Cure: use Generator.choice, which draws other numbers
Finding: slow-path
Source: https://github.com/numpy/numpy/issues/16268
"""

import sys
import time

import numpy as np

FIXED = sys.argv[1:] == ["fixed"]
rng = np.random.default_rng(0)
np.random.seed(0)

start = time.perf_counter()
if FIXED:
    for _ in range(280):
        batch = rng.choice(100_000, 32, replace=False)
else:
    for _ in range(280):
        batch = np.random.choice(100_000, 32, replace=False)  # hot
print(f"{time.perf_counter() - start:.4f}")
