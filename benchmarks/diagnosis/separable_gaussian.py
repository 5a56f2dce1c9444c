"""A separable kernel takes an exponential at every grid point.

Cause: math-function
Cure: multiply two one-dimensional Gaussians
"""

import sys
import time

import numpy as np

FIXED = sys.argv[1:] == ["fixed"]
x = np.linspace(-3, 3, 120)
squares = x[:, None] ** 2 + x**2

start = time.perf_counter()
if FIXED:
    for width in np.linspace(1, 2, 6800):
        profile = np.exp(x**2 * (-1 / width))
        kernel = np.outer(profile, profile)
else:
    for width in np.linspace(1, 2, 6800):
        kernel = np.exp(squares * (-1 / width))  # hot
print(f"{time.perf_counter() - start:.4f}")
