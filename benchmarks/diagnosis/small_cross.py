"""np.cross spends its time arranging axes when given one pair of 3-vectors.

Cause: call-overhead interpreter
Cure: take all the cross products in one call
Source: https://github.com/iory/scikit-robot/pull/168
"""

import sys
import time

import numpy as np

FIXED = sys.argv[1:] == ["fixed"]
rng = np.random.default_rng(0)
arms, forces = rng.random((2, 3000, 3))

start = time.perf_counter()
if FIXED:
    for _ in range(7):
        torques = np.cross(arms, forces)
else:
    for _ in range(7):
        torques = [np.cross(arm, force) for arm, force in zip(arms, forces, strict=True)]  # hot
print(f"{time.perf_counter() - start:.4f}")
