"""What tests of every area share."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from flopline.analysis import Analysis
from flopline.capture import perf
from flopline.capture.exact import unavailable
from flopline.profile import store

ROOT = Path(__file__).parent.parent
FLOPLINE = [sys.executable, "-m", "flopline"]


def run_flopline(*args, env=None, check=False, timeout=240, **options):
    """Runs the command and captures its streams as text. `env` adds to the environment."""
    done = subprocess.run(
        [*FLOPLINE, *map(str, args)],
        env={**os.environ, **(env or {})},
        capture_output=True,
        text=True,
        timeout=timeout,
        **options,
    )
    assert not check or done.returncode == 0, done.stderr
    return done


def summary_from(command, *args, check=True, **options):
    """The JSON summary that `flopline COMMAND ARGS` writes."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "summary.json")
        done = run_flopline(command, "-o", path, *args, check=check, **options)
        assert path.exists(), done.stderr
        return json.loads(path.read_text())


def compile_c(source, output, *flags, compiler="gcc"):
    """Compiles the file `source` to `output` at -O2, or skips the test if it has no compiler."""
    if not shutil.which(compiler):
        pytest.skip(f"{compiler} is not installed")
    command = [compiler, "-O2", str(source), "-o", str(output), *map(str, flags)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return Path(output)


def placing_code(flags, **by_machine):
    """Python that maps this machine's instructions, given in hexadecimal, and sets `address`."""
    return (
        "import ctypes, mmap\n"
        f"page = mmap.mmap(-1, 4096, mmap.{flags}, 7)\n"
        f"page.write(bytes.fromhex({by_machine[os.uname().machine]!r}))\n"
        "address = ctypes.addressof(ctypes.c_char.from_buffer(page))\n"
        "ends = map(ctypes.c_void_p, (address, address + page.tell()))\n"
        "ctypes.CDLL('libgcc_s.so.1')['__clear_cache'](*ends)\n"
    )


_reason = unavailable()
needs_exact_engine = pytest.mark.skipif(_reason is not None, reason=_reason or "")
IS_X86 = os.uname().machine == "x86_64"
needs_x86 = pytest.mark.skipif(not IS_X86, reason="this CPU is not x86-64")


def why_no_software_events():
    try:
        os.close(perf.anchor(perf.SOFTWARE, perf.CPU_CLOCK))
    except OSError as error:
        return perf.refusal(error)


needs_perf = pytest.mark.skipif(
    bool(why_no_software_events()), reason=f"{why_no_software_events()}"
)


def check_sums(profile):
    """Each table of an exact profile must add up to its total, and no count may be negative."""

    if profile.engine not in ("exact", None) or not profile.counts:
        return
    assert not [gap for gap in profile.gaps if "add up to" in gap.message]
    summary = json.loads(store.to_json(Analysis(profile).summary))
    works = [count.work for count in profile.counts]
    totals = {
        "flops": sum(sum(work.flops.values()) for work in works),
        "bytes": sum(work.bytes for work in works),
        "integer_operations": sum(work.integer_operations for work in works),
    }
    for measure, total in totals.items():
        assert summary["totals"][measure] == total, measure
        for table in ("lines", "functions"):  # the functions' rows are the libraries' too
            assert sum(row[measure] or 0 for row in summary[table]) == total, (table, measure)
    if any(process.flops is not None for process in profile.processes):
        assert sum(row["flops"] or 0 for row in summary["processes"]) == totals["flops"]
