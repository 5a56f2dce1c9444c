"""Three threads run Python code, so only one runs at a time.

Cause: gil
Cure: use processes
"""

import sys
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context

FIXED = sys.argv[1:] == ["fixed"]


def orbit(x):
    for _ in range(2_200_000):
        x = 3.9 * x * (1 - x)  # hot
    return x


start = time.perf_counter()
if FIXED:
    with ProcessPoolExecutor(3, get_context("fork")) as pool:
        ends = list(pool.map(orbit, [0.1, 0.2, 0.3]))
else:
    with ThreadPoolExecutor(3) as pool:
        ends = list(pool.map(orbit, [0.1, 0.2, 0.3]))
print(f"{time.perf_counter() - start:.4f}")
