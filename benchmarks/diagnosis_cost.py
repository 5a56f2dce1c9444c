"""What the diagnosis's evidence adds to counting: bursts, and looks at operands.

Two counted processes run slices of each workload of overhead.py in turn, one of them without that
evidence. A ratio is of their total wall times, since a burst stops its thread for a moment.
"""

import argparse
import sys
from statistics import median

from overhead import COUNTED, ENVIRONMENT, TARGETS, WORKLOADS, slices_in_a_second
from turns import take_turns

TARGET = 1.05
WITHOUT_EVIDENCE = """
import sys
from flopline.capture.exact.bursts import Bursts
from flopline.capture.sampling.operands import OperandWatch
from flopline.cli.main import main

assert Bursts.consider and OperandWatch._consider
Bursts.consider = OperandWatch._consider = lambda *_: None
sys.exit(main())
"""


def ratio(name):
    counting_alone = [sys.executable, "-c", WITHOUT_EVIDENCE, *COUNTED[3:]]
    commands = [[*each, WORKLOADS, name, "wall"] for each in (counting_alone, COUNTED)]
    turns = take_turns(commands, slices_in_a_second(name), ENVIRONMENT)
    alone, diagnosed = map(sum, zip(*turns, strict=True))
    return diagnosed / alone


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"some of: {' '.join(TARGETS)}")
    parser.add_argument("--repeats", type=int, default=5)
    args = parser.parse_args()
    print(f"{'workload':16}{'median':>8}{'least':>8}{'most':>8}  target {TARGET}")
    for name in args.names or TARGETS:
        ratios = [ratio(name) for _ in range(args.repeats)]
        print(f"{name:16}{median(ratios):8.2f}{min(ratios):8.2f}{max(ratios):8.2f}", flush=True)


if __name__ == "__main__":
    main()
