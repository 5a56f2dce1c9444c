"""np.sum adds an array that is in the cache with narrow instructions.

Cause: scalar-code
Cure: sum with einsum, which rounds differently
"""

import sys
import time

import numpy as np

FIXED = sys.argv[1:] == ["fixed"]
rng = np.random.default_rng(0)
u = rng.random(60_000, dtype=np.float32)

start = time.perf_counter()
if FIXED:
    for _ in range(23_000):
        total = np.einsum("i->", u)
else:
    for _ in range(23_000):
        total = np.sum(u)  # hot
print(f"{time.perf_counter() - start:.4f}")
