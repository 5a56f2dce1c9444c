"""Three threads wait for instruments in a C call that keeps the GIL.

Cause: gil
Cure: load the library with CDLL, which releases the GIL
"""

import ctypes
import sys
import time
from concurrent.futures import ThreadPoolExecutor

FIXED = sys.argv[1:] == ["fixed"]
driver = (ctypes.CDLL if FIXED else ctypes.PyDLL)("libc.so.6")


def measure(channel):
    for _ in range(10):
        driver.usleep(20_000)  # hot
    return channel


start = time.perf_counter()
with ThreadPoolExecutor(3) as pool:
    list(pool.map(measure, range(3)))
print(f"{time.perf_counter() - start:.4f}")
