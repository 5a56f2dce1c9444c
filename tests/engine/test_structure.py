"""The engine's parts depend on each other one way, and only a back end knows its architecture."""

import re
import shutil
import subprocess
from collections import defaultdict
from graphlib import TopologicalSorter

import pytest
from engine_support import ENGINE_SOURCE


def test_includes_form_no_circle():
    """A part is a header with its C file. A back end's machine.h is a part by itself."""
    uses = defaultdict(set)
    for path in ENGINE_SOURCE.rglob("*.[ch]"):
        part = "machine functions" if path.name == "machine.c" else path.stem
        uses[part] |= set(re.findall(r'#include "(?:.*/)?(\w+)\.h"', path.read_text())) - {part}
    order = list(TopologicalSorter(uses).static_order())  # it raises CycleError on a circle
    assert order.index("system") < order.index("backend") < order.index("dispatch")


def test_the_portable_files_compile_for_aarch64(tmp_path):
    compiler = "aarch64-linux-gnu-gcc"
    if not shutil.which(compiler):
        pytest.skip(f"{compiler} is not installed")
    flags = "-std=gnu11 -Wall -Wextra -Werror -ffreestanding -mgeneral-regs-only -fPIC -c"
    sources = sorted(ENGINE_SOURCE.glob("*.c"))
    done = subprocess.run([compiler, *flags.split(), *sources], cwd=tmp_path, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    assert len(list(tmp_path.glob("*.o"))) == len(sources) > 20
