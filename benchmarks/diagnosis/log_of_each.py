"""A log-likelihood takes the logarithm of each of 16 factors.

Cause: math-function
Cure: take one logarithm of each row's product
"""

import sys
import time

import numpy as np

FIXED = sys.argv[1:] == ["fixed"]
rng = np.random.default_rng(0)
factors = rng.uniform(0.1, 1, (16, 4000))
logs = np.empty_like(factors)

start = time.perf_counter()
if FIXED:
    for _ in range(1600):
        likelihood = np.log(factors.prod(axis=0))
else:
    for _ in range(1600):
        likelihood = np.log(factors, out=logs).sum(axis=0)  # hot
print(f"{time.perf_counter() - start:.4f}")
