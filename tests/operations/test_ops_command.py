import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from support import ROOT, run_flopline, summary_from

import flopline
from flopline.capture.startup_hook import StartupHook

PROGRAMS = Path(__file__).parent / "programs"


def test_chan_vese_counts_equal_arithmetic(rows, tmp_path):
    outputs = [
        tmp_path / name for name in ("p.flopline", "p.svg", "p.html", "p.csv", "p.trace.json")
    ]
    options = [word for path in outputs for word in ("-o", path)]
    run = run_flopline("ops", *options, ROOT / "examples/chan_vese.py", "32", "5", check=True)
    found = rows(flopline.load(outputs[0]).summary())
    per_call = {"getitem": 16, "multiply": 15, "add": 8, "subtract": 7, "divide": 1, "sqrt": 1}
    per_call |= {"arange": 1, "maximum": 1, "minimum": 1}
    assert found.calls(function="kappa") == {name: 5 * n for name, n in per_call.items()}
    assert [row["seconds"] for row in found] == sorted((r["seconds"] for r in found), reverse=True)
    assert "getitem" in run.stderr and "getitem" not in run.stdout
    assert all("getitem" in path.read_text() for path in outputs[1:])


def test_the_target_sees_what_it_sees_alone():
    arguments = [PROGRAMS / "surroundings.py", "-o", "two words"]
    alone = subprocess.run([sys.executable, *arguments], input="hi", text=True, capture_output=True)
    run = run_flopline("ops", *arguments, input="hi")
    assert (run.returncode, run.stdout) == (1, alone.stdout)
    assert "[]" in run.stdout
    assert run.stderr.startswith(alone.stderr)
    assert "ones" in run.stderr.removeprefix(alone.stderr)


@pytest.mark.parametrize(
    ("ending", "status"), [("os._exit(3)", 3), ("os.kill(os.getpid(), 9)", -signal.SIGKILL)]
)
def test_counts_survive_an_abrupt_end(ending, status, rows, tmp_path):
    code = f"import os, numpy\nfor _ in range(9): numpy.zeros(4)\n{ending}"
    assert run_flopline("ops", "-o", tmp_path / "s.json", "-c", code).returncode == status
    [row] = json.loads((tmp_path / "s.json").read_text())["operations"]
    assert (row["name"], row["line"], row["calls"]) == ("zeros", 2, 9)


def test_child_processes_count_once(rows):
    summary = summary_from("ops", "--", sys.executable, PROGRAMS / "workers.py")
    assert rows(summary).calls() == {"zeros": 4, "add": 210}


def test_a_target_without_python_is_incomplete():
    summary = summary_from("ops", "--", "true")
    assert summary["operations"] == [] and not summary["complete"]


@pytest.mark.parametrize(
    ("options", "words"),
    [("--replay cpu --replay-memory 0", "positive"), ("--replay-seconds 5", "add `--replay cpu`")],
)
def test_a_bad_budget_is_refused_before_the_target_runs(options, words):
    run = run_flopline("ops", *options.split(), "-c", "print('ran')")
    assert (run.returncode, run.stdout) == (2, "")
    assert words in run.stderr and "Traceback" not in run.stderr


def test_inside_gives_back_the_environment_and_runs_the_other_sitecustomize(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("print('theirs')")
    (tmp_path / "entry.py").write_text("def start(folder, settings): print(settings['word'])")
    base = os.environ | {"PYTHONPATH": str(tmp_path)}
    command = [sys.executable, "-c", "import os, sys; print(sorted(os.environ.items()), sys.path)"]
    alone = subprocess.check_output(command, env=base, text=True).splitlines()
    with StartupHook("entry:start", {"word": "ours"}) as hook:
        seen = subprocess.check_output(command, env=hook.environment(base), text=True)
    assert seen.splitlines() == ["theirs", "ours", alone[1]]


def test_time_outside_operations_has_its_line():
    code = "import numpy, time\nnumpy.ones(9)\ntime.sleep(0.5)\nnumpy.ones(9)"
    uncovered = summary_from("ops", "-c", code)["uncovered"]
    seconds = {row["line"]: row["seconds"] for row in uncovered["lines"]}
    assert seconds[3] > 0.25 > seconds.get(2, 0) + seconds.get(4, 0)
    assert 0.25 < uncovered["seconds"] < uncovered["total_seconds"]


def test_a_block_is_its_operations_and_the_rest(rows):
    large = pytest.importorskip("numpy").ones(1 << 20)
    with flopline.ops() as block:
        large.cumsum()
        time.sleep(0.02)
    uncovered, inside = block.profile.summary()["uncovered"], rows(block).one()["seconds"]
    assert uncovered["seconds"] >= 0.02 and uncovered["lines"] is None
    assert uncovered["seconds"] + inside == pytest.approx(uncovered["total_seconds"])
    assert "No operation covers" in repr(block)
