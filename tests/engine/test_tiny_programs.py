"""Each tiny program checks its own behaviour, and prints how many FLOPs it executed."""

import os
import resource
import subprocess
import sys

import pytest
from engine_support import (
    NATIVE,
    PROGRAMS,
    awkward_programs,
    build,
    build_engine,
    bytes_in,
    count_program,
    flops_in,
)
from support import compile_c, needs_x86

from flopline.capture.exact import session

AWKWARD = awkward_programs(NATIVE)


@pytest.fixture(scope="module")
def checked_engine(tmp_path_factory):
    return build_engine(tmp_path_factory.mktemp("engine"), "RARE_PATHS")


@pytest.fixture(scope="module")
def unlinked_engine(tmp_path_factory):
    """Every branch goes through the engine."""
    return build_engine(tmp_path_factory.mktemp("engine"), "NO_LINKING")


@pytest.mark.parametrize("name", AWKWARD)
def test_behaves_as_natively_and_counts_exactly(name, tmp_path, checked_engine, monkeypatch):
    program = build(name, tmp_path)
    subprocess.run([program], check=True, stdout=subprocess.DEVNULL)
    for _ in ("as installed", "checked"):
        output, profile = count_program([program])
        assert (flops_in(profile), profile.gaps) == (int(output), [])
        monkeypatch.setattr(session, "library_path", lambda _: checked_engine)


@pytest.mark.parametrize("name", AWKWARD)
def test_the_same_holds_with_linking_off(name, tmp_path, unlinked_engine, monkeypatch):
    monkeypatch.setattr(session, "library_path", lambda _: unlinked_engine)
    output, profile = count_program([build(name, tmp_path)])
    assert (flops_in(profile), profile.gaps) == (int(output), [])


@pytest.mark.parametrize("name", AWKWARD)
def test_the_engines_own_faults_go_unnoticed(name, tmp_path):
    python = compile_c(PROGRAMS / "unreadable_python.c", tmp_path / "python.so", "-shared", "-fPIC")
    output, profile = count_program([build(name, tmp_path, python)])
    assert (flops_in(profile), profile.gaps) == (int(output), [])


def test_python_has_no_undefined_behaviour_in_the_engine(checked_engine, monkeypatch):
    monkeypatch.setattr(session, "library_path", lambda _: checked_engine)
    code = "import numpy as np; a = np.ones((300, 300)); print(int((a @ a).sum()))"
    output, profile = count_program([sys.executable, "-c", code])
    assert (int(output), profile.gaps) == (300**3, [])
    assert flops_in(profile) >= 2 * 300**3


@needs_x86
def test_operands_at_a_fixed_low_address_are_reached(tmp_path):
    program = compile_c(PROGRAMS / "far_operands.c", tmp_path / "low", "-no-pie")
    output, profile = count_program([program])
    assert (flops_in(profile), profile.gaps) == (int(output), [])


@needs_x86
def test_string_instructions_count_their_bytes(tmp_path):
    _, profile = count_program([build("strings.c", tmp_path)])
    assert bytes_in(profile, "use_strings") == 2 * 1_000_000 + 8_000 + 101


@needs_x86
def test_a_program_that_needs_gs_carries_on_uncounted(tmp_path):
    output, profile = count_program([build("uses_gs.c", tmp_path)])
    assert (int(output), flops_in(profile)) == (20, 10)
    assert "GS register" in profile.gaps[0].message


LONG_PROGRAM = [sys.executable, "-c", "import numpy, json, decimal; print(numpy.ones(9).sum())"]


@pytest.mark.parametrize("shrink", ["7", "10"])
def test_a_full_engine_lets_the_program_carry_on(shrink, monkeypatch):
    monkeypatch.setenv("FLOPLINE_SHRINK", shrink)
    output, profile = count_program(LONG_PROGRAM)
    assert output == "9.0\n"
    assert "the rest of the program ran uncounted" in profile.gaps[0].message


def test_no_room_for_records_lets_the_program_carry_on():
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    output, profile = count_program(LONG_PROGRAM, preexec_fn=limit_files)
    assert (output, profile.counts) == ("9.0\n", None)
    assert "ran uncounted" in profile.gaps[0].message


def test_a_program_built_with_address_sanitizer(tmp_path, monkeypatch):
    monkeypatch.setenv("ASAN_OPTIONS", "detect_leaks=0")
    program = compile_c(PROGRAMS / "long_jump.c", tmp_path / "program", "-fsanitize=address")
    # Older runtimes do not start under every address-space randomisation.
    output, profile = count_program(["setarch", "-R", program])
    assert flops_in(profile) == int(output)


def test_more_processes_than_the_launcher_may_open_files():
    forks = "import os\nfor _ in range(150): os.wait() if os.fork() else os._exit(0)"
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    in_use = max(map(int, os.listdir("/proc/self/fd")))  # earlier tests leave libraries mapped
    resource.setrlimit(resource.RLIMIT_NOFILE, (in_use + 60, limits[1]))
    try:
        _, profile = count_program([sys.executable, "-c", forks])
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert (len(profile.processes), profile.gaps) == (151, [])


def test_numbas_compiler_adds_few_stacks_and_its_function_is_named():
    pytest.importorskip("numba")
    code = "import numba\n@numba.njit\ndef twice(x): return x + x\nprint(twice(1.5))"
    output, profile = count_program([sys.executable, "-c", code])
    assert output == "3.0\n"
    assert len(profile.stacks) < 20_000  # its own frames would make over 100,000
    assert any("twice" in function.name for function in profile.functions)
