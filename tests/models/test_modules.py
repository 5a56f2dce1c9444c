"""PyTorch's modules, forward and backward."""

import json
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
from support import needs_exact_engine, run_flopline

pytestmark = [
    needs_exact_engine,
    pytest.mark.skipif(not find_spec("torch"), reason="torch is not installed"),
]
PROGRAM = Path(__file__).parent / "programs" / "training.py"
STEPS = 2


def product(inner, outer):
    return 2 * 64 * inner * outer


def about(flops):
    """BLAS adds up to a few FLOPs for each element of a result."""
    return pytest.approx(flops, rel=0.03)


@pytest.fixture(scope="module")
def counted(tmp_path_factory):
    path = tmp_path_factory.mktemp("modules") / "a.json"
    done = run_flopline("run", "-o", path, PROGRAM, check=True)
    summary = json.loads(path.read_text())
    assert summary["complete"]
    return summary, done


def test_each_module_has_its_forward_and_backward_flops(counted):
    rows = {row["name"]: row for row in counted[0]["modules"]}
    layer, again = product(256, 256), product(256, 128)
    plain, custom = product(128, 512), product(512, 192)
    expected = {  # the input needs no gradient, and a checkpoint runs its module again
        "Net.layers.0": ("Linear", 1, layer, layer),
        "Net.layers.1": ("Linear", 1, layer, 2 * layer),
        "Net.layers": ("ModuleList", 0, 2 * layer, 3 * layer),
        "Net.again": ("Linear", 2, again, 3 * again),
        "Net": (
            "Net",
            1,
            2 * layer + again + plain + custom,
            3 * (layer + again) + 2 * plain + custom,
        ),
    }
    for name, (kind, calls, forward, backward) in expected.items():
        found = [rows[name][key] for key in ("type", "calls", "flops", "backward_flops")]
        assert found == [kind, STEPS * calls, about(STEPS * forward), about(STEPS * backward)], name


def test_names_hold_without_a_call_of_the_whole_and_for_short_lives(counted):
    rows = {row["name"]: row for row in counted[0]["modules"]}
    assert rows["Pair.second"]["flops"] == about(product(64, 320))
    assert rows["Pair"]["flops"] == rows["Pair.first"]["flops"] + rows["Pair.second"]["flops"]
    assert [row["calls"] for row in rows.values() if row["type"] == "Identity"] == [3]


def test_backward_work_goes_to_the_forward_line(counted):
    lines = PROGRAM.read_text().splitlines()
    flops = {
        lines[row["line"] - 1].partition("  # ")[2]: row["flops"]
        for row in counted[0]["lines"]
        if row["file"] == str(PROGRAM)
    }
    assert flops["layers"] == about(STEPS * 5 * product(256, 256))
    assert flops["plain product"] == about(STEPS * 3 * product(128, 512))
    assert flops["custom backward"] == about(STEPS * product(512, 192))
    # The second step's gradients are scaled and added to the first's.
    assert flops["backward"] == about(2 * (2 * 256 * 256 + 256 * 128 + 128 * 512))


def test_ranges_are_regions(counted):
    regions = {row["name"]: row for row in counted[0]["regions"]}
    net = next(row for row in counted[0]["modules"] if row["name"] == "Net")
    assert regions["forward"]["calls"] == regions["backward"]["calls"] == STEPS
    assert regions["forward"]["flops"] == about(net["flops"])
    assert regions["backward"]["flops"] == about(net["backward_flops"])


def test_results_tracebacks_and_compiled_graphs_stay_the_same(counted):
    native = subprocess.run([sys.executable, PROGRAM], capture_output=True, text=True, check=True)
    assert "_wrapped_call_impl" in native.stdout and "relu" in native.stdout
    assert counted[1].stdout == native.stdout


def test_the_report_has_the_tree(counted):
    assert "Modules" in counted[1].stderr and "· layers" in counted[1].stderr


def test_even_the_briefest_module_has_a_time_within_its_holders(counted):
    rows = {row["name"]: row for row in counted[0]["modules"]}
    assert rows["Identity"]["seconds"] > 0
    assert (
        0 < rows["Net.layers.0"]["seconds"] < rows["Net.layers"]["seconds"] < rows["Net"]["seconds"]
    )
