"""Rows of mixed types leave every column with dtype object, so the product boxes each number.

Cause: interpreter
Cure: give the columns a float dtype
"""

import sys
import time

import numpy as np
import pandas as pd

FIXED = sys.argv[1:] == ["fixed"]
rng = np.random.default_rng(0)
rows = np.empty((150_000, 3), object)
rows[:, :2] = rng.random((150_000, 2))
rows[:, 2] = "EUR"
orders = pd.DataFrame(rows, columns=["weight", "rate", "currency"])

start = time.perf_counter()
if FIXED:
    orders = orders.infer_objects()
    for _ in range(140):
        freight = orders["weight"] * orders["rate"]
else:
    for _ in range(140):
        freight = orders["weight"] * orders["rate"]  # hot
print(f"{time.perf_counter() - start:.4f}")
