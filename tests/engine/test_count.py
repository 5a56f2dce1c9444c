"""`flopline.count()` against arithmetic."""

import asyncio
import ctypes
import signal
import threading
import time

import numpy as np
import pytest
from support import needs_x86
from threadpoolctl import threadpool_limits

import flopline
from flopline.errors import FloplineError


def flops_by_source(counted):
    with open(__file__) as file:
        lines = file.read().splitlines()
    rows = [row for row in counted.profile.summary()["lines"] if row["flops"]]
    assert {row["file"] for row in rows} == {__file__}
    return {lines[row["line"] - 1].strip(): row["flops"] for row in rows}


def add_up(n, x=1.5):
    for _ in range(n):
        x = x + 1.0


def test_what_has_no_flops_counts_none():
    integers, floats = np.arange(1000), np.ones(1000)
    for work in (lambda: None, lambda: integers * integers, floats.copy):
        with flopline.count() as c:
            work()
        assert (c.flops, c.by_precision, c.by_width) == (0, {}, {})


def test_python_loop():
    x, total = 0.5, 0.0
    with flopline.count() as c:
        for _ in range(10_000):
            total = total + (x * 1.0001 + 0.25) * x - 0.125
    assert (c.flops, c.by_precision, c.by_width) == (50_000, {"f64": 50_000}, {"scalar": 50_000})
    assert (c.time_basis, c.flops_per_second) == ("counting", 50_000 / c.seconds)


@pytest.mark.parametrize(
    ("dtype", "name"), [("f4", "f32"), ("f8", "f64"), pytest.param("g", "f80", marks=needs_x86)]
)
def test_addition_under_its_own_precision(dtype, name):
    a = np.ones(2**20, dtype)
    with flopline.count() as c:
        a + a
    assert c.by_precision == {name: 2**20}


@pytest.mark.parametrize("threads", [1, 2])
def test_matmul_goes_to_its_line_with_a_pool_started_earlier(threads):
    a = np.random.default_rng(0).random((600, 600))
    with threadpool_limits(threads):
        native = a @ a
        with flopline.count() as c:
            counted = a @ a
    assert flops_by_source(c) == {"counted = a @ a": pytest.approx(2 * 600**3, rel=0.01)}
    assert counted.tobytes() == native.tobytes()


def test_sparse_product():
    sparse = pytest.importorskip("scipy.sparse")
    matrix = sparse.random(2000, 2000, 0.01, "csr", random_state=0)
    x = np.ones(2000)
    with flopline.count() as c:
        matrix @ x
    assert c.flops == 2 * matrix.nnz


def test_adjacent_lines_that_share_their_callee():
    small, large = np.eye(200) + 1, np.eye(400) + 1
    with flopline.count() as c:
        np.linalg.solve(small, small[0])
        np.linalg.solve(large, large[0])
    assert flops_by_source(c) == {
        "np.linalg.solve(small, small[0])": pytest.approx(2 / 3 * 200**3, rel=0.1),
        "np.linalg.solve(large, large[0])": pytest.approx(2 / 3 * 400**3, rel=0.1),
    }


def test_threads_at_once_get_their_own_lines():
    a, go = np.ones(100_000), threading.Event()

    def first():
        go.wait()
        for _ in range(200):
            a + a

    def second():
        for _ in range(300):
            np.add(a, a)

    early, late = threading.Thread(target=first), threading.Thread(target=second)
    early.start()
    with flopline.count() as c:
        go.set(), late.start(), early.join(), late.join()
    assert flops_by_source(c) == {"a + a": 200 * a.size, "np.add(a, a)": 300 * a.size}


def test_callers_generators_coroutines_and_recursion():
    def once():
        add_up(1)

    def generate():
        while True:
            yield add_up(10)

    async def wait():
        add_up(100)

    def branch(depth):
        return branch(depth - 1) + branch(depth - 1) if depth else add_up(1) or 0

    class Made:
        def __init__(self):
            add_up(2)

    generator, loop = generate(), asyncio.new_event_loop()
    with flopline.count() as c:
        for _ in range(50):
            once(), next(generator), loop.run_until_complete(wait()), Made()
        branch(12)
    loop.close()
    summary = c.profile.summary()
    totals = {
        row["name"].split("<locals>.")[-1]: row["flops"] for row in summary["python_functions"]
    }
    expected = {"once": 50, "generate": 500, "wait": 5000, "Made.__init__": 100, "branch": 4096}
    assert {name: totals[name] for name in expected} == expected
    assert "__init__" not in totals  # from 3.13, the frame that a call of a class adds
    assert len(c.profile._profile.stacks) < 1000  # not one for each path through `branch`


def call_through(depth, function):
    return call_through(depth - 1, function) if depth else function()


@pytest.mark.parametrize("depth", [0, 20, 100])  # the engine recalls only shallow stacks
@pytest.mark.parametrize("pause", [0, 1e-4], ids=["calm", "under signals"])
def test_a_tiny_function_is_charged_to_each_of_its_callers(depth, pause):
    def twice(x=1.5):
        return x + x

    def left():
        return twice()

    def right():
        return twice() * twice()

    def run():
        for _ in range(20_000):
            left(), right()

    handler, mask = signal.signal(signal.SIGALRM, lambda *_: None), blocked_signals()
    try:
        with flopline.count() as c:
            signal.setitimer(signal.ITIMER_REAL, pause, pause)
            thread = threading.Thread(target=call_through, args=(depth, run))
            thread.start(), run(), thread.join()
            signal.setitimer(signal.ITIMER_REAL, 0)
            assert blocked_signals() == mask
    finally:
        signal.signal(signal.SIGALRM, handler)
    rows = c.profile.summary()["python_functions"]
    totals = {row["name"].split("<locals>.")[-1]: row["flops"] for row in rows}
    assert [totals[name] for name in ("left", "right", "twice")] == [40_000, 120_000, 120_000]
    assert totals["call_through"] == 80_000


def blocked_signals():
    return signal.pthread_sigmask(signal.SIG_BLOCK, ())


def test_another_interpreter_on_the_same_thread_keeps_its_lines():
    interpreters = pytest.importorskip("_interpreters")
    other = interpreters.create()
    interpreters.exec(other, "exec(compile('def f(x): return x * x', '/other.py', 'exec'))")
    interpreters.exec(other, "def g():\n    for _ in range(100): f(1.5)")
    with flopline.count() as c:
        for _ in range(30):
            interpreters.exec(other, "g()")
    interpreters.destroy(other)
    assert sum(r["flops"] for r in c.profile.summary()["lines"] if r["file"] == "/other.py") == 3000


def test_code_objects_that_reuse_an_address():
    with flopline.count() as c:
        for line in range(1, 30):
            exec(compile("\n" * (line - 1) + "y = x * x", "/made.py", "exec"), {"x": 1.5})
    rows = [row for row in c.profile.summary()["lines"] if row["file"] == "/made.py"]
    assert {row["line"]: row["flops"] for row in rows} == dict.fromkeys(range(1, 30), 1)


def test_blocks_nest_and_reading_one_costs_the_outer_nothing():
    with flopline.count() as outer:
        add_up(10)
        with flopline.count() as inner:
            add_up(100)
        seen = inner.flops, inner.seconds, inner.flops_per_second, repr(inner)
        inner.profile.summary(), str(inner.profile)
        add_up(1)
    assert (seen[0], outer.flops) == (100, 111)


def test_an_exception_leaves_the_count_and_the_handlers():
    before = signal.getsignal(signal.SIGINT)
    with pytest.raises(KeyboardInterrupt), flopline.count() as c:
        add_up(7)
        signal.raise_signal(signal.SIGINT)
    assert (c.flops, signal.getsignal(signal.SIGINT)) == (7, before)


def test_a_result_is_refused_before_the_block_ends():
    with flopline.count() as c, pytest.raises(FloplineError, match="after its `with` block"):
        _ = c.flops


def test_a_sleeping_c_thread_is_not_woken():
    results = []
    sleeper = threading.Thread(target=lambda: results.append(ctypes.CDLL(None).usleep(400_000)))
    sleeper.start()
    time.sleep(0.1)
    while sleeper.is_alive():
        with flopline.count():
            pass
    assert results == [0]


def test_a_child_process_is_reported_as_uncounted():
    import subprocess

    with flopline.count() as c:
        subprocess.run(["true"], check=True)
    summary = c.profile.summary()
    assert not summary["complete"] and summary["findings"][0]["id"] == "uncounted"


@needs_x86
def test_denormals_are_seen_on_their_line_only():
    tiny, normal = np.full(100_000, 1e-310), np.ones(100_000)
    with flopline.count() as c:
        for _ in range(200):
            tiny * normal
            normal * normal
    profile = c.profile._profile
    probes = sorted(
        (profile.frames[profile.stacks[each.stack].frame].line, each.hits / each.probes)
        for each in profile.denormals
    )
    assert [share for _, share in probes] == [1, 0]


def test_include_gives_a_packages_own_lines():
    a = np.ones(1000)
    with flopline.count() as plain, flopline.count(include="numpy") as inside:
        np.var(a)
    for counted, is_numpys in ((plain, False), (inside, True)):
        lines = [row for row in counted.profile.summary()["lines"] if row["flops"] >= 1000]
        assert {"/numpy/" in row["file"] for row in lines} == {is_numpys}
    with pytest.raises(flopline.errors.FloplineError, match="give names of packages"):
        flopline.count(include=[np])


def test_cpythons_loops_over_data_have_their_bytes_and_its_housekeeping_has_none():
    text, names = bytes(4_000_000), ["a", "b"]
    with flopline.count() as copying:
        text[1:]
    with flopline.count() as keeping_house:
        for _ in range(10_000):
            slice(*names), range(3), iter(names)
    moved = [each.profile.summary()["totals"]["bytes"] for each in (copying, keeping_house)]
    assert moved[0] == pytest.approx(2 * len(text), rel=0.02)
    assert moved[1] < 10 * 10_000  # each turn has over 100 bytes to fill in
