import json
import os

import pytest
from support import needs_exact_engine, run_flopline, summary_from

from flopline.errors import FloplineError
from flopline.p3 import data, from_profiles, metrics
from flopline.profile import store
from flopline.profile.counts import Work
from flopline.profile.hardware import Ceilings, Host, Limits
from flopline.profile.model import Profile
from flopline.profile.timings import Timing, Timings

BRANCHES = """\
import os, sys, threading
def work():
    return [n * 0.5 + 1.5 for n in range(1000)]
if os.environ["WAY"] == "thread":
    threading.Thread(target=work).start()
else:
    work()
    print(sys.argv[1:], __name__, "numpy" in sys.modules)
"""


def save(path, **parts):
    rates = {"DRAM": 1e10}
    limits = Limits(1, {"f64": {"scalar": 1e10, "256": 4e10}}, rates, rates, rates)
    host = Host("Some CPU", "x86_64", [], 1)
    store.save(Profile(host=host, ceilings=Ceilings(limits, limits), **parts), path)
    return path


def test_timings_become_rows_with_rates_and_architectural_efficiency(tmp_path):
    add = Work({"f64/256": 10**6}, {"avx/256": 750_000}, 24 * 10**6, 8 * 10**6)
    timings = [
        Timing("add", [0.0048] * 9, 1, 1.0, work=add),
        Timing("on a GPU", [0.001] * 9, 1, 1.0, device="Some GPU"),
    ]
    path = save(tmp_path / "t.flopline", kind="timeit", tags={"n": "8"}, timings=Timings(timings))
    df = data.projection(from_profiles([path]), problem=["n"])
    assert df[["problem", "application", "platform", "fom"]].to_numpy().tolist() == [
        ["8", "add", "Some CPU", 0.0048],
        ["8", "on a GPU", "Some GPU", 0.001],
    ]
    assert df["flops_per_second"][0] == pytest.approx(1e6 / 0.0048)
    assert df["arch eff"][0] == pytest.approx(24e6 / 0.0048 / 1e10)
    assert df[["flops", "arch eff"]].iloc[1].isna().all()


def test_a_run_that_failed_is_no_result(tmp_path):
    paths = [
        save(tmp_path / name, kind="run", command=["python", name], seconds=time, exit_status=code)
        for name, time, code in (("good.py", 2.0, 0), ("bad.py", 0.1, 1))
    ]
    result = metrics.pp(metrics.application_efficiency(from_profiles(paths)))
    assert result[["application", "app pp"]].to_numpy().tolist() == [["good.py", 1], ["bad.py", 0]]


def test_other_profiles_are_refused(tmp_path):
    with pytest.raises(FloplineError, match="`run` or `timeit`"):
        from_profiles(save(tmp_path / "m.flopline", kind="machine"))


def test_covered_lines_give_the_divergence_of_a_python_program(tmp_path):
    paths = []
    for way in ("thread", "call"):
        os.mkdir(tmp_path / way)  # another machine has it in another folder
        (script := tmp_path / way / "program.py").write_text(BRANCHES)
        paths.append(tmp_path / f"{way}.flopline")
        options = ["--coverage", "--tag", f"platform={way}", "-o", paths[-1]]
        done = run_flopline("run", *options, script, "-x", env={"WAY": way}, check=True)
    assert done.stdout == "['-x'] __main__ False\n"
    used = [json.loads(text)[0]["used_lines"] for text in from_profiles(paths)["coverage"]]
    assert used == [[1, 2, 3, 4, 5], [1, 2, 3, 4, 7, 8]]
    [row] = summary_from("p3", *paths)["portability"]
    assert (row["application"], row["pp"]) == ("program.py", 1)
    assert row["divergence"] == pytest.approx(1 - 4 / 7)


@needs_exact_engine
def test_recording_lines_leaves_the_counts_alone(tmp_path):
    (script := tmp_path / "program.py").write_text(BRANCHES)

    def flops(*options):
        rows = summary_from("run", *options, script, env={"WAY": "call"})["lines"]
        # Line 1 imports, and Python does a few FLOPs for each module that is not yet loaded.
        return {
            row["line"]: row["flops"] for row in rows if row["flops"] and (row["line"] or 0) > 1
        }

    assert flops("--coverage") == flops() == {3: 2000}
