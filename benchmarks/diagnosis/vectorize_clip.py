"""np.vectorize calls a Python function for each element.

Cause: interpreter
Cure: use np.clip
Source: https://github.com/equinor/ert/pull/10758
"""

import sys
import time

import numpy as np

FIXED = sys.argv[1:] == ["fixed"]
rng = np.random.default_rng(0)
field = rng.standard_normal(150_000)
truncate = np.vectorize(lambda value: max(-1.0, min(1.0, value)))  # hot

start = time.perf_counter()
if FIXED:
    for _ in range(8):
        result = np.clip(field, -1.0, 1.0)
else:
    for _ in range(8):
        result = truncate(field)  # hot
print(f"{time.perf_counter() - start:.4f}")
