import numpy as np
import pytest
from support import summary_from

import flopline
from flopline.errors import FloplineError
from flopline.timing.agreement import mismatch, snapshot

X = np.random.default_rng(0).normal(size=1000)


def differs(first, other):
    return mismatch(snapshot(first), snapshot(other)).words


@pytest.mark.parametrize(
    ("first", "other"),
    [
        (X, X.astype("float32")),
        (X.sum(), sum(X.tolist())),
        (X, X.tolist()),
        (X[:2], [X[0], X[1]]),
        (np.append(X, 0), np.append(X, 1e-17)),
        ([np.nan, np.inf], np.array([np.nan, np.inf])),
        (float("nan"), float("nan")),
        (0.1 + 0.2, 0.3),
        ({"a": (X, 1)}, {"a": [X, 1]}),
        (X, None),
        (object(), object()),
        (np.empty(0), np.empty(0)),
    ],
)
def test_rounding_and_containers_are_no_disagreement(first, other):
    assert differs(first, other) is None


@pytest.mark.parametrize(
    ("first", "other", "words"),
    [
        (X, X * 1.0001, "of 1,000 elements differ"),
        (X, X[1:], "shape (999,) against (1000,)"),
        (np.array([1e12, 1, 1]), np.array([1e12, 1, 2]), "1 of 3 elements"),
        (np.array([10**15]), np.array([10**15 + 1]), "1000000000000001 against"),
        (10**15, 10**15 + 1, "1000000000000001 against"),
        (np.float64(1), np.nan, "nan against 1.0"),
        ((1, "a"), (1, "b"), "'b' against 'a'"),
        ([1], [1, 2], "2 items against 1"),
        ({"a": 1}, {"b": 1}, "other keys"),
        (10**400, 1.0, "1.0 against"),
    ],
)
def test_a_disagreement_says_how(first, other, words):
    assert words in differs(first, other)


def test_a_snapshot_outlives_a_reused_output():
    out = np.zeros(3)
    before = snapshot(out)
    out += 1
    assert "3 of 3" in mismatch(before, snapshot(out)).words


def test_tensors_are_judged_at_their_own_precision():
    torch = pytest.importorskip("torch")
    tensor = torch.tensor(X, requires_grad=True)
    assert differs(X, tensor) is None
    assert differs(X, tensor.bfloat16()) is None
    assert differs(X, -tensor.bfloat16())


@pytest.mark.parametrize(
    ("first", "other", "largest", "relative"),
    [
        (np.array([-8.0, 0, np.nan]), np.array([-8.0, 0.5, np.nan]), 0.5, 1 / 16),
        (np.array([-128, 127], "i1"), np.array([127, 127], "i1"), 255, 255 / 128),
        (np.array([2**62]), np.array([2**62 + 1]), 1, 2.0**-62),
        (np.array([4], "u1"), np.array([3.0], "f2"), 1, 0.25),
        ({"a": [100.0], "b": np.ones(2)}, {"a": [102.0], "b": np.full(2, 1.5)}, 2, 0.5),
        (5j, 3 + 1j, 5, 1),
    ],
)
def test_a_tolerance_bounds_the_relative_difference(first, other, largest, relative):
    both = snapshot(first), snapshot(other)
    assert mismatch(*both, relative)[:3] == (None, largest, relative)
    assert "outside the tolerance" in mismatch(*both, 0.99 * relative).words


@pytest.mark.parametrize(
    ("first", "other"),
    [(np.ones(2), np.array([1, np.nan])), (np.zeros(2), np.ones(2)), (X, X[1:]), (1.0, np.inf)],
)
def test_what_no_tolerance_excuses(first, other):
    found = mismatch(snapshot(first), snapshot(other), 1e9)
    assert found.words and not found.is_numerical


def test_compare_gives_the_difference_and_the_tolerance_that_allows_it(recwarn):
    exact = np.array([0.3, 1.0, 4.0])
    candidates = {"f64": lambda: exact, "quarters": lambda: np.round(exact * 4) / 4}
    with pytest.warns(RuntimeWarning, match="is 0.05, or 0.0125 of the largest value"):
        assert "tolerance above" in repr(flopline.compare(candidates, budget=0.01, count=False))
    allowed = flopline.compare(candidates, budget=0.01, count=False, tolerance=0.02)
    assert not recwarn
    assert allowed["quarters"].relative_difference == pytest.approx(0.05 / 4)
    assert allowed["f64"].largest_difference is None
    assert "0.0125" in repr(allowed)
    for bad in (-1, float("nan"), "1%"):
        with pytest.raises(FloplineError, match="the tolerance is"):
            flopline.compare(candidates, tolerance=bad)


def test_the_command_takes_a_tolerance():
    options = ["--budget", "0.01", "--no-count", "--tolerance", "0.1"]
    summary = summary_from("timeit", *options, "8.0", "8.5", "10.0")
    assert [row["largest_difference"] for row in summary["timings"]] == [None, 0.5, 2]
    differing = [each for each in summary["findings"] if each["id"] == "results-differ"]
    assert [each["evidence"]["name"] for each in differing] == ["10.0"]
