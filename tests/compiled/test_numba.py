"""Lines inside Numba's functions, which must stay the functions that Numba would have made."""

import json
import re
import subprocess
import sys
from hashlib import md5

import pytest
from compiled.kernels import Run, copied, line_of, marked_flops
from support import needs_exact_engine, run_flopline

pytestmark = needs_exact_engine
pytest.importorskip("numba")


def natively(script, *arguments):
    return json.loads(subprocess.check_output([sys.executable, script, *arguments]))


def test_lines_cost_no_flag_no_instruction_and_no_cache(tmp_path, monkeypatch):
    """Compiling is slow, so this is one test. `total` is cached without flopline, and
    `by_arrays` under it.
    """
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    script = copied("jitted.py", tmp_path)
    before = natively(script, "all")
    cache = {path: path.read_bytes() for path in tmp_path.glob("__pycache__/*.nb?")}
    run = Run(tmp_path, script, "all", "late")
    under = json.loads(run.done.stdout)

    assert run.flops("jitted.py") == marked_flops("jitted.py")
    run.check_sums()
    assert run.done.stderr.lstrip().startswith("flopline")  # and with no word from LLVM

    assert len(before["kernels"]) > 5
    assert under["kernels"] == before["kernels"]
    assert (before["hits"], under["hits"]) == ([0, 0], [1, 0])
    assert len(cache) == 2
    assert {path: path.read_bytes() for path in cache} == cache
    assert natively(script, "late")["hits"] == [1, 1]

    # Numba notices no change in a callee's file, so the lines that it caches have a checksum.
    (data,) = tmp_path.glob("__pycache__/*by_arrays*.nbc")
    assert md5(script.read_bytes()).hexdigest().encode() in data.read_bytes()

    loop = run.loop(line=line_of("jitted.py", "total"))
    assert (loop["width"], loop["obstacles"][0]["id"]) == ("scalar", "ordered-sum")
    assert "fastmath=True" in loop["obstacles"][0]["remedy"]
    assert any("reorder floating-point" in remark for remark in loop["remarks"])

    # Compiling is start-up at the calling line, and none of it is on the kernel's lines.
    causes = [cause for row in run.summary["diagnoses"] for cause in row["causes"]]
    compiling = sum(cause["seconds"] for cause in causes if cause["id"] == "start-up")
    assert sum(row["cpu_seconds"] or 0 for row in run.summary["compiled_loops"]) < compiling / 2
    rows = (row for row in run.summary["diagnoses"] if row["file"] and not row["called_from"])
    line = next(row["line"] for row in rows if row["causes"][0]["id"] == "start-up")
    shown = run_flopline("show", f"jitted.py:{line}", run.path, check=True).stdout
    assert "of start-up" in shown.partition("Causes")[0]
    assert not re.search(r"start-up: .*%", shown)
