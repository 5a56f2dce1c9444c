"""The exact engine's cost on AArch64: instructions executed with it, over those without it.

Emulation says nothing about time, so a QEMU plugin counts instructions, the engine's own included.
A workload is run three times each way, and the last run counts, which leaves out translation.
Run `scripts/arm-python ROOT --build` first.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).parent
# A workload, OpenBLAS's kernels, the bytes of an SVE vector, and the target.
CASES = [
    ("matmul(512)", "NEOVERSEN1", 16, 1.02),
    ("matmul(512)", "ARMV8SVE", 32, 1.02),
    ("matmul(512)", "NEOVERSEV1", 32, 1.02),
    ("python_loop()", "NEOVERSEN1", 16, 1.6),
    ("tiny_calls()", "NEOVERSEN1", 16, None),
]
PROGRAM = """
import os, flopline, overhead_workloads
run = overhead_workloads.{workload}
def repeat(times):
    for _ in range(times):
        run(), os.getppid()
repeat(3)
with flopline.count() as block:
    repeat(3)
assert block.complete and block.flops
"""


def build_plugin(folder):
    version = subprocess.check_output(["qemu-aarch64", "--version"], text=True)
    interface = 1 if int(re.search(r"version (\d+)", version)[1]) < 9 else 2
    flags = ["-O2", "-shared", "-fPIC", f"-DPLUGIN_VERSION={interface}"]
    subprocess.run(["gcc", *flags, HERE / "instruction_count.c", "-o", folder / "p.so"], check=True)
    return folder / "p.so"


def ratio(root, plugin, case):
    workload, kernels, vector_bytes, _ = case
    environment = {
        **os.environ,
        "PYTHONPATH": f"{HERE.parent / 'build' / 'aarch64'}:{HERE}",
        "PYTHONHASHSEED": "0",
        "OPENBLAS_NUM_THREADS": "1",
        "OPENBLAS_CORETYPE": kernels,
    }
    cpu = f"max,pauth-impdef=on,sve-default-vector-length={vector_bytes}"
    command = ["qemu-aarch64", "-L", root, "-cpu", cpu, "-plugin", plugin, root / "usr/bin/python3"]
    program = PROGRAM.format(workload=workload)
    done = subprocess.run(
        [*command, "-c", program], env=environment, capture_output=True, text=True
    )
    if done.returncode:
        sys.exit(done.stderr)
    _, start, end, *_, counted_start, counted_end = map(int, done.stderr.split())
    return (counted_end - counted_start) / (end - start)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path, help="as scripts/arm-root made it")
    parser.add_argument("only", nargs="?", default="", help="a part of a workload's name")
    options = parser.parse_args()
    missed = False
    with tempfile.TemporaryDirectory() as folder:
        plugin = build_plugin(Path(folder))
        for case in (each for each in CASES if options.only in each[0]):
            figure = ratio(options.root, plugin, case)
            workload, kernels, _, target = case
            missed |= bool(target) and figure > target
            print(f"{workload:14} {kernels:10} {figure:.3f}  target {target}", flush=True)
    sys.exit(missed)


if __name__ == "__main__":
    main()
