"""Each shape of loop is counted exactly, on every Python."""

import json
import sys

import pytest
from support import run_flopline

from flopline.profile.store import load

# `go(n)` is true n times. Each loop marked `# N` has N iterations in all; `# N of M` plans M.
SHAPES = """
import asyncio, contextlib, itertools, time
def go(count):
    return itertools.chain(itertools.repeat(True, count), itertools.repeat(False)).__next__
def nap():
    time.sleep(0.0005)
def exhausted(steps):
    cell = [steps]
    with contextlib.nullcontext():
        for _ in range(1, (lambda: cell[0] + steps)() // 2 + 1):  # 120 of 120
            nap()
def broken_off():
    for index, _ in enumerate([each for each in range(900)]):  # 111 of 900
        nap()
        if index == 110:
            break
    else:
        raise AssertionError
def returned():
    try:
        for step in range(500):  # 104 of 500
            nap()
            if step == 103:
                return step
    finally:
        nap()
def raised():
    for step in range(300):  # 131 of 300
        nap(), 1 / (130 - step)
def continued():
    more, step = go(140), 0
    while (more() and  # 140
           step >= 0):
        step += 1
        nap()
        try:
            1 / (step % 3)
        except ZeroDivisionError:
            continue
def starts_with_a_loop():
    more, inner = go(110), go(0)
    while more():  # 110
        while inner():
            if time.time():
                continue
        inner = go(3)
        nap()
def forever():
    more = go(124)
    while True:  # 125
        nap()
        if not more():
            break
def on_one_line():
    more = go(150)
    while more(): nap()  # 150
    for _ in (nap() for _ in range(160)): pass  # 160
def generator():
    for _ in range(1000):  # 220 of 1110
        yield nap()
async def numbers():
    for number in [None]:
        while (number := (number or 0) + 1) <= 115:  # 115
            yield nap()
async def consume():
    async for _ in numbers():  # 115
        await asyncio.sleep(0)
exhausted(120), broken_off(), returned(), continued(), starts_with_a_loop(), forever()
with contextlib.suppress(ZeroDivisionError):
    raised()
on_one_line(), asyncio.run(consume())
list(itertools.islice(generator(), 110)), list(itertools.islice(generator(), 110))
"""


def watched_loops(code, tmp_path):
    run_flopline("watch", "-o", tmp_path / "p.flopline", "-c", code, check=True)
    profile = load(tmp_path / "p.flopline")
    assert profile.notes == []
    return {
        profile.frames[profile.stacks[each.stack].frame].line: each
        for each in profile.loops.watched
    }


def test_iterations_and_planned_lengths(tmp_path):
    expected = {}
    for number, line in enumerate(SHAPES.splitlines(), 1):
        if "  # " in line:
            done, _, planned = line.partition("  # ")[2].partition(" of ")
            expected[number] = int(done), json.loads(planned or "null")
    loops = watched_loops(SHAPES, tmp_path)
    assert {line: (each.iterations, each.expected) for line, each in loops.items()} == expected


@pytest.mark.skipif(sys.version_info < (3, 12), reason="sys.monitoring needs Python 3.12")
def test_a_loop_that_was_empty_thousands_of_times_is_counted_when_it_runs(tmp_path):
    code = """if True:
    def run(steps):
        for _ in range(steps):
            sum(range(1000))
    list(map(run, [0] * 5000 + [300]))
    """
    [loop] = watched_loops(code, tmp_path).values()
    assert loop.iterations == loop.iteration[-1] == 300


@pytest.mark.skipif(sys.version_info < (3, 12), reason="sys.monitoring needs Python 3.12")
def test_a_frame_evaluator_such_as_torch_compiles_sees_only_the_programs_frames():
    pytest.importorskip("_testinternalcapi")
    code = """if True:
    import _testinternalcapi as api
    def step():
        for _ in range(300):
            pass
    api.set_eval_frame_record(seen := [])
    step()
    api.set_eval_frame_default()
    print(seen)
    """
    assert run_flopline("watch", "-c", code, check=True).stdout == "['step']\n"
