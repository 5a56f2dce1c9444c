"""NumPy converts each float16 operand again for every multiplication.

Cause: conversion
Cure: multiply as float32
Finding: no-blas
"""

import sys
import time

import numpy as np
from threadpoolctl import threadpool_limits

FIXED = sys.argv[1:] == ["fixed"]
rng = np.random.default_rng(0)
threadpool_limits(1)
a, b = rng.random((2, 80, 80)).astype(np.float16)

start = time.perf_counter()
if FIXED:
    for _ in range(150):
        product = (a.astype(np.float32) @ b.astype(np.float32)).astype(np.float16)
else:
    for _ in range(150):
        product = a @ b  # hot
print(f"{time.perf_counter() - start:.4f}")
