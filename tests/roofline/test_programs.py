"""The model on real programs. Only what no load on the machine can change is asserted;
benchmarks/roofline.py checks the rest."""

import pytest
from roofline.test_bounds import MATMUL, profile_of
from support import ROOT, needs_exact_engine, summary_from

from flopline.hardware.host import describe_host
from flopline.profile import store
from flopline.profile.model import Profile

pytestmark = needs_exact_engine


def test_a_matrix_product_is_put_under_saved_ceilings(tmp_path):
    """Its mix of instructions gives its bound, whatever rate it reaches."""
    ceilings = profile_of((MATMUL, 1.0)).ceilings
    path = tmp_path / "machine.flopline"
    store.save(Profile(kind="machine", host=describe_host(), ceilings=ceilings), path)
    code = (
        "import numpy, time; a = numpy.ones((500, 500)); end = time.process_time() + 1\n"
        "while time.process_time() < end: a @ a"
    )
    environment = {"FLOPLINE_CEILINGS": str(path), "OPENBLAS_NUM_THREADS": "1"}
    row = summary_from("run", "-c", code, env=environment)["lines"][0]
    assert (row["line"], row["bound"]) == (2, "compute")
    assert row["ceiling"] > 0


def test_the_fused_lattice_boltzmann_step_moves_far_fewer_bytes():
    pytest.importorskip("numba")
    program = ROOT / "examples" / "lattice_boltzmann.py"
    source = program.read_text().splitlines()
    rows = [
        row
        for row in summary_from("run", program, "both", 200, 5)["lines"]
        if row["file"] == str(program)
    ]
    [fused] = [row for row in rows if source[row["line"] - 1].strip() == "step(f, out)"]
    arrays = [row for row in rows if row["line"] < source.index("def fused_step():")]
    assert sum(row["flops"] for row in arrays) == pytest.approx(fused["flops"], rel=0.2)
    assert sum(row["bytes"] for row in arrays) > 4 * fused["bytes"]
