"""A cumulative sum is made only for its last element.

Cause: dependency
Cure: use sum, which rounds differently
"""

import sys
import time

import numpy as np

FIXED = sys.argv[1:] == ["fixed"]
rng = np.random.default_rng(0)
flows = rng.random(25_000)
balance = np.empty_like(flows)

start = time.perf_counter()
if FIXED:
    for _ in range(5400):
        total = flows.sum()
else:
    for _ in range(5400):
        total = np.cumsum(flows, out=balance)[-1]  # hot
print(f"{time.perf_counter() - start:.4f}")
