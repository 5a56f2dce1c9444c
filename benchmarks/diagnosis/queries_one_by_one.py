"""Each query streams the same 200 MB of embeddings.

Cause: bandwidth
Cure: multiply by all the queries at once
"""

import sys
import time

import numpy as np
from threadpoolctl import threadpool_limits

FIXED = sys.argv[1:] == ["fixed"]
rng = np.random.default_rng(0)
threadpool_limits(1)
embeddings = np.tile(rng.random((100, 512), dtype=np.float32), (1000, 1))
queries = rng.random((16, 512), dtype=np.float32)

start = time.perf_counter()
if FIXED:
    for _ in range(2):
        scores = (embeddings @ queries.T).T
else:
    for _ in range(2):
        scores = [embeddings @ query for query in queries]  # hot
print(f"{time.perf_counter() - start:.4f}")
