"""These need an NVIDIA GPU: `pytest -k cuda`."""

import os

import numpy as np
import pytest

import flopline
from flopline.capture.device_ceilings import measure_devices

pytestmark = pytest.mark.skipif(
    not any(map(os.path.exists, ("/dev/nvidiactl", "/dev/dxg"))), reason="there is no CUDA GPU"
)


@pytest.fixture(params=["cupy", "torch"])
def gpu(request):
    """The library, and how to move an array to the GPU and back."""
    library = pytest.importorskip(request.param)
    if not library.cuda.is_available():
        pytest.skip(f"{request.param} finds no CUDA GPU")
    if request.param == "cupy":
        return library, lambda host: library.asarray(host), lambda array: array.get()
    return library, lambda host: library.from_numpy(host).cuda(), lambda array: array.cpu().numpy()


def test_cuda_counts_equal_arithmetic(gpu, stencil, rows):
    library, upload, download = gpu
    host = np.linspace(0, 1, 50, dtype=np.float32)
    with flopline.ops() as block:
        result = download(stencil(upload(host), library.minimum, 7))
    assert rows(block).calls(device="cuda:0") == stencil.calls(7) | {"to_device": 1, "to_host": 1}
    assert rows(block).one(name="to_host")["bytes"] == 200
    np.testing.assert_allclose(result, stencil(host, np.minimum, 7), rtol=1e-5)


def test_cuda_time_goes_to_the_launching_line(gpu, rows):
    matrix = gpu[1](np.ones((4096, 4096)))
    float((matrix @ matrix)[0, 0])
    with flopline.ops() as block:
        float((matrix @ matrix)[0, 0])
    product, read = rows(block).one(name="matmul"), rows(block).one(name="to_host")
    assert product["clock"] == "events"
    assert product["seconds"] > 2 * 4096**3 / 1e15 and product["seconds"] > read["seconds"]


def test_cuda_tiny_operations_are_slower_than_the_cpu(gpu, rows):
    array = gpu[1](np.ones(3, np.float32))
    array + array
    with flopline.ops(replay="cpu", replay_seconds=250) as block:
        for _ in range(2000):
            array + array
    assert rows(block).one(name="add")["speedup"] < 1
    assert [each["id"] for each in block.profile.summary()["findings"]] == ["slower-than-cpu"]


def test_cuda_kernel_goes_by_its_name_and_says_why_it_is_not_replayed(rows):
    cupy = pytest.importorskip("cupy")
    kernel = cupy.RawKernel('extern "C" __global__ void bump(float *a) { a[0] += 1; }', "bump")
    array = cupy.zeros(1, "float32")
    with flopline.ops(replay="cpu") as block:
        for _ in range(3):
            kernel((1,), (1,), (array,))
    row = rows(block).one(name="bump")
    assert (row["calls"], float(array[0])) == (3, 3) and "no CPU version" in row["not_replayed"]


def test_cuda_backward_pass_has_the_calling_line(rows, here):
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("torch finds no CUDA GPU")
    weights = torch.ones(4, 4, device="cuda", requires_grad=True)
    loss = (weights @ weights).sum()
    with flopline.ops() as block:
        _, line = loss.backward(), here()
    assert rows(block).calls(line=line)["matmul"] == 2


def test_cuda_ceilings(gpu):
    devices = measure_devices(fresh=True, libraries=[gpu[0].__name__])
    device = devices.measured[0]
    assert devices.notes == [] and device.label == "cuda:0"
    assert device.peak_flops["f32"] > 1e11 and device.bandwidth > device.to_device > 1e8
