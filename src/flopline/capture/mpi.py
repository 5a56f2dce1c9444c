"""Tells a process's rank in a parallel job from what its launcher put in the environment."""

from collections.abc import Mapping
from typing import NamedTuple


class _Launcher(NamedTuple):
    """The names of its variables."""

    rank: str
    size: str = ""
    proof: str = ""  # needed as well, where the rank's variable is also set outside a job


# Innermost first: Slurm may start `mpiexec`, either may start `torchrun`, and all are inherited.
# The exact engine records only the variables that `tells_rank` in its control.c covers.
_LAUNCHERS = (
    _Launcher("RANK", "WORLD_SIZE", proof="TORCHELASTIC_RUN_ID"),  # torchrun
    _Launcher("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),  # Open MPI
    _Launcher("PMI_RANK", "PMI_SIZE"),  # MPICH, Intel MPI
    _Launcher("MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"),  # MVAPICH
    _Launcher("RANK", "WORLD_SIZE", proof="WORLD_SIZE"),  # others that follow torch.distributed
    _Launcher("PMIX_RANK", "SLURM_STEP_NUM_TASKS"),
    _Launcher("PALS_RANKID"),  # HPE Cray
    _Launcher("ALPS_APP_PE"),
    # `sbatch` numbers its script too, but only `srun` makes a step.
    _Launcher("SLURM_PROCID", "SLURM_STEP_NUM_TASKS", proof="SLURM_STEP_NUM_TASKS"),
)


def _rank_and_size(environment: Mapping[str, str]) -> tuple[int | None, int | None]:
    for launcher in _LAUNCHERS:
        rank, size = environment.get(launcher.rank, ""), environment.get(launcher.size, "")
        # Only a job has a process with a number above 0.
        proven = not launcher.proof or launcher.proof in environment
        if rank.isdecimal() and (proven or (launcher.rank == "SLURM_PROCID" and int(rank))):
            return int(rank), int(size) if size.isdecimal() else None
    return None, None


def rank_in(environment: Mapping[str, str]) -> int | None:
    return _rank_and_size(environment)[0]


def ranks_in(environment: Mapping[str, str]) -> int | None:
    """How many the job has."""
    return _rank_and_size(environment)[1]


def is_one_of_several(environment: Mapping[str, str]) -> bool:
    rank, size = _rank_and_size(environment)
    return rank is not None and size != 1
