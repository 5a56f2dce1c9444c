"""A program in FLOPLINE_FREE_THREADED_PYTHON, which `.ci/free-threaded` sets up."""

import json
import os
import subprocess

import pytest
from support import needs_exact_engine, summary_from

PYTHON = os.environ.get("FLOPLINE_FREE_THREADED_PYTHON", "")
pytestmark = [
    pytest.mark.skipif(not PYTHON, reason="FLOPLINE_FREE_THREADED_PYTHON names no Python"),
    needs_exact_engine,
]

# Each thread runs its own copy of the bytecode, and the generator moves from one copy to another.
APP = """\
import sys, threading, time
import numpy as np
a = np.ones(1000)
def steps():
    while True:
        yield a + a
def work(number, shared):
    with lock:
        next(shared)
    for _ in range(2000):
        a * a
        if number % 2:
            a - a
    end = time.thread_time() + 0.2
    while time.thread_time() < end: pass
lock, shared = threading.Lock(), steps()
threads = [threading.Thread(target=work, args=(number, shared)) for number in range(4)]
[thread.start() for thread in threads], [thread.join() for thread in threads]
assert not sys._is_gil_enabled()
"""
FLOPS = {6: 4 * 1000, 11: 4 * 2000 * 1000, 13: 2 * 2000 * 1000}


def own_summary(command, *words, folder):
    """From the flopline that is installed in that Python."""
    out = folder / "out.json"
    subprocess.run([PYTHON, "-m", "flopline", command, "-o", out, *words], check=True)
    return json.loads(out.read_text())


@pytest.mark.parametrize("own", [True, False], ids=["its own flopline", "a standard flopline"])
def test_each_thread_has_its_lines_and_exact_counts(own, tmp_path):
    words = "run", "--engine", "exact", "--", PYTHON, "-c", APP
    summary = own_summary(*words, folder=tmp_path) if own else summary_from(*words)
    lines = {row["line"]: row for row in summary["lines"]}
    assert summary["complete"]
    assert {line: lines[line]["flops"] for line in FLOPS} == FLOPS
    assert lines[15]["seconds"] > 0.1


@pytest.mark.parametrize("own", [True, False], ids=["its own flopline", "a standard flopline"])
def test_ops_loses_no_call(own, tmp_path):
    words = "ops", "--flops", "--", PYTHON, "-c", APP
    summary = own_summary(*words, folder=tmp_path) if own else summary_from(*words)
    rows = {row["line"]: row for row in summary["operations"]}
    assert {line: rows[line]["flops"] for line in FLOPS} == FLOPS
    assert {line: 1000 * rows[line]["calls"] for line in FLOPS} == FLOPS


def test_watch_says_what_it_needs():
    command = [PYTHON, "-m", "flopline", "watch", "-c", "pass"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 2 and "with the GIL" in done.stderr and "Traceback" not in done.stderr


def test_the_functions_count_and_leave_the_gil_off():
    code = """if True:
        import sys, flopline, numpy as np
        from concurrent.futures import ThreadPoolExecutor
        a = np.ones(1024)
        with flopline.ops() as block:
            a * 2
        assert "multiply" in repr(block)
        with flopline.count() as counted, ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda _: a + a, range(500)))
        in_vectors = counted.flops - counted.by_width.get("scalar", 0)  # locks compute too
        with flopline.profile() as profiled:
            for _ in range(20_000):
                a * a
        assert "20.5 MFLOP" in repr(profiled)
        timed = flopline.timeit(lambda: a - a, budget=0.01)
        print(counted.complete, in_vectors, timed.flops, sys._is_gil_enabled())
    """
    printed = subprocess.check_output([PYTHON, "-c", code], text=True)
    assert printed.split()[-4:] == ["True", "512000", "1024", "False"]
