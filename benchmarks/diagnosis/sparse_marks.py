"""A few marks in a new 80 MB grid make the kernel clear all its pages.

Cause: page-faults
Cure: keep one grid, and clear only the marks
"""

import sys
import time

import numpy as np

FIXED = sys.argv[1:] == ["fixed"]
rng = np.random.default_rng(0)
marks = rng.integers(0, 10_000_000, (77, 5000))

start = time.perf_counter()
if FIXED:
    grid = np.zeros(10_000_000)
    previous = marks[0]
    for places in marks:
        grid[previous] = 0.0
        grid[places] = 1.0
        previous = places
else:
    for places in marks:
        grid = np.zeros(10_000_000)
        grid[places] = 1.0  # hot
print(f"{time.perf_counter() - start:.4f}")
