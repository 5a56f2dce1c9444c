"""Comparisons, which are not FLOPs, read 160 MB once for each threshold.

Cause: bandwidth
Cure: compare one block with every threshold before the next block
"""

import sys
import time

import numpy as np

FIXED = sys.argv[1:] == ["fixed"]
rng = np.random.default_rng(0)
levels = np.tile(rng.random(20_000), 1000)
thresholds = np.linspace(0.1, 0.9, 16)
above = np.empty(levels.size, bool)

start = time.perf_counter()
if FIXED:
    for _ in range(3):
        counts = np.zeros(thresholds.size, int)
        for block in levels.reshape(-1, 50_000):
            counts += [np.count_nonzero(block > t) for t in thresholds]
else:
    for _ in range(3):
        counts = [np.count_nonzero(np.greater(levels, t, out=above)) for t in thresholds]  # hot
print(f"{time.perf_counter() - start:.4f}")
