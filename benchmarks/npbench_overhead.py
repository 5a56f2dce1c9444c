"""The cost of `flopline run` on NPBench's NumPy kernels at size S, on one thread.

Give it a checkout of https://github.com/spcl/npbench. A kernel's CPU time is measured in turns, as
in overhead.py. The whole command's wall time is that of a script that runs the kernel ten times,
report included, with the machine's ceilings already measured.
"""

import argparse
import subprocess
import time
from pathlib import Path
from statistics import geometric_mean

from overhead import COUNTED, ENVIRONMENT, NATIVE, check_summary, pair

KERNEL = Path(__file__).with_name("npbench_kernel.py")
TURNS = 9


def wall_ratio(script):
    def seconds(runner):
        start = time.perf_counter()
        subprocess.run([*runner, *script], env=ENVIRONMENT, check=True, capture_output=True)
        return time.perf_counter() - start

    ratio = seconds(COUNTED) / seconds(NATIVE)
    check_summary()
    return ratio


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("names", nargs="*")
    args = parser.parse_args()
    names = args.names or sorted(each.stem for each in args.checkout.glob("bench_info/*.json"))
    subprocess.run([*NATIVE, "-m", "flopline", "machine"], check=True, capture_output=True)
    rows = []
    print(f"{'kernel':26}{'CPU':>6}{'command':>9}")
    for name in names:
        script = [KERNEL, args.checkout, name]
        rows.append((pair(COUNTED, [*script, "turns"], TURNS)[1], wall_ratio(script)))
        print("{:26}{:6.2f}{:9.2f}".format(name, *rows[-1]), flush=True)
    cpu, wall = zip(*rows, strict=True)
    print(f"CPU time: geometric mean {geometric_mean(cpu):.2f}, worst {max(cpu):.2f} (1.15; 1.6)")
    print(f"whole command: geometric mean {geometric_mean(wall):.2f} (target 2)")


if __name__ == "__main__":
    main()
