"""The report opens with its answer, within 24 lines of 80 columns."""

import random
import re
from pathlib import Path

import pytest
from core.made_profiles import diagnosed, solver, timed

from flopline.analysis import Analysis
from flopline.analysis.bounds import AT_THE_LIMIT
from flopline.analysis.diagnosis.causes import Cause, CauseId
from flopline.profile import store
from flopline.profile.model import Gap
from flopline.report import text
from flopline.report.contents import sections_of

SOURCE = "".join(f"x{line} = work({line})\n" for line in range(1, 41))


def report(analysis, **options):
    return text.render(sections_of(analysis), **options)


def screen(analysis):
    """Its words. `flopline run` prints an empty line first, which is the 24th."""
    lines = report(analysis).splitlines()[:23]
    assert max(map(len, lines)) <= 80
    return " ".join(" ".join(lines).split())


def curable(seconds, gain, remedy="Divide less."):
    return Cause(CauseId.DIVISION, seconds, "It divides.", {}, remedy, gain)


def order(shown):
    return [int(line) for line in re.findall(r"app\.py:(\d+): ", shown)]


def test_statements_rank_by_gain_and_then_by_time():
    unknown = [Cause(CauseId.UNEXPLAINED, seconds, "Nothing shows.") for seconds in (4.0, 3.0)]
    rows = [*unknown, curable(2.0, 0.5), curable(1.0, 0.9)]
    analysis = diagnosed(SOURCE, *[(line, line, each) for line, each in enumerate(rows, 1)])
    assert order(screen(analysis)) == [4, 3, 1, 2]


def test_a_statement_has_its_cause_error_evidence_remedy_and_gain():
    stride = Cause(CauseId.STRIDE, 0.3, "It steps 4,096 bytes.")
    shown = screen(diagnosed(SOURCE, (2, 2, stride, curable(0.1, 0.08))))
    # Two standard errors of 3 in 4 among 400 samples are 4.3%. The interval leans 0.25% more.
    assert (
        "app.py:2: 400 ms, estimated gain 80.0 ms | x2 = work(2) stride 75% ±5%: It steps 4,096 "
        "bytes. division 25% ±5%: It divides. -> Divide less. `flopline show app.py:2`"
    ) in shown


def test_the_limit_and_the_unexplained_get_no_remedy():
    peak = Cause(CauseId.ARITHMETIC, 2.0, "Busy.", at_limit=True)
    unknown = Cause(CauseId.UNEXPLAINED, 0.05, "Nothing shows.")
    stray = curable(0.001, 0.001)  # a single sample
    shown = screen(diagnosed(SOURCE, (1, 1, peak, curable(0.2, 0.1)), (2, 2, unknown, stray)))
    assert shown.count(AT_THE_LIMIT) == 1 and "unexplained 98%" in shown
    assert "->" not in shown and "gain" not in shown


@pytest.mark.parametrize("seed", range(20))
def test_as_many_statements_as_fit_are_whole(seed):
    chance = random.Random(seed)
    remedies = [f"Cure {line}: {'word ' * chance.randrange(40)}end." for line in range(1, 13)]
    rows = [(at, at, curable(1, 1 - at / 20, each)) for at, each in enumerate(remedies, 1)]
    analysis = diagnosed(SOURCE, *rows)
    analysis.profile.notes = ["A long caveat. " * 30] * 4
    shown = screen(analysis)
    number = len(order(shown))
    assert all(remedy in shown for remedy in remedies[:number])
    assert f"… and {12 - number} more" in shown and "gives the detail." in shown
    used = report(analysis).partition("gives the detail")[0].count("\n") + 1
    assert 23 - 6 < used <= 23  # no statement here takes over six lines
    assert order(report(analysis, everything=True))[:12] == list(range(1, 13))


def test_a_statement_of_several_lines_is_one_item():
    terms = [f"weights[{index}] * values[{index}]," for index in range(9)]
    source = "total = sum([\n" + "".join(f"    {term}\n" for term in terms) + "])\n"
    shown = screen(Analysis(timed(source, (2, "interpreter", 1), (7, "interpreter", 1))))
    assert order(shown) == [1] and "app.py:1: 2.00 s" in shown
    assert f"total = sum([{' '.join(terms)}])" in shown


def test_all_start_up_takes_one_row():
    rows = (1, "importing", 3), (2, "importing", 0.75), (3, "importing", 0.25), (3, "native", 1)
    analysis = Analysis(timed(SOURCE, *rows))
    assert order(screen(analysis)) == [3] and "app.py:3: 1.00 s" in screen(analysis)
    assert "  Start-up (imports, compiling): 4.00 s, 75% at app.py:1\n" in report(analysis)


def test_a_gap_and_a_failure_stay_on_the_screen():
    profile = solver()
    profile.gaps = [Gap(f"Child {n} ran uncounted. {'Why. ' * 60}", "Retry.") for n in range(3)]
    profile.exit_status = 3
    shown = screen(Analysis(profile))
    assert "(incomplete)" in shown and "Child 0 ran uncounted." in shown and "status 3" in shown
    assert order(shown) and "findings follow" in shown


def test_noisy_ceilings_and_the_programs_roof_are_noted():
    profile = solver()
    profile.ceilings.noise = "other work took the CPU"
    shown = " ".join(report(Analysis(profile)).split())
    assert "too noisy: other work took the CPU" in shown
    assert 0 < int(re.search(r"the program reaches (\d+)% of its roof", shown)[1]) <= 100


def test_a_profile_of_the_first_release_gets_what_its_counts_prove():
    shown = screen(Analysis(store.load(Path(__file__).with_name("stored") / "run.flopline")))
    assert "| b = a @ a arithmetic" in shown and AT_THE_LIMIT in shown


def test_a_name_that_is_cut_keeps_its_offset():
    rows = [["libscipy_openblas64_-7220728c.so+0x722b00"], ["dgemm_kernel_NEOVERSEN1_and_more"]]
    _, *lines = text.table_lines(["function"], rows, 22, cut=True)
    assert lines == ["  libscipy_o…+0x722b00", "  dgemm_kernel_NEOVER…"]
