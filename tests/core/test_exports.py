import csv
import json
from collections import Counter
from itertools import pairwise

import pytest
from core.made_profiles import GIGA, SOLVER_FLOPS, solver
from support import run_flopline

from flopline.api.results import Result
from flopline.errors import FloplineError
from flopline.profile.loops import Loop, Loops
from flopline.profile.model import Profile
from flopline.profile.portability import Portability, Problem, Standing


def exported(profile, path):
    Result(profile).save(path)
    return json.loads(path.read_text())


def test_speedscope_has_a_profile_by_flops_and_one_by_time(tmp_path):
    document = exported(solver(), tmp_path / "a.speedscope.json")
    assert document["$schema"] == "https://www.speedscope.app/file-format-schema.json"
    names = [frame["name"] for frame in document["shared"]["frames"]]
    flops, time = document["profiles"]
    assert (flops["unit"], flops["endValue"]) == ("none", SOLVER_FLOPS)
    assert (time["unit"], time["endValue"]) == ("seconds", pytest.approx(4))
    weights = {
        " > ".join(names[frame].split()[0] for frame in stack): weight
        for stack, weight in zip(flops["samples"], flops["weights"], strict=True)
    }
    assert weights["<module> > step > solve > dgemm_kernel"] == 8 * GIGA
    assert sum(flops["weights"]) == SOLVER_FLOPS


def test_perfetto_has_a_slice_for_each_operation(tmp_path):
    code = "import numpy as np\na = np.ones((50, 50))\nfor _ in range(3):\n    a @ a"
    run_flopline("ops", "-o", tmp_path / "a.trace.json", "-c", code, check=True)
    events = json.loads((tmp_path / "a.trace.json").read_text())["traceEvents"]
    calls = [event for event in events if event["name"] == "matmul"]
    assert [(call["ph"], call["args"]["line"]) for call in calls] == [("X", "<string>:4")] * 3
    assert all(a["ts"] + a["dur"] <= b["ts"] for a, b in pairwise(calls))


def test_perfetto_has_a_track_for_each_gauge_of_a_loop(tmp_path):
    profile = solver()
    loop = Loop(0, 12, 30, 3.0, [0, 10, 30], [0.5, 1.5, 3.5], {"resident": [1e6, 2e6, 4e6]})
    profile.loops = Loops([loop])
    events = exported(profile, tmp_path / "a.trace.json")["traceEvents"]
    resident = [
        (each["ts"], each["args"]["value"]) for each in events if each["name"] == "resident"
    ]
    assert resident == [(500_000, 1e6), (1_500_000, 2e6), (3_500_000, 4e6)]
    assert Counter(each["dur"] for each in events if each["name"].startswith("iterations")) == {
        1e6: 1,
        2e6: 1,
    }


def test_csv_has_exact_counts_and_empty_cells_for_the_unknown(tmp_path):
    Result(solver(scale=10**7 + 1)).save(tmp_path / "a.csv")
    with open(tmp_path / "a.csv", newline="") as file:
        rows = list(csv.DictReader(file))
    assert sum(int(row["flops"]) for row in rows) == (10**7 + 1) * SOLVER_FLOPS
    assert (rows[0]["line"], rows[0]["by_precision.f32"]) == ("5", "0")
    assert (rows[-1]["line"], rows[-1]["intensity"]) == ("12", "")


def test_to_pandas():
    pytest.importorskip("pandas")
    result = Result(solver())
    lines = result.to_pandas()
    assert lines["flops"].sum() == SOLVER_FLOPS and lines["by_width.scalar"].sum() == 20_000_007
    assert str(lines["line"].dtype) == "Int64"
    assert list(result.to_pandas("functions")["name"]) == ["dgemm_kernel", "FLOAT_add", "float_mul"]
    assert result.to_pandas("findings").empty
    with pytest.raises(FloplineError, match=r"no table 'timings'; it has .*lines"):
        result.to_pandas("timings")


def test_a_list_of_names_with_spaces_can_be_split_again(tmp_path):
    problem = Problem("p", ["Xeon Phi", "A100"], [Standing("a", [0, 0], 0)])
    Result(Profile(kind="p3", portability=Portability("lower", [problem]))).save(tmp_path / "a.csv")
    [row] = csv.DictReader((tmp_path / "a.csv").read_text().splitlines())
    assert json.loads(row["unsupported"]) == problem.platforms
