"""A sparse product averages the corners of elements whose nodes are numbered at random.

Cause: random-access
Cure: number the nodes in the order of their elements, and store the values so
"""

import sys
import time

import numpy as np
import scipy.sparse

FIXED = sys.argv[1:] == ["fixed"]
rng = np.random.default_rng(0)
nodes = 6_000_000
corners = rng.integers(0, nodes, 3_000_000, dtype=np.int32)
starts = np.arange(0, corners.size + 1, 8, dtype=np.int32)
x = np.arange(nodes, dtype=float)
if FIXED:
    x, corners = x[corners], np.arange(corners.size, dtype=np.int32)
weights = np.full(corners.size, 1 / 8)
matrix = scipy.sparse.csr_array((weights, corners, starts), shape=(starts.size - 1, x.size))

start = time.perf_counter()
for _ in range(17):
    y = matrix @ x  # hot
print(f"{time.perf_counter() - start:.4f}")
