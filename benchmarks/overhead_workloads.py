"""The workloads of overhead.py. `python overhead_workloads.py NAME` runs one in turns.

Each function sets its workload up and returns one slice of it. A turn runs that, and prints its
CPU seconds.
"""

import os
import sys
import time
import timeit


def python_loop():
    def run():
        x, total = 0.5, 0.0
        for _ in range(100_000):
            total = total + (x * 1.0001 + 0.25) * x - 0.125

    return run


def matmul(size=2048):
    import numpy as np

    a = np.ones((size, size))
    out = a.copy()
    return lambda: np.matmul(a, a, out=out)


def large_add():
    import numpy as np

    a, b, out = (np.ones(4_000_000) for _ in range(3))
    return lambda: np.add(a, b, out=out)


def stencil():
    import numpy as np

    u = np.ones((1500, 1500))

    def run():
        u[1:-1, 1:-1] = 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])

    return run


def fft():
    import numpy as np

    signal = np.ones((1024, 1024), complex)
    return lambda: np.fft.fft2(signal)


def sparse_product():
    import numpy as np
    import scipy.sparse

    n = 1_000_000
    offsets = [-1000, -1, 0, 1, 1000]
    matrix = scipy.sparse.diags([1.0] * 5, offsets, shape=(n, n), format="csr")
    x = np.ones(n)
    return lambda: matrix @ x


def small_calls():
    import numpy as np

    def run():
        a = np.ones(100)
        for _ in range(4_000):
            (a * a + a).sum()

    return run


def small_matmul():
    """For Valgrind, which would take minutes over the large one."""
    return matmul(384)


def imports():
    return lambda: __import__("scipy.linalg")


def numba_compile():
    import numba
    import numpy as np

    def norm(a):
        total = 0.0
        for i in range(a.shape[0]):
            for j in range(a.shape[1]):
                total += a[i, j] * a[i, j]
        return np.sqrt(total) + (a * 2.0).sum()

    return lambda: numba.njit(norm)(np.ones((1000, 1000)))


def torch_step():
    import torch

    layers = [torch.nn.Linear(784, 1024), torch.nn.ReLU(), torch.nn.Linear(1024, 1024)]
    model = torch.nn.Sequential(*layers, torch.nn.ReLU(), torch.nn.Linear(1024, 10))
    optimiser = torch.optim.Adam(model.parameters())
    inputs, labels = torch.randn(128, 784), torch.randint(10, (128,))

    def step():
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(model(inputs), labels).backward()
        optimiser.step()

    step()
    return step


if __name__ == "__main__":
    one_slice = globals()[sys.argv[1]]()
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])  # the cores of a VM differ in speed
    clock = time.perf_counter if "wall" in sys.argv else time.process_time
    print("ready", flush=True)
    for _ in sys.stdin:
        print(timeit.timeit(one_slice, "gc.enable()", clock, 1), flush=True)
