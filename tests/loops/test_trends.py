"""Trends and findings on series made by arithmetic, with seeded noise."""

import math
import random
import re
from array import array
from itertools import accumulate, pairwise

import msgspec
import pytest

from flopline.analysis import Analysis
from flopline.analysis.loops.loop_analysis import loop_findings
from flopline.analysis.loops.trend import slope, trend_of
from flopline.capture.loops.readings import MOST_READINGS, Series
from flopline.capture.loops.watcher import LoopState
from flopline.profile.builder import Builder
from flopline.profile.code import Frame
from flopline.profile.loops import LiveAmount, Loop, Loops, Samples
from flopline.profile.model import Profile

STEPS = 6000
SEEDS = range(20)


def readings(rng):
    return [*sorted({each + rng.randrange(60) for each in range(4, STEPS - 100, 100)}), STEPS]


def rate_of(shape, seed, noise=0):
    rng = random.Random(seed)
    xs = readings(rng)
    loop = Loop(0, 1, STEPS, 1.0, xs, [0.0] * len(xs), {})
    trend = trend_of(loop, [shape(x) + rng.uniform(0, noise) for x in xs])
    return trend and trend.rate


def test_the_slope_is_unmoved_by_a_fifth_of_wild_points():
    for seed in SEEDS:
        rng = random.Random(seed)
        wild = rng.sample(range(40), 8)
        ys = [3 * x + (rng.uniform(0, 1e9) if x in wild else 0) for x in range(40)]
        assert slope(range(40), ys) == pytest.approx(3)


@pytest.mark.parametrize(
    "shape",
    [
        lambda x: 1000 * x,
        lambda x: 1000 * x + 5e8 * min(x, 300),  # after a warm-up
        lambda x: 1000 * x + 3000 * (x % 170),  # under a sawtooth
        lambda x: 250_000 * (x // 250),  # in lumps
        lambda x: 1000 * x - 1e8 * (x > 1500),  # with something large freed on the way
        lambda x: 1000 * max(0, x - 3300),  # after equilibration
        lambda x: 1000 * max(0, x - 5000) + 5e8 * min(x, 300),
        lambda x: 1000 * max(0, x - 4200) + 100 * min(x, 4200),  # beside a slower one
    ],
)
def test_growth_is_found_within_a_tenth(shape):
    for seed in SEEDS:
        assert rate_of(shape, seed, noise=30_000) == pytest.approx(1000, rel=0.1)


@pytest.mark.parametrize(
    "shape",
    [
        lambda x: 0,
        lambda x: 1000 * min(x, 0.85 * STEPS),  # a cache that fills late
        lambda x: 1e7 * (1 - math.exp(-x / 1000)),  # and one that fills ever more slowly
        lambda x: 1000 * (x % 700),
        lambda x: 1000 * (x % 3100),  # a sawtooth of under two teeth
        lambda x: 1e8 * (x > 3000) + 1e8 * (x > 5000),  # two things made once
        lambda x: 1000 * max(0, x - 5500),  # winding up
        lambda x: 1000 * min(max(0, x - 4000), 1400),  # a cache that starts late and fills
        lambda x: 1000 * max(0, x % 2000 - 1000) if x < STEPS else 1e6,  # a batch now and then
        lambda x: 1000 * (max(0, x - 4500) + (x - 700) * (700 < x < 1500)),  # and one long ago
    ],
)
def test_what_levels_off_is_not_growth(shape):
    for seed in SEEDS:
        assert rate_of(shape, seed) is None


def test_the_largest_of_a_series_of_problems_is_not_a_late_leak():
    xs = readings(random.Random(0))
    entries = [min(x // 1500, 3) + 1 for x in xs]
    values = [(x - 1500 * (n - 1)) * 10**n for x, n in zip(xs, entries, strict=True)]
    loop = Loop(0, 1, STEPS, 1.0, xs, [0.0] * len(xs), {"entries": entries})
    assert trend_of(loop, values) is None


@pytest.mark.parametrize("warm_up", [0, 5e8])
@pytest.mark.parametrize("onset", [0, 1200, 3000, 3600, 4200, 5000])
def test_a_leak_gives_its_onset_and_the_total_that_was_seen(onset, warm_up):
    for seed in SEEDS:
        profile = timed(seed, lambda x: 0)
        [loop] = profile.loops.watched
        kept = [100_000 * max(0, x - onset) + warm_up * (x > 100) for x in loop.iteration]
        loop.gauges["heap"], loop.live_amounts = kept, [LiveAmount(loop.stack, "array", kept)]
        [finding] = loop_findings(profile)
        assert finding.evidence["bytes_per_iteration"] == pytest.approx(100_000, rel=0.01)
        total, span = re.search(r", (\d+) MB (.*?)\.", finding.message).groups()
        assert int(total) == pytest.approx((STEPS - onset) / 10, rel=0.02)
        if onset:
            assert span == f"from about iteration {onset:,} to 6,000"
        else:
            assert span == "over 6,000 iterations"


def timed(seed, cost, *, waiting=lambda x: 0, machine=lambda x: 1, entries=lambda x: 1):
    """A loop whose line 2 takes 1 ms, and whose line 3 takes `cost(x)` ms."""
    rng = random.Random(seed)
    xs = readings(rng)

    def total(milliseconds):
        return [0, *accumulate((b - a) * milliseconds((a + b) / 2) / 1e3 for a, b in pairwise(xs))]

    cpu = total(lambda x: (1 + cost(x)) * machine(x) * rng.uniform(0.95, 1.1))
    runnable = total(waiting)
    profile = Profile(kind="watch")
    stacks = [Builder(profile).stack(None, Frame("a.py", n, "f", 1, True)) for n in (1, 2, 3)]
    gauges = {"thread_cpu": cpu, "process_cpu": cpu, "runnable": runnable}
    gauges |= {"pace": [machine(x) for x in xs], "entries": [entries(x) for x in xs]}
    wall = [used + waited for used, waited in zip(cpu, runnable, strict=True)]
    loop = Loop(stacks[0], 3, STEPS, wall[-1], xs, wall, gauges, expected=2 * STEPS)
    loop.samples = [
        Samples(stack, [round(500 * each) for each in total(line_cost)])
        for stack, line_cost in ((stacks[1], lambda x: 1), (stacks[2], cost))
    ]
    profile.loops = Loops([loop])
    return profile


def test_a_slowdown_names_the_growing_line_though_another_is_dearer_at_first():
    for seed in SEEDS:
        rng = random.Random(seed)
        profile = timed(seed, lambda x: x / 3000, waiting=lambda x, rng=rng: rng.uniform(0, 3))
        [finding] = loop_findings(profile)
        assert (finding.id, finding.line) == ("slowdown", 3)
        assert finding.evidence["growth_seconds_per_iteration"] == pytest.approx(1 / 3e6, rel=0.15)


def test_a_slowdown_that_starts_late():
    for seed in SEEDS:
        [finding] = loop_findings(timed(seed, lambda x: max(0, x - 3500) / 300))
        assert (finding.id, finding.line) == ("slowdown", 3)


def test_a_line_that_waits_for_a_crowded_device_is_not_blamed_for_anothers_cpu_time():
    profile = timed(0, lambda x: x / 1000)
    [loop] = profile.loops.watched
    blocked = [x * x / 2e5 for x in loop.iteration]  # line 2 waits ten times as long as 3 computes
    loop.seconds = [each + more for each, more in zip(loop.seconds, blocked, strict=True)]
    for samples in loop.samples:
        samples.cpu = samples.values
    loop.samples[0].values = [round(500 * each) for each in blocked]
    [finding] = loop_findings(profile)
    assert (finding.line, finding.evidence["clock"]) == (3, "cpu")


def test_a_loop_that_only_waits_longer_is_judged_on_wall_time():
    profile = timed(0, lambda x: x / 1000)
    [loop] = profile.loops.watched
    loop.gauges["thread_cpu"] = loop.gauges["process_cpu"] = [x / 1e3 for x in loop.iteration]
    loop.samples[0].cpu, loop.samples[1].cpu = loop.samples[0].values, [0] * len(loop.iteration)
    [finding] = loop_findings(profile)
    assert (finding.line, finding.evidence["clock"]) == (3, "wall")


@pytest.mark.parametrize(("row_bytes", "expected"), [(0, []), (2400, ["leak", "slowdown"])])
def test_a_rise_that_pauses_is_a_slowdown_while_its_array_grows(row_bytes, expected):
    for seed in SEEDS:
        profile = timed(seed, lambda x: x / 200 if x < 2500 else 8)
        [loop] = profile.loops.watched
        loop.gauges["heap"] = [row_bytes * x for x in loop.iteration]
        loop.live_amounts = [LiveAmount(loop.samples[1].stack, "array", loop.gauges["heap"])]
        assert [each.id for each in loop_findings(profile)] == expected


def test_a_slowdown_with_a_cliff_in_it():
    for seed in SEEDS:
        [finding] = loop_findings(timed(seed, lambda x: x / 500 * (8 if x > 2500 else 1)))
        assert (finding.id, finding.line) == ("slowdown", 3)


def test_a_slowdown_on_a_core_that_speeds_up_near_the_end():
    for seed in SEEDS:
        [finding] = loop_findings(timed(seed, lambda x: x / 1000, machine=lambda x: 2 - (x > 4500)))
        assert (finding.id, finding.line) == ("slowdown", 3)


@pytest.mark.parametrize(("steepness", "findings"), [(5000, 0), (500, 1)])
def test_a_loop_of_a_tenth_of_a_second_must_more_than_double_its_time(steepness, findings):
    profile = timed(0, lambda x: x / steepness)
    [loop] = profile.loops.watched
    scale, loop.busy_seconds = 0.1 / loop.busy_seconds, 0.1
    loop.seconds = [scale * each for each in loop.seconds]
    loop.gauges["thread_cpu"] = loop.gauges["process_cpu"] = loop.seconds
    assert len(loop_findings(profile)) == findings


def test_the_projected_time_is_the_integral_of_the_trend():
    profile = timed(0, lambda x: x / 1000)
    [finding] = loop_findings(profile)
    end = 2 * STEPS
    assert finding.evidence["projected_iterations"] == end
    integral = (end + end**2 / 2000) / 1e3
    assert finding.evidence["projected_seconds"] == pytest.approx(integral, rel=0.1)
    [row] = Analysis(profile).summary["loops"]
    assert row["slowdown"] == pytest.approx((1 + 5.63) / (1 + 0.6), rel=0.15)


@pytest.mark.parametrize(
    ("running", "expected", "words"),
    [
        (False, STEPS, "ten times as many iterations would take about"),
        (False, None, "ten times as many iterations would take about"),
        (False, 2 * STEPS, "all 12,000 iterations would take about"),
        (True, None, "6,000 iterations so far took"),
        (True, 2 * STEPS, "all 12,000 iterations will take about"),
    ],
)
def test_only_a_running_loop_with_a_plan_is_told_what_it_will_take(running, expected, words):
    profile = timed(0, lambda x: x / 1000)
    [loop] = profile.loops.watched
    loop.running, loop.expected = running, expected
    [finding] = loop_findings(profile)
    assert words in finding.message
    if not running:
        assert "will take" not in finding.message
        totals = re.search(r"6,000 iterations took (\S+) s, against (\S+) s", finding.message)
        # 1 ms rising to 7; and 1.6 in the middle of the first stage
        assert [*map(float, totals.groups())] == pytest.approx([6 * 4, 6 * 1.6], rel=0.15)


@pytest.mark.parametrize(
    "causes",
    [
        {"cost": lambda x: 500 * (x < 200)},  # compiling
        {"cost": lambda x: 5 * (x > 3000)},  # a second phase
        {"cost": lambda x: min(x, 2000) / 500},  # a window of history that fills
        {"cost": lambda x: 0, "waiting": lambda x: x / 1000},  # neighbours take the CPU
        {"cost": lambda x: 0, "machine": lambda x: 1 + x / 3000},  # or slow it down
        {"cost": lambda x: x // 750, "entries": lambda x: x // 750 + 1},  # ever larger problems
    ],
)
def test_what_is_not_a_slowdown(causes):
    for seed in SEEDS:
        assert loop_findings(timed(seed, **causes)) == []


@pytest.mark.parametrize(("more", "quickened"), [(0, False), (4000, True)])
def test_growth_that_quickens_gets_another_window(more, quickened):
    state = LoopState(None)
    for x in range(100, 4001, 100):
        state.series.add(
            {"iteration": x, "heap": 200 * x + more * max(0, x - 3700)}, [], array("q")
        )
    assert state.is_drifting()
    assert state.has_quickened() == quickened


def test_readings_stay_bounded_and_span_the_run():
    series = Series()
    for iteration in range(1, 10_000_000, 997):
        series.add({"iteration": iteration, "heap": 3 * iteration}, [], array("q", [iteration]))
        assert len(series) < MOST_READINGS
    gauges = series.gauges()
    kept = gauges["iteration"]
    assert (kept[0], kept[-1]) == (1, iteration)
    assert max(late - early for early, late in pairwise(kept)) < iteration / 32
    assert gauges["heap"] == [3 * each for each in kept]
    assert list(series.host_counters()) == [tuple(kept)]


@pytest.mark.parametrize(
    "change",
    [{"seconds": [0.0]}, {"iteration": [2, 2]}, {"iterations": 0}, {"gauges": {"heap": []}}],
)
def test_a_stored_loop_that_contradicts_itself_is_refused(change):
    fields = msgspec.to_builtins(Loop(0, 1, 2, 1.0, [1, 2], [0.0, 1.0], {}))
    msgspec.convert(fields, Loop)
    with pytest.raises(msgspec.ValidationError):
        msgspec.convert(fields | change, Loop)
