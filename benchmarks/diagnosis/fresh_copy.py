"""Each step copies 48 MB into memory fresh from the kernel.

Cause: page-faults
Cure: copy into an array that is kept
"""

import sys
import time

import numpy as np

FIXED = sys.argv[1:] == ["fixed"]
f = np.ones((6, 1000, 1000))

start = time.perf_counter()
if FIXED:
    out = np.empty_like(f)
    for _ in range(53):
        np.copyto(out, f)
else:
    for _ in range(53):
        out = f.copy()  # hot
print(f"{time.perf_counter() - start:.4f}")
