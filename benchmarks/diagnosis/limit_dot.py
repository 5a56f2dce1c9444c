"""The dot product of two 128 MB vectors.

Cause: bandwidth
Cure: none
"""

import time

import numpy as np
from threadpoolctl import threadpool_limits

threadpool_limits(1)
a, b = np.ones((2, 32_000_000), np.float32)

start = time.perf_counter()
for _ in range(47):
    a[0] += 1
    overlap = a @ b  # hot
print(f"{time.perf_counter() - start:.4f}")
