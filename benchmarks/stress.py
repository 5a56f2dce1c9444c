"""Stresses the exact engine, which must give exact totals, never hang and keep its memory flat.

threads      200 threads start and end under a 1 kHz timer signal
forks        1,000 forks
blocks       10,000 count() blocks in a row
steady       resident memory after a tenth of a long run, and at its end
torch        peak memory of a PyTorch training step, over native

These run at the usual size and at ten times that, and must print what a native run does:

paths        100,000 distinct call paths
limits       children under ulimit -v, -f and -n
full-run     TMPDIR fills during the run
full-report  TMPDIR fills as the program ends, and stays full for the report
busy         64 busy processes at once

All run under the caps of caps.py.
"""

import argparse
import json
import sys
import tempfile
import time
from pathlib import Path

import call_paths
from caps import Failure, run_capped
from completeness import uncounted

PATIENCE = 300  # seconds after which a run counts as hung
DISK = 4000  # megabytes in TMPDIR

SPIN = """
def spin(steps):
    x = 1.0
    for _ in range(steps):
        x = x * 0.5 + 1.0
"""
SPIN_LINE = 5
MEMORY = """
def megabytes(field):
    with open("/proc/self/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith(field)) * 1024 / 1e6
"""

THREADS = """
import signal, threading
ticks = []
signal.signal(signal.SIGALRM, lambda *_: ticks.append(0))
signal.setitimer(signal.ITIMER_REAL, 0.001, 0.001)
def work():
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGALRM])
    spin(100_000)
for wave in range(10):
    # In every other wave the signals must land on the threads that come and go.
    how = signal.SIG_UNBLOCK if wave % 2 else signal.SIG_BLOCK
    signal.pthread_sigmask(how, [signal.SIGALRM])
    threads = [threading.Thread(target=work) for _ in range(20)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
signal.setitimer(signal.ITIMER_REAL, 0)
assert ticks
"""
FORKS = """
import os
spin(1000)
for _ in range(1000):
    if (pid := os.fork()) == 0:
        spin(1000)
        os._exit(0)
    assert os.waitpid(pid, 0)[1] == 0
"""
BLOCKS = """
import flopline, threading
threading.Thread(target=threading.Event().wait, daemon=True).start()  # each block takes it in
for block in range(10_000):
    with flopline.count() as counted:
        spin(block % 100)
    assert counted.flops == 2 * (block % 100), (block, counted.flops)
"""
STEADY = """
import sys, threading, time
import numpy as np
a = np.ones((64, 64))
start = time.monotonic()
for share in (0.1, 1):
    while time.monotonic() - start < share * float(sys.argv[1]):
        thread = threading.Thread(target=spin, args=(1000,))
        thread.start()
        np.exp(a @ a / 64).sum()
        eval("a[0, 0] * 2.0")  # a new code object each time, with the same file and line
        thread.join()
    print(megabytes("VmRSS"))
"""
TORCH = """
import torch
from torch import nn
model = nn.Sequential(nn.Linear(512, 512), nn.ReLU(), nn.Linear(512, 512))
optimiser = torch.optim.Adam(model.parameters())
for _ in range(3):
    optimiser.zero_grad()
    model(torch.randn(256, 512)).square().mean().backward()
    optimiser.step()
print(megabytes("VmHWM"))
"""


LIMITED = """
import subprocess, sys
if sys.argv[1] == "child":
    spin(1000)
    sys.exit(print("ran"))
spin(1000)
for limit in int(sys.argv[1]) * sys.argv[2:]:
    subprocess.run(["sh", "-c", f'ulimit {limit}; exec "$0" program.py child', sys.executable])
"""
LIMITS = ("-v 60000", "-v 300000", "-v 2000000", "-f 8", "-f 200000", "-n 4", "-n 16")
FILLING = """
import os, sys, threading
spin(int(sys.argv[1]))
filler = os.open(os.path.join(os.environ["TMPDIR"], "filler"), os.O_WRONLY | os.O_CREAT)
try:
    while True:
        os.write(filler, bytes(2**20))
except OSError as error:
    print(error, flush=True)
if sys.argv[2] == "report":
    os._exit(0)
import decimal, statistics
thread = threading.Thread(target=lambda: print(statistics.mean(map(decimal.Decimal, range(9)))))
thread.start()
thread.join()
"""
BUSY = """
import os, sys
gate, opener = os.pipe()
for _ in range(int(sys.argv[1])):
    if os.fork() == 0:
        os.close(opener)
        os.read(gate, 1)
        spin(200_000)
        os._exit(0)
os.close(opener)
print({os.wait()[1] for _ in range(int(sys.argv[1]))})
"""


def run(program, *arguments, counting=True, patience=PATIENCE, disk=DISK, whole=True):
    """Gives what the program printed, and the summary of a counted run, which must be `whole`."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "program.py").write_text(SPIN + MEMORY + program)
        flopline = ["-m", "flopline", "run", "--engine", "exact", "-o", "summary.json"]
        command = [sys.executable, *(flopline if counting else []), "program.py"]
        printed = run_capped([*command, *map(str, arguments)], folder, patience, disk)
        if counting and whole and (gaps := uncounted(Path(folder, "summary.json"))):
            raise Failure(" ".join(gaps))
        return printed, json.loads(Path(folder, "summary.json").read_text()) if counting else None


def unchanged(program, *arguments, **options):
    """The summary of a counted run that printed what a native one does."""
    native = run(program, *arguments, counting=False, **options)[0]
    printed, summary = run(program, *arguments, **options)
    expect("the output", printed, native)
    return summary


def expect(what, found, wanted):
    if found != wanted:
        raise Failure(f"{what}: {found!r}, not {wanted!r}")


def spun(summary):
    rows = (row for row in summary["lines"] if row["line"] == SPIN_LINE)
    return sum(row["flops"] for row in rows if row["file"].endswith("program.py"))


def gaps_in(summary):
    return [each for each in summary["findings"] if each["id"] == "uncounted"]


def exactly(program, flops, processes, threads):
    summary = run(program)[1]
    found = (
        spun(summary),
        len(summary["processes"]),
        max(p["threads"] for p in summary["processes"]),
    )
    expect("FLOPs, processes and threads", found, (flops, processes, threads))


def paths(scale):
    count = 100_000 * scale
    summary = unchanged(Path(call_paths.__file__).read_text(), count)
    flops = sum(row["flops"] for row in summary["lines"] if row["file"] == call_paths.FILE)
    expect("FLOPs", flops, count * call_paths.FLOPS_PER_PATH)
    return f"{count:,} paths, exact"


def limits(scale):
    """A child is counted whole, or else a finding names the limit."""
    summary, children = unchanged(LIMITED, scale, *LIMITS, whole=False), scale * len(LIMITS)
    counted, rest = divmod(spun(summary) - 2000, 2000)
    expect("FLOPs beyond those of whole processes", rest, 0)
    expect("complete", summary["complete"], counted == children)
    expect("findings with no limit", [g for g in gaps_in(summary) if "ulimit" not in str(g)], [])
    return f"{counted} of {children} children counted, and a limit named for the rest"


def full_disk(scale, during):
    steps, disk = 1_000_000 * scale, 32 * scale
    summary = unchanged(FILLING, steps, during, disk=disk, whole=False)
    expect("FLOPs", spun(summary), 2 * steps)
    gaps = gaps_in(summary)
    expect("findings that do not name it", [g for g in gaps if "TMPDIR" not in g["message"]], [])
    if during == "run":
        expect("complete", summary["complete"], False)
    return f"{disk} MB filled, and what was counted is kept"


def busy(scale):
    count = 64 * scale
    summary = unchanged(BUSY, count)
    found = spun(summary), len(summary["processes"])
    expect("FLOPs and processes", found, (count * 2 * 200_000, count + 1))
    return f"{count} processes, exact"


SCALED = {
    "paths": paths,
    "limits": limits,
    "full-run": lambda scale: full_disk(scale, "run"),
    "full-report": lambda scale: full_disk(scale, "report"),
    "busy": busy,
}


def at_both_sizes(name):
    good = True
    for scale in (1, 10):
        start = time.perf_counter()
        try:
            print(f"{name}: {SCALED[name](scale)} ({time.perf_counter() - start:.0f} s)")
        except Failure as failure:
            print(f"{name}, at {scale} times the usual size: {failure}")
            good = False
    return good


REPEATED = {
    "threads": lambda: exactly(THREADS, 200 * 2 * 100_000, processes=1, threads=201),
    "forks": lambda: exactly(FORKS, 1001 * 2 * 1000, processes=1001, threads=1),
    "blocks": lambda: run(BLOCKS, counting=False),
}


def repeat(name, runs):
    good, start = 0, time.perf_counter()
    for number in range(1, runs + 1):
        try:
            REPEATED[name]()
            good += 1
        except Failure as failure:
            print(f"{name}, run {number}: {failure}")
    seconds = (time.perf_counter() - start) / runs
    print(f"{name}: exact in {good} of {runs} runs, {seconds:.1f} s each")
    return good == runs


def steady(minutes):
    seconds = 60 * minutes
    early, late = map(float, run(STEADY, str(seconds), patience=seconds + PATIENCE)[0].split())
    print(f"steady: {early:.1f} MB after {minutes / 10:g} min, {late:.1f} MB after {minutes:g} min")
    return late - early < 2


def torch_step():
    native, counted = (float(run(TORCH, counting=counting)[0]) for counting in (False, True))
    print(
        f"torch: {native:.0f} MB natively, {counted - native:+.0f} MB counted (target: under 100)"
    )
    return counted - native < 100


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("checks", nargs="*", metavar="CHECK", help="all of them by default")
    parser.add_argument("--runs", type=int, default=20, help="of threads, forks and blocks")
    parser.add_argument("--minutes", type=float, default=10, help="of the steady run")
    args = parser.parse_args()
    checks = {name: lambda name=name: repeat(name, args.runs) for name in REPEATED}
    checks |= {name: lambda name=name: at_both_sizes(name) for name in SCALED}
    checks |= {"steady": lambda: steady(args.minutes), "torch": torch_step}
    if set(args.checks) - set(checks) or args.runs < 1:
        parser.error(f"choose from {', '.join(checks)}, with at least one run")
    sys.stdout.reconfigure(line_buffering=True)
    results = [checks[name]() for name in args.checks or checks]
    return not all(results)


if __name__ == "__main__":
    sys.exit(main())
