"""scipy.spatial is imported for one small formula.

Cause: start-up
Cure: compute the distance with NumPy
"""

import sys
import time

import numpy as np

FIXED = sys.argv[1:] == ["fixed"]
rng = np.random.default_rng(0)
a, b = rng.random((2, 1000))

start = time.perf_counter()
if FIXED:
    distance = np.linalg.norm(a - b)
else:
    import scipy.spatial  # hot

    distance = scipy.spatial.distance.euclidean(a, b)
print(f"{time.perf_counter() - start:.4f}")
