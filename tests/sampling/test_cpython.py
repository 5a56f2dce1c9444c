import argparse
import ctypes
import dataclasses
import dis
import os
import subprocess
import sys
import sysconfig
import types
import zlib
from pathlib import Path

import pytest
from support import needs_exact_engine

from flopline.capture.cpython import OWN_BUILD, layouts, line_numbers, own_layout
from flopline.capture.sampling.python_stacks import FrameReader
from flopline.profile.operands import Operand


@pytest.mark.parametrize("free_threaded", [False, True])
def test_layout_matches_this_pythons_headers(tmp_path, free_threaded):
    """One set of headers describes both builds."""
    if free_threaded and sys.version_info < (3, 14):
        pytest.skip("this Python's headers are from before 3.14")
    if OWN_BUILD.free_threaded and not free_threaded:
        pytest.skip("this Python's headers are set up for a build without the GIL")
    include = Path(sysconfig.get_path("include"))
    if not (include / "internal").is_dir():
        pytest.skip("this Python's headers are not installed")
    folders = [f"-I{include / each}" for each in ("", "internal", "internal/mimalloc")]
    source = Path(__file__).parent / "programs" / "layout.c"
    subprocess.run(
        [
            "cc",
            "-w",
            *["-DPy_GIL_DISABLED"] * free_threaded,
            *folders,
            source,
            "-o",
            tmp_path / "layout",
        ],
        check=True,
    )
    printed = subprocess.check_output([tmp_path / "layout"], text=True)
    compiled = {name: int(value) for name, value in map(str.split, printed.splitlines())}
    assert dataclasses.asdict(layouts(free_threaded)[sys.version_info[:2]]) == compiled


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


class Holder:
    def __init__(self, array):
        self.number, self.array = 3, array


def test_variables_are_read_from_outside():
    numpy = pytest.importorskip("numpy")
    array = numpy.zeros((3, 5), numpy.int16).T
    plain, with_dict = Holder(array), Holder(array)
    vars(with_dict)["more"] = array
    (lambda: array)()  # which puts it in a cell

    layout, pid = own_layout(), os.getpid()
    runtime = ctypes.addressof(ctypes.c_char.in_dll(ctypes.pythonapi, "_PyRuntime"))
    reader = FrameReader(pid, runtime, layout, lambda *_: 0)
    variables = reader.variables()
    frame = ctypes.c_uint64.from_address(
        id(sys._getframe()) + layout.object_size + 8
    ).value  # PyFrameObject.f_frame
    scope = variables.of_frame(frame)
    assert (scope["plain"], scope["Holder"]) == (id(plain), id(Holder))
    assert variables.unwrapped(scope["array"]) == id(array)
    assert variables.attributes(id(plain)) == {"number": id(3), "array": id(array)}
    assert variables.attributes(id(with_dict))["more"] == id(array)
    assert variables.array("a", id(array)) == Operand("a", "int16", (5, 3), (2, 10))
    assert variables.array("a", id(plain)) is None
    assert variables.checksum(id(array), 30) == zlib.crc32(bytes(30))
