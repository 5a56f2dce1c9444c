"""Folding a call tree, and storing a large profile, change no total, line or native function."""

import copy
import random
from collections import Counter

import pytest
from core.made_profiles import solver

from flopline.profile import folding, store
from flopline.profile.builder import Builder
from flopline.profile.code import FOLDED, Frame
from flopline.profile.counts import Count, Work
from flopline.profile.samples import Sample
from flopline.profile.validation import validate

OWN = [Frame("/home/user/app.py", line, f"step_{line}", line, True) for line in range(1, 9)]
LIBRARY = [Frame("/lib/python3/tools.py", line, f"tool_{line}", line, False) for line in range(9)]
IMPORTER = Frame("<frozen importlib._bootstrap>", 1, "_find_and_load", 1, False)


@pytest.fixture(autouse=True)
def little_room(monkeypatch):
    monkeypatch.setattr(folding, "_MOST_STACKS", 100)


def tangle(seed, sampled):
    """Random stacks, of which the last has most of the FLOPs."""
    chance, profile = random.Random(seed), solver()
    builder, stacks, shared = Builder(profile), [None], Work({}, {"sse/128": 1}, 16, 8)
    for number in range(3000):
        stack = builder.stack(chance.choice(stacks), chance.choice([*OWN, *LIBRARY, IMPORTER]))
        stacks.append(stack)
        flops = 10**15 if number == 2999 else chance.randrange(1, 100)
        profile.counts += [Count(stack, 0, Work({"f64/scalar": flops})), Count(stack, 1, shared)]
        if number % sampled == 0:
            profile.sampling.samples.append(Sample(stack, 0, "native", False, None, 0.25, 1))
    return profile


def frames_of(profile, stack):
    """Innermost first."""
    frames = []
    while stack is not None:
        frames.append(profile.frames[profile.stacks[stack].frame])
        stack = profile.stacks[stack].parent
    return frames


def by_line(profile):
    """By the user's line, whether it was importing, and the native function."""

    def place(row):
        frames = frames_of(profile, row.stack)
        own = next((at for at, frame in enumerate(frames) if frame.user), len(frames))
        return *frames[own : own + 1], IMPORTER in frames[:own], row.function

    sums = Counter()
    for count in profile.counts:
        sums[place(count), "flops"] += sum(count.work.flops.values())
        sums[place(count), "bytes"] += count.work.bytes
    for sample in profile.sampling.samples:
        sums[place(sample), "samples"] += sample.samples
    return sums


@pytest.mark.parametrize("seed", range(4))
def test_folding_keeps_lines_samples_and_the_heavy_path(seed):
    folding.fold(folded := tangle(seed, sampled=300))
    original = tangle(seed, sampled=300)
    validate(folded)
    assert len(folded.stacks) < len(original.stacks) / 2
    assert by_line(folded) == by_line(original)
    assert FOLDED in folded.frames and folding.NOTE in folded.notes

    def kept(profile):
        heaviest = max(profile.counts, key=lambda count: sum(count.work.flops.values()))
        return [frames_of(profile, row.stack) for row in [heaviest, *profile.sampling.samples]]

    assert kept(folded) == kept(original)


def test_a_small_tree_stays_as_it_is():
    folding.fold(profile := solver())
    assert profile == solver()


@pytest.mark.parametrize("largest", [200_000, 100])
def test_a_profile_of_any_size_is_stored_and_reopened(largest, tmp_path, monkeypatch):
    profile = tangle(0, sampled=1)
    profile.sources["/home/user/app.py"] = "\n" * 100_000  # it packs like a bomb
    before = copy.deepcopy(profile)
    monkeypatch.setattr(store, "LARGEST_UNPACKED", largest)
    store.save(profile, tmp_path / "large.flopline")
    reopened = store.load(tmp_path / "large.flopline")
    assert profile == before
    assert len(reopened.stacks) < len(profile.stacks) / 2 and folding.NOTE in reopened.notes
    assert by_line(reopened) == by_line(profile)
    assert reopened.sources == profile.sources
