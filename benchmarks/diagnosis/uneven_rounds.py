"""Two threads fetch files in rounds, and one waits at the barrier for the other's larger share.

Cause: synchronisation
Cure: give each thread the same number of files
Finding: imbalance
"""

import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

FIXED = sys.argv[1:] == ["fixed"]
barrier = threading.Barrier(2)


def fetch(files):
    for _ in range(15):
        for _ in range(files):
            time.sleep(0.002)  # The request.
            time.sleep(0.002)  # The reply.
        barrier.wait()  # hot


start = time.perf_counter()
with ThreadPoolExecutor(2) as pool:
    list(pool.map(fetch, [5, 5] if FIXED else [1, 9]))
print(f"{time.perf_counter() - start:.4f}")
