"""The inner loop walks down the columns of a row-major array.

Cause: stride
Cure: swap the loops
"""

import sys
import time

import numba
import numpy as np

FIXED = sys.argv[1:] == ["fixed"]


@numba.njit
def relax(grid, source):
    for j in range(grid.shape[1]):
        for i in range(grid.shape[0]):
            grid[i, j] += 0.5 * source[i, j]  # hot


@numba.njit
def relax_fixed(grid, source):
    for i in range(grid.shape[0]):
        for j in range(grid.shape[1]):
            grid[i, j] += 0.5 * source[i, j]


grid, source = np.ones((10_000, 800)), np.ones((10_000, 800))
kernel = relax_fixed if FIXED else relax
kernel(grid[:2], source[:2])

start = time.perf_counter()
for _ in range(9):
    kernel(grid, source)
print(f"{time.perf_counter() - start:.4f}")
