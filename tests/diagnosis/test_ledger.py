"""The ledger on made profiles, whose right answers are arithmetic."""

import random

import pytest
from msgspec.structs import replace
from roofline.test_bounds import FILE, G, profile_of, work

from flopline.analysis import Analysis
from flopline.analysis.diagnosis.remedies import author_of
from flopline.profile.bursts import Trace, spread
from flopline.profile.code import JIT, Function
from flopline.profile.hardware import Host, Prices
from flopline.profile.operands import Operand, Operands

NS = 1e-9
LEVELS = {"L1": 1 * NS, "L2": 2 * NS, "L3": 4 * NS, "DRAM": 10 * NS}
PRICES = Prices(
    cycle=0.25 * NS,
    add_latency=1 * NS,
    multiply_latency=1 * NS,
    divide_latency=4 * NS,
    root_latency=5 * NS,
    integer_divide=3 * NS,
    misprediction=5 * NS,
    divide={"f64/scalar": 2 * NS},
    root={"f64/scalar": 3 * NS},
    scattered=LEVELS,
    chased={level: 10 * each for level, each in LEVELS.items()},
    strided=LEVELS,
)
N = 1000  # iterations in the bursts, of a billion in all
SCALAR, PACKED = {"f64/scalar": N}, {"f64/256": N}
STREAM = {"arithmetic": PACKED, "loads": N, "read_lines": N / 2}  # 32 GB, at 10 GB/s


def traced(*loops, source="", library="/project/libown.so"):
    """Each loop is its seconds and its evidence, and has four instructions."""
    lines = [(work(1, 1, 8, kind="f64/scalar"), seconds) for seconds, _ in loops]
    profile = profile_of(*lines, source=source)
    profile.ceilings.prices = PRICES
    profile.ceilings.cache_bytes = {"L1": 2**15, "L2": 2**19, "L3": 2**25}
    for at, (_, evidence) in enumerate(loops):
        profile.functions[at] = Function(f"loop{at}", library)
        usual = {"bursts": 4, "looping": 4 * N, "vector_instructions": N, "iterations": N}
        profile.traces.append(Trace(at, at, **usual | {"entries": 4} | evidence))
    return profile


def causes_of(profile):
    return [row.causes[0] for row in sorted(Analysis(profile).diagnoses, key=lambda row: row.line)]


@pytest.mark.parametrize(
    ("cause", "seconds", "evidence"),
    [
        ("division", 2, {"divisions": SCALAR}),
        ("dependency", 1, {"arithmetic": SCALAR, "chain": {"add": N}}),
        ("branches", 2.5, {"arithmetic": SCALAR, "branches": N, "mispredictions": N / 2}),
        ("scalar-code", 4 * 0.25 / 4.5, {"arithmetic": SCALAR}),
        ("bandwidth", 3.2, STREAM),
        ("stride", 10, {"strided_lines": N, "stride": 8000}),
        ("random-access", 10, {"scattered_lines": N, "scattered_over": G}),
        ("random-access", 100, {"scattered_lines": N, "scattered_over": G, "chain": {"miss": N}}),
    ],
)
def test_a_loop_that_takes_the_price_of_a_mechanism_has_that_cause(cause, seconds, evidence):
    [found] = causes_of(traced((seconds, evidence)))
    assert found.id == cause
    assert found.evidence["priced_seconds"] == pytest.approx(seconds)


def test_time_that_no_price_covers_is_unexplained_and_has_no_remedy():
    [found] = causes_of(traced((20, {"divisions": SCALAR})))
    assert (found.id, found.remedy, found.gain_seconds) == ("unexplained", None, None)


def test_a_stride_that_takes_between_the_prices_of_two_levels_has_all_the_time():
    profile = traced((6, {"strided_lines": N, "stride": 8000}))
    profile.ceilings.prices = replace(PRICES, strided={"L1": NS, "L2": NS, "DRAM": 10 * NS})
    [found] = causes_of(profile)
    assert (found.id, found.seconds) == ("stride", pytest.approx(6))


@pytest.mark.parametrize(("run", "cause"), [(2000, "stride"), (200, "unexplained")])
def test_a_walk_that_fits_in_a_cache_is_slow_only_over_many_pages(run, cause):
    walk = {"loads": N, "strided_lines": N, "stride": 16_064, "stride_run": run, "stride_size": 8}
    [found] = causes_of(traced((10, walk | {"arithmetic": SCALAR})))
    assert found.id == cause


def test_lines_scattered_over_a_gigabyte_come_from_no_cache_however_quickly():
    [found] = causes_of(traced((4, {"scattered_lines": N, "scattered_over": G})))
    assert (found.id, found.evidence["level"]) == ("random-access", "DRAM")


@pytest.mark.parametrize("seed", range(20))
def test_a_large_array_is_seen_beside_a_small_one(seed):
    rng = random.Random(seed)
    small = [rng.randrange(16_000) for _ in range(40)]
    large = [G + rng.randrange(32_000_000) for _ in range(30)]
    assert 32_000_000 / 2 < spread(small + large) < 32_000_000 * 2


@pytest.mark.parametrize(
    ("name", "author"),
    [("__main__.relax", "NUMBA"), ("<Numba parallel loop 3>", "NUMBA"), ("fusion.3", "LIBRARY")],
)
def test_numba_functions_are_told_from_other_generated_code(name, author):
    libraries = ["/site-packages/llvmlite/binding/libllvmlite.so"]
    assert author_of(Function(name, JIT), libraries).name == author


def test_a_sample_goes_to_the_line_that_ran_its_function():
    profile = traced((2, {"divisions": SCALAR}), (1, {"arithmetic": SCALAR, "chain": {"add": N}}))
    first, second = profile.sampling.samples
    profile.sampling.samples.append(replace(first, stack=second.stack, seconds=0.5))
    assert {row.line: row.seconds for row in Analysis(profile).diagnoses} == {1: 2.5, 2: 1}


def test_subnormal_numbers_are_a_cause_only_where_they_cost_time():
    loop = {"arithmetic": SCALAR, "chain": {"multiply": N}, "bursts_with_denormals": 4}
    slowed, unharmed = causes_of(traced((40, loop), (1, loop)))
    assert (slowed.id, slowed.gain_seconds) == ("denormals", pytest.approx(39))
    assert unharmed.id == "dependency"


def test_the_time_disproves_a_level_that_is_too_slow():
    [found] = causes_of(traced((32 / 50, STREAM)))
    assert found.evidence["level"] == "L3"


def test_traffic_is_the_lines_that_came_from_each_level_or_beyond():
    traffic = Analysis(traced((3.2, STREAM))).line_points[FILE, 1].traffic
    assert traffic == {"L1": 8 * G} | dict.fromkeys(("L2", "L3", "DRAM"), pytest.approx(32 * G))


@pytest.mark.parametrize(
    ("source", "fused"),
    [
        ("d = a * b * c\ne = a[i + 1] + b[i - 1]\n", [True, False]),
        ("for _ in s: t = a + b; u = 0\nv.add_(b, alpha=1 / v[0].item())\n", [False, False]),
    ],
)
def test_one_stream_is_at_the_limit_and_several_are_told_to_fuse(source, fused):
    profile = traced((3.2, STREAM), (3.2, STREAM), source=source, library="/site-packages/np.so")
    causes = causes_of(profile)
    assert [bool(each.gain_seconds) for each in causes] == fused
    assert [not each.at_limit for each in causes] == fused


@pytest.mark.parametrize(("seconds", "fused"), [(3.2, True), (0.1, False)])
def test_only_a_neighbour_that_takes_time_is_another_pass(seconds, fused):
    source = "for _ in s:\n c = a @ b\n a[:n] += c\n"
    loops = (0.01, {}), (3.2, STREAM), (seconds, STREAM)
    profile = traced(*loops, source=source, library="/site-packages/np.so")
    for sample in profile.sampling.samples:
        sample.footprint = G
    assert bool(causes_of(profile)[0].gain_seconds) == fused


def test_a_scalar_loop_that_waits_for_memory_is_not_told_to_use_wider_vectors():
    gather = {"loads": N, "scattered_lines": N, "scattered_over": 10**9, "arithmetic": SCALAR}
    found = []
    for loop in ((10, gather), (0.25, {"arithmetic": SCALAR})):
        profile = traced(loop)
        profile.host = Host("a CPU", "x86_64", ["sse", "avx", "avx2"], 4)
        found.append([each.id for each in Analysis(profile).findings])
    assert found == [[], ["narrow-vectors"]]


@pytest.mark.parametrize(
    ("source", "shared"),
    [
        ("s = [table @ q for q in queries]", True),
        ("for i in range(9): s[i] = table @ queries[i]", True),
        ("for _ in range(9): s = table @ q", False),
        ("for i in range(9): q = table @ (q + i)", False),
        ("for i in range(9): table += i", False),
    ],
)
def test_a_table_that_is_read_again_for_each_item_could_be_read_once(source, shared):
    profile = traced((3.2, STREAM), source=source, library="/site-packages/numpy/core.so")
    profile.operands = [Operands(0, [Operand("table", "float64", (10**7,), (8,))])]
    [found] = causes_of(profile)
    assert (found.at_limit, "`table`" in (found.remedy or "")) == (not shared, shared)


def test_compiled_loops_that_take_turns_are_told_to_fuse_and_one_after_another_are_not():
    in_turn, once = STREAM | {"loops": [1, 2, 3, 2, 3]}, STREAM | {"loops": [1, 1, 2, 2, 2]}
    first, second = causes_of(traced((3.2, in_turn), (3.2, once)))
    assert (first.gain_seconds, second.gain_seconds) == (pytest.approx(1.6), None)


def test_a_library_call_is_never_told_about_compilers():
    loop = 0.3, {"arithmetic": SCALAR}
    assert "compiler" in causes_of(traced(loop))[0].remedy
    assert "compil" not in causes_of(traced(loop, library="/site-packages/np.so"))[0].remedy


@pytest.mark.parametrize(
    ("package", "curable"),
    [("numpy/_core", True), ("scipy/sparse", True), ("scipy/ndimage", False), ("sklearn", False)],
)
def test_no_gain_is_promised_inside_a_librarys_algorithm(package, curable):
    loop = 2.5, {"arithmetic": SCALAR, "branches": N, "mispredictions": N / 2}
    [found] = causes_of(traced(loop, library=f"/venv/site-packages/{package}/loops.so"))
    assert (found.id, bool(found.gain_seconds)) == ("branches", curable)
    assert ("own algorithm" in found.remedy) != curable


def test_scalar_divisions_in_the_users_loop_are_told_to_vectorise():
    [found] = causes_of(traced((2, {"divisions": SCALAR, "arithmetic": SCALAR})))
    assert found.id == "division" and "vectorised" in found.remedy


def test_the_array_with_the_stride_is_named():
    profile = traced((10, {"strided_lines": N, "stride": 8000}))
    arrays = [Operand("v", "float64", (9,), (8,)), Operand("m", "float64", (9, 1000), (8000, 8))]
    profile.operands = [Operands(0, arrays)]
    assert "8,000 bytes at a time through `m`," in causes_of(profile)[0].explanation


def test_without_prices_a_loop_is_unexplained():
    profile = traced((2, {"divisions": SCALAR}))
    profile.ceilings.prices = None
    assert causes_of(profile)[0].id == "unexplained"


@pytest.mark.parametrize("seed", range(5))
def test_causes_sum_to_their_statement_and_no_gain_exceeds_its_cause(seed):
    chance = random.Random(seed)

    def some():
        return N * chance.random() ** 4 * chance.randrange(2)

    def evidence():
        names = "loads stores read_lines strided_lines scattered_lines mispredictions calls"
        tables = {name: {"f64/scalar": some() + 1} for name in ("arithmetic", "divisions")}
        fixed = {"chain": {"add": some()}, "stride": 4096, "branches": N, "scattered_over": G}
        return {name: some() for name in names.split()} | tables | fixed

    rows = Analysis(traced(*[(chance.uniform(1, 3), evidence()) for _ in range(15)])).diagnoses
    assert len(rows) == 15
    for row in rows:
        assert sum(each.seconds for each in row.causes) == pytest.approx(row.seconds)
        assert all(0 <= (each.gain_seconds or 0) <= each.seconds * 1.001 for each in row.causes)
