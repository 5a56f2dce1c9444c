"""A gather reads random places in 128 MB.

Cause: random-access
Cure: sort the indices once, which orders the result differently
"""

import sys
import time

import numpy as np

FIXED = sys.argv[1:] == ["fixed"]
rng = np.random.default_rng(0)
table = np.ones(16_000_000)
places = rng.integers(0, table.size, 3_000_000, dtype=np.intp)
out = np.ones(places.size)

start = time.perf_counter()
if FIXED:
    places.sort()
    for _ in range(15):
        np.take(table, places, out=out, mode="clip")
else:
    for _ in range(15):
        np.take(table, places, out=out, mode="clip")  # hot
print(f"{time.perf_counter() - start:.4f}")
