"""Twelve passes over 160 MB each fetch it from DRAM.

Cause: bandwidth
Cure: do all twelve steps on one block at a time
"""

import sys
import time

import numpy as np

FIXED = sys.argv[1:] == ["fixed"]


def calibrate(field):
    field -= 0.1  # hot
    field *= 1.2  # hot
    field += 0.3  # hot
    field *= field  # hot
    np.negative(field, out=field)  # hot
    field += 2.5  # hot
    np.abs(field, out=field)  # hot
    field *= 0.4  # hot
    field -= 0.2  # hot
    field *= field  # hot
    field *= 0.5  # hot
    field += 0.1  # hot


survey = np.ones(20_000_000)

start = time.perf_counter()
if FIXED:
    for _ in range(4):
        for block in survey.reshape(-1, 32_000):
            calibrate(block)
else:
    for _ in range(4):
        calibrate(survey)
print(f"{time.perf_counter() - start:.4f}")
