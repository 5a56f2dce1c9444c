"""Models give identical results, and counts near their formulas."""

import json
import subprocess
import sys
from collections import Counter

import pytest
from programs_under_engine.harness import (
    INTERPRETER_FLOPS,
    PROGRAMS,
    counted,
    needs,
    succeeds_unchanged,
)
from support import ROOT, compile_c, needs_exact_engine

pytestmark = needs_exact_engine


@needs("torch")
def test_pytorch(tmp_path):
    result = succeeds_unchanged(PROGRAMS / "with_torch.py", tmp_path / "loaded.json")
    formulas = {
        # Two products forwards, two for the weights' gradients and one for the hidden layer's.
        "step": 5 * 2 * 256 * 512 * 512,
        "attention": 2 * 4 * 2 * 2 * 256**3,
        "lstm": 8 * 32 * 2 * 4 * 512 * (512 + 512),
        "onednn": 2 * 4 * 32 * 32 * 64 * 64 * 9,
    }
    counts = {mark: result.flops_at("with_torch.py", mark) for mark in formulas}
    assert counts == pytest.approx(formulas, rel=0.1)
    generated = [row for row in result.summary["functions"] if row["library"] == "[jit]"]
    assert all(row["name"].startswith("dnnl::") for row in generated if row["flops"])
    convolving = sum(row["flops"] for row in generated if "conv" in row["name"])
    assert convolving == pytest.approx(formulas["onednn"], rel=0.1)

    workers = Counter()
    for pid, flops in json.loads((tmp_path / "loaded.json").read_text()):
        workers[pid] += flops
    assert result.spun == workers.total() == 2_000_000
    assert len(workers) == 2
    for pid, flops in workers.items():
        assert 0 <= result.by_process[pid] - flops < INTERPRETER_FLOPS


@needs("sklearn")
def test_scikit_learn():
    result = succeeds_unchanged(PROGRAMS / "with_sklearn.py", env={"OMP_NUM_THREADS": "2"})
    # One triangle of XᵀX, a Cholesky factorisation, and Xᵀy.
    formula = 4000 * 256 * 257 + 256**3 // 3 + 2 * 4000 * 256
    # OpenBLAS computes the blocks on the diagonal whole. With AVX-512 they are 32 wide.
    diagonal = 4000 * 256 * 32
    assert formula <= result.flops_at("with_sklearn.py", "ridge") <= 1.1 * (formula + diagonal)


def test_a_worker_that_needs_no_waking_serves_the_waiting_line(tmp_path):
    pool = compile_c(PROGRAMS / "awake_worker.c", tmp_path / "libpool.so", "-shared", "-fPIC")
    result = counted(PROGRAMS / "awake_worker.py", pool)
    assert result.flops_at("awake_worker.py", "first") == 100_000
    assert result.flops_at("awake_worker.py", "second") == 200_000


@pytest.mark.parametrize(
    "suite",
    [
        pytest.param("quick-numpy", marks=needs("hypothesis")),
        pytest.param("quick-scipy", marks=needs("scipy")),
        pytest.param("quick-cpython", marks=needs("test.test_signal")),
    ],
)
def test_other_projects_tests_pass_and_fail_as_natively(suite):
    command = [sys.executable, ROOT / "benchmarks" / "transparency.py", suite]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert " 0 differ" in done.stdout


@needs("scipy")
def test_the_comparison_fails_if_the_engine_gave_up(monkeypatch):
    monkeypatch.setenv("FLOPLINE_SHRINK", "10")
    command = [sys.executable, ROOT / "benchmarks" / "transparency.py", "quick-scipy"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 1
    assert " 0 differ" in done.stdout and "LEFT THE ENGINE" in done.stdout
