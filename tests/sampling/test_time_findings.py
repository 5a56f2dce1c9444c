"""Findings that rest on samples, each beside its nearest healthy neighbour."""

import numpy
import pytest
from support import needs_exact_engine, summary_from

from flopline.analysis import Analysis
from flopline.libraries.survey import survey
from flopline.profile.builder import Builder
from flopline.profile.code import Frame, Function
from flopline.profile.counts import Count, Work
from flopline.profile.hardware import Host
from flopline.profile.model import Profile
from flopline.profile.samples import Sample, Sampling


def lines_of(summary, kind):
    return [each["line"] for each in summary["findings"] if each["id"] == kind]


@pytest.mark.parametrize("command", [("run", "--engine", "sample"), ("ops",)])
def test_only_the_line_that_makes_numba_compile_again_and_again_is_named(command):
    pytest.importorskip("numba")
    code = (
        "import numba\n"
        "once = numba.njit(lambda x: x + 1)\n"
        "for k in range(20_000): once(k)\n"
        "for k in range(40): numba.njit(lambda x: x * k + x // 3)(1)\n"
    )
    assert lines_of(summary_from(*command, "-c", code), "recompiling") == [4]


@needs_exact_engine
def test_a_strided_product_is_no_blas_until_numpy_copies_it_first():
    code = "import numpy\na = numpy.ones((900, 900))[::2, ::2]\na @ a\nb = a.copy()\nb @ b"
    copies = numpy.lib.NumpyVersion(numpy.__version__) >= "2.3.0"
    assert lines_of(summary_from("run", "-c", code), "no-blas") == ([] if copies else [3])


@pytest.mark.parametrize(
    ("cpus", "called", "found"), [(2, "ab", True), (4, "ab", False), (2, "a", False)]
)
def test_two_pools_that_spin_against_each_other_are_oversubscribed(cpus, called, found):
    profile = Profile(kind="run", engine="exact", seconds=1.0, counts=[])
    profile.host = Host("CPU", "x86_64", ["sse"], cpus)
    builder = Builder(profile)
    stack = builder.stack(None, Frame("/app.py", 7, "<module>", 1, True))
    samples = [Sample(stack, None, "waiting", False, None, 0.4, 0, queued=True)]
    for copy in "ab":
        library = f"/{copy}/libopenblas.so"
        spin = builder.function(Function("blas_thread_server", library))
        samples.append(Sample(stack, spin, "native", True, None, 0.6, 60))
        if copy in called:
            gemm = builder.function(Function("dgemm_kernel", library))
            profile.counts.append(Count(stack, gemm, Work({"f64/128": 10**9}), threads=2))
            samples.append(Sample(stack, gemm, "native", False, None, 0.3, 30))
    profile.sampling = Sampling(0.01, samples)
    survey(profile, {})
    assert lines_of(Analysis(profile).summary, "oversubscribed") == [7] * found
