"""The Gram matrix of a tall float32 table.

Cause: arithmetic
Cure: none
"""

import time

import numpy as np
from threadpoolctl import threadpool_limits

rng = np.random.default_rng(0)
threadpool_limits(1)
table = rng.random((4000, 1000), dtype=np.float32)

start = time.perf_counter()
for _ in range(9):
    table[0, 0] += 1
    gram = table.T @ table  # hot
print(f"{time.perf_counter() - start:.4f}")
