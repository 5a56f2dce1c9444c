"""Random keys send each binary search down a different path through 64 MB.

Cause: random-access
Cure: sort the keys, search, and restore their order
Source: https://github.com/numpy/numpy/issues/10937
"""

import sys
import time

import numpy as np

FIXED = sys.argv[1:] == ["fixed"]
rng = np.random.default_rng(0)
times = np.arange(8_000_000.0)
events = rng.uniform(0, times.size, 400_000)

start = time.perf_counter()
if FIXED:
    for _ in range(1):
        order = np.argsort(events)
        slots = np.empty(events.size, np.intp)
        slots[order] = np.searchsorted(times, events[order])
else:
    for _ in range(1):
        slots = np.searchsorted(times, events)  # hot
print(f"{time.perf_counter() - start:.4f}")
