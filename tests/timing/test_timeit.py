"""The functions and the command. A sleep gives a time's lower bound on any machine."""

import gc
import itertools
import json
import subprocess
import sys
import time

import numpy as np
import pytest
from support import needs_exact_engine, run_flopline, summary_from

import flopline
from flopline.analysis import Analysis
from flopline.analysis.speedups import crossovers
from flopline.api.results import Result
from flopline.errors import FloplineError
from flopline.profile.model import Profile
from flopline.profile.timings import Timing, Timings

QUICK = {"budget": 0.02, "count": False}
QUICKLY = ("--budget", "0.02", "--no-count")


def ids(result):
    return [finding["id"] for finding in result.summary()["findings"]]


def test_the_first_call_is_apart():
    delays = iter([0.2])
    timing = flopline.timeit(lambda: (delay := next(delays, 0)) and time.sleep(delay), **QUICK)
    assert timing.first_call_seconds >= 0.2
    assert 0 < timing.low <= timing.seconds <= timing.high
    assert timing.flops is timing.host_seconds is timing.device_seconds is None
    assert gc.isenabled()


def test_speedups_are_over_the_first_in_the_order_given():
    both = Result(
        profile_of(Timing("slow", [3.0, 3.1] * 5, 1, 9), Timing("fast", [1.0] * 10, 1, 9))
    )
    slow, fast = both.summary()["timings"]
    assert (slow["name"], slow["speedup"], slow["verdict"]) == ("slow", 1, None)
    assert slow["seconds"] == pytest.approx(3.05)
    assert fast["speedup"] == slow["seconds"] / fast["seconds"]
    assert 1 < fast["speedup_low"] <= fast["speedup"] <= fast["speedup_high"]
    assert fast["verdict"] == "faster"
    assert "faster than `slow`" in repr(both)


@needs_exact_engine
def test_one_counted_call_gives_flops():
    a = np.ones(1024, "float32")  # whole vectors at any width
    timing = flopline.timeit(lambda: a * a + a, budget=0.02)
    assert timing.flops == 2048
    assert timing.flops_per_second == 2048 / timing.seconds
    assert timing.profile.summary()["timings"][0]["by_precision"] == {"f32": 2048}
    assert flopline.timeit(lambda: None, budget=0.02).flops == 0


def test_disagreeing_results_warn():
    a = np.arange(5.0)
    with pytest.warns(RuntimeWarning, match="`double` gives another result than `square`: 3 of 5"):
        both = flopline.compare({"square": lambda: a * a, "double": lambda: a + a}, **QUICK)
    assert "results-differ" in ids(both.profile)


def test_results_that_change_by_themselves_are_not_compared(recwarn):
    counter = itertools.count()
    both = flopline.compare({"a": counter.__next__, "b": counter.__next__}, **QUICK)
    assert not recwarn
    assert "Results were not compared" in repr(both)


def test_each_size_is_set_up_once():
    made = []
    both = flopline.compare(
        {"len": len, "count": lambda zeros: zeros.count(0)},
        sizes=np.array([1e3, 10]),
        setup=lambda size: made.append(size) or [0] * size,
        **QUICK,
    )
    assert made == [10, 1000]
    assert [(row.name, row.size) for row in both.timings] == [
        (name, size) for size in made for name in ("len", "count")
    ]
    assert both["count", 1000] is both.timings[3]
    with pytest.raises(KeyError, match=r"such as \('len', 10\)"):
        both["count"]


def profile_of(*timings):
    return Profile(kind="timeit", timings=Timings(list(timings)))


def power_laws(sizes):
    """n² against 30 n, which meet at 30."""
    return profile_of(
        *(
            Timing(name, [seconds * 1e-6] * 10, 1, 1.0, size)
            for size in sizes
            for name, seconds in (("quadratic", size * size), ("_linear $", 30 * size))
        )
    )


@pytest.mark.parametrize("sizes", [(1, 10, 100, 1000), (10, 30, 100)])
def test_the_crossover_of_two_power_laws(sizes):
    result = Result(power_laws(sizes))
    assert result.summary()["crossovers"] == [
        {"name": "_linear $", "size": 30, "low": 10, "high": 100, "faster_above": True}
    ]
    assert "faster above about 30" in " ".join(repr(result).split())


def test_no_crossover_is_claimed_outside_the_sizes():
    assert crossovers(Analysis(power_laws((100, 1000)))) == []


def test_the_plot_marks_the_crossover():
    from flopline.report.plots.time_by_size import draw

    (axes,) = draw(Analysis(power_laws((10, 100)))).axes
    assert [text.get_text() for text in axes.texts] == ["crossover ≈ 30"]
    assert len(axes.get_legend().get_texts()) == 2


@pytest.mark.parametrize(
    ("samples", "expected"),
    [
        ([1.0, 1.02] * 10 + [50.0], []),
        ([1.0, 1.2] * 10, ["unstable-timing"]),
        ([1.0] * 3, ["unstable-timing"]),
    ],
)
def test_unstable_timing_is_for_wide_or_few_samples(samples, expected):
    assert ids(Result(profile_of(Timing("f", samples, 1, 1.0)))) == expected


@pytest.mark.parametrize(("samples", "vague"), [([0.99, 1.01], False), ([0.5, 9.0], True)])
def test_no_difference_says_when_noise_could_hide_one(samples, vague):
    timings = Timing("a", [1.0] * 10, 1, 1.0), Timing("b", samples * 5, 1, 1.0)
    report = " ".join(repr(Result(profile_of(*timings))).split())
    assert "No difference between" in report and ("could hide" in report) == vague


def generator():
    yield


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: flopline.timeit(np.ones(3)), "cannot time a ndarray"),
        (lambda: flopline.timeit(generator), "does not run its body"),
        (lambda: flopline.timeit(int, budget=float("nan")), "positive number of seconds"),
        (lambda: flopline.compare({}), "named functions"),
        (lambda: flopline.compare([int]), "named functions"),
        (lambda: flopline.compare({"a": int}, setup=int), "needs `sizes`"),
        (lambda: flopline.compare({"a": int}, sizes=[]), "no sizes"),
        (lambda: flopline.compare({"a": int}, sizes=[0.5]), "whole number"),
        (lambda: flopline.compare({"a": int}, sizes=itertools.count(1)), "over 1000 sizes"),
    ],
)
def test_bad_input_is_refused(call, words):
    with pytest.raises(FloplineError, match=words):
        call()


def test_no_array_library_is_imported():
    program = """
import sys, flopline
print(flopline.compare({"a": lambda: 1.0, "b": lambda: 1}, budget=0.01))
assert not {"numpy", "torch", "jax", "cupy", "numba", "pyopencl"} & set(sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_the_command_stores_what_it_shows(tmp_path):
    (tmp_path / "mine.py").write_text("def total(n): return n * (n - 1) // 2")
    outputs = [
        word for suffix in ("flopline", "json", "svg", "html") for word in ("-o", f"t.{suffix}")
    ]
    statements = ["sum(range(n))", "total(n)"]
    done = run_flopline(
        *("timeit", *QUICKLY, *outputs, "--tag", "problem=sum", "--sizes", "10,1e3"),
        *("-s", "import os; os.chdir('/')", "-s", "from mine import *", *statements),
        cwd=tmp_path,
        check=True,
    )
    summary = json.loads((tmp_path / "t.json").read_text())
    assert summary == flopline.load(tmp_path / "t.flopline").summary()
    assert summary["tags"]["problem"] == "sum"
    assert [row["name"] for row in summary["timings"]] == statements * 2
    assert "results-differ" not in done.stdout
    assert "total(n)" in done.stdout
    assert "total(n)" in (tmp_path / "t.html").read_text()
    assert max(map(len, done.stdout.splitlines())) <= 80


def test_a_script_is_no_statement(tmp_path):
    (tmp_path / "mine.py").touch()
    done = run_flopline("timeit", "mine.py", cwd=tmp_path)
    assert done.returncode == 2 and "flopline run --time native mine.py" in done.stderr


def test_a_name_that_a_statement_assigns_is_its_own():
    statements = ["x += 1", "assert x == 0", "y = [x for _ in 'ab']\nassert y == [0, 0]", ""]
    summary = summary_from("timeit", *QUICKLY, "-s", "x = 0", *statements)
    assert [row["name"] for row in summary["timings"]] == statements


@pytest.mark.parametrize(
    ("arguments", "ending"),
    [
        (["pass", "x = 0\n1 / x"], "ZeroDivisionError: division by zero"),
        (["-s", "items = [1, 2, 3]", "items.pop()"], "IndexError: pop from empty list"),
        (["-s", "import nowhere", "pass"], "ModuleNotFoundError: No module named 'nowhere'"),
        (["x = ("], "SyntaxError: '(' was never closed"),
        (["break"], "SyntaxError: 'break' outside loop"),
    ],
)
def test_a_statement_that_raises_shows_its_own_traceback(arguments, ending):
    done = run_flopline("timeit", *QUICKLY, *arguments)
    assert done.returncode == 1
    assert done.stderr.splitlines()[-1] == ending
    files = [line.strip() for line in done.stderr.splitlines() if "File" in line]
    assert len(files) == 1
    assert files[0].startswith(('File "<statement', 'File "<setup>"'))
