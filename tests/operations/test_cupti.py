"""CUDA's tracing on a machine with no GPU. test_cuda_operations.py has the real thing."""

import json
import subprocess
import sys
from glob import glob
from pathlib import Path

import pytest
from support import compile_c

PROGRAMS = Path(__file__).with_name("programs")
SCRIPT = PROGRAMS / "stand_in_gpu.py"


@pytest.fixture(scope="module")
def cupti(tmp_path_factory):
    found = [path for folder in sys.path for path in glob(f"{folder}/nvidia/*/include/cupti.h")]
    if not found or not Path(found[0]).with_name("cuda.h").exists():
        pytest.skip("the headers of nvidia-cuda-cupti and nvidia-cuda-runtime are not installed")
    folder = tmp_path_factory.mktemp("cupti")
    (folder / "crt").mkdir()  # only CUDA's compiler has this one, and no record needs it
    macros = [
        "__device_builtin__",
        "__builtin_align__(n)",
        "__align__(n)",
        "__host__",
        "__device__",
    ]
    (folder / "crt/host_defines.h").write_text("".join(f"#define {each}\n" for each in macros))
    flags = ("-shared", "-fPIC", f"-I{Path(found[0]).parent}", f"-I{folder}")
    return compile_c(PROGRAMS / "stand_in_cupti.c", folder / "libcupti.so.13", *flags)


def line_of(comment):
    lines = SCRIPT.read_text().splitlines()
    return 1 + next(index for index, text in enumerate(lines) if text.endswith(f"# {comment}"))


def test_each_record_finds_its_operation_or_line(cupti, rows):
    found = rows(json.loads(subprocess.check_output([sys.executable, SCRIPT, cupti])))

    def measures(**wanted):
        row = found.one(**wanted)
        return row["calls"], row["seconds"] and round(row["seconds"] * 1e9), row["bytes"]

    assert measures(name="kernel") == (3000, 3000 * 2 * 500, 0)
    assert measures(name="captured") == (1, None, 0)
    assert measures(name="nothing") == (1, 0, 0)
    assert found.one(name="blocked")["host_seconds"] == 0
    assert measures(name="blas::axpy", line=line_of("unhooked")) == (3, 3 * 700, None)
    assert measures(name="blas::axpy", line=None) == (1, 300, None)
    for name in ("fill", "copy", "to_host"):
        assert measures(name=name, line=line_of("moves"), device="cuda:1") == (1, 900, 4096)
    assert found.calls(line=line_of("waits")) == {"wait": 1}


def test_without_cupti_each_operation_is_waited_for(cupti, rows):
    """Here another client has taken it."""
    code = (
        "import ctypes, runpy, sys\n"
        "gpu = ctypes.CDLL(sys.argv[1]); gpu.cuptiSubscribe(None, gpu.cuptiActivityDisable, None)\n"
        f"runpy.run_path({str(SCRIPT)!r})"
    )
    summary = json.loads(subprocess.check_output([sys.executable, "-c", code, cupti]))
    found = rows(summary)
    assert "CUPTI could not time" in summary["report"]
    assert {row["clock"] for row in found} == {"waited"}
    assert found.calls() == {"kernel": 3000, "captured": 1, "blocked": 1, "nothing": 1}
