"""A remainder by a power of two goes through the integer divider.

Cause: division
Cure: mask the low bits
"""

import sys
import time

import numpy as np

FIXED = sys.argv[1:] == ["fixed"]
rng = np.random.default_rng(0)
hashes = rng.integers(0, 2**62, 15_000, dtype=np.uint64)

start = time.perf_counter()
if FIXED:
    for _ in range(15_000):
        buckets = hashes & 1023
else:
    for _ in range(15_000):
        buckets = hashes % 1024  # hot
print(f"{time.perf_counter() - start:.4f}")
