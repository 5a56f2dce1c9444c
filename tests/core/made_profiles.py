"""Profiles written out by hand, so that tests know what each table must hold."""

import random

from msgspec.structs import replace

from flopline.analysis import Analysis
from flopline.analysis.diagnosis.causes import Diagnosis
from flopline.profile.builder import Builder
from flopline.profile.code import Frame, Function
from flopline.profile.counts import Count, Work
from flopline.profile.hardware import Ceilings, Host, Limits
from flopline.profile.model import Gap, Process, Profile
from flopline.profile.samples import Sample, Sampling

SOURCE = """\
import numpy as np


def step(a, b):
    c = a @ b
    d = a + b
    return np.linalg.solve(c, d)


step(a, b)
total = sum(x * x for x in data)
time.sleep(1)
"""
LIBRARY = "/usr/lib/python3/site-packages/numpy/linalg.py"
GIGA = 10**9


def ceilings():
    levels = {"L1": 200e9, "L2": 100e9, "L3": 50e9, "DRAM": 15e9}
    peaks = {"f64": {"scalar": 12e9, "256": 48e9}, "f32": {"scalar": 12e9, "256": 96e9}}
    limits = Limits(1, peaks, levels, levels, levels)
    return Ceilings(limits, limits, cache_bytes={"L1": 2**15, "L2": 2**19, "L3": 2**25})


def solver(file="/home/user/app.py", rank=None, scale=1):
    """FLOPs: 40 G on line 5, 1 G on 6, 8 G under 7, 20 M on 11, and 7 on no line. Takes 4 s."""
    profile = Profile(
        kind="run",
        command=["/usr/bin/python3", file],
        host=Host("Some CPU", "x86_64", ["sse", "avx", "avx2"], 1),
        engine="exact",
        exit_status=0,
        seconds=4.0,
        time_basis="counting",
        sources={file: SOURCE},
        counts=[],
        sampling=Sampling(interval=0.001, samples=[]),
        ceilings=ceilings(),
    )
    builder = Builder(profile)

    def top(line):
        return builder.stack(None, Frame(file, line, "<module>", 1, True))

    def in_step(line):
        return builder.stack(top(10), Frame(file, line, "step", 4, True))

    gemm = builder.function(Function("dgemm_kernel", "/lib/libopenblas.so"))
    add = builder.function(Function("FLOAT_add", "/lib/umath.so"))
    multiply = builder.function(Function("float_mul", "/usr/bin/python3"))
    solve = builder.stack(in_step(7), Frame(LIBRARY, 400, "solve", 320, False))
    for stack, function, kind, flops, moved, state, seconds in [
        (in_step(5), gemm, "f64/256", 40 * GIGA, 20 * GIGA, "native", 1.0),
        (in_step(6), add, "f32/256", GIGA, 12 * GIGA, "native", 0.9),
        (solve, gemm, "f64/256", 8 * GIGA, 8 * GIGA, "native", 0.5),
        (top(11), multiply, "f64/scalar", 20_000_000, 480_000_000, "interpreter", 0.5),
        (None, multiply, "f64/scalar", 7, 56, "interpreter", 0.1),
    ]:
        instructions = {"avx2/" + kind.partition("/")[2]: flops // 4}
        work = Work({kind: flops * scale}, instructions, moved * scale)
        profile.counts.append(Count(stack, function, work))
        sample = Sample(stack, function, state, False, None, seconds, int(seconds * 1000))
        sample.footprint = GIGA if function == add else None
        profile.sampling.samples.append(sample)
    profile.sampling.samples.append(Sample(top(12), None, "waiting", False, None, 1.0, 1000))
    flops = scale * SOLVER_FLOPS
    profile.processes = [Process(100 + (rank or 0), profile.command, rank, flops, 1, 4.0)]
    return profile


SOLVER_FLOPS = 49 * GIGA + 20_000_007
HOSTILE = "=1+$^$[/bold]\x1b[2J\x9b\u202e</script><img src=x onerror=alert(1)>\"'<!--{{7*7}}"


def hostile(file=None):
    """The solver, with every name and source line trying to act on what shows it."""
    file = file or HOSTILE.replace("/", "") + "$^$.py"
    profile = solver(file)
    profile.sources[file] = (HOSTILE + "\n") * 12
    profile.frames = [replace(frame, function=HOSTILE) for frame in profile.frames]
    profile.functions = [Function(HOSTILE, f"{HOSTILE}{index}") for index in range(3)]
    profile.command, profile.tags, profile.notes = [file], {HOSTILE: HOSTILE}, [HOSTILE]
    profile.gaps = [Gap(HOSTILE, HOSTILE)]
    profile.processes.append(Process(7, [file, HOSTILE], flops=0))
    profile.host.cpu = HOSTILE
    return profile


def large(counts, rank=None):
    """Random stacks through 40 long files, with one sample for every five counts."""
    chance = random.Random(0)
    profile = solver(rank=rank)
    builder = Builder(profile)
    files = [f"/home/user/model/part_{number}.py" for number in range(40)]
    profile.sources |= dict.fromkeys(
        files, "    hidden = self.norm(hidden + update) * gain\n" * 2000
    )
    stacks = [None]
    for _ in range(counts // 5):
        line = chance.randrange(1, 2001)
        frame = Frame(chance.choice(files), line, f"layer_{line // 50}", line // 50 * 50 + 1, True)
        stacks.append(builder.stack(chance.choice(stacks[-200:]), frame))
    functions = [
        builder.function(Function(f"at::native::kernel<{'float, ' * 30}{number}>", "/lib/cpu.so"))
        for number in range(counts // 20)
    ]
    for number in range(counts):
        stack, function = stacks[number // 5], chance.choice(functions)
        flops = chance.randrange(1, 10**6)
        work = Work({"f32/256": flops, "f64/scalar": 1}, {"avx2/256": flops // 8}, 4 * flops)
        profile.counts.append(Count(stack, function, work))
        if number % 5 == 0:
            profile.sampling.samples.append(Sample(stack, function, "native", False, None, 1e-3, 1))
    return profile


def timed(source, *rows, file="/home/user/app.py"):
    """A sampled run of `source`, with a sample to the millisecond. A row is (line, state, seconds).

    The state "importing" is the interpreter under Python's import machinery.
    """
    profile = Profile(
        kind="run",
        command=["/usr/bin/python3", file],
        engine="sample",
        exit_status=0,
        seconds=sum(seconds for _, _, seconds in rows),
        time_basis="native",
        sources={file: source},
        sampling=Sampling(interval=0.001, samples=[]),
    )
    builder = Builder(profile)
    importer = Frame("<frozen importlib._bootstrap>", 1, "_find_and_load", 1, False)
    functions = {
        "native": builder.function(Function("mystery", "/lib/libmystery.so")),
        "interpreter": builder.function(Function("_PyEval_EvalFrameDefault", "/usr/bin/python3")),
    }
    for line, state, seconds in rows:
        stack = builder.stack(None, Frame(file, line, "<module>", 1, True))
        if state == "importing":
            stack, state = builder.stack(stack, importer), "interpreter"
        profile.sampling.samples.append(
            Sample(stack, functions.get(state), state, False, None, seconds, round(seconds * 1000))
        )
    return profile


def diagnosed(source, *rows):
    """An analysis whose diagnoses are given. A row is (line, end line, cause, ...)."""
    seconds = [sum(cause.seconds for cause in causes) for _, _, *causes in rows]
    times = [(row[0], "native", each) for row, each in zip(rows, seconds, strict=True)]
    analysis = Analysis(timed(source, *times))
    file = analysis.profile.command[1]
    analysis.diagnoses = [
        Diagnosis(file, line, end, None, each, round(each * 1000), causes, each)
        for (line, end, *causes), each in zip(rows, seconds, strict=True)
    ]
    return analysis
