"""Two threads hold one lock while they wait for a slow source.

Cause: synchronisation
Cure: hold the lock only to store the result
"""

import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

FIXED = sys.argv[1:] == ["fixed"]
lock = threading.Lock()
cache = {}


def fetch(key):
    time.sleep(0.005)  # The request.
    time.sleep(0.005)  # The reply.
    return key * key


def load(key):
    with lock:  # hot
        cache[key] = fetch(key)


def load_fixed(key):
    value = fetch(key)
    with lock:
        cache[key] = value


start = time.perf_counter()
with ThreadPoolExecutor(2) as pool:
    list(pool.map(load_fixed if FIXED else load, range(55)))
print(f"{time.perf_counter() - start:.4f}")
