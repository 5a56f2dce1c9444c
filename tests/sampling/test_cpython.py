import argparse
import dataclasses
import dis
import subprocess
import sys
import sysconfig
import types
from pathlib import Path

import pytest
from support import needs_exact_engine

from flopline.capture.cpython import LAYOUTS, line_numbers


def test_layout_matches_this_pythons_headers(tmp_path):
    include = Path(sysconfig.get_path("include"))
    if not (include / "internal").is_dir():
        pytest.skip("this Python's headers are not installed")
    folders = [f"-I{include / each}" for each in ("", "internal", "internal/mimalloc")]
    source = Path(__file__).parent / "programs" / "layout.c"
    subprocess.run(["cc", "-w", *folders, source, "-o", tmp_path / "layout"], check=True)
    printed = subprocess.check_output([tmp_path / "layout"], text=True)
    compiled = {name: int(value) for name, value in map(str.split, printed.splitlines())}
    assert dataclasses.asdict(LAYOUTS[sys.version_info[:2]]) == compiled


def nested(code):
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from nested(constant)


def test_line_numbers_agree_with_the_disassembler():
    module = compile(Path(argparse.__file__).read_text(), "argparse.py", "exec")
    checked = 0
    for code in nested(module):
        lines = line_numbers(code.co_linetable, code.co_firstlineno)
        for instruction in dis.get_instructions(code):
            if instruction.positions.lineno:
                assert lines[instruction.offset] == instruction.positions.lineno
                checked += 1
    assert checked > 5000


def test_a_frame_that_has_not_started_is_on_its_first_line():
    assert line_numbers(nested.__code__.co_linetable, 40)[-2] == 40


@needs_exact_engine
def test_a_python_of_unknown_layout_says_what_is_missing(tmp_path):
    """Forgetting this Python's layout makes it the same as one from the future."""
    forget = "from flopline.capture import cpython; cpython.LAYOUTS.clear()\n"
    block = "import flopline\nwith flopline.count() as c: x = sum([0.5] * 99)\nprint(c.flops, c)"
    command = "from flopline.cli.main import main; main([{!r}, '-c', 'pass'])"
    for code in (block, command.format("run"), command.format("isa")):
        done = subprocess.run([sys.executable, "-c", forget + code], capture_output=True, text=True)
        assert "Lines need CPython 3.11 to" in " ".join((done.stdout + done.stderr).split())
