"""Profiles with what made pages hard to use."""

from core.made_profiles import GIGA, solver

from flopline.profile.builder import Builder
from flopline.profile.code import Frame, Function
from flopline.profile.compiled import Instruction, Routine
from flopline.profile.counts import Count, Work
from flopline.profile.samples import Sample

APP = "/home/user/app.py"
LONG_NAME = "at::native::kernel<" + "c10::complex<float>, " * 12 + "end>"


def add_line(profile, file, line, function, flops, seconds, samples, state="native"):
    builder = Builder(profile)
    stack = builder.stack(None, Frame(file, line, "<module>", 1, True))
    index = builder.function(Function(function, "/lib/umath.so"))
    if flops:
        work = Work({"f64/256": flops}, {"avx2/256": flops // 4}, 12 * flops)
        profile.counts.append(Count(stack, index, work))
    sample = Sample(stack, index, state, False, None, seconds, samples)
    sample.footprint = GIGA
    profile.sampling.samples.append(sample)


def emptied(sources):
    profile = solver()
    profile.frames, profile.stacks, profile.functions = [], [], []
    profile.counts, profile.sampling.samples, profile.sources = [], [], sources
    return profile


def piled():
    """Lines 41 to 46 have one intensity and nearly one rate. 47 to 49 can have no mark.

    Line 41 takes 1 s, and sleeps for a fifth of it.
    """
    source = "".join(f"v{line} = a + b  # `line` {'long ' * 12}\n" for line in range(1, 101))
    profile = emptied({APP: source})
    for step, line in enumerate(range(41, 47)):
        add_line(profile, APP, line, "DOUBLE_add", GIGA - step * GIGA // 12, 0.8, 800)
    add_line(profile, APP, 41, "sleep", 0, 0.2, 200, "waiting")
    add_line(profile, APP, 47, LONG_NAME, GIGA // 2, 0.5, 4)
    add_line(profile, APP, 48, "memcpy", 0, 0.5, 500)
    add_line(profile, APP, 49, "rare_function", GIGA // 500, 0.002, 2)
    instructions = [
        Instruction(4 * index, "vaddpd ymm0, ymm1, ymm2", APP, line, True, 10, 5)
        for index, line in enumerate([42] * 60 + [43] * 2)
    ]
    profile.routines = [Routine(0, "", 0, True, "", instructions, [])]
    return profile


def namesakes():
    """Line 3 of two files named utils.py."""
    files = "/app/models/utils.py", "/app/data/utils.py"
    profile = emptied({file: f"\n\n{file.split('/')[2]} = a + b\n" for file in files})
    for file, seconds in zip(files, (2, 1), strict=True):
        add_line(profile, file, 3, "DOUBLE_add", GIGA, seconds, 1000 * seconds)
    return profile
