"""`diff` says which cause changed."""

import json

import pytest
from core.made_profiles import timed

from flopline.analysis.changes import diff
from flopline.cli.main import main
from flopline.profile import store

OLD = "load()\nrest(1)\ntotal = sum(x)\ndone()\n"


def real(causes):
    return {row.id: row.verdict for row in causes if row.verdict != "no difference"}


def lines(changes):
    return {(row.old and row.old.line, row.new and row.new.line) for row in changes.statements}


def test_a_cure_is_named_in_text_and_json_though_its_line_moved(tmp_path, capsys):
    old = timed(OLD, (2, "waiting", 1), (3, "interpreter", 2))
    source = "import numpy\n\n" + OLD.replace("sum(x)", "x.sum()")
    new = timed(source, (4, "waiting", 1), (5, "interpreter", 0.2), file="/new/app.py")
    paths = [str(tmp_path / name) for name in ("old.flopline", "new.flopline", "a.json")]
    store.save(old, paths[0])
    store.save(new, paths[1])
    assert main(["diff", *paths[:2], "-o", paths[2]]) == 0
    shown = " ".join(capsys.readouterr().out.split())
    assert "In the whole program, interpreter fell by 1.80 s." in shown
    assert "app.py:5 interpreter 2.00 s → 200 ms faster -90%" in shown
    summary = json.loads((tmp_path / "a.json").read_text())
    cured = {"id": "interpreter", "old": 2, "new": pytest.approx(0.2), "verdict": "faster"}
    assert summary["causes"][0] == cured
    first, second = summary["diagnoses"]
    assert (first["old"]["line"], first["new"]["line"], first["causes"]) == (3, 5, [cured])
    assert (second["new"]["line"], second["causes"][0]["verdict"]) == (4, "no difference")


def test_one_cause_takes_the_place_of_another_in_the_same_time():
    changes = diff(timed(OLD, (3, "interpreter", 1)), timed(OLD, (3, "waiting", 1)))
    assert real(changes.statements[0].causes) == {"interpreter": "faster", "waiting": "slower"}


@pytest.mark.parametrize(("seconds", "verdicts"), [(0.004, {}), (4, {"interpreter": "slower"})])
def test_a_doubling_counts_only_with_enough_samples(seconds, verdicts):
    old, new = (timed(OLD, (2, "interpreter", times * seconds)) for times in (1, 2))
    assert real(diff(old, new).causes) == verdicts


def test_time_that_was_unexplained_is_no_change_when_it_is_explained():
    unknown, known = timed(OLD, (3, "native", 1)), timed(OLD, (3, "interpreter", 1))
    assert real(diff(unknown, known).causes) == real(diff(known, unknown).causes) == {}


def test_time_that_both_leave_unexplained_hides_no_change():
    old = timed(OLD, (1, "native", 5), (3, "interpreter", 1))
    assert real(diff(old, timed(OLD, (1, "native", 5))).causes) == {"interpreter": "faster"}


def test_statements_that_swap_places_or_go_are_followed():
    old = timed(OLD, (1, "waiting", 1), (2, "waiting", 2), (3, "interpreter", 3))
    new = timed("total = sum(\n    x)\nload()\n", (2, "interpreter", 3), (3, "waiting", 1))
    changes = diff(old, new)
    assert lines(changes) == {(1, 3), (3, 1), (2, None)}
    assert [real(row.causes) for row in changes.statements] == [{"waiting": "faster"}, {}, {}]


def test_a_statement_that_slips_under_the_threshold_has_not_changed():
    old, new = (timed(OLD, (1, "native", 98), (2, "waiting", each)) for each in (2.1, 1.9))
    changes = diff(old, new)
    assert (2, None) in lines(changes)
    assert not real(changes.causes) and not any(real(row.causes) for row in changes.statements)
