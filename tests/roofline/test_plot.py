"""The pictures of the roofline, on a made-up profile whose ceilings are arithmetic."""

import pytest
from core.made_profiles import GIGA as G
from core.made_profiles import diagnosed, solver

from flopline.analysis.attribution import Measures
from flopline.analysis.diagnosis.causes import Cause, CauseId, FunctionWork
from flopline.report.html.roofline import roofline_chart
from flopline.report.plots import roofline_plot as plot

# A product at 18 of its 48 GFLOP/s; and a sum, with a FLOP to 24 bytes, against DRAM's 15 GB/s.
RATES, CEILINGS = [18 * G, 0.25 * G], [48 * G, 15 * G / 24]
PRODUCT_TRAFFIC = {"L1": 48 * G, "L2": 12 * G, "L3": 3 * G, "DRAM": 2.9 * G}


@pytest.fixture
def analysis():
    causes = Cause(CauseId.ARITHMETIC, 2.0, ""), Cause(CauseId.BANDWIDTH, 1.6, "")
    analysis = diagnosed("a @ b\na + b\n", (1, 1, causes[0]), (2, 2, causes[1]))
    ceilings = analysis.profile.ceilings = solver().ceilings
    ceilings.one_core.bandwidth["L3"] = 0.9 * ceilings.one_core.bandwidth["L2"]
    works = (36 * G, PRODUCT_TRAFFIC), (0.4 * G, {"L1": 9.6 * G})
    for row, (flops, traffic), ceiling in zip(analysis.diagnoses, works, CEILINGS, strict=True):
        measures = Measures(flops=int(flops), bytes=int(traffic["L1"]), kinds={})
        work = FunctionWork(None, row.seconds, row.samples, measures, traffic=traffic)
        work.least_cpu_seconds = flops / ceiling
        row.work = [work]
    return analysis


def test_a_stalk_joins_each_point_to_its_own_ceiling(analysis):
    [axes] = plot.draw(analysis).axes
    stalks = [line.get_ydata() for line in axes.lines if line.get_linestyle() == ":"]
    assert [low for low, _ in stalks] == pytest.approx(RATES)
    assert [high for _, high in stalks] == pytest.approx(CEILINGS)
    assert sum("own roof" in text.get_text() for text in axes.get_legend().texts) == 1


def test_the_page_has_the_same_stalks(analysis):
    marks = roofline_chart(analysis, str).drawing["marks"][:2]
    assert [mark["place"][1] for mark in marks] == pytest.approx(RATES)
    assert [mark["ceiling"] for mark in marks] == pytest.approx(CEILINGS)


def test_the_labels_of_close_roofs_do_not_overlap(analysis):
    figure = plot.draw(analysis)
    figure.draw_without_rendering()
    labels = [text for text in figure.axes[0].texts if text.get_text()[:3] in ("L2:", "L3:")]
    upper, lower = (text.get_window_extent() for text in labels)
    assert upper.x1 < lower.x0


def test_each_memory_level_has_a_point_and_close_ones_share_it(analysis):
    [axes] = plot.draw(analysis).axes
    hollow = [line for line in axes.lines if line.get_markerfacecolor() == "none"]
    places = [tuple(line.get_xydata()[0]) for line in hollow]
    assert places == [(36 / 12, 18 * G), (36 / 3, 18 * G), (36 / 3, 18 * G)]
    assert len({line.get_marker() for line in hollow}) == 3
    assert sum("an estimate" in text.get_text() for text in axes.get_legend().texts) == 3

    product, addition, _ = roofline_chart(analysis, str).drawing["marks"]
    assert product["levels"] == [[36 / 12, "L2"], [36 / 3, "L3, DRAM"]]
    assert addition["levels"] == [] and "Estimated FLOPs per byte" in product["description"]


def test_the_summary_has_the_levels_that_were_seen(analysis):
    product, addition = (row["traffic"] for row in analysis.summary["lines"])
    assert product["L1"] == {"bytes": 48 * G, "intensity": 0.75, "estimated": False}
    assert product["DRAM"] == {"bytes": 2.9 * G, "intensity": 36 / 2.9, "estimated": True}
    assert list(addition) == ["L1"]
