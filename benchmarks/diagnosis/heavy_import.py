"""scipy.stats is imported for one small formula.

Cause: start-up
Cure: compute the z-scores with NumPy
"""

import sys
import time

import numpy as np

FIXED = sys.argv[1:] == ["fixed"]
rng = np.random.default_rng(0)
marks = rng.random(1000)

start = time.perf_counter()
if FIXED:
    scores = (marks - marks.mean()) / marks.std()
else:
    import scipy.stats  # hot

    scores = scipy.stats.zscore(marks)
print(f"{time.perf_counter() - start:.4f}")
