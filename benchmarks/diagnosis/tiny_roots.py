"""Squared gradients have decayed into subnormal numbers.

Cause: denormals
Cure: set the subnormal numbers to zero, which changes the roots by under 1e-19
"""

import sys
import time

import numpy as np

FIXED = sys.argv[1:] == ["fixed"]
rng = np.random.default_rng(0)
squares = np.exp(-rng.uniform(89, 102, 20_000)).astype(np.float32)
out = np.empty_like(squares)
if FIXED:
    squares[squares < np.finfo(np.float32).tiny] = 0

start = time.perf_counter()
for _ in range(39_000):
    np.sqrt(squares, out=out)  # hot
print(f"{time.perf_counter() - start:.4f}")
