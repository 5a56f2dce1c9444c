"""flopline's estimate of the cache lines that come from beyond L2, against Cachegrind's count.

Cachegrind simulates this machine's L1 and L2, and counts the misses of the second in two repeats of
each kernel of traffic_kernels.c. flopline gets more repeats, so that its samples find the kernel.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import flopline

TOLERANCE = 0.25
LINE = 64
SIMULATED, PROFILED = 2, 100  # repeats
CACHES = Path("/sys/devices/system/cpu/cpu0/cache")


def geometry(index):
    size, ways = ((CACHES / index / name).read_text() for name in ("size", "ways_of_associativity"))
    return f"{int(size.strip().rstrip('K')) * 1024},{int(ways)},{LINE}"


def simulated_lines(program, kernel):
    output = program.with_suffix(".cachegrind")
    caches = ["--cache-sim=yes", f"--D1={geometry('index0')}", f"--LL={geometry('index2')}"]
    valgrind = ["valgrind", "--tool=cachegrind", *caches, f"--cachegrind-out-file={output}"]
    subprocess.run([*valgrind, program, kernel, str(SIMULATED)], check=True, capture_output=True)
    misses, events, inside = 0, [], False
    for row in output.read_text().splitlines():
        if row.startswith("events:"):
            events = row.split()[1:]
        elif row.startswith("fn="):
            inside = row == f"fn={kernel}"
        elif inside and row[0].isdigit():
            counts = dict(zip(events, map(int, row.split()[1:]), strict=True))
            misses += counts["DLmr"] + counts["DLmw"]
    return misses / SIMULATED


def estimated_lines(program, kernel):
    stored = program.with_suffix(".flopline")
    run = [sys.executable, "-m", "flopline", "run", "-o", stored]
    subprocess.run([*run, "--", program, kernel, str(PROFILED)], check=True, capture_output=True)
    summary = flopline.load(stored).summary()
    if not summary["complete"]:
        sys.exit(f"The engine did not count {kernel} to its end.")
    (row,) = (each for each in summary["functions"] if each["name"] == kernel)
    return (row["traffic"] or {}).get("L3", {"bytes": 0})["bytes"] / LINE / PROFILED


def main():
    if not shutil.which("valgrind"):
        sys.exit("Valgrind is not installed; install it to compare with Cachegrind.")
    with tempfile.TemporaryDirectory() as folder:
        program, source = Path(folder, "kernels"), Path(__file__).with_name("traffic_kernels.c")
        # Valgrind cannot run AVX-512.
        subprocess.run(["cc", "-O3", "-mavx2", "-mfma", "-o", program, source], check=True)
        print(f"{'kernel':16}{'Cachegrind':>12}{'flopline':>12}{'ratio':>8}")
        for kernel in sys.argv[1:] or subprocess.check_output([program], text=True).split():
            truth, ours = simulated_lines(program, kernel), estimated_lines(program, kernel)
            missed = "  missed" * (abs(ours / truth - 1) > TOLERANCE)
            print(f"{kernel:16}{truth:12,.0f}{ours:12,.0f}{ours / truth:8.2f}{missed}", flush=True)


if __name__ == "__main__":
    main()
