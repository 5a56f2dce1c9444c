"""A sparse product converts its right operand from CSC on every call.

Cause: conversion
Cure: convert the right operand to CSR once
"""

import sys
import time

import numpy as np
import scipy.sparse

FIXED = sys.argv[1:] == ["fixed"]
rng = np.random.default_rng(0)
ratings = scipy.sparse.random_array((4000, 4000), density=0.02, format="csc", rng=rng)
users = [scipy.sparse.csr_array(([1.0], ([0], [k])), shape=(1, 4000)) for k in range(10)]

start = time.perf_counter()
if FIXED:
    ratings = ratings.tocsr()
    for _ in range(28):
        rows = [user @ ratings for user in users]
else:
    for _ in range(28):
        rows = [user @ ratings for user in users]  # hot
print(f"{time.perf_counter() - start:.4f}")
