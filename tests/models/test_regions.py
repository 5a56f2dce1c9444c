"""`flopline.region` and `--only`."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import needs_exact_engine, run_flopline, summary_from

import flopline
from flopline.errors import FloplineError

PROGRAM = Path(__file__).parent / "programs" / "regions.py"
ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1"}


def products(*sizes):
    """BLAS also scales each result, which adds up to a few FLOPs for each element."""
    return pytest.approx(sum(2 * n**3 for n in sizes), abs=sum(3 * n * n for n in sizes))


def by_name(rows):
    return {row["name"]: row for row in rows}


@needs_exact_engine
def test_each_region_has_its_calls_and_work(tmp_path):
    stored = tmp_path / "a.flopline"
    regions = by_name(summary_from("run", "-o", stored, PROGRAM, env=ONE_THREAD)["regions"])
    assert regions.pop("sleep")["flops"] < 100
    assert {name: (row["calls"], row["flops"]) for name, row in regions.items()} == {
        "outer": (3, products(*[128, 256] * 3)),
        "inner": (3, products(*[256] * 3)),
        "threads": (1, products(160)),
        "own": (1, products(192)),
        "decorated": (2, products(96, 96)),
        "generator": (3, products(80, 80)),
        "coroutine": (1, products(112)),
        "fork": (1, products(144)),
    }
    twice = by_name(
        summary_from("report", stored, shutil.copy(stored, tmp_path / "b.flopline"))["regions"]
    )
    assert (twice["inner"]["calls"], twice["inner"]["flops"]) == (6, 2 * regions["inner"]["flops"])


@needs_exact_engine
def test_only_leaves_out_all_else():
    summary = summary_from("run", "--only", "inner", PROGRAM, env=ONE_THREAD)
    assert summary["only"] == "inner" and summary["complete"]
    assert summary["totals"]["flops"] == products(*[256] * 3)
    assert by_name(summary["regions"]).keys() == {"outer", "inner"}
    assert not any(
        each["id"] == "start-up" for row in summary["diagnoses"] for each in row["causes"]
    )


@pytest.mark.parametrize(
    "options",
    [["--engine", "sample"], pytest.param(["--time", "native"], marks=needs_exact_engine)],
)
def test_only_works_on_native_times(options, tmp_path):
    whole, lines = tmp_path / "whole.py", PROGRAM.read_text().splitlines()
    whole.write_text("\n".join(["import time, flopline", *lines[-3:]]))
    summary = summary_from("run", *options, "--only", "sleep", whole)
    assert summary["totals"]["seconds"] >= 0.2
    assert [(row["name"], row["calls"]) for row in summary["regions"]] == [("sleep", 1)]
    assert max(summary["lines"], key=lambda row: row["seconds"] or 0)["line"] == 4


def test_a_region_that_is_never_entered_is_an_error(tmp_path):
    code = "import flopline\nwith flopline.region('step'): pass"
    done = run_flopline("run", "--only", "stpe", "-o", tmp_path / "a.json", "-c", code)
    assert done.returncode == 2 and "Traceback" not in done.stderr
    assert "no region 'stpe'" in done.stderr and "'step'" in done.stderr
    assert json.loads((tmp_path / "a.json").read_text())["only"] is None


def test_outside_flopline_it_does_nothing():
    code = (
        "import flopline, os, sys\n"
        "before = os.listdir('/proc/self/fd')\n"
        "print(flopline.region('a')(lambda: 7)(), before == os.listdir('/proc/self/fd'))\n"
        "print('words-' in open('/proc/self/maps').read(), 'numpy' in sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (done.stdout.split(), done.stderr) == (["7", "True", "False", "False"], "")


def test_a_decorated_generator_still_takes_values_and_errors():
    @flopline.region("echo")
    def echo():
        try:
            yield (yield 1)
        except KeyError:
            return "caught"

    steps = echo()
    assert (next(steps), steps.send(5)) == (1, 5)
    with pytest.raises(StopIteration, match="caught"):
        steps.throw(KeyError())


def test_a_region_needs_a_name():
    with pytest.raises(FloplineError, match="needs a name"):
        flopline.region(print)
