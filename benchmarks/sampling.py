"""The sample engine's cost and accuracy, and what `flopline run` adds to a target.

Usage: python benchmarks/sampling.py [overhead] [attach] [shares] [rates] [true-times]
                                     [start-up] [torch]

Both sides of each ratio are measured in turn, several times. Slowdowns are wall times with flopline
and the target on one CPU, so they include all of flopline's work; the two sides take turns of about
50 ms, and each is stopped during the other's. Exits with 1 on a missed target.
"""

import compileall
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import mean, median

from completeness import require_complete
from turns import take_turns

import flopline

PROGRAMS = Path(__file__).parent.parent / "tests/sampling/programs"
PYTHON = sys.executable
FLOPLINE = [PYTHON, "-m", "flopline"]
ONE_CPU = ["taskset", "-c", str(max(os.sched_getaffinity(0)))]
TURNS = 5
FOLDER = tempfile.TemporaryDirectory()

# Each is a set-up, a statement that does `n` slices, and the FLOPs of one.
WORKLOADS = {
    "Python loop": (
        "x = 0.5",
        "for _ in range(400_000 * n): x = (x * 0.5 + 1.0) * 0.9 - x / 3.0",
        2e6,
    ),
    "matmul": (
        "import numpy as np; a = np.ones((1024, 1024)); b = a @ a",
        "for _ in range(n): np.matmul(a, a, out=b)",
        2 * 1024**3,
    ),
}
TIMED_LINE, SLICES = 3, 60
# Becomes the target, with flopline attached to it.
ATTACHED = ["sh", "-c", '"$0" -m flopline attach $$ --duration inf >/dev/null & exec "$@"', PYTHON]


def timed(name):
    """A program that prints how long all the slices took."""
    setup, statement, _ = WORKLOADS[name]
    code = f"import time; {setup}; n = {SLICES}\nstart = time.perf_counter()\n{statement}\n"
    return ["-c", code + "print(time.perf_counter() - start)"]


def in_turns(name):
    """A program that does a slice for each line that it reads."""
    setup, statement, _ = WORKLOADS[name]
    lines = [f"import sys, time; {setup}; n = 1; print(flush=True)", "for _ in sys.stdin:"]
    lines += [" start = time.perf_counter()", f" {statement}"]
    return ["-c", "\n".join([*lines, " print(time.perf_counter() - start, flush=True)"])]


def slowdown(native, profiled):
    """The median of seven pairs' total times. The first turns overlap flopline's start."""
    ratios = []
    for _ in range(7):
        turns = take_turns([[*ONE_CPU, *native], [*ONE_CPU, *profiled]], SLICES, freeze=True)[15:]
        ratios.append(sum(ours for _, ours in turns) / sum(theirs for theirs, _ in turns))
    return median(ratios)


def output(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def summary(*arguments):
    """What the target printed, and flopline's summary."""
    path = Path(FOLDER.name, "summary.json")
    printed = output(*FLOPLINE, "run", "-o", path, *arguments)
    if "sample" not in arguments:
        require_complete(path)
    return printed, json.loads(path.read_text())


def wall(*command):
    start = time.perf_counter()
    output(*command)
    return time.perf_counter() - start


def ratio(ours, theirs, turns=TURNS):
    """Of the best times, since noise only ever adds."""
    pairs = [(ours(), theirs()) for _ in range(turns)]
    return min(a for a, _ in pairs) / min(b for _, b in pairs)


def show(name, value, low, high):
    good = low <= value <= high
    print(f"  {name:<48}{value:8.3f}{'' if good else '  MISSED'}", flush=True)
    return good


def overhead():
    print("Sampled time over native, with no spare core (target: under 1.05)")
    forbid = Path(FOLDER.name, "forbid")
    output("cc", PROGRAMS / "forbid.c", "-o", forbid)
    for name in WORKLOADS:
        for source, prefix in (("software clock", []), ("ptrace", [forbid, "perf_event_open"])):
            sampled = [*prefix, *FLOPLINE, "run", "--engine", "sample", *in_turns(name)]
            yield show(f"{name}, {source}", slowdown([PYTHON, *in_turns(name)], sampled), 0, 1.05)


def attach():
    print("Time while attached over native, with no spare core (target: under 1.05)")
    commands = {"Python loop": [PYTHON, *in_turns("Python loop")]}
    if shutil.which("javac"):
        output("javac", "-d", FOLDER.name, Path(__file__).with_name("Timed.java"))
        commands["JVM"] = ["java", "-cp", FOLDER.name, "Timed"]
    for name, command in commands.items():
        yield show(name, slowdown(command, [*ATTACHED, *command]), 0, 1.05)


def shares():
    print("Largest error in a line's share, in points, on a 70:20:10 program (target: under 5)")
    program = PROGRAMS / "three_lines.py"
    source = program.read_text().splitlines()
    for rounds in (2, 30, 3000):
        printed, found = summary("--engine", "sample", program, str(rounds), str(0.3 / rounds))
        truth = json.loads(printed)
        rows = [row for row in found["lines"] if row["file"] == str(program)]
        seen = {
            source[row["line"] - 1].rpartition("# ")[2]: row["seconds"] + row["queued_seconds"]
            for row in rows
            if row["seconds"]
        }
        error = max(abs(seen[name] - truth[name]) for name in truth) / sum(truth.values())
        yield show(f"a loop that turns every {3000 / rounds:g} ms", 100 * error, 0, 5)


def rates():
    print("FLOP/s with --time native over the known count per native time (target: 0.95 to 1.05)")
    for name, (_, _, flops) in WORKLOADS.items():
        ours, inside, apart = [], [], []
        flops *= SLICES
        for _ in range(3):
            printed, found = summary("--time", "native", *timed(name))
            (row,) = (row for row in found["lines"] if row["line"] == TIMED_LINE)
            ours.append(row["flops"] / row["seconds"])
            inside.append(flops / float(printed.split()[1]))
            apart.append(flops / float(output(PYTHON, *timed(name))))
        yield show(f"{name}, by the native pass's own clock", max(ours) / max(inside), 0.95, 1.05)
        yield show(f"{name}, by a run without flopline", max(ours) / max(apart), 0.95, 1.05)


def true_times():
    print("A line's estimated time over its time under --engine sample (0.85 to 1.15 for 90%)")
    program = Path(__file__).with_name("varied_lines.py")
    kinds = {
        number: text.partition("),  # ")[2]
        for number, text in enumerate(program.read_text().splitlines(), 1)
        if "),  # " in text
    }
    paths = [Path(FOLDER.name, f"{engine}.json") for engine in ("exact", "sample")]
    runs = [[*FLOPLINE, "run", "--engine", path.stem, "-o", path, program] for path in paths]
    turns = take_turns(runs, 25 * len(kinds), os.environ | {"OPENBLAS_NUM_THREADS": "1"})
    require_complete(paths[0])
    counted, native = (
        {row["line"]: row for row in json.loads(path.read_text())["lines"]} for path in paths
    )
    # A line's time is itself sampled. The turns' own clocks leave only the error of the share.
    print(f"  {'':<24}{'counted':>10}{'estimated':>10}{'by clocks':>10}")
    ratios = []
    for index, (line, name) in enumerate(kinds.items()):
        row, truth = counted[line], native[line]["seconds"]
        slow, quick = map(sum, zip(*turns[index :: len(kinds)], strict=True))
        kept = row["estimated_seconds"] / row["seconds"]
        ratios.append(
            (row["seconds"] / truth, row["estimated_seconds"] / truth, kept * slow / quick)
        )
        print(f"  {name:<24}" + "".join(f"{ratio:10.2f}" for ratio in ratios[-1]))
    within = [mean(0.85 <= ratio <= 1.15 for ratio in each) for each in zip(*ratios, strict=True)]
    print(f"  {'within 15%':<24}" + "".join(f"{share:10.2f}" for share in within))
    yield show("share of the lines", within[1], 0.9, 1)


def start_up():
    print('`flopline run -c pass` over `python -c "import numpy"` (target: at most 5)')
    ours, theirs = [*FLOPLINE, "run", "-c", "pass"], [PYTHON, "-c", "import numpy"]
    yield show("wall time", ratio(lambda: wall(*ours), lambda: wall(*theirs), 2 * TURNS), 0, 5)


def torch():
    print("Time from a PyTorch run's end to its report, over its import (target: under 0.2)")
    code = (
        "import time; start = time.time(); import torch; seconds = time.time() - start\n"
        "a = torch.ones(512, 512, requires_grad=True); (a @ a).tanh().sum().backward()\n"
        "print(seconds, time.time(), flush=True); import os; os._exit(0)"
    )
    shares = []
    for _ in range(3):
        importing, ended = map(float, output(*FLOPLINE, "run", "-c", code).split())
        shares.append((time.time() - ended) / importing)
    yield show("with warm caches", min(shares), 0, 0.2)


def main(names):
    os.environ["FLOPLINE_CEILINGS"] = "cached"
    compileall.compile_dir(Path(flopline.__file__).parent, quiet=1)  # as an installer would
    parts = [overhead, attach, shares, rates, true_times, start_up, torch]
    chosen = [part for part in parts if not names or part.__name__.replace("_", "-") in names]
    results = [good for part in chosen for good in part()]
    return not all(results)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
