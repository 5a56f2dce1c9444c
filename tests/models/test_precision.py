"""Integer work and 16-bit types, on made-up profiles whose right answers are arithmetic."""

import pytest

from flopline.analysis import Analysis
from flopline.analysis.changes import diff, summary_of_diff
from flopline.analysis.scopes import peak_share
from flopline.api.results import Result
from flopline.profile.builder import Builder
from flopline.profile.code import JIT, Frame, Function
from flopline.profile.counts import Count, Work
from flopline.profile.hardware import Ceilings, Host, Limits
from flopline.profile.model import Profile
from flopline.profile.samples import Sample, Sampling
from flopline.profile.timings import Timing, Timings
from flopline.report import markdown
from flopline.report.diff_sections import sections_of_diff

G, FILE, TORCH = 10**9, "/project/model.py", "/site-packages/torch/lib/libtorch_cpu.so"
F32 = Work({"f32/512": 90 * G}, {"avx512/512": 3 * G}, G)
INT8 = Work({}, {"avx512/512": 3 * G}, G, integer_operations=320 * G)


def second_of(work, *, library=TORCH, beside=None, tiles=False):
    """One line that does this work in a second. `beside` names a function that it also ran."""
    peaks = {"f64": {"scalar": 6 * G, "512": 50 * G}, "f32": {"scalar": 6 * G, "512": 100 * G}}
    integers, rates = {"512": 400 * G}, {"L1": 200 * G, "DRAM": 10 * G}
    if tiles:
        peaks["bf16"], integers["tile"] = {"512": 100 * G, "tile": 1000 * G}, 2000 * G
    limits = Limits(1, peaks, rates, rates, rates, integers)
    profile = Profile(
        kind="run",
        engine="exact",
        host=Host("Some CPU", "x86_64", ["sse", "avx", "avx2", "avx512"], 1),
        seconds=1.0,
        time_basis="native",
        sources={FILE: "y = layer(x)\n"},
        ceilings=Ceilings(limits, limits),
    )
    builder = Builder(profile)
    stack = builder.stack(None, Frame(FILE, 1, "<module>", 1, True))
    kernel = builder.function(Function("kernel", library))
    profile.counts = [Count(stack, kernel, work)]
    if beside:
        profile.counts.append(Count(stack, builder.function(Function(beside, TORCH)), Work()))
    samples = [Sample(stack, kernel, "native", False, None, 1.0, 1000)]
    profile.sampling = Sampling(0.001, samples, libraries=[library])
    return profile


@pytest.mark.parametrize(
    "work",
    [
        INT8,
        Work({}, {"amx/tile": G // 20}, G, integer_operations=1600 * G),
        Work({"bf16/tile": 800 * G}, {"amx/tile": G // 20}, G),
    ],
)
def test_low_precision_work_is_held_against_its_own_peak(work):
    summary = Analysis(second_of(work, tiles=True)).summary
    (line,), (cause,) = summary["lines"], summary["diagnoses"][0]["causes"]
    assert (line["bound"], line["ceiling_fraction"]) == ("compute", pytest.approx(0.8))
    assert line["integer_operations_per_second"] == work.integer_operations
    assert (cause["id"], cause["at_limit"]) == ("arithmetic", True)
    assert summary["machine"]["peak_integer_operations"] == 2000 * G
    assert summary["lower_precision"] is None


def test_the_lines_have_an_integer_column_only_for_integer_work():
    assert "int ops" in repr(Result(second_of(INT8))) and "320 GOP/s" in repr(
        Result(second_of(INT8))
    )
    assert "int ops" not in repr(Result(second_of(F32)))


@pytest.mark.parametrize(
    ("tiles", "ratios"), [(False, {"int8": 4}), (True, {"bf16": 10, "int8": 20})]
)
def test_a_model_at_the_f32_peak_is_told_of_higher_ones(tiles, ratios):
    profile = second_of(F32, tiles=tiles)
    assert Analysis(profile).summary["lower_precision"] == {"seconds": 1.0, "peak_ratios": ratios}
    assert "Lower precision could be faster" in repr(Result(profile))


@pytest.mark.parametrize(("flops", "share"), [(90 * G, pytest.approx(0.9)), (400 * G, None)])
def test_a_time_too_short_for_its_arithmetic_has_no_share_of_the_peak(flops, share):
    analysis = Analysis(second_of(Work({"f32/512": flops}, {"avx512/512": 3 * G}, G)))
    assert peak_share(analysis, analysis.lines[0]) == share


def test_a_program_that_was_seldom_seen_computing_has_no_place_on_the_roofline():
    profile = second_of(F32)
    (computing,) = profile.sampling.samples
    computing.samples = 2
    profile.sampling.samples.append(Sample(computing.stack, None, "waiting", False, None, 9.0, 18))
    assert Analysis(profile).program_point is None


def test_numpy_is_not_told_of_types_that_it_lacks():
    assert Analysis(second_of(F32, library="/lib/libopenblas.so")).lower_precision is None


@pytest.mark.parametrize(("kind", "found"), [("f32/512", True), ("bf16/512", False)])
def test_bf16_products_that_run_in_f32_are_called_emulated(kind, found):
    driver = "void dnnl::impl::cpu::x64::gemm_kernel<dnnl::impl::bfloat16_t, float>(long)"
    work = Work({kind: 25 * G}, {"avx512/512": 3 * G}, G)
    findings = Analysis(second_of(work, library=JIT, beside=driver)).findings
    said = [each.message for each in findings if each.id == "slow-path"]
    assert ["bf16 is emulated" in each and "25%" in each for each in said] == [True] * found


def test_a_diff_shows_where_the_flops_went():
    changes = diff(second_of(F32), second_of(INT8))
    summary = summary_of_diff(changes)
    for row in (summary["totals"], summary["lines"][0]):
        assert [row[side]["integer_operations"] for side in ("old", "new")] == [0, 320 * G]
    assert "Integer operations: 0 → 320 G" in markdown.render(sections_of_diff(changes))
    assert "integer_operations" not in diff(second_of(F32), second_of(F32)).totals.new


def test_a_comparison_has_integer_rates():
    works = {"f32": F32, "int8": INT8}
    timings = [
        Timing(name=name, samples=[0.5] * 9, calls_per_sample=1, first_call_seconds=1, work=work)
        for name, work in works.items()
    ]
    result = Result(Profile(kind="timeit", timings=Timings(timings)))
    assert [row["integer_operations_per_second"] for row in result.summary()["timings"]] == [
        0,
        640 * G,
    ]
    assert "640 GOP/s" in repr(result)
