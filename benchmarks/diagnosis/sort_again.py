"""The same reference sample is sorted for every batch.

Cause: other-work
Cure: sort once
Finding: repeated-work
"""

import sys
import time

import numpy as np

FIXED = sys.argv[1:] == ["fixed"]
rng = np.random.default_rng(0)
reference = rng.random(300_000)
batches = rng.random((180, 50))

start = time.perf_counter()
if FIXED:
    ordered = np.sort(reference)
    for batch in batches:
        ranks = ordered.searchsorted(batch)
else:
    for batch in batches:
        ranks = np.sort(reference).searchsorted(batch)  # hot
print(f"{time.perf_counter() - start:.4f}")
