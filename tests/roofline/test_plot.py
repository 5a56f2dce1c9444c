"""The pictures of the roofline, on a made-up profile whose ceilings are arithmetic."""

import math

import pytest
from roofline.test_bounds import ADD, MATMUL, G, profile_of

from flopline.analysis import Analysis
from flopline.report.html.charts import roofline_chart
from flopline.report.html.page import profile_page
from flopline.report.plots import roofline_plot as plot

# Four threads against their 160 GFLOP/s; and one, with a FLOP to 24 bytes, against its 10 GB/s.
RATES, CEILINGS = [18 * G, 0.25 * G], [160 * G, 10 * G / 24]


@pytest.fixture
def profile():
    profile = profile_of((MATMUL, 2.0, "native", 4), (ADD, 1.6))
    for limits in (profile.ceilings.one_core, profile.ceilings.all_cores):
        limits.bandwidth["L3"] = 0.9 * limits.bandwidth["L2"]
    return profile


def test_a_stalk_joins_each_point_to_its_own_ceiling(profile):
    [axes] = plot.draw(Analysis(profile)).axes
    stalks = [line.get_ydata() for line in axes.lines if line.get_linestyle() == ":"]
    assert [low for low, _ in stalks] == pytest.approx(RATES)
    assert [high for _, high in stalks] == pytest.approx(CEILINGS)
    assert sum("own roof" in text.get_text() for text in axes.get_legend().texts) == 1


def test_the_page_has_the_same_stalks(profile):
    chart = roofline_chart(Analysis(profile))
    decade = chart.y_ticks[0][0] - chart.y_ticks[1][0]
    lengths = [decade * math.log10(high / low) for low, high in zip(RATES, CEILINGS, strict=True)]
    assert [dot.y - dot.ceiling_y for dot in chart.dots] == pytest.approx(lengths, abs=0.3)
    page = profile_page(Analysis(profile))
    assert all(f"M{dot.x} {dot.y}V{dot.ceiling_y}" in page for dot in chart.dots)


def test_the_labels_of_close_roofs_do_not_overlap(profile):
    figure = plot.draw(Analysis(profile))
    figure.draw_without_rendering()
    labels = [text for text in figure.axes[0].texts if text.get_text()[:3] in ("L2:", "L3:")]
    upper, lower = (text.get_window_extent() for text in labels)
    assert upper.x1 < lower.x0
    upper, lower = (roof.label_at[0] for roof in roofline_chart(Analysis(profile)).roofs[1:3])
    assert lower - upper >= 100
