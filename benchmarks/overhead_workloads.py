"""The workloads of overhead.py. `python overhead_workloads.py NAME` runs one in turns.

Each function sets its workload up and returns one slice of it. A turn runs that, and prints its
CPU seconds.
"""

import sys


def python_loop():
    def run():
        x, total = 0.5, 0.0
        for _ in range(100_000):
            total = total + (x * 1.0001 + 0.25) * x - 0.125

    return run


def tiny_calls():
    def scaled(x):
        return x * 1.0001

    def run():
        total = 0.0
        for _ in range(100_000):
            total += scaled(0.5)

    return run


def recursion():
    """No stack comes twice in a row, so each call has its frames walked."""

    def halves(depth):
        return halves(depth - 1) + halves(depth - 1) if depth else 1.0

    return lambda: halves(16)


def python_objects():
    """Dictionaries, strings and methods, with no arithmetic."""
    import difflib
    import inspect

    lines = inspect.getsource(difflib).splitlines()[:400]
    changed = [line.swapcase() if number % 9 == 0 else line for number, line in enumerate(lines)]
    return lambda: list(difflib.ndiff(lines, changed))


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

    signal = np.ones((1024, 1024))
    return lambda: np.fft.rfft2(signal)


def sparse_product():
    import numpy as np
    import scipy.sparse

    n = 250_000
    matrix = scipy.sparse.random_array((n, n), density=20 / n, format="csr", rng=0)
    x = np.ones(n)
    return lambda: matrix @ x


def small_calls():
    import numpy as np

    def run():
        a = np.ones(64)
        for _ in range(4_000):
            (a * a + a).sum()

    return run


def small_slices():
    """Pressure relaxation on a small grid, as a teaching code for fluids has it."""
    import numpy as np

    def run():
        p, source = np.zeros((61, 61)), np.ones((61, 61))
        for _ in range(200):
            old = p.copy()
            around = old[1:-1, 2:] + old[1:-1, :-2] + old[2:, 1:-1] + old[:-2, 1:-1]
            p[1:-1, 1:-1] = around / 4 - 0.01 * source[1:-1, 1:-1]
            p[0], p[-1] = p[1], p[-2]

    return run


def few_bodies():
    import numpy as np

    def run():
        places, speeds = np.random.default_rng(0).random((2, 25, 3))
        for _ in range(200):
            apart = places[None] - places[:, None]
            weights = (np.sum(apart**2, axis=-1) + 0.01) ** -1.5
            speeds += 0.01 * np.einsum("ijk,ij->ik", apart, weights)
            places += 0.01 * speeds
            np.sum(np.triu(weights, 1))

    return run


def tables():
    """scikit-learn with pandas."""
    import numpy as np
    import pandas as pd
    from sklearn import linear_model, model_selection, pipeline, preprocessing

    frame = pd.DataFrame(np.random.default_rng(0).random((2000, 12))).add_prefix("x")
    frame["group"] = np.arange(len(frame)) % 20
    model = pipeline.make_pipeline(preprocessing.StandardScaler(), linear_model.Ridge())

    def run():
        centred = frame.drop(columns="group") - frame.groupby("group").transform("mean")
        model_selection.cross_val_score(model, centred.drop(columns="x0"), centred["x0"])

    run()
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


def _inference(layer, *shape, compiled=False):
    import torch

    torch.set_grad_enabled(False)
    model, inputs = layer(torch.nn).eval(), torch.randn(shape)
    model = torch.compile(model) if compiled else model
    model(inputs)
    return lambda: model(inputs)


def transformer():
    def encoder(nn):
        return nn.TransformerEncoder(nn.TransformerEncoderLayer(384, 12, 1536, batch_first=True), 6)

    return _inference(encoder, 1, 128, 384)


def convolution():
    """oneDNN generates its kernel."""
    return _inference(lambda nn: nn.Conv2d(64, 64, 3), 8, 64, 56, 56)


def torch_compile():
    def gate(nn):
        return nn.Sequential(nn.LayerNorm(1024), nn.GELU(), nn.Softmax(-1))

    return _inference(gate, 2048, 1024, compiled=True)


def xla():
    import jax

    step = jax.jit(lambda u: jax.numpy.tanh(u[1:] - u[:-1]).sum(axis=1))
    u = jax.numpy.ones((2048, 2048))
    step(u).block_until_ready()
    return lambda: step(u).block_until_ready()


if __name__ == "__main__":
    from turns import serve_turns

    serve_turns(globals()[sys.argv[1]](), wall="wall" in sys.argv)
