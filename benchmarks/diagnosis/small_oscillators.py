"""Each of 200 oscillators is stepped with its own arrays of eight numbers.

Cause: call-overhead
Cure: step all the oscillators as one array
"""

import sys
import time

import numpy as np

FIXED = sys.argv[1:] == ["fixed"]
rng = np.random.default_rng(0)
positions, velocities = rng.random((2, 200, 8))
oscillators = list(zip(positions, velocities, strict=True))

start = time.perf_counter()
if FIXED:
    for _ in range(1100):
        velocities -= 0.01 * positions
        positions += 0.01 * velocities
else:
    for _ in range(1100):
        for x, v in oscillators:
            v -= 0.01 * x  # hot
            x += 0.01 * v  # hot
print(f"{time.perf_counter() - start:.4f}")
