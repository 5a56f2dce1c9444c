"""A transposed copy reads rows that are a power of two bytes apart.

Cause: stride
Cure: pad the rows, so that they fall in different cache sets
Source: https://github.com/numpy/numpy/issues/22151
"""

import sys
import time

import numpy as np

FIXED = sys.argv[1:] == ["fixed"]
image = np.ones((2048, 2048 + (16 if FIXED else 0)), np.float32)[:, :2048]
turned = np.ones((2048, 2048), np.float32)

start = time.perf_counter()
for _ in range(18):
    np.copyto(turned, image.T)  # hot
print(f"{time.perf_counter() - start:.4f}")
