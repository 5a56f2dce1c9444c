"""Sorting records by a field goes through a general comparison.

Cause: other-work
Cure: argsort the key, and take the records in that order
Finding: slow-path
Source: https://github.com/numpy/numpy/issues/27007
"""

import sys
import time

import numpy as np

FIXED = sys.argv[1:] == ["fixed"]
rng = np.random.default_rng(0)
halos = np.zeros(100_000, [("kind", "u1"), ("id", "u8")])
halos["id"] = rng.permutation(halos.size)

start = time.perf_counter()
if FIXED:
    for _ in range(3):
        ordered = halos[np.argsort(halos["id"])]
else:
    for _ in range(3):
        ordered = np.sort(halos, order="id")  # hot
print(f"{time.perf_counter() - start:.4f}")
