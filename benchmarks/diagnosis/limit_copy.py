"""A 128 MB array is copied into one that exists.

Cause: bandwidth
Cure: none
"""

import time

import numpy as np

state, checkpoint = np.ones((2, 16_000_000))

start = time.perf_counter()
for _ in range(36):
    state[0] += 1
    np.copyto(checkpoint, state)  # hot
print(f"{time.perf_counter() - start:.4f}")
