"""np.where branches on a random mask.

Cause: branches
Cure: multiply by the mask
"""

import sys
import time

import numpy as np

FIXED = sys.argv[1:] == ["fixed"]
rng = np.random.default_rng(0)
activations = rng.random(200_000, dtype=np.float32)
keep = rng.random(200_000) < 0.5

start = time.perf_counter()
if FIXED:
    for _ in range(680):
        dropped = activations * keep
else:
    for _ in range(680):
        dropped = np.where(keep, activations, 0)  # hot
print(f"{time.perf_counter() - start:.4f}")
