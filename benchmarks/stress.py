"""Stresses the exact engine, which must give exact totals, never hang and keep its memory flat.

threads  200 threads start and end under a 1 kHz timer signal
forks    1,000 forks
blocks   10,000 count() blocks in a row
steady   resident memory after a tenth of a long run, and at its end
torch    peak memory of a PyTorch training step, over native
"""

import argparse
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from completeness import uncounted

PATIENCE = 300  # seconds after which a run counts as hung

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


class Failure(Exception):
    pass


def run(program, *arguments, counting=True, patience=PATIENCE):
    """Gives what the program printed, and the summary of a counted run."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "program.py").write_text(SPIN + MEMORY + program)
        flopline = ["-m", "flopline", "run", "--engine", "exact", "-o", "summary.json"]
        command = [sys.executable, *(flopline if counting else []), "program.py", *arguments]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        with subprocess.Popen(command, cwd=folder, start_new_session=True, **pipes) as process:
            try:
                printed, errors = process.communicate(timeout=patience)
            except subprocess.TimeoutExpired:
                raise Failure(f"hung for {patience} s") from None
            finally:
                if process.returncode is None:
                    os.killpg(process.pid, signal.SIGKILL)
        if process.returncode:
            raise Failure(f"exit status {process.returncode}\n{errors[-2000:]}")
        if counting and (gaps := uncounted(Path(folder, "summary.json"))):
            raise Failure(" ".join(gaps))
        return printed, json.loads(Path(folder, "summary.json").read_text()) if counting else None


def exactly(program, flops, processes, threads):
    summary = run(program)[1]
    spun = [
        row["flops"]
        for row in summary["lines"]
        if row["line"] == SPIN_LINE and row["file"].endswith("program.py")
    ]
    found = spun, len(summary["processes"]), max(p["threads"] for p in summary["processes"])
    if found != ([flops], processes, threads):
        raise Failure(
            f"FLOPs, processes and threads are {found}, not {([flops], processes, threads)}"
        )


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
    checks |= {"steady": lambda: steady(args.minutes), "torch": torch_step}
    if set(args.checks) - set(checks) or args.runs < 1:
        parser.error(f"choose from {', '.join(checks)}, with at least one run")
    sys.stdout.reconfigure(line_buffering=True)
    results = [checks[name]() for name in args.checks or checks]
    return not all(results)


if __name__ == "__main__":
    sys.exit(main())
