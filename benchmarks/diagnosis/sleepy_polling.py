"""The main thread looks for each short job's result every 50 ms.

Cause: waiting
Cure: wait on the result, without polling
"""

import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

FIXED = sys.argv[1:] == ["fixed"]
rng = np.random.default_rng(0)
pool = ThreadPoolExecutor(1)
values = rng.random(200_000)

start = time.perf_counter()
if FIXED:
    for _ in range(12):
        pool.submit(np.sort, values).result()
else:
    for _ in range(12):
        job = pool.submit(np.sort, values)
        while not job.done():
            time.sleep(0.05)  # hot
print(f"{time.perf_counter() - start:.4f}")
