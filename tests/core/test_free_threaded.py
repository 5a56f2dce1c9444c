"""A program in FLOPLINE_FREE_THREADED_PYTHON, which `.ci/free-threaded` sets up."""

import json
import os
import subprocess
import sys
from pathlib import Path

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


def test_each_thread_has_its_lines_and_exact_counts():
    summary = summary_from("run", "--engine", "exact", "--", PYTHON, "-c", APP)
    lines = {row["line"]: row for row in summary["lines"]}
    assert summary["complete"]
    assert {line: lines[line]["flops"] for line in FLOPS} == FLOPS
    assert lines[15]["seconds"] > 0.1


def own_command(*words, path):
    environment = {**os.environ, "PATH": f"{Path(PYTHON).parent}:{path}"}
    command = [PYTHON, "-m", "flopline", *map(str, words)]
    return subprocess.run(command, env=environment, capture_output=True, text=True)


def test_its_own_command_hands_over_and_ops_loses_no_call(tmp_path):
    out, standard = tmp_path / "out.json", Path(sys.executable).parent
    done = own_command("ops", "--flops", "-o", out, "-c", APP, path=standard)
    assert done.returncode == 0, done.stderr
    rows = {row["line"]: row for row in json.loads(out.read_text())["operations"]}
    assert {line: rows[line]["flops"] for line in FLOPS} == FLOPS
    assert {line: 1000 * rows[line]["calls"] for line in FLOPS} == FLOPS


@pytest.mark.parametrize(("command", "remedy"), [("run", "pipx"), ("watch", "with the GIL")])
def test_what_cannot_run_says_what_to_do(tmp_path, command, remedy):
    done = own_command(command, "-c", "pass", path=tmp_path)
    assert done.returncode == 2 and remedy in done.stderr and "Traceback" not in done.stderr


def test_the_functions_leave_the_gil_off():
    code = """if True:
        import sys, flopline, numpy as np
        from flopline.errors import FloplineError
        with flopline.ops() as block:
            np.ones(9) * 2
        assert "multiply" in repr(block)
        assert "iced-x86" in repr(flopline.timeit(list, budget=0.01))
        for refused in (flopline.count, flopline.profile):
            try:
                refused().__enter__()
            except FloplineError as error:
                print("pipx" in str(error))
        print(sys._is_gil_enabled())
    """
    assert subprocess.check_output([PYTHON, "-c", code], text=True).split() == [
        "True",
        "True",
        "False",
    ]
