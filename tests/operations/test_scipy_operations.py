import pickle

import numpy as np
import pytest

import flopline

scipy = pytest.importorskip("scipy")


@pytest.mark.parametrize("kind", ["csr_array", "csc_array", "coo_array", "csr_matrix"])
def test_a_sparse_product_is_one_operation(kind, rows):
    matrix, x = getattr(scipy.sparse, kind)(np.eye(50)), np.ones(50)
    with flopline.ops() as block:
        for _ in range(7):
            y = matrix * x if kind == "csr_matrix" else matrix @ x
    [row] = rows(block)
    assert (row["name"], row["library"], row["calls"]) == ("matmul", "scipy", 7)
    assert row["shapes"] == [f"{kind[:3]}:float64[50,50]", "float64[50]"]
    indices = 2 * 50 if kind == "coo_array" else 50 + 51
    assert row["bytes"] == 7 * (3 * 50 * 8 + indices * 4)
    assert y.tolist() == x.tolist()


def test_each_outermost_function_is_one_operation(rows):
    square, sparse = np.eye(8) + 1, scipy.sparse.csc_array(np.eye(8))
    line = square[0]
    with flopline.ops() as block:
        scipy.fft.rfft2(square)
        scipy.linalg.solve(square, line)
        scipy.ndimage.gaussian_filter(square, 1)
        scipy.signal.fftconvolve(line, line)
        scipy.sparse.linalg.spsolve(sparse, line)
        scipy.special.erf(line)
        scipy.special.logsumexp(line)
    names = ["rfft2", "solve", "gaussian_filter", "fftconvolve", "spsolve", "erf", "logsumexp"]
    assert rows(block).calls() == rows(block).calls(library="scipy") == dict.fromkeys(names, 1)


def test_hooked_functions_can_still_be_sent_to_other_processes():
    originals = [scipy.linalg.det, scipy.fft.fft, scipy.ndimage.sobel]
    with flopline.ops():
        sent = pickle.dumps([scipy.linalg.det, scipy.fft.fft, scipy.ndimage.sobel, *originals])
    assert pickle.loads(sent) == originals * 2
