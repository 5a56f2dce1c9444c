"""Tells a process's MPI rank from what its launcher put in the environment."""

from collections.abc import Mapping

# The variables of a rank's number and, where there is one, of the job's size.
# Slurm's stand last: inside an allocation, every rank of an `mpiexec` may inherit the same ones.
_VARIABLES = (
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),  # Open MPI
    ("PMI_RANK", "PMI_SIZE"),  # MPICH, Intel MPI
    ("MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"),  # MVAPICH
    ("PMIX_RANK", "SLURM_STEP_NUM_TASKS"),
    ("PALS_RANKID", ""),  # HPE Cray
    ("ALPS_APP_PE", ""),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
)


def _rank_and_size(environment: Mapping[str, str]) -> tuple[int | None, int | None]:
    for names in _VARIABLES:
        rank, size = (environment.get(name, "") for name in names)
        if rank.isdecimal():
            return int(rank), int(size) if size.isdecimal() else None
    return None, None


def rank_in(environment: Mapping[str, str]) -> int | None:
    return _rank_and_size(environment)[0]


def ranks_in(environment: Mapping[str, str]) -> int | None:
    """How many the job has."""
    return _rank_and_size(environment)[1]
