"""Who loops: the user over small library calls, or Python over single elements."""

import pytest
from support import needs_exact_engine, summary_from

pytestmark = needs_exact_engine
PROGRAM = """\
import time, numpy as np
def a_while():
    end = time.thread_time() + 0.5
    while time.thread_time() < end: yield
a, small = np.ones(100_000), np.ones(3)
for _ in a_while(): sum(a)
for _ in a_while(): [np.cross(small, small) for _ in range(100)]
for _ in a_while(): np.vectorize(lambda x: x if x > 0 else -x)(a)
objects = a.astype(object)
for _ in a_while(): objects * objects
"""


@pytest.fixture(scope="module")
def summary(tmp_path_factory):
    (script := tmp_path_factory.mktemp("calls") / "calls.py").write_text(PROGRAM)
    return summary_from("run", script)


@pytest.mark.parametrize(
    ("line", "cause"), [(6, "interpreter"), (7, "call-overhead"), (8, "interpreter")]
)
def test_the_largest_cause_follows_who_loops(summary, line, cause):
    [row] = [each for each in summary["diagnoses"] if each["line"] == line]
    assert row["causes"][0]["id"] == cause


def test_only_arrays_of_objects_are_told_to_change_their_dtype(summary):
    causes = {row["line"]: str(row["causes"]) for row in summary["diagnoses"]}
    assert ["`object`" in causes[line] for line in (6, 7, 10)] == [False, False, True]


def test_start_up_leaves_the_engines_share_out(summary):
    [row] = [each for each in summary["diagnoses"] if each["line"] == 1]
    [line] = [each for each in summary["lines"] if each["line"] == 1]
    assert row["seconds"] <= 1.01 * line["estimated_seconds"] < line["seconds"]
