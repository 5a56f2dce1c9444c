"""Children are counted per process and in total, and none inherits its parent's counts."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import time
from collections import Counter

import pytest
from programs_under_engine.harness import INTERPRETER_FLOPS, PROGRAMS, Counted, counted
from support import FLOPLINE, needs_exact_engine, summary_from

pytestmark = needs_exact_engine


@pytest.mark.parametrize(
    "way",
    [
        "fork",
        "spawn",
        "forkserver",
        "terminated-pool",
        "process-futures",
        "thread-futures",
        "joblib",
        "subprocess",
        "subprocess-with-own-environment",
        "posix_spawn",
        "fork-then-exec",
    ],
)
def test_children(way):
    if way == "joblib":
        pytest.importorskip("joblib")
    result = counted(PROGRAMS / "children.py", way)
    expected = Counter()
    for pid, flops in json.loads(result.done.stdout):
        expected[pid] += flops
    assert result.spun == expected.total() == 2_000_000
    assert set(expected) <= set(result.by_process)
    for pid, flops in result.by_process.items():
        assert 0 <= flops - expected[pid] < INTERPRETER_FLOPS
    assert result.summary["complete"], result.summary["findings"]


@pytest.fixture(scope="module")
def mpiexec():
    launcher = shutil.which("mpiexec", path=sysconfig.get_path("scripts")) or shutil.which(
        "mpiexec"
    )
    if not launcher:
        pytest.skip("mpiexec is not installed")
    if subprocess.run([sys.executable, "-c", "import mpi4py.MPI"], capture_output=True).returncode:
        pytest.skip("mpi4py or its MPI library is not installed")
    return [launcher, "-n", "2"]


def check_ranks(result):
    assert result.done.stdout == "2 1200000\n"
    assert result.spun == 1_200_000
    ranks = [process for process in result.summary["processes"] if process["rank"] is not None]
    excess = [
        sum(process["flops"] for process in ranks if process["rank"] == rank) - expected
        for rank, expected in enumerate([400_000, 800_000])
    ]
    # MPI starts by watching the clock for a while, which takes a varying number of FLOPs.
    starting = result.flops_at("with_mpi.py", "start")
    assert min(excess) >= 0
    assert 0 <= sum(excess) - starting < INTERPRETER_FLOPS


def test_mpiexec_under_flopline(mpiexec):
    check_ranks(counted("--", *mpiexec, sys.executable, PROGRAMS / "with_mpi.py"))


def test_flopline_under_mpiexec(mpiexec, tmp_path):
    run = [*FLOPLINE, "run", "-o", "app-{rank}.flopline", PROGRAMS / "with_mpi.py"]
    done = subprocess.run(
        [*mpiexec, *run], cwd=tmp_path, capture_output=True, text=True, timeout=240
    )
    assert done.returncode == 0, done.stderr
    profiles = [tmp_path / f"app-{rank}.flopline" for rank in (0, 1)]
    check_ranks(Counted(done, summary_from("report", *profiles)))


def test_ranks_that_mpiexec_kills_still_leave_their_counts(mpiexec, tmp_path):
    (temporary := tmp_path / "temporary").mkdir()
    run = [*FLOPLINE, "run", "-o", "app-{rank}.flopline", PROGRAMS / "with_mpi.py", "abort"]
    environment = {**os.environ, "TMPDIR": str(temporary)}
    done = subprocess.run(
        [*mpiexec, *run], cwd=tmp_path, env=environment, capture_output=True, timeout=240
    )
    assert done.returncode
    deadline = time.monotonic() + 120
    while any(temporary.glob("flopline-*")):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    profiles = [tmp_path / f"app-{rank}.flopline" for rank in (0, 1, 1)]  # a repeat adds nothing
    result = Counted(done, summary_from("report", *profiles))
    assert (result.spun, result.summary["complete"]) == (1_200_000, False)
