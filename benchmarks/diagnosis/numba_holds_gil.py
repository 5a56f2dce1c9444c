"""Three threads call a Numba function that keeps the GIL.

Cause: gil
Cure: pass nogil=True
"""

import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np

FIXED = sys.argv[1:] == ["fixed"]


@numba.njit("float64(float64)", nogil=FIXED)
def orbit(x):
    for _ in range(3_000_000):
        x = 3.9 * x * (1 - x)
    return x


def work(seed):
    return orbit(seed)  # hot


start = time.perf_counter()
with ThreadPoolExecutor(3) as pool:
    ends = list(pool.map(work, np.linspace(0.1, 0.4, 80)))
print(f"{time.perf_counter() - start:.4f}")
