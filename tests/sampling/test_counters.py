import errno
import os
import random
import subprocess
import sys

import pytest
from support import needs_exact_engine, needs_perf, run_flopline, summary_from

from flopline.analysis import Analysis
from flopline.capture import perf
from flopline.capture.counters import (
    Core,
    OpenCounters,
    Plan,
    Reading,
    apportion,
    count_run,
    plan,
    total_of,
    unavailable,
)
from flopline.capture.flop_events import Event, cpu_of
from flopline.capture.user_code import UserCode
from flopline.profile.builder import Builder
from flopline.profile.model import Profile

# Page faults stand in for FLOPs: a program can cause a known number, and any kernel counts them.
FAULTS = Event(2, "f64/256", weight=4)
PAGES = 20_000
TOUCH = f"""\
import mmap, os, threading, time
def touch():
    pages = mmap.mmap(-1, {PAGES} * mmap.PAGESIZE)
    for page in range({PAGES}): pages[page * mmap.PAGESIZE] = sum(range(500)) & 1
"""


def machine(folder, vendor, family, model, flags="", units=()):
    (folder / "proc").mkdir()
    fields = f"vendor_id: {vendor}\ncpu family: {family}\nmodel: {model}\nflags: {flags}\n"
    (folder / "proc/cpuinfo").write_text(fields)
    for name, number in units:
        (unit := folder / "sys/bus/event_source/devices" / name).mkdir(parents=True)
        (unit / "type").write_text(f"{number}\n")
    return folder


@needs_perf
def test_threads_and_children_are_counted_weighted_and_given_to_lines():
    code = TOUCH + (
        "thread = threading.Thread(target=touch); thread.start(); thread.join()\n"
        "if os.fork() == 0: touch(); os._exit(0)\n"
        "os.wait()"
    )
    profile = Profile(kind="run", engine="counters")
    chosen = Plan([Core(perf.SOFTWARE, [FAULTS])])
    count_run(Builder(profile), UserCode(), [sys.executable, "-c", code], os.environ, chosen)
    summary = Analysis(profile).summary
    flops = summary["totals"]["flops"]
    assert 4 * 2 * PAGES <= flops < 4 * 2.3 * PAGES
    assert summary["totals"]["by_width"] == {"256": flops}
    assert (summary["totals"]["bytes"], summary["totals"]["estimated"]) == (None, False)
    assert summary["lines"][0]["line"] == 4
    for table in ("lines", "functions", "processes"):
        assert sum(row["flops"] for row in summary[table]) == flops
    assert min(process["flops"] for process in summary["processes"]) > 2 * PAGES


@needs_perf
@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two CPUs")
def test_a_counter_that_ran_half_the_time_is_scaled_and_labelled():
    first, second = sorted(os.sched_getaffinity(0))[:2]
    code = (
        "import os, time\n"
        f"for cpu, end in (({second}, 0.2), ({first}, 0.4)):\n"
        "    os.sched_setaffinity(0, [cpu])\n"
        "    while time.process_time() < end: pass"
    )
    nanoseconds = Event(1, "f64/scalar")  # the task clock
    with (
        OpenCounters([Core(perf.SOFTWARE, [nanoseconds], cpu=first)], perf.IN_CHILDREN) as half,
        OpenCounters([Core(perf.SOFTWARE, [nanoseconds])], perf.IN_CHILDREN) as whole,
    ):
        subprocess.run([sys.executable, "-c", code], check=True)
        scaled, exact = half.read(), whole.read()
    assert (scaled.estimated, exact.estimated) == (True, False)
    assert scaled.flops == pytest.approx(exact.flops, rel=0.2)


def test_time_on_the_other_kind_of_core_is_not_multiplexing():
    large, small = Event(0, "f64/256", 4), Event(0, "f64/unknown")
    total = total_of(
        [
            (Reading(9, 1000, 600), [(large, Reading(50, 1000, 600))]),
            (Reading(9, 1000, 400), [(small, Reading(7, 1000, 400))]),
        ]
    )
    assert total == ({"f64/256": 200, "f64/unknown": 7}, False, [], 0)


def test_hybrid_multiplexing_starvation_and_blind_cores():
    shared, starved = Event(0, "f64/256", 4), Event(0, "f32/256", 8)
    readings = [(shared, Reading(50, 1000, 200)), (starved, Reading(0, 1000, 0))]
    total = total_of([(Reading(9, 1000, 600), readings), (Reading(9, 1000, 400), [])])
    assert total == ({"f64/256": 50 * 4 * 3}, True, ["f32/256"], 0.4)


def test_every_x86_weight_is_the_number_of_lanes():
    for model in (0x2D, 0x8F):
        cpu = cpu_of({"vendor_id": "GenuineIntel", "cpu family": "6", "model": str(model)})
        for event in cpu.events[""]:
            precision, width = event.kind
            assert event.weight == (1 if width == "scalar" else int(width) // int(precision[1:]))


@pytest.mark.parametrize(
    ("description", "configs"),
    [
        (("GenuineIntel", 6, 0x4F), {0x01C7, 0x02C7, 0x04C7, 0x08C7, 0x10C7, 0x20C7}),
        (("GenuineIntel", 6, 0x55, "avx512f"), {1 << bit + 8 | 0xC7 for bit in range(8)}),
        (("AuthenticAMD", 0x17, 0x01), {0x0F03, 0xF003}),
        (("AuthenticAMD", 0x17, 0x50), {0x0F03, 0xF003}),
        (("AuthenticAMD", 0x19, 0x01), {0x0F03}),
        (("AuthenticAMD", 0x19, 0x11), {0x0F03, 0x1003}),
        (("AuthenticAMD", 0x1A, 0x50), {0x2F03, 0x4F03, 0x6F03, 0x8F03, 0xAF03}),
        (("GenuineIntel", 6, 0xB6), {0x01C8, 0x02C8}),
        (("GenuineIntel", 6, 0xDD), {0x01C8, 0x02C8}),
        (("GenuineIntel", 18, 1, "avx512f avx512_fp16"), {1 << b + 8 | 0xC7 for b in range(8)}),
    ],
)
def test_events_by_cpu(tmp_path, description, configs):
    (core,) = plan(machine(tmp_path, *description)).cores
    assert (core.event_type, {event.config for event in core.events}) == (4, configs)


@pytest.mark.parametrize(("model", "kinds"), [(0xAA, 2), (0xC5, 3), (0xD5, 2), (0xE5, 2)])
def test_a_hybrid_cpu_opens_the_unit_of_each_kind_of_core(tmp_path, model, kinds):
    units = [("cpu_core", 4), ("cpu_atom", 10), ("cpu_lowpower", 11)][:kinds]
    cores = plan(machine(tmp_path, "GenuineIntel", 6, model, units=units)).cores
    assert [core.event_type for core in cores] == [number for _, number in units]
    assert {event.config for event in cores[-1].events} == {0x01C8, 0x02C8}


def test_sve_operations_are_weighted_by_the_vector_length():
    cpu = cpu_of({"CPU implementer": "0x41", "CPU part": "0xd40"}, sve_bytes=32)
    assert {event.config: event.weight for event in cpu.events[""]} == {0x80C0: 2, 0x80C1: 1}


def test_haswell_is_said_to_have_no_event(tmp_path):
    assert "(Haswell) has no FLOP event" in unavailable(machine(tmp_path, "GenuineIntel", 6, 0x3F))


@pytest.mark.parametrize(("level", "cause"), [(4, "perf_event_paranoid is 4"), (2, "seccomp")])
def test_a_refusal_names_its_cause(tmp_path, level, cause):
    (tmp_path / "proc/sys/kernel").mkdir(parents=True)
    (tmp_path / "proc/sys/kernel/perf_event_paranoid").write_text(f"{level}\n")
    assert cause in perf.refusal(OSError(errno.EACCES, "denied"), tmp_path)


def test_shares_are_whole_and_sum_to_the_total():
    chance = random.Random(2)
    for _ in range(300):
        total = chance.randrange(10 ** chance.randrange(1, 19))
        weights = {key: chance.random() for key in range(chance.randrange(1, 9))}
        shares = apportion(total, weights)
        assert sum(shares.values()) == total
        for key, share in shares.items():
            fair = total * weights[key] / sum(weights.values())
            assert share >= 0
            assert share == pytest.approx(fair, abs=1 + total * 1e-12)


@pytest.mark.skipif(unavailable() is None, reason="needs a machine without FLOP counters")
def test_without_counters_the_target_is_not_started():
    done = run_flopline("run", "--engine", "counters", "-c", "print('started')")
    assert (done.returncode, done.stdout) == (2, "")
    assert "the counters engine cannot run" in done.stderr


@needs_exact_engine
@pytest.mark.skipif(unavailable() is not None, reason=f"no FLOP counters: {unavailable()}")
def test_hardware_agrees_with_the_exact_engine():
    code = "import numpy as np; a = np.ones((1000, 1000))\nfor _ in range(40): a @ a"
    counted, exact = (
        summary_from("run", "--engine", engine, "-c", code)["totals"]
        for engine in ("counters", "exact")
    )
    inexact = counted["estimated"] or "run high" in (plan().caveat or "")
    assert counted["flops"] == pytest.approx(exact["flops"], rel=0.5 if inexact else 0.02)
