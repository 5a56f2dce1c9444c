"""Each marked line does a known number of FLOPs for each element. Prints what Numba made."""

import hashlib
import json
import sys

import numba
import numpy as np
from llvmlite.binding import ObjectFileRef
from numba.core.codegen import JITCodeLibrary

codes, compiled = [], JITCodeLibrary._object_compiled_hook


def note(module, data):
    sections = ObjectFileRef.from_data(data).sections()
    codes.extend(
        hashlib.md5(each.data()).hexdigest() for each in sections if each.is_text() and each.size()
    )
    compiled(module, data)


JITCodeLibrary._object_compiled_hook = staticmethod(note)


@numba.njit
def squared(x):
    return x * x  # inlined: 1


@numba.njit(cache=True)
def total(x, y):
    result = 0.0
    for i in range(x.size):  # total
        y[i] = squared(x[i])
        result += x[i] / 3  # sum: 2
    return result


x, y = np.ones(1003), np.ones(1003)
for _ in range(50):
    total(x, y)  # calls total

made_before = len(codes)
if "all" in sys.argv:

    @numba.njit(parallel=True)
    def spread(x, y):
        for i in numba.prange(x.size):
            y[i] = x[i] * 3 + y[i]  # parallel: 2

    @numba.vectorize(["f8(f8, f8)"])
    def blend(a, b):
        return a * 3 - b  # ufunc: 2

    @numba.guvectorize(["f8[:], f8[:]"], "(n)->(n)")
    def halve(a, out):
        for i in range(a.size):
            out[i] = a[i] * 0.5  # gufunc: 1

    for _ in range(50):
        spread(x, y), blend(x, y), halve(x, y)

kernels = codes[made_before:]


@numba.njit(cache=True)
def by_arrays(x, y):
    return x * 2 + y  # expression: 2


for _ in range(50 * ("late" in sys.argv)):
    by_arrays(x, y)

hits = [sum(each.stats.cache_hits.values()) for each in (total, by_arrays)]
print(json.dumps({"kernels": kernels, "hits": hits}))
