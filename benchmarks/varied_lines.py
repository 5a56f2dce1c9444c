"""Lines of many kinds, for `sampling.py true-times`. Each line of input runs the next of them.

A turn prints its CPU seconds. The hot lines are those with a comment, which names them.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np

rng = np.random.default_rng(0)
a, large, small = rng.random(1_000_000), rng.random(8_000_000), rng.random(8)
out, swapped, halves = np.empty_like(a), a.astype(">f8"), a.astype("f2")
objects, numbers = a[:100_000].astype(object), a[:50_000].tolist()
places, matrix = rng.integers(0, large.size, a.size), rng.random((500, 500))


KINDS = [
    (8, lambda: [3.9 * x * (1 - x) for x in numbers]),  # Python floats
    (4, lambda: {i & 1023: i for i in range(100_000)}),  # Python dictionary
    (3, lambda: [Path("a").name for _ in range(5000)]),  # Python calls
    (1, lambda: [a[i] * 2 for i in range(200_000)]),  # single elements
    (3, lambda: [small * small + small for _ in range(10_000)]),  # small arrays
    (10, lambda: objects * objects),  # object arrays
    (3, lambda: sorted(numbers)),  # sorted
    (4, lambda: json.dumps(numbers[:10_000])),  # json
    (10, lambda: np.add(swapped, swapped, out=out)),  # byte-swapped add
    (3, lambda: halves * halves),  # half precision
    (2, lambda: np.take(large, places, out=out)),  # gather
    (3, lambda: np.sin(a, out=out)),  # sin
    (2, lambda: np.power(a, 3.1, out=out)),  # power
    (3, lambda: np.argsort(a[:100_000], kind="stable")),  # argsort
    (5, lambda: a.reshape(-1, 4).sum(axis=1)),  # short rows
    (2, lambda: rng.standard_normal(out=out)),  # random numbers
    (4, lambda: a[a > 0.5]),  # mask
    (8, lambda: np.fft.rfft(a[: 1 << 18])),  # FFT
    (8, lambda: np.add(large, 1.0, out=large)),  # add
    (5, lambda: matrix @ matrix),  # matmul
]

print(flush=True)
for turn, _ in enumerate(sys.stdin):
    repeats, work = KINDS[turn % len(KINDS)]
    start = time.thread_time()
    for _ in range(repeats):
        work()
    print(time.thread_time() - start, flush=True)
