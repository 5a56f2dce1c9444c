"""A lambda makes groupby build a Series for each of 4,000 groups.

Cause: interpreter call-overhead
Cure: use the built-in nunique
Source: https://github.com/pandas-dev/pandas/issues/13734
"""

import sys
import time

import numpy as np
import pandas as pd

FIXED = sys.argv[1:] == ["fixed"]
rng = np.random.default_rng(0)
visits = pd.DataFrame({"user": rng.integers(0, 4000, 40_000), "page": rng.integers(0, 9, 40_000)})

start = time.perf_counter()
if FIXED:
    for _ in range(3):
        pages = visits.groupby("user")["page"].nunique()
else:
    for _ in range(3):
        pages = visits.groupby("user")["page"].agg(lambda group: group.nunique())  # hot
print(f"{time.perf_counter() - start:.4f}")
