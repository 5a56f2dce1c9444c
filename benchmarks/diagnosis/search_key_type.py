"""A Python integer as the key makes searchsorted convert the whole table.

Cause: conversion
Cure: give the key the table's dtype
Finding: slow-path
Source: https://github.com/numpy/numpy/issues/29719
"""

import sys
import time

import numpy as np

FIXED = sys.argv[1:] == ["fixed"]
offsets = np.arange(0, 2_000_000, 5, dtype=np.uint64)

start = time.perf_counter()
if FIXED:
    for position in range(2500):
        record = np.searchsorted(offsets, np.uint64(position))
else:
    for position in range(2500):
        record = np.searchsorted(offsets, position)  # hot
print(f"{time.perf_counter() - start:.4f}")
