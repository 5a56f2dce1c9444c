"""prange gives one thread all the long rows.

Cause: synchronisation
Cure: alternate short and long rows, which orders the result differently
Finding: imbalance
"""

import sys
import time

import numba
import numpy as np

FIXED = sys.argv[1:] == ["fixed"]


@numba.njit("void(int64[::1], float64[::1])", parallel=True)
def iterate(steps, out):
    for row in numba.prange(steps.size):  # hot
        x = 0.3
        for _ in range(steps[row]):
            x = 3.9 * x * (1 - x)
        for _ in range(steps[row]):
            x = 3.7 * x * (1 - x)
        out[row] = x


numba.set_num_threads(2)
steps = np.tile([50, 12_000], 9000) if FIXED else np.repeat([50, 12_000], 9000)
out = np.empty(steps.size)

start = time.perf_counter()
iterate(steps, out)
print(f"{time.perf_counter() - start:.4f}")
