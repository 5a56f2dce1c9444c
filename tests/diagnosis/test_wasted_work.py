"""Operands, slow paths and repeated work, on the real libraries."""

from pathlib import Path

import pytest
from support import run_flopline

from flopline.analysis import Analysis
from flopline.profile import store
from flopline.profile.operands import Operand

PROGRAM = Path(__file__).parent / "programs" / "wasteful.py"
LINES = dict(enumerate(PROGRAM.read_text().splitlines(), 1))


@pytest.fixture(scope="module")
def analysis(tmp_path_factory):
    pytest.importorskip("scipy")
    path = tmp_path_factory.mktemp("wasteful") / "wasteful.flopline"
    one_thread = {"OPENBLAS_NUM_THREADS": "1"}
    run_flopline("run", "--engine", "sample", "-o", path, PROGRAM, env=one_thread, check=True)
    return Analysis(store.load(path))


def test_each_wasteful_call_is_found_and_its_healthy_twin_is_not(analysis):
    labels = {number: text.partition("  # ")[2] for number, text in LINES.items()}
    wasted = [each for each in analysis.findings if each.id in ("slow-path", "repeated-work")]
    found = {(each.line, each.id) for each in wasted if each.line in LINES}
    assert found == {(line, label) for line, label in labels.items() if label not in ("", "None")}


def test_operands_have_their_types_shapes_and_strides(analysis):
    [statement] = [
        each for each in analysis.statements if "swapped.sum" in LINES.get(each.line, "")
    ]
    assert set(statement.arrays) == {
        Operand("swapped", "float64", (250, 200), (3200, 8), contiguous=False, swapped=True),
        Operand("single", "float32", (50_000,), (4,)),
    }
