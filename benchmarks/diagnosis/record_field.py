"""Summing one field of 128-byte records uses an eighth of each cache line that it reads.

Cause: stride
Cure: keep the field in an array of its own
"""

import sys
import time

import numpy as np

FIXED = sys.argv[1:] == ["fixed"]
particles = np.zeros(1_000_000, [("mass", "f8"), ("state", "f8", 15)])
particles["mass"] = 1.5

start = time.perf_counter()
if FIXED:
    mass = particles["mass"].copy()
    for _ in range(98):
        total = mass.sum()
else:
    for _ in range(98):
        total = particles["mass"].sum()  # hot
print(f"{time.perf_counter() - start:.4f}")
