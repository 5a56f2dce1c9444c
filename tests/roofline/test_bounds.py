"""The model on made-up profiles, whose right answers are arithmetic."""

import random
import re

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
from flopline.report.sections.roofline_tables import headroom_sections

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
    ("line", "bound", "level", "fraction", "action"),
    [
        ((MATMUL, 1), "compute", None, 0.9, "nothing, or f32"),
        ((MATMUL, 4), "compute", None, 0.225, "use f32"),
        ((MATMUL, 0.25, "native", 4), "compute", None, 0.9, "nothing, or f32"),
        ((work(72, 6, 48, 1, "f32/256"), 1), "compute", None, 0.9, "nothing"),
        ((work(8, 4, 1, kind="f64/scalar"), 1), "compute", None, 0.2, "wider vectors"),
        ((ADD, 1), "memory", "DRAM", 0.96, "nothing, or f32"),
        ((ADD, 0.5, "native", 4), "memory", "DRAM", 0.96, "nothing, or f32"),
        ((ADD, 0.2), "memory", "L3", 0.96, "nothing, or f32"),
        ((work(0.8, 0.3, 9.6, 3.2, "f32/256"), 1), "memory", "DRAM", 0.96, "nothing"),
        ((work(10, 1.5, 40), 1), "memory", "L3", 0.8, "stop reloading"),
        ((CHAIN, 1), "latency", None, 0.02, "break the chain"),
        ((work(0.5, 0.5, 4, kind="f64/scalar"), 1), "latency", None, 0.4, "read in order"),
        ((PYTHON, 1, "interpreter"), "interpreter", None, 0.05, "vectorise"),
    ],
)
def test_bounds_ceilings_and_advice(line, bound, level, fraction, action):
    profile = profile_of(line)
    for point in (
        Analysis(profile).line_points[FILE, 1],
        *Analysis(profile).function_points.values(),
    ):
        assert (point.bound, point.level, point.advice.action) == (bound, level, action)
        assert point.fraction == pytest.approx(fraction)
        assert point.ceiling == pytest.approx(sum(line[0].flops.values()) / line[1] / fraction)
    assert Analysis(profile).line_points[FILE, 1].saving == pytest.approx(line[1] * (1 - fraction))
    assert Analysis(profile).program_point.bound == bound


def test_only_a_statement_with_several_array_operations_is_told_to_fuse():
    profile = profile_of((ADD, 1), (ADD, 1), source="d = a * b * c\ne = a[i + 1] + b[i - 1]\n")
    actions = [point.advice.action for point in Analysis(profile).line_points.values()]
    assert actions == ["fuse temporaries", "nothing, or f32"]


def test_a_line_that_writes_in_place_is_not_told_to():
    profile = profile_of(*[(ADD, 4)] * 3, source="c = a + b\nd += a\nnp.add(a, b, out=e)\n")
    actions = [point.advice.action for point in Analysis(profile).line_points.values()]
    assert actions == ["reuse arrays", "use f32", "use f32"]


def test_lines_that_hand_arrays_on_are_told_to_fuse_but_an_fft_among_them_is_not():
    source = "self.t = a + b\nu[1:] = np.sqrt(self.t)\nv = fft.rfft(u)\nw = v + b\n"
    profile = profile_of(*[(ADD, 1)] * 4, source=source)
    profile.functions[2] = Function("pass4", "/lib/scipy/fft/pypocketfft.so")
    actions = [point.advice.action for point in Analysis(profile).line_points.values()]
    assert actions == ["fuse temporaries"] * 2 + ["nothing, or f32"] * 2


def test_lines_in_different_loops_are_not_told_to_fuse():
    profile = profile_of((ADD, 1), (ADD, 1), source="c = a + b\nfor _ in steps: c += a\n")
    assert {point.advice.action for point in Analysis(profile).line_points.values()} == {
        "nothing, or f32"
    }


STENCIL = work(3.6, 2.25, 24, 4)  # five loads and a store for each point
RUNNING_SUM = work(0.5, 1.5, 8, 4, "f64/scalar")


@pytest.mark.parametrize(
    ("line", "footprint", "bound", "fraction"),
    [
        (ADD, 200_000, "latency", 9.6 / 100),
        (work(2, 1.5, 48, 16), 200_000, "memory L2", 48 / 100),
        (ADD, 4_000_000, "memory L3", 9.6 / 50),
        (ADD, 30_000_000, "memory DRAM", 9.6 / 10),  # too near the size of L3 to tell
        (STENCIL, 200_000, "compute", 24 / 200),
        (STENCIL, 10**8, "memory DRAM", 2 * 4 / 10),
        (RUNNING_SUM, 4_000_000, "latency", 8 / 50),
    ],
)
def test_the_spread_of_a_lines_data_decides_its_level(line, footprint, bound, fraction):
    profile = profile_of((line, 1))
    profile.ceilings.cache_bytes = {"L1": 2**15, "L2": 2**19, "L3": 2**25}
    profile.sampling.samples[0].footprint = footprint
    for point in (
        Analysis(profile).line_points[FILE, 1],
        *Analysis(profile).function_points.values(),
    ):
        assert (point.bound_name, point.fraction) == (bound, pytest.approx(fraction))


def test_a_pool_that_spins_beside_a_line_is_no_part_of_it():
    profile = profile_of((work(0.4, 0.5, 2, 0.2, "f64/scalar"), 1))
    profile.functions[0] = Function("exp", "/lib/x86_64-linux-gnu/libm.so.6")
    profile.functions.append(Function("blas_thread_server", "/lib/libopenblas.so"))
    profile.sampling.samples.append(Sample(0, 1, "native", True, None, 3, 3000))
    point = Analysis(profile).line_points[FILE, 1]
    assert (point.advice.action, point.seconds) == ("fewer exp, pow", 1)


def test_a_long_line_with_no_roof_is_named_under_the_ranking():
    text = str(Result(profile_of((ADD, 2), (Work(bytes=0), 3), (Work(bytes=0), 0.5))))
    assert "strided copies: solver.py:2 (3.00 s)." in " ".join(text.split())


def test_time_in_the_c_librarys_exp_is_compute():
    profile = profile_of((work(0.4, 0.5, 2, 0.2, "f64/scalar"), 1))
    profile.functions[0] = Function("exp", "/lib/x86_64-linux-gnu/libm.so.6")
    point = Analysis(profile).line_points[FILE, 1]
    assert (point.bound, point.advice.action) == ("compute", "fewer exp, pow")


def test_drawing_random_numbers_is_not_taken_for_memory_traffic():
    profile = profile_of((work(0.08, 0.3, 1.5, 0.6, "f64/scalar"), 1))
    profile.functions[0] = Function("fill", "/site-packages/numpy/random/mtrand.so")
    point = Analysis(profile).line_points[FILE, 1]
    assert (point.bound, point.advice) == (None, None)


def test_what_was_not_measured_is_null():
    def bound(profile):
        return Result(profile).summary()["lines"][0]["bound"]

    assert bound(profile_of((ADD, 1))) == "memory"
    assert bound(profile_of((ADD, 1), samples=9)) is None
    assert bound(profile_of((ADD, 1, "waiting"))) is None
    assert bound(profile_of((work(0, 0, 0.001), 1))) is None  # integer work, such as sorting
    without = profile_of((ADD, 1))
    without.ceilings = None
    assert bound(without) is None


def test_waiting_and_compiling_are_no_part_of_a_lines_rate():
    profile = profile_of((CHAIN, 1))
    compiler = Frame("/site-packages/numba/core/dispatcher.py", 1, "compile", 1, False)
    profile.sampling.samples += [
        Sample(Builder(profile).stack(0, compiler), None, "interpreter", False, None, 5, 5000),
        Sample(0, None, "waiting", False, None, 3, 0, queued=True),
    ]
    point = Analysis(profile).line_points[FILE, 1]
    assert (point.bound, point.seconds) == ("latency", 1)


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


def test_headroom_ranks_by_the_seconds_to_gain():
    profile = profile_of((MATMUL, 1), (PYTHON, 0.5, "interpreter"), (ADD, 1), (CHAIN, 0.8))
    ranking, _ = headroom_sections(Analysis(profile))
    assert [row[0].line for row in ranking.parts[0].rows] == [4, 2, 1, 3]
    profile.ceilings.noise = "busy"
    assert "too noisy" in repr(Result(profile))


def test_the_ranking_leads_and_shares_the_first_screen_with_the_top_lines():
    source = "m = a @ b\nd = a * b * c\ne = d * b * c\nx = chain(x)\ny += x\nz = y @ y\n"
    lines = (MATMUL, 1), (ADD, 4), (ADD, 2), (CHAIN, 1.5), (PYTHON, 1, "interpreter"), (MATMUL, 1)
    report = repr(Result(profile_of(*lines, source=source)))
    screen = "\n".join(report.splitlines()[:24])
    totals, ranking, top_lines = screen.split("\n\n")[:3]
    assert "GFLOP" in totals and ranking.startswith("Headroom") and top_lines.startswith("Lines")
    assert re.search(r"py:2 +3.04 s +memory DRAM +fuse temporaries +d = a \* b \* c", ranking)
    assert "m = a @ b" in top_lines and "z = y @ y" in top_lines
    advice = " ".join(report.partition("\nAdvice\n")[2].split())
    assert "solver.py:2: At 24% of its roof" in advice and "Likewise solver.py:3 (48%)" in advice


def test_the_plot_is_logarithmic_with_labelled_roofs_and_points_sized_by_time():
    [axes] = plot.draw(Analysis(profile_of((MATMUL, 1), (ADD, 4), (CHAIN, 2)))).axes
    assert (axes.get_xscale(), axes.get_yscale()) == ("log", "log")
    labels = {text.get_text() for text in axes.texts}
    assert {"DRAM: 10.0 GB/s", "L1: 200 GB/s", "f64 256-bit: 40.0 GFLOP/s"} <= labels
    add, chain, matmul = axes.collections
    assert add.get_sizes()[0] > chain.get_sizes()[0] > matmul.get_sizes()[0]
    assert matmul.get_offsets().tolist() == [[0.75, 36 * G]]


@pytest.mark.parametrize("seed", range(5))
def test_possible_work_lies_under_its_roof_and_memory_is_never_told_to_widen(seed):
    chance = random.Random(seed)
    lines = []
    for _ in range(200):
        width, lanes = chance.choice([("scalar", 1), ("128", 2), ("256", 4)])
        flops, moved = 10 * lanes * chance.random() ** 3, 200 * chance.random() ** 3
        instructions = flops / lanes / chance.uniform(1, 2) + moved / 8 / lanes
        stored = moved * chance.random()
        lines.append((work(flops, instructions, moved, stored, f"f64/{width}"), 1))
    for point in Analysis(profile_of(*lines)).line_points.values():
        assert (point.fraction or 0) <= 1.05
        assert point.bound != "memory" or "vector" not in point.advice.sentence
