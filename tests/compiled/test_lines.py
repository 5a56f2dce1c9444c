"""Counts by source line in C, C++, Fortran, Rust and Cython, and what is said without lines."""

import os
import shutil
import subprocess
import sys
import sysconfig

import pytest
from compiled.kernels import ELEMENTS, TURNS, Run, built, copied, line_of, marked_flops
from support import IS_X86, compile_c, needs_exact_engine

from flopline.instructions.elf import open_elf

pytestmark = needs_exact_engine
# With SVE, a last vector is computed whole. tests/engine/test_aarch64.py has that case.
LEVELS = ["-O2", "-O3 -march=native" if IS_X86 else "-O3"]
C_FLOPS = marked_flops("kernels.c") | {
    line_of("kernels.c", "scale"): (ELEMENTS - 1) * TURNS,
    line_of("kernels.c", "strided"): ELEMENTS // 17 * TURNS,
}


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_c_lines_have_their_arithmetic(compiler, level, tmp_path):
    program = built("kernels.c", tmp_path, "-g", *level.split(), compiler=compiler)
    run = Run(tmp_path, "--", program, ELEMENTS, TURNS)
    assert run.flops("kernels.c") == C_FLOPS
    run.check_sums()
    inlined = [
        row for row in run.lines("kernels.c") if row["line"] == line_of("kernels.c", "inlined")
    ]
    assert [(row["function"], row["source_function"]) for row in inlined] == [("update", "squared")]
    assert run.loop(function="update")["line"] == line_of("kernels.c", "update")


@pytest.mark.parametrize("level", LEVELS)
def test_fortran_lines_have_their_arithmetic(level, tmp_path):
    # Inlined, the turns would share a product.
    flags = "-g", "-fno-inline", *level.split()
    run = Run(tmp_path, "--", built("kernels.f90", tmp_path, *flags, compiler="gfortran"))
    assert marked_flops("kernels.f90").items() <= run.flops("kernels.f90").items()
    run.check_sums()


def test_inlined_templates_go_to_the_line_that_called_them(tmp_path):
    run = Run(tmp_path, "--", built("kernels.cpp", tmp_path, "-g", "-O3", compiler="g++"))
    assert run.flops("kernels.cpp") == marked_flops("kernels.cpp")
    assert run.lines("kernels.cpp") == run.summary["compiled_lines"]
    obstacles = run.loop(line=line_of("kernels.cpp", "product"))["obstacles"]
    assert obstacles[0]["id"] == "ordered-sum"


@pytest.mark.skipif(not shutil.which("rustc"), reason="rustc is not installed")
def test_rust_lines_have_their_arithmetic(tmp_path):
    source = copied("kernels.rs", tmp_path)
    subprocess.run(["rustc", "-O", "-Cdebuginfo=1", source], cwd=tmp_path, check=True)
    run = Run(tmp_path, "--", tmp_path / "kernels")
    assert run.flops("kernels.rs") == marked_flops("kernels.rs")
    assert run.lines("kernels.rs") == run.summary["compiled_lines"]


def test_cython_work_goes_to_pyx_lines_and_to_the_python_line_too(tmp_path):
    pytest.importorskip("Cython")
    subprocess.run([sys.executable, "-m", "cython", copied("smooth.pyx", tmp_path)], check=True)
    flags = "-g", "-shared", "-fPIC", f"-I{sysconfig.get_path('include')}"
    compile_c(tmp_path / "smooth.c", tmp_path / "smooth.so", *flags)
    (script := tmp_path / "main.py").write_text(f"import smooth\nsmooth.smooth({TURNS})\n")
    run, expected = Run(tmp_path, script), marked_flops("smooth.pyx")
    assert run.flops("smooth.pyx") == expected
    assert {row["source_function"] for row in run.lines("smooth.pyx") if row["flops"]} == {"step"}
    assert [row["flops"] for row in run.summary["lines"] if row["line"] == 2] == [
        sum(expected.values())
    ]


def without_lines(program):
    run = Run(program.parent, "--", program, ELEMENTS, TURNS)
    assert run.summary["compiled_lines"] == []
    loop = run.loop(function="update")
    assert loop["file"] is None
    assert 0.99 < loop["flops"] / (3 * ELEMENTS * TURNS) <= 1
    return run


def test_without_debug_lines_a_loop_has_its_address_and_the_flag_is_named(tmp_path):
    program = built("kernels.c", tmp_path)
    run = without_lines(program)
    assert "Build it with `-g`" in run.text
    loop = run.loop(function="update")
    listing = subprocess.check_output(["objdump", "-d", program], text=True)
    assert f" {loop['address']:x} <update+{loop['offset']:#x}>" in listing  # a jump's target


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_a_changed_source_gives_a_note_and_no_lines(compiler, tmp_path):
    program = built("kernels.c", tmp_path, "-gdwarf-5", compiler=compiler)
    source = tmp_path / "kernels.c"
    source.write_text("\n" + source.read_text())
    # clang records a checksum, which tells even when the times do not.
    when = program.stat().st_mtime + (1 if compiler == "gcc" else -1)
    os.utime(source, (when, when))
    assert "kernels.c has changed since it was compiled" in without_lines(program).text


def test_damaged_debug_information_gives_a_note_and_no_lines(tmp_path):
    program = built("kernels.c", tmp_path, "-g")
    section = open_elf(str(program)).named_sections[".debug_line"]
    with program.open("r+b") as file:
        file.seek(section.offset + section.size // 2)
        file.write(b"\xff" * (section.size - section.size // 2))
    assert "is damaged" in without_lines(program).text
