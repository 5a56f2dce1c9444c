"""Predicting one row at a time pays for input validation on every row.

Cause: call-overhead interpreter
Cure: predict all the rows in one call
Source: https://github.com/scikit-learn/scikit-learn/issues/1363
"""

import sys
import time

import numpy as np
from sklearn.linear_model import Ridge
from threadpoolctl import threadpool_limits

FIXED = sys.argv[1:] == ["fixed"]
rng = np.random.default_rng(0)
threadpool_limits(1)
features = rng.random((1000, 12))
model = Ridge().fit(features, features.sum(axis=1))

start = time.perf_counter()
if FIXED:
    for _ in range(2):
        predictions = model.predict(features)
else:
    for _ in range(2):
        predictions = [model.predict(row[None])[0] for row in features]  # hot
print(f"{time.perf_counter() - start:.4f}")
