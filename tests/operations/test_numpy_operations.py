import gc
import pickle
import random
import signal
import threading
import time
import tracemalloc
import warnings
from collections import Counter

import numpy as np
import pytest
from numpy import zeros as earlier_alias

import flopline
from flopline.errors import FloplineError


def test_counts_equal_arithmetic(stencil, rows):
    field = np.linspace(0, 1, 50)
    expected = stencil(field.copy(), np.minimum, 7)
    with flopline.ops() as block:
        stencil(field, np.minimum, 7)
    assert rows(block).calls() == stencil.calls(7)
    assert field.tobytes() == expected.tobytes()


def test_a_row_has_its_line_shapes_and_bytes(rows, here):
    a, b = np.ones((30, 20), np.float32), np.ones((20, 10))
    with flopline.ops() as block:
        for _ in range(3):
            _, line = a @ b, here()
    row = rows(block).one()
    assert (row["name"], row["library"], row["device"]) == ("matmul", "numpy", "cpu")
    assert (row["file"], row["line"], row["calls"]) == (__file__, line, 3)
    assert row["shapes"] == ["float32[30,20]", "float64[20,10]"]
    assert row["bytes"] == 3 * (600 * 4 + 200 * 8 + 300 * 8)
    assert row["seconds"] > 0
    assert row["cpu_seconds"] is None and row["speedup"] is None


@pytest.mark.parametrize(
    ("code", "name", "size"),
    [
        ("a[2:]", "getitem", 0),
        ("a[index]", "getitem", 3 * 8 + 3 * 80),
        ("a[0] = a_row", "setitem", 80),
        ("a += 1", "add", 1600),
        ("np.add(a, 1, out=a)", "add", 1600),
        ("np.add(a, 1, a)", "add", 1600),
        ("a.T", "transpose", 0),
        ("a.reshape(-1)", "reshape", 0),
        ("a.copy()", "copy", 800),
        ("np.copyto(a, 1.0)", "copy", 800),
        ("np.asarray(a)", "asarray", 0),
        ("a.sum(axis=0)", "sum", 880),
        ("np.sum(a)", "sum", 800),
        ("np.maximum.reduce(a)", "max", 880),
        ("np.add.outer(a_row, a_row)", "add.outer", 960),
        ("np.concatenate([a] * 20)", "concatenate", 32000),
        ("np.linalg.norm(a)", "norm", 800),
        ("np.fft.fft(a_row)", "fft", 240),
        ("np.ones(5)", "ones", 40),
        ("np.empty(5)", "empty", 0),
        ("earlier_alias(5)", "zeros", 40),
        ("rng.normal(size=5)", "normal", 40),
    ],
)
def test_each_kind_of_call_counts_once(code, name, size, rows):
    names = {"a": np.ones((10, 10)), "a_row": np.ones(10), "index": np.array([1, 2, 3])}
    names |= {"np": np, "earlier_alias": earlier_alias, "rng": np.random.default_rng(0)}
    with flopline.ops() as block:
        exec(code, names)
    assert rows(block).calls() == {name: 1}
    assert sum(row["bytes"] for row in rows(block)) == size


def test_random_programs_are_counted_and_unchanged(rows):
    chooser = random.Random(7)
    symbols = {"+": "add", "-": "subtract", "*": "multiply", "@": "matmul"}
    chosen = [chooser.choice(list(symbols)) for _ in range(200)]
    code = "\n".join(f"x = np.tanh(x {symbol} y)" for symbol in chosen)
    start = {"np": np, "x": np.eye(3), "y": np.full((3, 3), 0.3)}
    native, hooked = dict(start), dict(start)
    exec(code, native)
    with flopline.ops() as block:
        exec(code, hooked)
    assert rows(block).calls() == {"tanh": 200, **Counter(map(symbols.get, chosen))}
    assert hooked["x"].tobytes() == native["x"].tobytes()


def test_temporaries_are_still_reused():
    a = np.ones(1 << 18)

    def peak():
        tracemalloc.start()
        a * 2.0 + a + a + a
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return round(size / a.nbytes)

    native = peak()
    with flopline.ops():
        assert peak() == native


def test_functions_keep_their_identity_and_hash():
    functions = [np.zeros, np.array, np.add, np.sum, np.ones, np.ndarray.sum]
    table = dict.fromkeys(functions)
    with flopline.ops():
        assert all(getattr(np, each.__name__) is each for each in functions[:-1])
        assert all(each in table for each in functions)
        assert pickle.loads(pickle.dumps(np.add)) is np.add
        table = dict.fromkeys(functions)
    assert all(each in table for each in functions)


def test_errors_and_warnings_point_at_the_program(rows, here):
    a, zero = np.ones(3), np.zeros(3)
    with flopline.ops() as block, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        with pytest.raises(IndexError) as raised:
            a[5]
        _, line = a / zero, here()
    assert len(raised.traceback) == 1
    assert [(each.filename, each.lineno) for each in caught] == [(__file__, line)]
    assert rows(block).calls() == {"divide": 1}


def test_threads_are_counted_exactly(rows):
    a = np.ones(2000)

    def work():
        for _ in range(500):
            a + a

    threads = [threading.Thread(target=work) for _ in range(4)]
    with flopline.ops() as block:
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    assert rows(block).calls() == {"add": 2000}


def test_times_stay_true_after_the_timeline_is_full(rows):
    small, large = np.ones(2), np.ones(1 << 20)
    with flopline.ops() as block:
        for _ in range(25_000):
            small + small
        np.sin(large)
        wall, cpu = time.perf_counter(), time.thread_time()
        for _ in range(5):
            np.cos(large)
        cpu, wall = time.thread_time() - cpu, time.perf_counter() - wall
    # Two other clocks bracket the same calls, so the machine's speed and load do not matter.
    assert 0.5 * cpu < rows(block).one(name="cos")["seconds"] < 1.01 * wall


def test_ever_changing_shapes_share_a_row(rows):
    with flopline.ops() as block:
        for size in range(3000):
            np.zeros(size)
    assert len(rows(block)) < 100
    assert rows(block).calls() == {"zeros": 3000}
    assert sum(row["bytes"] for row in rows(block)) == 8 * sum(range(3000))
    assert rows(block).one(shapes=["various"])["calls"] > 2900


def test_a_signal_handlers_exception_is_never_swallowed():
    class Alarm(Exception):
        pass

    def ring(*_):
        raise Alarm

    previous = signal.signal(signal.SIGVTALRM, ring)
    gc.disable()  # Python itself drops an exception raised in a finaliser
    try:
        with flopline.ops():
            for _ in range(10):
                with pytest.raises(Alarm):
                    signal.setitimer(signal.ITIMER_VIRTUAL, 0.001)
                    for _ in range(100_000):
                        exec("np.zeros(1)")  # new code each time, so the hooks run Python
    finally:
        gc.enable()
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)


def test_a_block_that_raises_keeps_its_profile(rows):
    with pytest.raises(ZeroDivisionError), flopline.ops() as block:
        np.zeros(2)
        raise ZeroDivisionError
    np.zeros(2)
    assert rows(block).calls() == {"zeros": 1}
    assert "zeros" in repr(block)


def test_misuse_is_refused(rows):
    with pytest.raises(FloplineError, match="cpu"):
        flopline.ops(replay="gpu")
    with pytest.raises(FloplineError, match="positive"):
        flopline.ops(replay="cpu", replay_seconds=float("nan"))
    with flopline.ops() as block:
        with pytest.raises(FloplineError, match="not ended"):
            _ = block.profile
        with pytest.raises(FloplineError, match="already"), flopline.ops():
            pass
        np.zeros(2)
    assert rows(block).calls() == {"zeros": 1}


@pytest.mark.parametrize(
    ("index", "elements"), [(np.s_[:], 40), (np.s_[1:3, ::2], 8), (2, 8), ((1, 1), 1), (..., 40)]
)
def test_a_scalar_assignment_moves_what_it_fills(index, elements, rows):
    grid = np.ones((5, 8))
    with flopline.ops() as block:
        grid[index] = 0
    assert rows(block).one(name="setitem")["bytes"] == 8 * elements == 8 * (grid == 0).sum()
