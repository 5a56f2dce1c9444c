"""Profiles that format version 1 wrote. Every later release must open them: never replace them.

`run`, `isa` and `ops` are of a script that does `b = a @ a` and `c = a + b` 40 times, on lines 5
and 6, with 512 by 512 doubles. `watch` is of a loop that keeps 50,000 bytes on each of 1,200 steps.
"""

import gzip
import json
import typing
from pathlib import Path

import pytest

import flopline
from flopline.profile import store
from flopline.profile.model import Kind

STORED = Path(__file__).with_name("stored")
TABLES = {
    "attach": "lines",
    "isa": "isa",
    "machine": "machine",
    "ops": "operations",
    "p3": "portability",
    "run": "lines",
    "timeit": "timings",
    "watch": "loops",
}


def summary(kind):
    return flopline.load(STORED / f"{kind}.flopline").summary()


@pytest.mark.parametrize("kind", typing.get_args(Kind))
def test_each_kind_opens_and_reaches_the_common_forms(kind, tmp_path):
    profile = flopline.load(STORED / f"{kind}.flopline")
    for suffix in ("flopline", "json", "txt", "html", "csv"):
        profile.save(tmp_path / f"a.{suffix}")
    assert profile.summary()[TABLES[kind]]
    assert flopline.load(tmp_path / "a.flopline").summary() == profile.summary()
    assert len((tmp_path / "a.csv").read_text().splitlines()) > 1
    assert "<table" in (tmp_path / "a.html").read_text() and "<table" in profile._repr_html_()
    assert max(map(len, (tmp_path / "a.txt").read_text().splitlines())) <= 80


def test_their_figures_keep_their_meaning():
    flops = {row["line"]: row["flops"] for row in summary("run")["lines"]}
    assert (flops[5], flops[6]) == (pytest.approx(40 * 2 * 512**3, rel=0.01), 40 * 512**2)
    calls = {row["name"]: row["calls"] for row in summary("ops")["operations"]}
    assert (calls["matmul"], calls["add"]) == (40, 40)
    assert [row["flops"] for row in summary("timeit")["timings"]] == [4096, 2 * 4096]
    (loop,) = summary("watch")["loops"]
    assert loop["iterations"] == 1200
    assert loop["bytes_per_iteration"] == pytest.approx(50_000, rel=0.05)


def test_what_the_first_release_left_unsaid_is_worked_out(tmp_path):
    gap = {"message": "There is no profile here for 1 of the job's 2 ranks.", "remedy": ""}
    old = json.dumps({"kind": "run", "seconds": 1.0, "gaps": [gap]})
    (path := tmp_path / "a.flopline").write_bytes(
        b"flopline profile 1\n" + gzip.compress(old.encode())
    )
    profile = store.load(path)
    assert (profile.origin, profile.gaps[0].absent_ranks) == ("block", True)
    profile.origin = "command"
    store.save(profile, path)
    assert store.load(path).origin == "command"
