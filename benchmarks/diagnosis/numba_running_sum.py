"""Each addition waits for the one before.

Cause: dependency
Cure: allow reassociation with fastmath, which rounds differently
"""

import sys
import time

import numba
import numpy as np

FIXED = sys.argv[1:] == ["fixed"]
rng = np.random.default_rng(0)


@numba.njit(fastmath=FIXED)
def correlate(signal, pattern, out):
    for lag in range(out.size):
        window = signal[lag:]
        total = 0.0
        for i in range(pattern.size):
            total += window[i] * pattern[i]  # hot
        out[lag] = total


signal, pattern, out = rng.random(2500), rng.random(1500), np.empty(1000)
correlate(signal, pattern, out)

start = time.perf_counter()
for _ in range(410):
    correlate(signal, pattern, out)
print(f"{time.perf_counter() - start:.4f}")
