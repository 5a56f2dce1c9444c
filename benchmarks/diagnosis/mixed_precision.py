"""A float64 vector makes every product convert the whole float32 matrix.

Cause: conversion
Cure: convert the matrix to float64 once
"""

import sys
import time

import numpy as np
from threadpoolctl import threadpool_limits

FIXED = sys.argv[1:] == ["fixed"]
rng = np.random.default_rng(0)
threadpool_limits(1)
matrix = rng.random((700, 700), dtype=np.float32)
vector = rng.random(700)

start = time.perf_counter()
if FIXED:
    matrix = matrix.astype(float)
    for _ in range(3300):
        result = matrix @ vector
else:
    for _ in range(3300):
        result = matrix @ vector  # hot
print(f"{time.perf_counter() - start:.4f}")
