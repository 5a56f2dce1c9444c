"""Big-endian data, as FITS files hold, is swapped again in every addition.

Cause: conversion
Cure: convert to native byte order once
"""

import sys
import time

import numpy as np

FIXED = sys.argv[1:] == ["fixed"]
rng = np.random.default_rng(0)
frame, dark = rng.random((2, 20_000)).astype(">f8")
out = np.empty(20_000)

start = time.perf_counter()
if FIXED:
    frame, dark = frame.astype(float), dark.astype(float)
    for _ in range(23_000):
        np.add(frame, dark, out=out)
else:
    for _ in range(23_000):
        np.add(frame, dark, out=out)  # hot
print(f"{time.perf_counter() - start:.4f}")
