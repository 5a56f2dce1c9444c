"""After a click, a recursive filter's state decays into subnormal numbers and stays there.

Cause: denormals
Cure: add an offset of 1e-30, which changes the result by as much
"""

import sys
import time

import numpy as np
import scipy.signal

FIXED = sys.argv[1:] == ["fixed"]
sections = scipy.signal.butter(2, 0.02, output="sos")
sound = np.zeros(200_000)
sound[0] = 1
if FIXED:
    sound += 1e-30

start = time.perf_counter()
for _ in range(240):
    filtered = scipy.signal.sosfilt(sections, sound)  # hot
print(f"{time.perf_counter() - start:.4f}")
