"""The exact engine's cost: a workload's CPU time under `flopline run`, over its native CPU time.

A native and a counted process run slices of the workload in turn, on one core, for a second of
native time. A figure is the median over the turns, and then over several such pairs. Imports and
compilation can run only once in a process, so only they include translation. Libraries get one
thread, so that idle workers add no spinning. Valgrind has one pair and three turns, and gets a
smaller matrix.
"""

import argparse
import os
import shutil
import sys
import tempfile
from pathlib import Path
from statistics import median

from completeness import require_complete
from turns import take_turns

TARGETS = {
    "matmul": 1.03,
    "large_add": 1.05,
    "stencil": 1.05,
    "fft": 1.05,
    "sparse_product": 1.05,
    "small_calls": 1.25,
    "small_slices": 1.6,
    "few_bodies": 1.6,
    "python_loop": 1.35,
    "tiny_calls": 1.7,
    "recursion": 1.7,
    "python_objects": 1.7,
    "tables": 1.3,
    "imports": 1.7,
    "numba_compile": 1.7,
    "torch_step": 1.3,
    "transformer": 1.05,
    "convolution": 1.05,
    "torch_compile": 1.05,
    "xla": 1.05,
}
RUN_ONCE = {"imports", "numba_compile"}
TOO_SLOW_IN_VALGRIND = {"torch_step", "transformer", "convolution", "torch_compile", "xla"}
WORKLOADS = Path(__file__).with_name("overhead_workloads.py")
ENVIRONMENT = {**os.environ, "OMP_NUM_THREADS": "1", "FLOPLINE_CEILINGS": "cached"}
NATIVE = [sys.executable]
FOLDER = tempfile.TemporaryDirectory()
SUMMARY = Path(FOLDER.name, "summary.json")
COUNTED = [sys.executable, "-m", "flopline", "run", "--engine", "exact", "-o", SUMMARY]
VALGRIND = ["valgrind", "--tool=none", "--quiet", sys.executable]


def slices_in_a_second(name):
    if name in RUN_ONCE:
        return 1
    (seconds,) = take_turns([[*NATIVE, WORKLOADS, name]], 2, ENVIRONMENT)[-1]
    return max(round(1 / seconds), 3)


def check_summary():
    """Of the counted run that has just ended."""
    require_complete(SUMMARY)
    SUMMARY.unlink()


def pair(runner, script, slices):
    """The native seconds of a slice, and the ratio."""
    turns = take_turns([[*each, *script] for each in (NATIVE, runner)], slices, ENVIRONMENT)
    if runner is COUNTED:
        check_summary()
    return median(native for native, _ in turns), median(other / native for native, other in turns)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"some of: {' '.join(TARGETS)}")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--no-valgrind", action="store_true")
    args = parser.parse_args()
    with_valgrind = not args.no_valgrind and shutil.which("valgrind")
    print(f"{'workload':16}{'native':>9}{'flopline':>10}{'target':>8}{'valgrind':>10}")
    for name in args.names or TARGETS:
        slices = slices_in_a_second(name)
        pairs = [pair(COUNTED, [WORKLOADS, name], slices) for _ in range(args.repeats)]
        seconds, ratios = zip(*pairs, strict=True)
        row = f"{name:16}{median(seconds) * 1e3:6.1f} ms{median(ratios):10.2f}{TARGETS[name]:8.2f}"
        if with_valgrind and name not in TOO_SLOW_IN_VALGRIND:
            small = "small_matmul" if name == "matmul" else name
            row += f"{pair(VALGRIND, [WORKLOADS, small], min(slices, 3))[1]:10.1f}"
        print(row, flush=True)


if __name__ == "__main__":
    main()
