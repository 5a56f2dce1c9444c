"""The largest of 256 MB of numbers.

Cause: bandwidth
Cure: none
"""

import time

import numpy as np

heights = np.ones(64_000_000, np.float32)

start = time.perf_counter()
for _ in range(35):
    heights[0] += 1
    peak = heights.max()  # hot
print(f"{time.perf_counter() - start:.4f}")
