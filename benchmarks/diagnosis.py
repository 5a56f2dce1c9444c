"""How often flopline names the cause of a slow program, and predicts what its cure gains.

Each program in `diagnosis/` runs as `NAME`, and cured as `NAME fixed`. It prints the wall seconds
of its timed part last, and its hot statement has the comment `hot`. Its leading comment has:

    Cause: ID [ID]     the largest cause; a second where two definitions overlap
    Cure: WORDS        `none` for a program at the hardware's limit
    Finding: ID        a finding that the report must have, if any
    Source: ADDRESS    the public report that it follows, if any
    Build: COMMAND     for C and Fortran

The cause named is the one with most seconds over all rows but those of start-up.
Causes and findings are model-labelled. Gains are measured: the best of two native runs of each
version, which are kept in the work folder until the program's text changes.
"""

import argparse
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from dataclasses import dataclass
from fnmatch import fnmatch
from hashlib import sha256
from pathlib import Path

import flopline

ENVIRONMENT = {**os.environ, "OMP_NUM_THREADS": "2", "NUMBA_NUM_THREADS": "2"}
LABEL = re.compile(r"^[ !*]*(Cause|Cure|Finding|Build): (.+)$", re.MULTILINE)
# With these causes, a thread's wait for a CPU may be the program's own doing.
THREAD_CAUSES = {"gil", "synchronisation", "waiting"}
LEAST_GAIN = 0.25
MOST_PROMISE = 0.2
TARGETS = {
    "right": ("Largest cause is right", "90%"),
    "wrong": ("A wrong cause named as largest", "3% at most"),
    "gain": ("Predicted gain within a factor of 2", "80%"),
    "promised": ("At the limit, and promised over 20%", "none"),
    "finding": ("Expected finding is found", "all"),
    "complete": ("The engine ran to the end", "all"),
}


@dataclass
class Program:
    path: Path
    causes: list[str]
    curable: bool
    finding: str | None
    build: str | None

    @classmethod
    def read(cls, path):
        labels = dict(LABEL.findall(path.read_text()))
        if "Cause" not in labels:
            sys.exit(f"{path} has no line `Cause: ID`; add one to its leading comment.")
        curable = not labels.get("Cure", "none").startswith("none")
        causes = re.findall(r"[\w-]+", labels["Cause"])
        return cls(path, causes, curable, labels.get("Finding"), labels.get("Build"))

    @property
    def name(self):
        return self.path.stem

    @property
    def key(self):
        return f"{self.name} {sha256(self.path.read_bytes()).hexdigest()[:16]}"

    def prepare(self, work):
        """Builds the program if it needs that, and gives the command that runs it."""
        if not self.build:
            return [sys.executable, self.path]
        shutil.copy(self.path, work)
        subprocess.run(shlex.split(self.build), cwd=work, check=True)
        return [work / self.name]


def time_once(command):
    """The seconds that a program prints, and how many of them it spent queued for a CPU."""
    readings = []
    with tempfile.NamedTemporaryFile("r") as output, open(output.name, "w") as sink:
        child = subprocess.Popen(command, stdout=sink, env={**ENVIRONMENT, "PYTHONUNBUFFERED": "1"})
        while child.poll() is None:
            if not os.path.getsize(output.name):
                queued = int(Path(f"/proc/{child.pid}/schedstat").read_text().split()[1])
                readings.append((time.perf_counter(), queued / 1e9))
            time.sleep(0.005)
        if child.returncode:
            raise subprocess.CalledProcessError(child.returncode, command)
        seconds = float(output.read().split()[-1])
    # The timed part ended when the program printed.
    end, last = readings[-1] if readings else (0, 0)
    first = next((queued for when, queued in readings if when >= end - seconds), last)
    return seconds, min(last - first, seconds)


def time_native(program, command):
    """The best seconds of each version, less what other programs took from it where known."""
    versions = {"slow": [], "fixed": ["fixed"]} if program.curable else {"slow": []}
    threaded = THREAD_CAUSES.intersection(program.causes)
    times = {}
    for version, arguments in versions.items():
        runs = [time_once([*command, *arguments]) for _ in range(2)]
        times[version] = min(wall if threaded else wall - queued for wall, queued in runs)
    return times


def profile(program, command, path):
    path.unlink(missing_ok=True)
    target = ["--", *command] if program.build else [program.path]
    with path.with_suffix(".log").open("w") as log:
        run = [sys.executable, "-m", "flopline", "run", "-o", path, *target]
        subprocess.run(run, stdout=log, stderr=log, env=ENVIRONMENT, check=False)


def score(program, times, summary):
    """The verdict for each measure that applies, the cause named, and the gain predicted."""
    rows = [
        row
        for row in summary.get("diagnoses") or []
        if row["causes"] and (row["causes"][0]["id"] != "start-up" or "start-up" in program.causes)
    ]
    largest = max(rows, key=lambda row: row["seconds"], default=None)
    spent = Counter()
    for cause in (cause for row in rows for cause in row["causes"]):
        spent[cause["id"]] += cause["seconds"]
    named = max(spent, key=spent.get, default=None)
    complete = bool(summary.get("complete")) and summary.get("exit_status") == 0
    verdicts = {"complete": complete}
    if program.curable:
        # A cure treats its cause in every statement that has it.
        gains = [c["gain_seconds"] for row in rows for c in row["causes"] if c["id"] == named]
        predicted = sum(filter(None, gains))
        gained = times["slow"] - times["fixed"]
        verdicts["right"] = complete and named in program.causes
        verdicts["wrong"] = named not in (*program.causes, "unexplained", None)
        verdicts["gain"] = complete and gained > 0 and gained / 2 <= predicted <= gained * 2
    else:
        # The set-up may have faults of its own, so only the hot statement's promise counts.
        causes = largest["causes"] if largest else []
        predicted = max((cause["gain_seconds"] or 0 for cause in causes), default=0)
        verdicts["promised"] = bool(largest) and predicted > MOST_PROMISE * largest["seconds"]
    if program.finding:
        found = {finding["id"] for finding in summary.get("findings") or []}
        verdicts["finding"] = program.finding in found
    return verdicts, named, predicted


def describe_times(program, times):
    row = f"{program.name:24}{program.causes[0]:16}{times['slow']:5.2f}"
    if not program.curable:
        return f"{row}{'-':>7}"
    gained = times["slow"] - times["fixed"]
    return f"{row}{gained:7.2f}" if gained >= LEAST_GAIN * times["slow"] else f"{row}{gained:6.2f}?"


def describe_faults(program, verdicts):
    faults = {
        "INCOMPLETE": not verdicts["complete"],
        "WRONG": verdicts.get("wrong"),
        "miss": verdicts.get("right") is False and not verdicts["wrong"],
        "gain": verdicts.get("gain") is False,
        "PROMISED": verdicts.get("promised"),
        f"no {program.finding}": verdicts.get("finding") is False,
    }
    return ", ".join(fault for fault, holds in faults.items() if holds) or "ok"


def print_table(results):
    print(f"\n{'measure':38}{'result':>16}  target")
    for measure, (title, target) in TARGETS.items():
        if verdicts := [result[measure] for result in results if measure in result]:
            count, total = sum(verdicts), len(verdicts)
            print(f"{title:38}{f'{count} of {total}':>10}{count / total:6.0%}  {target}")


def parse_arguments():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("names", nargs="*", help="names, patterns such as 'numba_*', or causes")
    parser.add_argument("--folder", type=Path, default=Path(__file__).with_suffix(""))
    parser.add_argument("--work", type=Path, default=Path(tempfile.gettempdir(), "diagnosis"))
    parser.add_argument("--retime", action="store_true", help="time again, and keep the best")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--rescore", action="store_true", help="score stored profiles; run nothing")
    mode.add_argument("--native", action="store_true", help="time the cures; profile nothing")
    return parser.parse_args()


def select(folder, patterns):
    paths = sorted(path for path in folder.glob("*") if path.suffix in (".py", ".c", ".f90"))
    chosen = [
        program
        for program in map(Program.read, paths)
        if any(fnmatch(program.name, each) or each == program.causes[0] for each in patterns)
    ]
    return chosen or sys.exit(f"No program in {folder} matches {' '.join(patterns)}.")


def main():
    args = parse_arguments()
    work = args.work.resolve()
    work.mkdir(parents=True, exist_ok=True)
    cache = work / "native.json"
    native = json.loads(cache.read_text()) if cache.exists() else {}
    programs = select(args.folder.resolve(), args.names or ["*"])
    results = []
    print(f"Seconds. `?` marks a cure that gained under {LEAST_GAIN:.0%}: try --retime when idle.")
    print(f"{'program':24}{'label':16}{'slow':>5}{'gained':>7}{'predicted':>10}  named")
    for program in programs:
        stored = work / f"{program.name}.flopline"
        if not args.rescore:
            command = program.prepare(work)
            if args.retime or program.key not in native:
                times, before = time_native(program, command), native.get(program.key, {})
                native[program.key] = {k: min(s, before.get(k, s)) for k, s in times.items()}
                cache.write_text(json.dumps(native, indent=1))
            if args.native:
                print(describe_times(program, native[program.key]), flush=True)
                continue
            profile(program, command, stored)
        elif program.key not in native or not stored.exists():
            print(f"{program.name:24}not run yet, and left out")
            continue
        summary = flopline.load(stored).summary() if stored.exists() else {}
        verdicts, named, predicted = score(program, native[program.key], summary)
        results.append(verdicts)
        row = f"{describe_times(program, native[program.key])}{predicted:10.2f}  {named or '-':16}"
        print(row + describe_faults(program, verdicts), flush=True)
    if results:
        print_table(results)
    return not all(result["complete"] for result in results)


if __name__ == "__main__":
    sys.exit(main())
