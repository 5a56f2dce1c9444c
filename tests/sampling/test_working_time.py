"""Which time belongs to a line: not a busy machine's, but that of the work which it queued."""

import pytest
from support import needs_exact_engine, summary_from

from flopline.analysis import Analysis
from flopline.profile.builder import Builder
from flopline.profile.code import Frame, Function
from flopline.profile.counts import Count, Work
from flopline.profile.hardware import Host
from flopline.profile.model import Profile
from flopline.profile.samples import Sample, Sampling

GIGA = 10**9


def one_line(cpus, threads, running=0.0, queued=0.0, asleep=0.0, workers=0.0):
    """A line of 6 GFLOP, with those seconds of its caller and CPU seconds of its workers."""
    profile = Profile(kind="run", engine="exact", seconds=running + queued + asleep)
    profile.host = Host("CPU", "x86_64", ["sse"], cpus)
    builder = Builder(profile)
    stack = builder.stack(None, Frame("/app.py", 1, "<module>", 1, True))
    gemm = builder.function(Function("gemm", "/blas.so"))
    profile.counts = [Count(stack, gemm, Work({"f64/256": 6 * GIGA}), threads)]
    samples = [
        Sample(stack, gemm, "native", False, None, running, 100),
        Sample(stack, None, "waiting", False, None, queued, 0, queued=True),
        Sample(stack, None, "waiting", False, None, asleep, 100),
        Sample(stack, gemm, "native", True, None, workers, 100),
    ]
    profile.sampling = Sampling(0.01, [each for each in samples if each.seconds])
    return Analysis(profile).summary


@pytest.mark.parametrize(
    ("case", "seconds", "working"),
    [
        ({"cpus": 2, "threads": 1, "running": 2, "queued": 4}, 2, 2),  # a busy neighbour
        ({"cpus": 2, "threads": 1, "running": 2, "asleep": 1}, 3, 2),
        ({"cpus": 1, "threads": 3, "running": 1, "queued": 2, "workers": 2}, 3, 3),  # its own pool
        ({"cpus": 2, "threads": 2, "running": 1, "queued": 2, "workers": 1}, 1, 1),
        ({"cpus": 2, "threads": 2, "asleep": 3, "workers": 2}, 3, 1),
        ({"cpus": 2, "threads": 1, "running": 2, "workers": 2}, 2, 2),  # an idle pool spins
    ],
)
def test_a_line_has_its_own_time_and_its_rate_is_over_working_time(case, seconds, working):
    summary = one_line(**case)
    (line,), (function,) = summary["lines"], summary["python_functions"]
    assert line["seconds"] == function["seconds"] == pytest.approx(seconds)
    assert sum(line["by_state"].values()) == pytest.approx(seconds)
    assert line["queued_seconds"] == case.get("queued", 0)
    assert line["flops_per_second"] == pytest.approx(6 * GIGA / working)
    assert summary["totals"]["flops_per_second"] == pytest.approx(6 * GIGA / seconds)


def flops_by_line(code):
    summary = summary_from("run", "-c", code)
    assert summary["complete"]
    own = [row for row in summary["lines"] if row["file"] == "<string>"]
    return {row["line"]: row["flops"] for row in own}, summary["findings"]


@needs_exact_engine
def test_an_opencl_kernel_is_charged_to_its_launch():
    if not pytest.importorskip("pyopencl").get_platforms()[0].name.startswith("Portable"):
        pytest.skip("the first OpenCL platform is not PoCL")
    source = (
        "kernel void f(global float *x) { int i = get_global_id(0); "
        "for (int k = 0; k < 5000; k++) x[i] = x[i] * 0.5f + 1; }"
    )
    flops, findings = flops_by_line(
        "import numpy, pyopencl as cl; queue = cl.CommandQueue(cl.create_some_context(False))\n"
        f"halve = cl.Program(queue.context, '{source}').build().f\n"
        "x, first = cl.Buffer(queue.context, 1, 4 * 2048), numpy.empty(1, 'f')\n"
        "for _ in range(20):\n"
        "    halve(queue, (2048,), None, x)\n"
        "    cl.enqueue_copy(queue, first, x)\n"
    )
    assert flops[5] == pytest.approx(20 * 2048 * 5000 * 2, rel=0.25)
    assert not any("-O3" in finding["remedy"] for finding in findings)


@needs_exact_engine
def test_jax_lines_that_take_turns_and_wait_keep_their_own_work():
    pytest.importorskip("jax")
    flops, _ = flops_by_line(
        "import jax, numpy; square, add = jax.jit(lambda x: x @ x), jax.jit(lambda x: x + 1)\n"
        "x = square(add(numpy.eye(256, dtype='f'))).block_until_ready(); add(x).item(0)\n"
        "for _ in range(50):\n"
        "    add(x).block_until_ready()\n"
        "    numpy.asarray(square(x))\n"
    )
    assert flops[4] == pytest.approx(50 * 256**2, rel=0.05)
    assert flops[5] == pytest.approx(50 * 2 * 256**3, rel=0.05)


@needs_exact_engine
def test_jax_work_is_charged_to_its_call_and_recompiling_is_found():
    pytest.importorskip("jax")
    flops, findings = flops_by_line(
        "import jax, numpy; square, total = jax.jit(lambda x: x @ x), jax.jit(lambda x: x.sum())\n"
        "x = square(numpy.eye(400, dtype='f')).block_until_ready()\n"
        "for _ in range(30):\n"
        "    y = square(x)\n"
        "    y.block_until_ready()\n"
        "y = x + 0\n"
        "for _ in range(40): y = square(y)\n"
        "y.block_until_ready()\n"
        "for n in range(1, 21): total(numpy.ones(n, 'f'))\n"
    )
    assert flops[4] == pytest.approx(30 * 2 * 400**3, rel=0.25)
    assert flops[7] == pytest.approx(40 * 2 * 400**3, rel=0.25)
    (finding,) = (each for each in findings if each["id"] == "recompiling")
    assert finding["line"] == 9 and finding["evidence"]["compilations"] <= 20
