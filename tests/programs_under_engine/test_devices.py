"""Work that is sent to a GPU makes a count incomplete. Work on an OpenCL CPU device does not."""

import subprocess
import sys

import pytest
from programs_under_engine.harness import counted, needs
from support import compile_c, needs_exact_engine

pytestmark = needs_exact_engine

BUDGETS = """
import pytest

@pytest.mark.flops(max=1e12)
@pytest.mark.parametrize("again", range(2))
def test_launches(again):
    launch()

@pytest.mark.flops(max=1e12)
def test_stays_on_the_cpu():
    pass
"""
LAUNCHES = {
    "torch": "import torch; x = torch.ones(99, device='cuda')\ndef launch(): return x * 2\n",
    "cupy": "import cupy; x = cupy.ones(99)\ndef launch(): return x * 2\n",
    "jax": "import jax.numpy as j; x = j.ones(99)\ndef launch(): (x * 2).block_until_ready()\n",
}


@pytest.fixture(params=["a driver with no device", *LAUNCHES], ids="cuda {}".format)
def launches(request, tmp_path):
    """Two lines of code, of which the second defines `launch`."""
    if request.param in LAUNCHES:
        pytest.importorskip(request.param)
        if not pytest.importorskip("torch").cuda.is_available():
            pytest.skip("this machine has no CUDA device")
        return LAUNCHES[request.param]
    (source := tmp_path / "driver.c").write_text("int cuLaunchKernel(void) { return 0; }")
    driver = compile_c(source, tmp_path / "libcuda.so.1", "-shared", "-fPIC")
    return f"import ctypes; x = ctypes.CDLL('{driver}')\ndef launch(): x.cuLaunchKernel()\n"


def test_a_run_is_incomplete_and_points_to_ops(launches, tmp_path):
    (script := tmp_path / "script.py").write_text(launches + "for _ in range(99): launch()\n")
    summary = counted(script).summary
    (finding,) = (each for each in summary["findings"] if each["id"] == "uncounted")
    assert not summary["complete"]
    assert "sent to a GPU from script.py:2" in finding["message"]
    assert "flopline ops" in finding["remedy"]


def test_a_budget_fails_in_each_test_that_launches(launches, tmp_path):
    (tmp_path / "test_it.py").write_text(launches + "launch()\n" + BUDGETS)
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider"]
    output = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    assert "2 failed, 1 passed" in output and "the count is incomplete: Kernels" in output


@needs("pyopencl")
def test_opencl_on_the_cpu_is_counted():
    import pyopencl

    if not any("Portable" in platform.name for platform in pyopencl.get_platforms()):
        pytest.skip("PoCL is not installed")
    code = """if True:
        import pyopencl as cl
        (pocl,) = (each for each in cl.get_platforms() if "Portable" in each.name)
        queue = cl.CommandQueue(context := cl.Context(pocl.get_devices()[:1]))
        kernel = "kernel void add(global float *x) { x[get_global_id(0)] += 1; }"
        data = cl.Buffer(context, cl.mem_flags.READ_WRITE, 4 << 20)
        cl.Program(context, kernel).build().add(queue, (1 << 20,), None, data).wait()"""
    summary = counted("-c", code).summary
    assert summary["complete"] and summary["totals"]["by_precision"]["f32"] >= 1 << 20
