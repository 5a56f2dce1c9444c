"""The AArch64 back end under qemu-user. scripts/arm-system runs the rest on an emulated machine."""

from collections import Counter, defaultdict

import pytest
from compiled.kernels import ELEMENTS, TURNS, copied, line_of
from engine_support import (
    PROGRAMS,
    awkward_programs,
    build,
    build_engine,
    count_program,
    flops_in,
    qemu_user,
)
from support import compile_c

from flopline.capture.exact import session

pytest.importorskip("capstone")

# qemu-user turns vfork into fork, cannot read into code that has run, and executes no program.
NEED_A_KERNEL = {"fork_while_computing.c", "hot_code_rewritten.c", "shunned_faults.c"}
# Signals come only between QEMU's own blocks, so for these it makes one of each instruction.
STORMS = {"signal_storm.c", "tight_loops.c", "aarch64/exclusives.c", "aarch64/predicates.c"}


@pytest.fixture(scope="module")
def engine(tmp_path_factory):
    qemu_user()
    return build_engine(tmp_path_factory.mktemp("engine"), "RARE_PATHS", "aarch64")


@pytest.fixture
def count_emulated(engine, tmp_path, monkeypatch):
    monkeypatch.setattr(session, "library_path", lambda _: engine)

    def count(name, *arguments, vector_bytes=32, libraries=()):
        cpu = f"max,pauth-impdef=on,sve-default-vector-length={vector_bytes}"
        emulator = qemu_user(cpu if vector_bytes else "neoverse-n1")
        program = build(name, tmp_path, "-DSLOWNESS=10", *libraries, machine="aarch64")
        # Newer versions of QEMU read the first, and older ones the second.
        for variable in ("QEMU_ONE_INSN_PER_TB", "QEMU_SINGLESTEP") * (name in STORMS):
            monkeypatch.setenv(variable, "1")
        return count_program([program, *arguments], emulator=emulator)

    return count


@pytest.mark.parametrize("name", sorted({*awkward_programs("aarch64")} - NEED_A_KERNEL))
def test_behaves_as_natively_and_counts_exactly(name, count_emulated):
    output, profile = count_emulated(name)
    assert (flops_in(profile), profile.gaps) == (int(output), [])
    assert int(output) > 0


@pytest.mark.parametrize("vector_bytes", [48, 256])
def test_any_vector_length(vector_bytes, count_emulated):
    output, profile = count_emulated("aarch64/predicates.c", vector_bytes=vector_bytes)
    assert (flops_in(profile), profile.gaps) == (int(output), [])


def test_compiled_lines_have_their_arithmetic(count_emulated, tmp_path):
    source = copied("kernels.c", tmp_path)
    flags = "-g", "-O3", "-march=armv8.2-a+sve", "-lm"
    _, profile = count_emulated(str(source), ELEMENTS, TURNS, libraries=flags)
    by_line = defaultdict(Counter)
    for count in (each for each in profile.counts if each.site is not None):
        by_line[profile.sites[count.site].line].update(count.work.flops)
    # gcc may compute whole vectors and predicate only the stores, but a sum needs its predicate.
    exact, whole = ({"f64/256": each * TURNS} for each in (ELEMENTS, ELEMENTS + -ELEMENTS % 4))
    assert by_line[line_of("kernels.c", "sum")] == exact
    for mark in ("inlined", "add", "divide"):
        assert by_line[line_of("kernels.c", mark)] in (exact, whole), mark


def test_a_cpu_without_sve(count_emulated):
    output, profile = count_emulated("interrupted_calls.c", vector_bytes=0)
    assert (flops_in(profile), profile.gaps) == (int(output), [])


@pytest.mark.parametrize("name", ["caught_faults.c", "aarch64/predicates.c"])
def test_the_engines_own_faults_go_unnoticed(name, count_emulated, tmp_path):
    source, compiler = PROGRAMS / "unreadable_python.c", "aarch64-linux-gnu-gcc"
    python = compile_c(source, tmp_path / "python.so", "-shared", "-fPIC", compiler=compiler)
    output, profile = count_emulated(name, libraries=[python])
    assert (flops_in(profile), profile.gaps) == (int(output), [])


@pytest.mark.parametrize(
    ("what", "words"),
    [
        ("matrix", "(SME)"),
        ("length", "vector length"),
        ("length, then a block", "vector length"),
        ("unknown", "did not know the instruction"),
    ],
)
def test_what_the_engine_cannot_follow_carries_on_uncounted(what, words, count_emulated):
    output, profile = count_emulated("aarch64/beyond_the_engine.c", what)
    assert (int(output), flops_in(profile)) == (20, 10)
    assert [words in gap.message for gap in profile.gaps] == [True]
