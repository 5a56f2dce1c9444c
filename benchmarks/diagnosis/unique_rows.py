"""np.unique with an axis sorts rows as records, through a general comparison.

Cause: other-work
Cure: pack each row into one integer
Finding: slow-path
Source: https://github.com/numpy/numpy/issues/15713
"""

import sys
import time

import numpy as np

FIXED = sys.argv[1:] == ["fixed"]
rng = np.random.default_rng(0)
edges = rng.integers(0, 300, (80_000, 2))

start = time.perf_counter()
if FIXED:
    for _ in range(6):
        distinct = np.column_stack(np.divmod(np.unique(edges[:, 0] * 300 + edges[:, 1]), 300))
else:
    for _ in range(6):
        distinct = np.unique(edges, axis=0)  # hot
print(f"{time.perf_counter() - start:.4f}")
