"""Every groupby hashes the same strings again.

Cause: other-work
Cure: make the key categorical once
"""

import sys
import time

import numpy as np
import pandas as pd

FIXED = sys.argv[1:] == ["fixed"]
rng = np.random.default_rng(0)
shops = np.array([f"shop number {k:05}" for k in range(2000)], object)
sales = pd.DataFrame({"shop": shops[rng.integers(0, 2000, 200_000)], "amount": rng.random(200_000)})

start = time.perf_counter()
if FIXED:
    sales["shop"] = sales["shop"].astype("category")
    for _ in range(25):
        totals = sales.groupby("shop")["amount"].sum()
else:
    for _ in range(25):
        totals = sales.groupby("shop")["amount"].sum()  # hot
print(f"{time.perf_counter() - start:.4f}")
