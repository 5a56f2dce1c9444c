"""An FFT of prime length does several times the work of a smooth one.

Cause: scalar-code
Cure: pad to a fast length, which samples the spectrum at other frequencies
Finding: slow-path
"""

import sys
import time

import numpy as np
import scipy.fft

FIXED = sys.argv[1:] == ["fixed"]
rng = np.random.default_rng(0)
trace = rng.random(20_011)

start = time.perf_counter()
if FIXED:
    for _ in range(270):
        spectrum = scipy.fft.rfft(trace, scipy.fft.next_fast_len(trace.size, real=True))
else:
    for _ in range(270):
        spectrum = scipy.fft.rfft(trace)  # hot
print(f"{time.perf_counter() - start:.4f}")
