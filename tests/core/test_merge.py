import json
import os
import shutil
import subprocess
import sys

import pytest
from core.made_profiles import GIGA, SOLVER_FLOPS, solver
from support import FLOPLINE, needs_exact_engine, summary_from

from flopline.api.results import Result
from flopline.cli.main import main
from flopline.errors import FloplineError
from flopline.profile import store
from flopline.profile.builder import Builder
from flopline.profile.code import Frame
from flopline.profile.merge import Merger
from flopline.profile.model import Gap, Process, Profile
from flopline.profile.operations import Compilation, Operation, Operations, Span


def merged(profiles):
    merger = Merger()
    for profile in profiles:
        merger.add(profile, "a.flopline")
    return merger.result()


def test_ranks_add_up_and_show_their_balance(tmp_path, capsys):
    paths = [str(tmp_path / f"app-{rank}.flopline") for rank in range(2)]
    store.save(solver(rank=0), paths[0])
    store.save(solver(rank=1, scale=3), paths[1])
    assert main(["report", *paths, "-o", str(tmp_path / "all.json")]) == 0
    summary = json.loads((tmp_path / "all.json").read_text())
    assert (summary["totals"]["flops"], summary["totals"]["seconds"]) == (4 * SOLVER_FLOPS, 4)
    assert [(row["rank"], row["flops"] // SOLVER_FLOPS) for row in summary["processes"]] == [
        (1, 3),
        (0, 1),
    ]
    report = capsys.readouterr().out
    assert "balance 67%" in report and "rank 1 has 1.50× the mean" in report


def test_different_code_keeps_its_own_lines_and_functions():
    other = solver("/b.py", scale=2)
    other.functions.reverse()
    for record in other.counts + other.sampling.samples:
        record.function = None if record.function is None else 2 - record.function
    summary = Result(merged([solver("/a.py"), other])).summary()
    flops = {(row["file"], row["line"]): row["flops"] for row in summary["lines"]}
    assert (flops["/a.py", 7], flops["/b.py", 7], flops[None, None]) == (8 * GIGA, 16 * GIGA, 21)
    gemm = summary["functions"][0]
    assert (gemm["name"], gemm["flops"], gemm["seconds"]) == ("dgemm_kernel", 3 * 48 * GIGA, 3)
    assert summary["totals"]["seconds"] == 8  # with no ranks, they did not run together


def test_a_thousand_profiles_hold_no_more_records_than_one():
    profile = merged(solver(rank=rank) for rank in range(1000))
    assert Result(profile).summary()["totals"]["flops"] == 1000 * SOLVER_FLOPS
    one = solver()
    assert (profile.stacks, profile.functions) == (one.stacks, one.functions)
    assert (len(profile.counts), len(profile.sampling.samples)) == (5, 6)


def test_one_ranks_failure_and_a_missing_rank_show():
    failed = solver(rank=2)
    failed.exit_status, failed.gaps = 3, [Gap("The disk filled.", "Free some.")]
    profile = merged([solver(rank=0), failed])
    summary = Result(profile).summary()
    assert (summary["complete"], summary["exit_status"]) == (False, 3)
    assert profile.gaps[-1].message == "There is no profile here for 1 of the job's 3 ranks."


def test_the_last_ranks_are_missed_too():
    profiles = [solver(rank=0), solver(rank=1)]
    profiles[0].job_ranks = profiles[1].job_ranks = 4
    (gap,) = merged(profiles).gaps
    assert gap.message == "There is no profile here for 2 of the job's 4 ranks."


def test_a_later_merge_can_bring_the_missing_rank():
    assert merged([merged([solver(rank=0), solver(rank=2)]), solver(rank=1)]).gaps == []


def test_unlike_profiles_are_refused():
    sampled = solver()
    sampled.engine, sampled.counts = "sample", None
    with pytest.raises(FloplineError, match="sample engine"):
        merged([solver(), sampled])
    with pytest.raises(FloplineError, match="flopline diff"):
        merged([Profile(kind="timeit"), Profile(kind="timeit")])


def test_operations_add_up_and_keep_their_spans():
    def operations(*names):
        profile = Profile(kind="ops", operations=Operations())
        for index, name in enumerate(names):
            stack = Builder(profile).stack(None, Frame(f"/{name}.py", 1, "f", 1, True))
            row = Operation(name, "numpy", "cpu", stack, ["float64[8]"], 2, 64, 0.5, 0.5)
            profile.operations.rows.append(row)
            profile.operations.spans.append(Span(index, 0, 0.5, 1, 1))
        return profile

    profile = merged([operations("add"), operations("sum", "add")])
    rows = Result(profile).summary()["operations"]
    assert {(row["name"], row["file"], row["calls"]) for row in rows} == {
        ("add", "/add.py", 4),
        ("sum", "/sum.py", 2),
    }
    assert [span.operation for span in profile.operations.spans] == [0, 1, 0]


def test_a_rank_whose_calls_went_untimed_takes_no_time_away():
    def rank(seconds, untimed):
        row = Operation("add", "jax", "cpu:0", None, [], 2, 64, seconds, 0.5, "waited", untimed)
        return Profile(kind="ops", operations=Operations([row]))

    (row,) = Result(merged([rank(0.25, 1), rank(None, 2), rank(0.5, 0)])).summary()["operations"]
    assert (row["calls"], row["untimed_calls"], row["seconds"]) == (6, 3, 0.75)


@pytest.mark.parametrize(("each", "found"), [(1, []), (10, ["recompiling"])])
def test_recompiling_is_judged_by_rank(each, found):
    def rank(number):
        operations = Operations(compilations=[Compilation("step", "jax", None, each, 1.0)])
        return Profile(kind="ops", operations=operations, processes=[Process(number, [], number)])

    findings = Result(merged(map(rank, range(8)))).summary()["findings"]
    assert [finding["id"] for finding in findings] == found


@needs_exact_engine
def test_one_profile_for_each_rank_of_a_real_job(tmp_path):
    pytest.importorskip("mpi4py")
    beside_python = os.path.dirname(sys.executable)
    if not (mpiexec := shutil.which("mpiexec", path=beside_python) or shutil.which("mpiexec")):
        pytest.skip("mpiexec is not installed")
    (tmp_path / "app.py").write_text(
        "from mpi4py import MPI\n"
        "x = 1.5\n"
        "for _ in range(1_000_000 * (1 + 2 * MPI.COMM_WORLD.rank)):\n"
        "    x = x * 1.0\n"
    )
    open_mpi = ("OMPI_ALLOW_RUN_AS_ROOT", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM")
    environment = os.environ | dict.fromkeys((*open_mpi, "OMPI_MCA_rmaps_base_oversubscribe"), "1")
    environment["PRTE_MCA_rmaps_default_mapping_policy"] = ":oversubscribe"
    job = [mpiexec, "-n", "2", *FLOPLINE, "run", "-o", "app-{rank}.flopline", "app.py"]
    done = subprocess.run(job, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    summary = summary_from("report", "app-0.flopline", "app-1.flopline", cwd=tmp_path)
    assert (summary["lines"][0]["line"], summary["lines"][0]["flops"]) == (4, 4_000_000)
    busiest = [(row["rank"], round(row["flops"], -6)) for row in summary["processes"][:2]]
    assert busiest == [(1, 3_000_000), (0, 1_000_000)]
