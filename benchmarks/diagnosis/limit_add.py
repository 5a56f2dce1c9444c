"""One 128 MB array is added to another in place. Each pass needs the end of the one before.

Cause: bandwidth
Cure: none
"""

import time

import numpy as np

position, velocity = np.ones((2, 32_000_000), np.float32)

start = time.perf_counter()
for _ in range(44):
    position += velocity  # hot
    velocity[0] = -position[-1]
print(f"{time.perf_counter() - start:.4f}")
