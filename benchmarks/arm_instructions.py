"""The exact engine's cost on AArch64: instructions executed with it, over those without it.

Emulation says nothing about time, so a QEMU plugin counts instructions, the engine's own included.
Each figure is the difference between a longer run and a shorter one, which leaves out start-up and
translation. Run `scripts/arm-python ROOT --build` first.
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
    ("python_loop()", "NEOVERSEN1", 16, 1.6),
    ("tiny_calls()", "NEOVERSEN1", 16, None),
]
PROGRAM = """
import contextlib, flopline, overhead_workloads
run = overhead_workloads.{workload}
with flopline.count() if {counted} else contextlib.nullcontext() as block:
    for _ in range({slices}):
        run()
assert not block or (block.complete and block.flops)
"""


def build_plugin(folder):
    version = subprocess.check_output(["qemu-aarch64", "--version"], text=True)
    interface = 1 if int(re.search(r"version (\d+)", version)[1]) < 9 else 2
    flags = ["-O2", "-shared", "-fPIC", f"-DPLUGIN_VERSION={interface}"]
    subprocess.run(["gcc", *flags, HERE / "instruction_count.c", "-o", folder / "p.so"], check=True)
    return folder / "p.so"


def executed(root, plugin, case, counted, slices):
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
    program = PROGRAM.format(workload=workload, counted=counted, slices=slices)
    done = subprocess.run(
        [*command, "-c", program], env=environment, capture_output=True, text=True
    )
    if done.returncode:
        sys.exit(done.stderr)
    return int(done.stderr.split()[-1])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path, help="as scripts/arm-root made it")
    parser.add_argument("only", nargs="?", default="", help="a part of a workload's name")
    options = parser.parse_args()
    missed = False
    with tempfile.TemporaryDirectory() as folder:
        plugin = build_plugin(Path(folder))
        for case in (each for each in CASES if options.only in each[0]):
            native, counted = (
                executed(options.root, plugin, case, engine, 4)
                - executed(options.root, plugin, case, engine, 2)
                for engine in (False, True)
            )
            workload, kernels, _, target = case
            missed |= bool(target) and counted / native > target
            print(f"{workload:14} {kernels:10} {counted / native:.3f}  target {target}", flush=True)
    sys.exit(missed)


if __name__ == "__main__":
    main()
