"""Python's sum takes an array's elements one object at a time.

Cause: interpreter
Cure: use the array's sum method
"""

import sys
import time

import numpy as np

FIXED = sys.argv[1:] == ["fixed"]
rng = np.random.default_rng(0)
samples = rng.random(300_000)

start = time.perf_counter()
if FIXED:
    for _ in range(17):
        total = samples.sum()
else:
    for _ in range(17):
        total = sum(samples)  # hot
print(f"{time.perf_counter() - start:.4f}")
