"""Ranks of parallel jobs, and their output files."""

import subprocess

import pytest
from support import FLOPLINE, needs_exact_engine, run_flopline, summary_from

from flopline.capture.mpi import _LAUNCHERS, is_one_of_several, rank_in

TORCHRUN = {"RANK": "5", "WORLD_SIZE": "8", "TORCHELASTIC_RUN_ID": "none"}
SRUN = {"SLURM_PROCID": "0", "SLURM_NTASKS": "2", "SLURM_STEP_NUM_TASKS": "2"}


@pytest.mark.parametrize(
    ("environment", "rank", "several"),
    [
        ({"SLURM_PROCID": "0"}, None, False),  # the script of `sbatch`
        ({"SLURM_PROCID": "0", "SLURM_NTASKS": "16"}, None, False),
        (SRUN, 0, True),
        ({**SRUN, "SLURM_STEP_NUM_TASKS": "1"}, 0, False),
        ({**SRUN, "PMI_RANK": "1", **TORCHRUN}, 5, True),
        ({"RANK": "3"}, None, False),  # anyone's variable
    ],
)
def test_the_innermost_launcher_gives_the_rank(environment, rank, several):
    assert (rank_in(environment), is_one_of_several(environment)) == (rank, several)


@needs_exact_engine
@pytest.mark.parametrize("launcher", _LAUNCHERS, ids=lambda each: f"{each.rank}-{each.proof}")
def test_a_counted_process_has_the_rank_that_its_launcher_gave(launcher):
    environment = {launcher.rank: "0"} | ({launcher.proof: "2"} if launcher.proof else {})
    summary = summary_from("run", "--engine", "exact", "--", "true", env=environment)
    assert [process["rank"] for process in summary["processes"]] == [0]


@pytest.mark.parametrize(
    ("given", "written"),
    [
        ("a{rank}.json", "a5.json"),
        ("a.trace.json", "a-5.trace.json"),
        ("a-05.json", "a-05.json"),
        ("a55.json", "a55-5.json"),
    ],
)
def test_a_rank_writes_a_file_of_its_own(tmp_path, given, written):
    options = ("--engine", "sample", "-o", given, "--", "true")
    run_flopline("run", *options, env=TORCHRUN, cwd=tmp_path, check=True)
    assert [path.name for path in tmp_path.iterdir()] == [written]


def test_two_processes_of_an_unknown_launcher_keep_both_outputs(tmp_path):
    words = ["run", "--engine", "sample", "-o", "a{rank}.json", "--", "sh", "-c"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([*FLOPLINE, *words, "echo; cat"], cwd=tmp_path, **pipes) as first:
        first.stdout.readline()
        second = run_flopline(*words, "true", cwd=tmp_path, check=True)
        first.communicate()
    (other,) = {path.name for path in tmp_path.iterdir()} - {"a0.json"}
    assert (tmp_path / "a0.json").exists() and f"writes {other}" in second.stderr
