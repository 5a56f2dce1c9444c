"""These need an NVIDIA GPU: `pytest -k cuda`."""

import os
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from support import run_flopline, summary_from

import flopline
from flopline.capture.ceilings import measure_devices

PROGRAMS = Path(__file__).with_name("programs")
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


@pytest.fixture
def torch():
    module = pytest.importorskip("torch")
    if not module.cuda.is_available():
        pytest.skip("torch finds no CUDA GPU")
    return module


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
    assert (product["clock"], product["untimed_calls"]) == ("events", 0)
    assert (product["formula_flops"], product["precision"]) == (2 * 4096**3, "f64")
    assert product["seconds"] > read["seconds"] > 0


def test_cuda_tiny_operations_are_slower_than_the_cpu(gpu, rows):
    array = gpu[1](np.ones(3, np.float32))
    array + array
    with flopline.ops(replay="cpu", replay_seconds=250) as block:
        for _ in range(2000):
            array + array
    assert rows(block).one(name="add")["speedup"] < 1
    assert rows(block).one(name="add")["bound"] == "launch"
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


def test_cuda_backward_pass_has_the_calling_line(torch, rows, here):
    weights = torch.ones(4, 4, device="cuda", requires_grad=True)
    loss = (weights @ weights).sum()
    with flopline.ops() as block:
        _, line = loss.backward(), here()
    assert rows(block).calls(line=line)["matmul"] == 2


def test_cuda_times_agree_with_cudas_events_though_the_queue_fills(torch, rows):
    matrix, small = torch.rand(4096, 4096, device="cuda"), torch.ones(4, device="cuda")
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    matrix @ matrix, small + small
    with flopline.ops() as block:
        start.record()
        for _ in range(400):
            matrix @ matrix
            for _ in range(9):
                small + small
        end.record()
    product, additions = rows(block).one(name="matmul"), rows(block).one(name="add")
    whole = start.elapsed_time(end) / 1e3
    assert 0.9 * whole < product["seconds"] < whole
    assert additions["untimed_calls"] == 0 and additions["host_seconds"] < 0.25 * whole


def test_cuda_waits_of_every_kind_have_their_lines(torch, rows, here):
    matrix = torch.ones(4096, 4096, device="cuda")
    waits = [torch.cuda.current_stream().synchronize, torch.accelerator.synchronize]
    waits += [torch.cuda.synchronize, torch.accelerator.current_stream().synchronize]
    waits += [lambda: torch.cuda.current_stream().record_event().synchronize()]
    with flopline.ops() as block:
        for wait in waits:
            matrix @ matrix
            _, line = wait(), here()
    assert rows(block).calls() == {"matmul": 5, "wait": 5}
    assert rows(block).calls(line=line) == {"wait": 4}


def test_cuda_triton_kernels(torch, rows):
    pytest.importorskip("triton")
    summary = summary_from("ops", PROGRAMS / "triton_kernel.py")
    row = rows(summary).one(name="double")
    assert (row["calls"], row["line"], row["shapes"]) == (5, 15, ["float32[1024]"])
    assert row["seconds"] > 0 and row["untimed_calls"] == 0
    assert [each["name"] for each in summary["compilations"]] == ["double"]
    assert rows(summary).one(name="to_device")["bytes"] == 4096


@pytest.mark.filterwarnings("ignore:.*Grid size")
def test_cuda_numba_kernels(rows):
    cuda = pytest.importorskip("numba.cuda")
    if not cuda.is_available():
        pytest.skip("Numba finds no GPU")

    @cuda.jit
    def bump(values):
        values[cuda.grid(1)] += 1

    zeros = np.zeros(64)
    with flopline.ops() as block:
        array = cuda.to_device(zeros)
        for _ in range(3):
            bump[2, 32](array)
        result = array.copy_to_host()
    assert result.tolist() == [3] * 64
    assert rows(block).calls(library="numba") == {"to_device": 1, "bump": 3, "to_host": 1}
    assert all(row["seconds"] > 0 for row in rows(block).where(library="numba"))


def test_cuda_cupyx_calls_are_seen_and_replayed_through_scipy(rows):
    cupy = pytest.importorskip("cupy")
    from cupyx.scipy import fft, sparse

    matrix, x = sparse.csr_matrix(cupy.eye(64)), cupy.ones(64)
    with flopline.ops(replay="cpu", replay_seconds=250) as block:
        for _ in range(3):
            fft.fft(matrix @ x)
    assert rows(block).calls() == {"matmul": 3, "fft": 3}
    assert all(row["seconds"] > 0 and row["replayed_through"] == "scipy" for row in rows(block))


def test_cuda_graphs_are_timed_when_launched_and_not_when_captured(rows, here):
    cupy = pytest.importorskip("cupy")
    array, stream = cupy.zeros(8), cupy.cuda.Stream(non_blocking=True)
    array += 1
    cupy.cuda.Device().synchronize()
    with stream, flopline.ops() as block:
        stream.begin_capture()
        array += 1
        graph = stream.end_capture()
        for _ in range(4):
            _, line = graph.launch(stream), here()
    captured, launched = rows(block).one(name="add"), rows(block).one(line=line)
    assert (captured["seconds"], captured["untimed_calls"]) == (None, 1)
    assert (launched["library"], launched["calls"], launched["bytes"]) == ("cuda", 4, None)
    assert "add" in launched["name"] and launched["seconds"] > 0
    assert array.tolist() == [5] * 8


def test_cuda_graphs_of_pytorch_are_one_operation(torch, rows):
    array, graph = torch.zeros(8, device="cuda"), torch.cuda.CUDAGraph()
    with flopline.ops() as block:
        with torch.cuda.graph(graph):
            array += 1
        for _ in range(4):
            graph.replay()
    row = rows(block).one(name="cuda_graph")
    assert (row["calls"], row["untimed_calls"]) == (4, 0) and row["seconds"] > 0
    assert array.tolist() == [4] * 8


@pytest.mark.parametrize("backend", ["FLASH_ATTENTION", "EFFICIENT_ATTENTION", "CUDNN_ATTENTION"])
def test_cuda_fused_operators_are_replayed(backend, torch, rows):
    from torch.nn import attention, functional

    x = torch.rand(2, 4, 128, 64, device="cuda", dtype=torch.half, requires_grad=True)
    lstm, norm = torch.nn.LSTM(64, 16, 2).cuda(), torch.nn.BatchNorm2d(4).cuda()
    with (
        attention.sdpa_kernel(getattr(attention.SDPBackend, backend)),
        flopline.ops(replay="cpu", replay_seconds=250) as block,
    ):
        y = functional.scaled_dot_product_attention(x, x, x)
        lstm(norm(y.float())[0])[0].sum().backward()
    fused = [row for row in rows(block) if "attention" in row["name"] or "cudnn" in row["name"]]
    assert len(fused) == 6 and [row["not_replayed"] for row in fused] == [None] * 6
    forward = 2 * 4 * 128 * 128 * 2 * (2 * 64)
    flops = sorted(row["formula_flops"] for row in fused if "attention" in row["name"])
    assert flops == [forward, 2.5 * forward]


def test_cuda_gives_way_to_the_programs_own_profiler(torch, rows):
    code = """
import torch
a = torch.ones(512, 512, device="cuda")
with torch.profiler.profile() as profiler:
    (a @ a).sum().item()
assert any(event.device_time for event in profiler.events())
a.sin()
"""
    found = rows(summary_from("ops", "-c", code))
    assert (found.one(name="ones")["clock"], found.one(name="sin")["clock"]) == ("events", "waited")
    assert found.one(name="sin")["seconds"] > 0


def test_cuda_is_not_started_for_a_program_that_does_not_use_it(torch):
    code = """
import ctypes, torch
torch.ones(4).sum()
assert ctypes.CDLL("libcuda.so.1").cuDeviceGetCount(ctypes.byref(ctypes.c_int())) == 3
"""  # CUDA_ERROR_NOT_INITIALIZED
    run_flopline("ops", "-c", code, check=True)


def test_cuda_tensor_core_products_lie_under_their_own_ceilings(torch, rows):
    [device, *_] = measure_devices(fresh=True, libraries=["torch"]).measured
    assert set(device.peak_flops) >= {"f64", "f32", "tf32", "f16"}
    matrix = torch.rand(4096, 4096, device="cuda")
    half = matrix.half()
    with flopline.ops() as block:
        for _ in range(5):
            matrix @ matrix, half @ half
            torch.set_float32_matmul_precision("high")
            matrix @ matrix
            torch.set_float32_matmul_precision("highest")
    assert {row["precision"] for row in rows(block)} == {"f32", "tf32", "f16"}
    assert all(row["bound"] == "compute" and row["ceiling_fraction"] < 1.2 for row in rows(block))


@pytest.mark.parametrize("library", ["cupy", "jax"])
def test_cuda_ceilings(library):
    if not find_spec(library):
        pytest.skip(f"{library} is not installed")
    devices = measure_devices(fresh=True, libraries=[library])
    device = devices.measured[0]
    if device.label != "cuda:0":
        pytest.skip(f"{library} finds no CUDA GPU")
    assert devices.notes == [] and set(device.peak_flops) >= {"f64", "f32", "tf32", "f16"}
    assert device.bandwidth > device.to_device > 0


def test_cuda_is_measured_through_the_next_library_if_one_cannot(torch, tmp_path, monkeypatch):
    pytest.importorskip("cupy")
    (tmp_path / "torch.py").write_text("class cuda:\n    device_count = int")  # as a CPU build
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    assert measure_devices(fresh=True).measured[0].library == "cupy"
