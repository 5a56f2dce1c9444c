import inspect
import pickle
from functools import partial

import numpy as np
import pytest

import flopline

jax = pytest.importorskip("jax")
jnp = jax.numpy


def test_counts_equal_arithmetic(rows):
    def smooth(field):
        for _ in range(7):
            total = field[2:] + field[:-2] + field[1:-1]
            field = field.at[1:-1].set(jnp.minimum(total * 0.25, field[1:-1]))
        return np.asarray(field), float(jnp.sum(field))

    host = np.linspace(0, 1, 50, dtype=np.float32)
    expected = smooth(jnp.asarray(host))
    with flopline.ops() as block:
        result = smooth(jnp.asarray(host))
    assert rows(block).calls() == {
        **{"getitem": 28, "add": 14, "multiply": 7, "minimum": 7, "setitem": 7},
        **{"sum": 1, "to_device": 1, "to_host": 2},
    }
    assert result[0].tobytes() == expected[0].tobytes() and result[1] == expected[1]


def test_device_time_goes_to_the_launching_line(rows, here):
    @jax.jit
    def power(x):
        return jax.lax.fori_loop(0, 40, lambda _, y: jnp.tanh(y @ x), x)

    x = jnp.ones((300, 300))
    power(x).block_until_ready()
    with flopline.ops() as block:
        y, line = power(x), here()
        assert y.is_ready()
        y.block_until_ready()
    row = rows(block).one(name="power")
    assert (row["line"], row["shapes"], row["clock"]) == (line, ["float32[300,300]"], "waited")
    assert row["seconds"] >= row["host_seconds"] > 0
    assert rows(block).one(name="wait")["seconds"] == 0


def test_only_a_line_that_keeps_compiling_is_recompiling(rows, here):
    double = jax.jit(lambda x: 2 * x)
    arrays = [jax.device_put(np.ones(size, np.float32)) for size in range(1, 8)]
    with flopline.ops() as healthy:
        for _ in range(20):
            double(arrays[0])
    with flopline.ops() as faulty:
        for array in arrays:
            _, line = double(array), here()
    summary = healthy.profile.summary()
    assert summary["findings"] == [] and rows(healthy).calls() == {"<lambda>": 20}
    assert [each["count"] for each in summary["compilations"]] == [1]
    [finding] = faulty.profile.summary()["findings"]
    assert (finding["id"], finding["line"]) == ("recompiling", line)
    assert finding["evidence"]["compilations"] == 6


def test_hooked_functions_pass_for_the_originals(rows):
    original, x = jnp.sum, jnp.ones(3)
    with flopline.ops() as block:
        assert inspect.signature(jnp.sum) == inspect.signature(original)
        assert jnp.sum == original and jnp.sum.__doc__ == original.__doc__
        assert pickle.loads(pickle.dumps(jnp.sum)) is jnp.sum
        assert jax.jit(jnp.sum)(x) == 3
        assert jax.grad(lambda x: jnp.sum(x * x))(x).tolist() == [2, 2, 2]
        with pytest.raises(TypeError, match="incompatible shapes") as raised:
            x + jnp.ones(2)
    assert jnp.sum is original
    assert not any("src/flopline" in str(each.path) for each in raised.traceback)
    assert rows(block).calls(library="numpy") == {}


def test_replay_goes_through_numpy_or_the_cpu_back_end(rows):
    traces = []

    def step(state, scale, mode):
        traces.append(mode)
        return {"x": state["x"] * scale}

    jitted = jax.jit(step, static_argnames="mode", donate_argnums=0)
    x, key = jnp.ones(64), jax.random.key(0)
    with flopline.ops(replay="cpu", replay_seconds=250) as block:
        for _ in range(2):
            donated = x + 1
            result = jitted({"x": donated}, 2.0, mode="fast")
            jnp.sin(x).at[0].set(1)
            jax.random.normal(key, (4,))
            jax.grad(lambda y: jnp.tanh(y).sum())(x)
    assert traces == ["fast"] and donated.is_deleted() and result["x"][0] == 4
    assert {row["not_replayed"] for row in rows(block)} == {None}
    routes = {row["name"]: row["replayed_through"] for row in rows(block)}
    assert routes["sin"] == "numpy"
    assert {routes[name] for name in ("step", "setitem", "normal", "tanh")} == {"jax"}


def test_products_and_convolutions_have_formulas_and_nothing_is_traced_again(rows):
    traces = []

    @partial(jax.jit, static_argnums=2)
    def layers(x, weights, steps):
        traces.append(steps)
        return jax.lax.scan(lambda y, _: (jnp.tanh(y @ weights), None), x, length=steps)[0]

    @jax.jit
    def until_small(y):
        return jax.lax.while_loop(lambda y: y.sum() > 1, lambda y: y @ y / 99, y)

    x, weights = jnp.ones((3, 5)), jnp.ones((5, 5))
    image, filters = jnp.ones((2, 4, 9, 9)), jnp.ones((6, 4, 3, 3))
    with flopline.ops() as block:
        x @ weights
        jax.lax.conv(image, filters, (2, 2), "VALID")
        for steps in (4, 4, 6):
            layers(x, weights, steps)
        until_small(weights)
    assert {row["name"]: row["formula_flops"] for row in rows(block)} == {
        "matmul": 2 * 3 * 5 * 5,
        "conv_general_dilated": 2 * (2 * 6 * 4 * 4) * (4 * 3 * 3),
        "layers": (4 + 4 + 6) * 2 * 3 * 5 * 5,
        "until_small": None,
    }
    assert traces == [4, 6]
