"""A whole argsort is made for the ten smallest scores.

Cause: other-work
Cure: partition, and sort only the ten
"""

import sys
import time

import numpy as np

FIXED = sys.argv[1:] == ["fixed"]
rng = np.random.default_rng(0)
scores = rng.random((8, 50_000))

start = time.perf_counter()
if FIXED:
    for _ in range(40):
        ten = np.argpartition(scores, 10, axis=1)[:, :10]
        best = np.take_along_axis(ten, np.take_along_axis(scores, ten, 1).argsort(axis=1), 1)
else:
    for _ in range(40):
        best = np.argsort(scores, axis=1)[:, :10]  # hot
print(f"{time.perf_counter() - start:.4f}")
