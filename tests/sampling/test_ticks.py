"""What ticks do with given samples and costs. Nothing here reads a clock."""

import itertools
import os
import random
import time

import pytest

from flopline.capture.sampling import sampler
from flopline.capture.sampling.address_space import Mapping
from flopline.capture.sampling.process_tree import WatchedProcess
from flopline.capture.sampling.python_stacks import Walk
from flopline.capture.sampling.threads import UNSEEN, Thread, ThreadState
from flopline.capture.user_code import UserCode
from flopline.profile.builder import Builder
from flopline.profile.code import Frame
from flopline.profile.model import Profile

TICK = 0.001  # CPU seconds


@pytest.fixture
def share(monkeypatch):
    """The share of one core that ticks come to use on two CPUs, under a steady load."""
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1})
    monkeypatch.setattr(sampler, "cpu_quota", lambda: None)
    monkeypatch.setattr(random, "uniform", lambda low, high: (low + high) / 2)

    def settle(used=2, working=2, queued=0, processes=1, draining=0, youngest=60):
        monkeypatch.setattr(time, "thread_time", itertools.count(0, TICK + draining).__next__)
        pacer = sampler.Pacer()
        for ticks in range(1, 200):
            pacer.ticked(sampler.Load(1, used, working, queued, processes), ticks * draining)
        return TICK / pacer.interval(60, youngest)

    return settle


def test_ticks_take_more_only_where_the_target_loses_nothing(share):
    full = share()
    assert full < 0.03  # as docs/time.md promises
    assert share(used=1, working=1) == pytest.approx(share(used=2, working=1))  # a worker spins
    assert 3 * full < share(used=1, working=1) < 0.12
    assert share(used=1, working=1, queued=0.1) == pytest.approx(full)
    assert share(draining=0.005) == pytest.approx(full)  # fewer ticks would not save that


def test_each_busy_process_gets_its_share_and_a_new_one_more(share):
    assert share(processes=2) == pytest.approx(2 * share()) == share(processes=50)
    assert share(processes=2, youngest=0) > 2 * share(processes=2)


def test_a_sample_whose_time_all_goes_to_the_kernel_is_not_left_with_less_than_none():
    rng = random.Random(0)
    for _ in range(2000):
        thread, run = Thread(0, 1), rng.uniform(0, 0.01)
        thread._clocks, thread._progress, thread._read_stat = b"1 1 1\n", lambda r=run: (r, 0), list
        thread.kernel._counts, thread.kernel._memory = (), rng.uniform(0, run)
        thread.fresh = [UNSEEN]
        thread.charge_samples(ThreadState(None, UNSEEN), 0.002, {})
        assert min(thread.seconds.values()) >= 0
        assert sum(thread.seconds.values()) == pytest.approx(run)


def process_with_stacks():
    builder = Builder(Profile(kind="run"))
    stacks = [builder.stack(None, Frame("/app.py", line, "f", 1, True)) for line in (1, 2)]
    process = WatchedProcess(0, 0.0, builder, UserCode())
    process._callers = [process.thread(1)]
    return process, *stacks


def test_a_workers_samples_go_to_a_call_that_ended_between_two_ticks():
    blas, python = ((0, Mapping(0, 1, 0, path)) for path in ("/blas.so", "/python"))
    process, product, loop = process_with_stacks()
    caller, worker = process.thread(1), process.thread(2)
    for stack, places in [(product, [blas]), (loop, [blas, python]), (loop, [python])]:
        caller.walk, caller.fresh, caller.place = Walk([()], [stack]), places, places[-1]
        worker.fresh = [blas]
        process.settle(0.0, 1.0, period=1.0)
    assert {seen.stack: n for seen, n in worker.samples.items()} == {product: 2, loop: 1}


@pytest.mark.parametrize("moves", [True, False])
def test_a_tick_that_is_a_second_late_does_not_blame_a_new_line(moves):
    process, first, second = process_with_stacks()
    caller = process.thread(1)
    for stack, elapsed, late in [(first, 0.01, 0), (second if moves else first, 1.01, 1)]:
        caller.walk = Walk([()], [stack])
        process.settle(0.0, elapsed, period=None, late=late)
    seconds = {seen.stack: each for seen, each in caller.seconds.items()}
    assert sum(caller.seconds.values()) == pytest.approx(1.02)
    assert seconds[second] < 0.1 if moves else seconds == {first: pytest.approx(1.02)}
