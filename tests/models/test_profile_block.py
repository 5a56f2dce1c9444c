"""`flopline.profile()`, in processes of their own."""

import json
import os
import subprocess
import sys
from importlib.util import find_spec

import pytest
from support import needs_exact_engine, run_flopline

import flopline
import flopline.profile.model
from flopline.errors import FloplineError

pytestmark = needs_exact_engine

BLOCKS = """
import json, os, time
import numpy as np
import flopline
a = np.ones(4096)
descriptors, results = os.listdir("/proc/self/fd"), []
for times in (3, 5):
    a * a
    try:
        with flopline.profile() as block:
            for _ in range(times):
                with flopline.region("add"):
                    a + a
            time.sleep(0.4)
            raise KeyError
    except KeyError:
        results.append(block.profile.summary())
assert os.listdir("/proc/self/fd") == descriptors
assert not open(f"/proc/self/task/{os.getpid()}/children").read()
assert "flopline.profile()" in repr(block)
print(json.dumps(results))
"""

MODEL = """
import json, torch, flopline
layer, x = torch.nn.Linear(256, 256, bias=False), torch.ones(64, 256)
code = torch.nn.Module.__call__.__code__
with flopline.profile() as block:
    y = layer(x)
    y.backward(x)
assert torch.nn.Module.__call__.__code__ is code
print(json.dumps(block.profile.summary()))
"""


def printed_by(source, folder):
    (script := folder / "script.py").write_text(source)
    (temporary := folder / "tmp").mkdir()
    environment = os.environ | {"TMPDIR": str(temporary)}
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, env=environment)
    assert (done.returncode, done.stderr) == (0, "")
    assert not list(temporary.glob("flopline*"))
    return json.loads(done.stdout)


def check_blocks(summaries):
    for summary, times in zip(summaries, (3, 5), strict=True):
        assert summary["complete"] and summary["totals"]["seconds"] >= 0.4
        assert next(row["flops"] for row in summary["lines"] if row["line"] == 13) == times * 4096
        regions = [(row["name"], row["calls"], row["flops"]) for row in summary["regions"]]
        assert regions == [("add", times, times * 4096)]
        sleep = next(row for row in summary["diagnoses"] if row["line"] == 14)
        assert sleep["causes"][0]["id"] == "waiting"


def test_each_block_has_its_own_counts_regions_and_diagnosis(tmp_path):
    check_blocks(printed_by(BLOCKS, tmp_path))


def test_it_works_under_flopline_run(tmp_path):
    (script := tmp_path / "script.py").write_text(BLOCKS)
    check_blocks(json.loads(run_flopline("run", script, check=True).stdout))


@pytest.mark.skipif(not find_spec("torch"), reason="torch is not installed")
def test_a_model_has_its_modules_and_is_left_as_it_was(tmp_path):
    summary, product = printed_by(MODEL, tmp_path), pytest.approx(2 * 64 * 256 * 256, rel=0.03)
    (row,) = summary["modules"]
    assert (row["name"], row["calls"]) == ("Linear", 1)
    assert (row["flops"], row["backward_flops"]) == (product, product)
    assert summary["lines"][0]["line"] == 6


def test_the_profile_cannot_be_read_early():
    with pytest.raises(FloplineError, match="not ready"):
        _ = flopline.profile().profile
