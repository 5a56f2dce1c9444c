"""DataFrame.apply builds a Series for each row.

Cause: interpreter
Cure: compute on whole columns
"""

import sys
import time

import numpy as np
import pandas as pd

FIXED = sys.argv[1:] == ["fixed"]
rng = np.random.default_rng(0)
people = pd.DataFrame({"mass": rng.uniform(50, 90, 20_000), "height": rng.uniform(1.5, 2, 20_000)})

start = time.perf_counter()
if FIXED:
    for _ in range(3):
        index = people["mass"] / people["height"] ** 2
else:
    for _ in range(3):
        index = people.apply(lambda row: row["mass"] / row["height"] ** 2, axis=1)  # hot
print(f"{time.perf_counter() - start:.4f}")
