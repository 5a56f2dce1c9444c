"""The model on made-up profiles, whose right answers are arithmetic."""

import pytest

from flopline.analysis import Analysis
from flopline.api.results import Result
from flopline.profile.builder import Builder
from flopline.profile.code import Frame, Function
from flopline.profile.counts import Count, Work
from flopline.profile.hardware import Ceilings, Limits
from flopline.profile.model import Process, Profile
from flopline.profile.samples import Sample, Sampling
from flopline.report.plots import roofline_plot as plot

G = 10**9
FILE = "/project/solver.py"


def limits(threads, dram):
    widths = {"scalar": 10 * G, "128": 20 * G, "256": 40 * G}
    peaks = {"f64": {width: threads * rate for width, rate in widths.items()}}
    peaks["f32"] = {
        width: rate * (1 if width == "scalar" else 2) for width, rate in peaks["f64"].items()
    }
    rates = {"L1": 200 * G * threads, "L2": 100 * G * threads, "L3": 50 * G * threads, "DRAM": dram}
    return Limits(threads, peaks, rates, rates, rates)


def work(flops, instructions, moved, stored=0.0, kind="f64/256"):
    """In billions."""
    executed = {"avx2/" + kind.partition("/")[2]: int(instructions * G)}
    return Work({kind: int(flops * G)}, executed, int(moved * G), int(stored * G))


def profile_of(*lines, source="", samples=1000):
    """Each line is (work, seconds) and, if it needs them, a state and a number of threads."""
    ceilings = Ceilings(limits(1, 10 * G), limits(4, 20 * G))
    profile = Profile(kind="run", engine="exact", counts=[], sampling=Sampling(0.001, []))
    profile.ceilings, profile.sources = ceilings, {FILE: source}
    profile.seconds = sum(line[1] for line in lines)
    builder = Builder(profile)
    for number, line in enumerate(lines, 1):
        done, seconds, state, threads = (*line, *("native", 1)[len(line) - 2 :])
        stack = builder.stack(None, Frame(FILE, number, "<module>", 1, True))
        function = builder.function(Function(f"loop{number}", "/lib/libloops.so"))
        profile.counts.append(Count(stack, function, done, threads))
        for thread in range(threads):
            sample = Sample(stack, function, state, thread > 0, None, seconds, samples)
            profile.sampling.samples.append(sample)
    return profile


MATMUL = work(36, 6, 48, 1)
ADD = work(0.4, 0.3, 9.6, 3.2)
CHAIN = work(0.8, 0.8, 0, kind="f64/scalar")
PYTHON = work(0.02, 0.06, 0.5, 0.2, kind="f64/scalar")


@pytest.mark.parametrize(
    ("line", "footprint", "bound", "fraction"),
    [
        ((MATMUL, 1), None, "compute", 0.9),
        ((MATMUL, 0.25, "native", 4), None, "compute", 0.9),
        ((ADD, 1), 10**9, "memory DRAM", 0.96),
        ((ADD, 0.2), 4_000_000, "memory L3", 0.96),
        ((PYTHON, 1, "interpreter"), None, "interpreter", 0.5 / 200),
    ],
)
def test_counts_alone_prove_some_bounds(line, footprint, bound, fraction):
    profile = profile_of(line)
    profile.ceilings.cache_bytes = {"L1": 2**15, "L2": 2**19, "L3": 2**25}
    profile.sampling.samples[0].footprint = footprint
    analysis = Analysis(profile)
    points = analysis.line_points[FILE, 1], *analysis.function_points.values()
    for point in (*points, analysis.program_point):
        assert (point.bound_name, point.fraction) == (bound, pytest.approx(fraction))
        assert point.ceiling == pytest.approx(sum(line[0].flops.values()) / line[1] / fraction)


def test_a_pool_that_spins_beside_a_line_is_no_part_of_it():
    profile = profile_of((work(0.4, 0.5, 2, 0.2, "f64/scalar"), 1))
    profile.functions[0] = Function("exp", "/lib/x86_64-linux-gnu/libm.so.6")
    profile.functions.append(Function("blas_thread_server", "/lib/libopenblas.so"))
    profile.sampling.samples.append(Sample(0, 1, "native", True, None, 3, 3000))
    point = Analysis(profile).line_points[FILE, 1]
    assert (point.bound, point.seconds) == ("compute", 1)


def test_time_in_the_c_librarys_exp_is_compute():
    profile = profile_of((work(0.4, 0.5, 2, 0.2, "f64/scalar"), 1))
    profile.functions[0] = Function("exp", "/lib/x86_64-linux-gnu/libm.so.6")
    point = Analysis(profile).line_points[FILE, 1]
    assert (point.bound, point.saving) == ("compute", pytest.approx(0.8))


def test_drawing_random_numbers_is_not_taken_for_memory_traffic():
    profile = profile_of((work(0.08, 0.3, 1.5, 0.6, "f64/scalar"), 1))
    profile.functions[0] = Function("fill", "/site-packages/numpy/random/mtrand.so")
    point = Analysis(profile).line_points[FILE, 1]
    assert point.bound is None and "Draw fewer" in point.advice


def test_what_was_not_measured_is_null():
    def bound(profile):
        return Result(profile).summary()["lines"][0]["bound"]

    assert bound(profile_of((MATMUL, 1))) == "compute"
    assert bound(profile_of((MATMUL, 1), samples=1)) is None
    brief = Analysis(profile_of((MATMUL, 1), samples=9)).line_points[FILE, 1]
    assert (brief.bound, brief.flops_per_second, brief.fraction) == ("compute", None, None)
    assert bound(profile_of((ADD, 1, "waiting"))) is None
    assert bound(profile_of((work(0, 0, 0.001), 1))) is None  # integer work, such as sorting
    without = profile_of((MATMUL, 1))
    without.ceilings = None
    assert bound(without) is None


def test_waiting_and_compiling_are_no_part_of_a_lines_rate():
    profile = profile_of((MATMUL, 1))
    compiler = Frame("/site-packages/numba/core/dispatcher.py", 1, "compile", 1, False)
    profile.sampling.samples += [
        Sample(Builder(profile).stack(0, compiler), None, "interpreter", False, None, 5, 5000),
        Sample(0, None, "waiting", False, None, 3, 0, queued=True),
    ]
    point = Analysis(profile).line_points[FILE, 1]
    assert (point.bound, point.seconds) == ("compute", 1)


def test_a_long_import_does_not_choose_the_programs_roof():
    profile = profile_of((MATMUL, 1))
    builder = Builder(profile)
    line = builder.stack(None, Frame(FILE, 9, "<module>", 1, True))
    importing = builder.stack(line, Frame("<frozen importlib._bootstrap>", 1, "load", 1, False))
    profile.sampling.samples.append(Sample(importing, None, "interpreter", False, None, 2, 2000))
    profile.seconds = 3
    assert Analysis(profile).program_point.bound == "compute"
    assert Analysis(profile).program_point.ceiling == pytest.approx(40 * G)


def test_an_mpi_job_as_a_whole_has_a_bound_and_no_roof():
    profile = profile_of((MATMUL, 1))
    profile.processes = [Process(10 + rank, [], rank) for rank in range(2)]
    assert (Analysis(profile).program_point.bound, Analysis(profile).program_point.ceiling) == (
        "compute",
        None,
    )


def test_the_plot_is_logarithmic_with_labelled_roofs_and_points_sized_by_time():
    [axes] = plot.draw(Analysis(profile_of((MATMUL, 1), (ADD, 4), (CHAIN, 2)))).axes
    assert (axes.get_xscale(), axes.get_yscale()) == ("log", "log")
    labels = {text.get_text() for text in axes.texts}
    assert {"DRAM: 10.0 GB/s", "L1: 200 GB/s", "f64 256-bit: 40.0 GFLOP/s"} <= labels
    add, chain, matmul = axes.collections
    assert add.get_sizes()[0] > chain.get_sizes()[0] > matmul.get_sizes()[0]
    assert matmul.get_offsets().tolist() == [[0.75, 36 * G]]
