"""Real asynchronous devices. The checks are of order, so that a busy machine cannot upset them."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support import compile_c, needs_exact_engine

import flopline

PROGRAMS = Path(__file__).with_name("programs")
QUICK = {"budget": 0.05, "count": False}
SPIN = """kernel void spin(global float *x) {
    float y = x[get_global_id(0)];
    for (int i = 0; i < 20000; i++) y = y * 0.5f + 1;
    x[get_global_id(0)] = y;
}"""


def run_program(name, *arguments):
    """JAX starts threads, which the tests that fork must not inherit."""
    command = [sys.executable, PROGRAMS / name, *arguments]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def cl():
    cl = pytest.importorskip("pyopencl")
    try:
        cl.get_platforms()
    except cl.Error:
        pytest.skip("no OpenCL driver is installed")
    return cl


@pytest.fixture(scope="module")
def context(cl):
    return cl.create_some_context(interactive=False)


@pytest.fixture(scope="module")
def kernel_and_buffer(cl, context):
    flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
    buffer = cl.Buffer(context, flags, hostbuf=np.ones(64, "float32"))
    kernel = cl.Program(context, SPIN).build().spin
    kernel.set_args(buffer)
    return kernel, buffer


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("queues", ["one", "one for each call"])
def test_each_opencl_launch_ends_before_the_next(cl, context, kernel_and_buffer, queues):
    kernel, buffer = kernel_and_buffer
    shared = cl.CommandQueue(context)
    events = []
    original = cl.enqueue_nd_range_kernel

    def launch():
        assert not events or events[-1].command_execution_status == 0
        if queues == "one":
            events.append(kernel(shared, (64,), None, buffer))
        else:
            with cl.CommandQueue(context) as queue:
                events.append(kernel(queue, (64,), None, buffer))

    timing = flopline.timeit(launch, **QUICK)
    assert events[-1].command_execution_status == 0
    assert timing.host_seconds > 0
    assert timing.device_seconds is None
    assert timing.profile.summary()["timings"][0]["device"] == shared.device.name.strip()
    assert cl.enqueue_nd_range_kernel is original


@pytest.mark.parametrize("aliased", [False, True])
def test_opencl_time_covers_the_devices_own_clock(cl, context, kernel_and_buffer, aliased):
    queue = cl.CommandQueue(context, properties=cl.command_queue_properties.PROFILING_ENABLE)
    alias = cl.enqueue_nd_range_kernel
    events = []

    def launch():
        enqueue = alias if aliased else cl.enqueue_nd_range_kernel
        events.append(enqueue(queue, kernel_and_buffer[0], (64,), None))

    timing = flopline.timeit(launch, **QUICK)
    durations = [(event.profile.end - event.profile.start) / 1e9 for event in events]
    assert timing.seconds >= 0.9 * min(durations)
    assert aliased or min(durations) <= timing.device_seconds <= max(durations)


def test_an_upload_returns_no_later_than_it_is_done(cl, context):
    queue, host = cl.CommandQueue(context), np.ones(1 << 16, "float32")
    buffer = cl.Buffer(context, cl.mem_flags.READ_WRITE, host.nbytes)
    timing = flopline.timeit(lambda: cl.enqueue_copy(queue, buffer, host), **QUICK)
    assert 0 < timing.host_seconds <= timing.seconds


def test_a_numpy_candidate_beside_an_opencl_one(cl, context):
    from pyopencl.array import to_device

    a = np.arange(8, dtype="float32")
    b = to_device(cl.CommandQueue(context), a)
    candidates = {"numpy": lambda: a + a, "right": lambda: b + b, "wrong": lambda: b + b + b}
    with pytest.warns(RuntimeWarning) as caught:
        rows = flopline.compare(candidates, **QUICK).timings
    assert [str(each.message)[:7] for each in caught.list if each.category is RuntimeWarning] == [
        "`wrong`"
    ]
    assert [row.device is None for row in rows] == [True, False, False]


def test_jax_is_waited_for_though_nothing_is_returned():
    pytest.importorskip("jax")
    assert run_program("jax_launches.py").split() == ["dropped", "donated", "effects", "unhooked"]


@needs_exact_engine
def test_asynchronous_work_on_the_cpu_is_counted(cl, context, kernel_and_buffer):
    if not context.devices[0].type & cl.device_type.CPU:
        pytest.skip("the OpenCL device is not a CPU")
    queue = cl.CommandQueue(context)
    kernel, buffer = kernel_and_buffer
    timing = flopline.timeit(lambda: kernel(queue, (64,), None, buffer), budget=0.02)
    assert timing.flops == pytest.approx(64 * 20000 * 2, rel=0.001)


def test_the_gpu_drivers_protocol_against_a_stand_in(tmp_path):
    flags = ("-shared", "-fPIC", "-Wl,-soname,libcuda.so.1")
    driver = compile_c(PROGRAMS / "stand_in_driver.c", tmp_path / "libcuda.so.1", *flags)
    assert run_program("stand_in_launches.py", driver) == "waited and released\n"


def torch_launch():
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("PyTorch finds no GPU")
    a, out = torch.ones(2, 4096, 4096, device="cuda")
    return lambda: torch.matmul(a, a, out=out)


def cupy_launch():
    cupy = pytest.importorskip("cupy")
    if not cupy.cuda.is_available():
        pytest.skip("CuPy finds no GPU")
    a, out = cupy.ones((2, 4096, 4096), "float32")
    return lambda: cupy.matmul(a, a, out=out)


def numba_launch():
    cuda = pytest.importorskip("numba.cuda")
    if not cuda.is_available():
        pytest.skip("Numba finds no GPU")

    @cuda.jit
    def spin(x):
        for _ in range(200_000):
            x[cuda.grid(1)] = x[cuda.grid(1)] * 0.5 + 1

    x = cuda.to_device(np.ones(256 * 256))
    return lambda: spin[256, 256](x)


@pytest.mark.parametrize("library", [torch_launch, cupy_launch, numba_launch])
def test_cuda_is_waited_for_though_nothing_is_returned(library):
    launch = library()

    def returning_nothing():
        launch()

    timing = flopline.timeit(returning_nothing)
    assert timing.device is not None and timing.flops is None
    assert timing.host_seconds < min(timing.device_seconds, timing.seconds)
