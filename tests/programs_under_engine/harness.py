"""Runs a program natively and under the exact engine.

A program marks a line with a comment such as `# counted: matmul`, and tests ask for it by name.
"""

import json
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import pytest
from support import run_flopline

PROGRAMS = Path(__file__).with_name("programs")
# Python's own start-up, imports and waiting do a little arithmetic: far less than any program here.
INTERPRETER_FLOPS = 50_000


def needs(module):
    found = find_spec(module.partition(".")[0]) and find_spec(module)
    return pytest.mark.skipif(not found, reason=f"{module} is not installed")


@dataclass
class Counted:
    done: subprocess.CompletedProcess
    summary: dict

    def flops_at(self, program, mark):
        path = PROGRAMS / program
        lines = path.read_text().splitlines()
        (number,) = [n for n, line in enumerate(lines, 1) if line.endswith(f"# counted: {mark}")]
        rows = [row for row in self.summary["lines"] if row["file"] == str(path)]
        return sum(row["flops"] for row in rows if row["line"] == number)

    @property
    def spun(self):
        """The FLOPs of `spin`, in all processes."""
        return self.flops_at("spinning.py", "spin")

    @property
    def by_process(self):
        flops = {}
        for process in self.summary["processes"]:
            flops[process["pid"]] = flops.get(process["pid"], 0) + (process["flops"] or 0)
        return flops

    @property
    def finding_ids(self):
        return [finding["id"] for finding in self.summary["findings"]]


def counted(*target, check=True, **options):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "summary.json")
        done = run_flopline("run", "--engine", "exact", "-o", path, *target, check=check, **options)
        assert path.exists(), done.stderr
        summary = json.loads(path.read_text())
    assert summary["totals"]["flops"] is not None or not summary["complete"]
    return Counted(done, summary)


def native(*target, env=None):
    command = target[1:] if target[0] == "--" else (sys.executable, *target)
    return subprocess.run(
        list(map(str, command)),
        env={**os.environ, **(env or {})},
        capture_output=True,
        text=True,
        timeout=240,
    )


def unchanged(*target, env=None):
    """Runs it both ways, and checks that its output and exit status are the same."""
    expected = native(*target, env=env)
    result = counted(*target, check=False, env=env)
    assert result.done.returncode == expected.returncode, result.done.stderr
    assert result.done.stdout == expected.stdout, result.done.stderr
    return result, expected


def succeeds_unchanged(*target, env=None):
    result, expected = unchanged(*target, env=env)
    assert expected.returncode == 0, expected.stderr
    assert expected.stdout
    return result
