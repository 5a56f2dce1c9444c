"""Assigning through a random mask branches on every element.

Cause: branches
Cure: use np.maximum
"""

import sys
import time

import numpy as np

FIXED = sys.argv[1:] == ["fixed"]
rng = np.random.default_rng(0)
signal = rng.standard_normal(200_000)
out = np.empty_like(signal)
negative = signal < 0

start = time.perf_counter()
if FIXED:
    for _ in range(470):
        np.maximum(signal, 0.0, out=out)
else:
    out[:] = signal
    for _ in range(470):
        out[negative] = 0.0  # hot
print(f"{time.perf_counter() - start:.4f}")
