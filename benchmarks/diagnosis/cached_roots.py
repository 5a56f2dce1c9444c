"""Square roots over 24 kB, only to compare them with a radius.

Cause: division
Cure: compare the squares, and take no root
"""

import sys
import time

import numpy as np

FIXED = sys.argv[1:] == ["fixed"]
rng = np.random.default_rng(0)
squares = rng.random(3000)
distances = np.empty_like(squares)

start = time.perf_counter()
if FIXED:
    for _ in range(73_000):
        near = squares < 0.5**2
else:
    for _ in range(73_000):
        np.sqrt(squares, out=distances)  # hot
        near = distances < 0.5
print(f"{time.perf_counter() - start:.4f}")
