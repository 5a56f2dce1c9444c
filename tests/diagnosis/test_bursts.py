"""What bursts see of real loops, against arithmetic."""

from pathlib import Path

import pytest
from support import compile_c, needs_exact_engine, needs_x86, run_flopline

from flopline.analysis import Analysis
from flopline.analysis.diagnosis.loop_model import summed
from flopline.profile import store

pytestmark = needs_exact_engine
STEPS = 50_000


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("loops")
    source = Path(__file__).parent / "programs" / "loops.c"
    flags = "-fno-tree-vectorize", "-fno-unroll-loops", "-ffp-contract=off"
    program = compile_c(source, folder / "loops", *flags)
    done = run_flopline("run", "-o", folder / "loops.flopline", "--", program, check=True)
    profile = store.load(folder / "loops.flopline")
    assert not profile.gaps
    printed = dict(line.split() for line in done.stdout.splitlines()[:11])
    return profile, {name: int(number) for name, number in printed.items()}


@pytest.fixture
def trace_of(run):
    def find(name):
        functions = run[0].functions
        trace = summed(each for each in run[0].traces if functions[each.function].name == name)
        assert trace.looping > 4000
        return trace

    return find


def test_a_burst_that_starts_on_a_fault_leaves_that_to_the_program(tmp_path):
    source = Path(__file__).parent / "programs" / "faulting.c"
    program = compile_c(source, tmp_path / "faulting", "-D_GNU_SOURCE")
    done = run_flopline("run", "-o", tmp_path / "run.flopline", "--", program, check=True)
    analysis = Analysis(store.load(tmp_path / "run.flopline"))
    assert [row.flops for row in analysis.functions if row.name == "main"] == [int(done.stdout)]
    assert not analysis.profile.gaps


def test_counts_and_results_stay_exact_through_bursts(run):
    profile, calls = run
    flops = {row.name: row.flops for row in Analysis(profile).functions}
    for name, each in {
        "in_order": 1,
        "gather": 1,
        "chain": 2,
        "divide": 1,
        "short_rows": 3,
    }.items():
        assert flops[name] == each * STEPS * calls[name]
    assert calls["sum"] == 2  # the chain's fixed point


def test_a_walk_in_order_meets_a_line_for_each_eight_doubles(trace_of):
    trace = trace_of("in_order")
    assert trace.written_lines == pytest.approx(trace.iterations / 8, rel=0.02)
    assert trace.strided_lines == trace.scattered_lines == 0
    assert trace.trailing_lines < trace.written_lines / 3  # two bursts may overlap by chance


def test_a_stencil_fetches_only_its_foremost_row_from_afar(trace_of):
    trace = trace_of("stencil")
    foremost = trace.read_lines - trace.trailing_lines
    assert foremost == pytest.approx(trace.iterations / 16, rel=0.4)  # all rows are 3 times that


def test_a_stencil_down_a_column_fetches_each_line_once_and_never_returns(trace_of):
    trace = trace_of("column_stencil")
    assert (trace.stride, trace.stride_run) == (4000, None)
    assert trace.strided_lines == pytest.approx(trace.iterations, rel=0.05)


@pytest.mark.parametrize(("name", "loads"), [("strided", 1), ("unrolled", 2)])
def test_a_stride_of_integer_loads_is_measured_in_bytes(trace_of, name, loads):
    trace = trace_of(name)
    assert trace.stride == 4000
    assert trace.strided_lines == pytest.approx(loads * trace.iterations, rel=0.02)


def test_a_gather_is_scattered_over_its_array_and_only_a_chase_waits_for_each_line(trace_of):
    gather, chase = trace_of("gather"), trace_of("chase")
    for trace, size in ((gather, 8 << 22), (chase, 4 << 22)):
        assert trace.scattered_lines == pytest.approx(trace.iterations, rel=0.05)
        assert trace.scattered_over == pytest.approx(size, rel=0.3)
    assert gather.chain.get("miss", 0) < 0.02 * gather.iterations
    assert chase.chain["miss"] == pytest.approx(chase.iterations, rel=0.05)


def test_a_recurrence_has_its_links_and_independent_divisions_have_none(trace_of):
    chain, divide = trace_of("chain"), trace_of("divide")
    for link in ("add", "multiply"):
        assert chain.chain[link] == pytest.approx(chain.iterations, rel=0.05)
    assert divide.divisions == {"f64/scalar": pytest.approx(divide.iterations, rel=0.02)}
    assert divide.chain.get("divide", 0) < 0.02 * divide.iterations


def test_half_of_the_random_branches_are_mispredicted_and_no_periodic_ones(trace_of):
    random, periodic = trace_of("random_branch"), trace_of("periodic_branch")
    assert random.mispredictions == pytest.approx(random.loads / 2, rel=0.2)
    assert periodic.mispredictions < 0.01 * periodic.branches


def test_the_trips_of_an_inner_loop_are_counted(trace_of):
    trace = trace_of("short_rows")
    assert trace.iterations / trace.entries == pytest.approx(3, rel=0.02)


@needs_x86
def test_only_bursts_with_subnormal_numbers_say_so(trace_of):
    assert trace_of("subnormal").bursts_with_denormals == trace_of("subnormal").bursts
    assert trace_of("chain").bursts_with_denormals == 0
