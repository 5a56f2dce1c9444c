"""Each shape of loop is counted exactly, on every Python."""

import json
import random
import subprocess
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


def random_block(rng, depth, in_loop):
    """Lines of nested statements. Each loop's body starts by counting itself."""
    lines = []
    for _ in range(rng.randint(1, 2)):
        kinds = ["for", "while", "forever", "if", "try", "finally", "with"] if depth else []
        kind = rng.choice([*kinds, *kinds, "return x", "1 / 0", *["break", "continue"] * in_loop])
        if kind not in kinds:
            lines.append(f"if flip() and flip(): {kind}")
            continue
        heads = {
            "for": [f"for x in range({rng.randint(0, 4)}):", "else:"],
            "while": ["while flip() or x < 0:", "else:"],
            "forever": ["while True:"],
            "if": ["if flip():", "else:"],
            "try": ["try:", "except ZeroDivisionError as error:"],
            "finally": ["try:", "finally:"],
            "with": ["with suppress(ZeroDivisionError), nullcontext():"],
        }[kind]
        for index, head in enumerate(heads):
            is_body = index == 0 and kind in ("for", "while", "forever")
            body = ["note()", "if flip() and flip(): break"] if is_body else []
            may_jump = is_body or (in_loop and head != "finally:")
            body += random_block(rng, depth - 1, may_jump)
            lines += [head, *("    " + each for each in body)]
    return lines


RANDOM_HARNESS = """
import collections, random, sys, types
from contextlib import nullcontext, suppress
from flopline.capture.loops.allocations import the_tracker
from flopline.capture.loops.loop_counter import LoopCounter
from flopline.capture.loops.monitoring import LoopMonitor
from flopline.capture.target import Target
LoopCounter._should_retire = lambda self: False
watcher = types.SimpleNamespace(tracker=the_tracker(), user_code={sys.argv[1]}, now=float)
watcher.due, watcher.left = (lambda counter: 7), (lambda counter, seconds: None)
monitor, noted = LoopMonitor(watcher, Target("script", "")), collections.Counter()
flip = lambda rng=random.Random(0): rng.random() < 0.6
note = lambda: noted.update([sys._getframe(1).f_lineno - 1])
source = open(sys.argv[1]).read()
exec(compile(source, sys.argv[1], "exec"))
for name in [name for name in dir() if name.startswith("case")] * 8:
    with suppress(ZeroDivisionError):
        globals()[name](1)
counters = [loop.counter for loops in monitor._loops.values() for loop in loops]
assert {each.frame.line: each.count for each in counters if each.count} == noted
assert not any(each.depth for each in counters), "a loop was never left"
print(noted.total())
"""


@pytest.mark.skipif(sys.version_info < (3, 12), reason="sys.monitoring needs Python 3.12")
def test_breakpoints_agree_with_random_programs_that_count_their_own_iterations(tmp_path):
    rng, program = random.Random(0), tmp_path / "cases.py"
    bodies = ("\n    ".join(random_block(rng, 3, False)) for _ in range(150))
    program.write_text("".join(f"def case{n}(x):\n    {body}\n" for n, body in enumerate(bodies)))
    command = [sys.executable, "-W", "ignore", "-c", RANDOM_HARNESS, program]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert int(done.stdout) > 1000
