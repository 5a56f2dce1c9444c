"""What ran in each loop, the stacks above it, and the views of both."""

import json
import re

import pytest
from compiled.kernels import ELEMENTS, Run, built, line_of
from support import IS_X86, compile_c, needs_exact_engine, needs_perf, needs_x86, run_flopline

import flopline
from flopline.analysis.toolchains import Case, joined, remedy_for, toolchain_of
from flopline.capture.compiled.code import filled_in
from flopline.capture.compiled.sources import Line
from flopline.hardware.host import describe_host
from flopline.instructions.decoders import decoder_for
from flopline.instructions.loop_shape import shape_of
from flopline.instructions.symbols import demangle
from flopline.profile.compiled import Piece, Routine

TURNS, WAVES = 15_000, 5_000
HAS_AVX2 = "avx2" in describe_host().supported
# The vectors that the library is built for: a flag, the doubles in one, and their division.
VECTORS, LANES, DIVISION = (
    ("-march=haswell", 4, "vdivpd ymm") if IS_X86 else ("-march=armv8-a", 2, "fdiv v")
)


def at(mark):
    return line_of("kernels.c", mark)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Of a library that Python calls. It is deleted, since a profile must open without it."""
    folder = tmp_path_factory.mktemp("loops")
    flags = "-g", "-O3", VECTORS, "-shared", "-fPIC"
    library = built("kernels.c", folder, *flags)
    (script := folder / "main.py").write_text(
        "import ctypes\n"
        f"words = (ctypes.c_char_p * 4)(b'', b'{ELEMENTS}', b'{TURNS}', b'{WAVES}')\n"
        "ctypes.CDLL('./kernels').main(4, words)\n"
    )
    run = Run(folder, script)
    library.unlink(), (folder / "kernels.c").unlink()
    return run


@needs_exact_engine
@needs_perf
@pytest.mark.skipif(IS_X86 and not HAS_AVX2, reason="this CPU has no AVX2")
class TestARun:
    def test_a_vector_loop_has_its_width_and_trips(self, run):
        loop = run.loop(function="update")
        assert (loop["line"], loop["end_line"]) == (at("update"), at("divide") + 1)
        assert (loop["width"], loop["unrolling"]) == (str(64 * LANES), 1)
        assert loop["trips"] == ELEMENTS // LANES * TURNS
        assert "-O3" in loop["flags"]

    @pytest.mark.parametrize(
        ("function", "obstacles", "words"),
        [
            ("total", {"ordered-sum"}, "in order"),
            ("shift", {"overlap", "fallback"}, "overlap"),
            ("waves", {"call"}, "calls sin"),
        ],
    )
    def test_a_scalar_loop_has_its_obstacle(self, run, function, obstacles, words):
        loop = run.loop(function=function)
        (obstacle,) = loop["obstacles"]
        assert (loop["line"], loop["width"]) == (at(function), "scalar")
        assert obstacle["id"] in obstacles
        assert words in obstacle["text"]

    def test_a_loop_is_diagnosed_under_its_python_line(self, run):
        (row,) = (row for row in run.summary["diagnoses"] if row["line"] == at("waves"))
        assert row["file"].endswith("kernels.c")
        assert row["called_from"] == {"file": str(run.path.with_name("main.py")), "line": 3}
        assert row["causes"][0]["id"] == "math-function"

    def test_time_in_libm_goes_to_the_line_that_called_it(self, run):
        in_libm = sum(
            row["seconds"] or 0 for row in run.summary["functions"] if "sin" in f"{row['name']}"
        )
        (line,) = (row for row in run.lines("kernels.c") if row["line"] == at("libm"))
        assert line["seconds"] > 0.5 * in_libm > 0

    def test_show_has_source_and_assembly_with_counts(self, run):
        shown = run_flopline("show", "update", run.path, check=True).stdout
        assembly = shown.partition("Assembly")[2]
        assert re.search(rf"kernels.c:{at('divide')} +y\[i\] = squared", assembly)
        assert re.search(rf"{ELEMENTS // LANES * TURNS:,} .* \+0x\w+ +(v|ldr q)", assembly)
        assert DIVISION in assembly

    def test_the_page_links_a_line_to_its_assembly(self, run, tmp_path):
        flopline.load(run.path).save(page := tmp_path / "a.html")
        html = page.read_text()
        key = f"kernels.c:{at('divide')}"
        assert re.search(rf'divide: 1 \*/ +<a href="#at={key}&amp;in=assembly">', html)
        assert html.count(f'<tr data-at="{key}" data-hottest>') == 1

    def test_exports_join_native_stacks_to_pythons(self, run, tmp_path):
        profile = flopline.load(run.path)
        profile.save(path := tmp_path / "a.speedscope.json")
        graph = json.loads(path.read_text())
        (by_time,) = (each for each in graph["profiles"] if each["unit"] == "seconds")
        frames = graph["shared"]["frames"]
        stacks = [" ".join(frames[at]["name"] for at in stack) for stack in by_time["samples"]]
        # On Arm, ffi_call jumps to a function that a stripped libffi has no name for.
        expected = r"<module>.* (ffi_call|libffi).* main.* waves.* \w*sin"
        assert any(re.search(expected, each) for each in stacks), stacks
        profile.save(path := tmp_path / "a.trace.json")
        names = {event["name"].split()[0] for event in json.loads(path.read_text())["traceEvents"]}
        assert {"main", "waves"} <= names


@pytest.fixture(scope="module")
def threaded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("threads")
    return Run(folder, "--", built("threads.cpp", folder, "-g", "-pthread", "-O2", compiler="g++"))


@needs_exact_engine
@needs_perf
class TestAProgramWithAThread:
    def remedies(self, threaded, mark):
        obstacles = threaded.loop(line=line_of("threads.cpp", mark))["obstacles"]
        return " ".join(each["remedy"] or "" for each in obstacles)

    def test_a_line_that_one_worker_runs_takes_its_cpu_time(self, threaded):
        at = line_of("threads.cpp", "sum")
        (row,) = (row for row in threaded.lines("threads.cpp") if row["line"] == at)
        (function,) = (f for f in threaded.summary["functions"] if f["name"] == row["function"])
        assert function["seconds"] / 4 < row["seconds"] <= 1.001 * function["seconds"]

    def test_an_inlined_sum_is_its_own_loop_and_needs_writing_out(self, threaded):
        assert self.remedies(threaded, "sum").startswith("Write the sum as a loop.")

    def test_a_complex_product_has_its_flag(self, threaded):
        assert "-fcx-limited-range" in self.remedies(threaded, "complex")

    @needs_x86
    def test_time_in_a_string_instruction_is_the_programs(self, threaded):
        functions, seconds = threaded.profile.functions, {True: 0.0, False: 0.0}
        for each in threaded.profile.sampling.samples:
            if each.function is not None and functions[each.function].name.startswith("copy("):
                seconds[each.doing == "counting"] += each.seconds
        assert seconds[False] > seconds[True]


@needs_exact_engine
def test_a_join_is_not_called_a_lock(tmp_path):
    (source := tmp_path / "join.c").write_text(
        "#include <pthread.h>\n#include <unistd.h>\n"
        "void *nap(void *none) { usleep(300000); return none; }\n"
        "int main() { pthread_t t; pthread_create(&t, 0, nap, 0); return pthread_join(t, 0); }\n"
    )
    run = Run(tmp_path, "--", compile_c(source, tmp_path / "join", "-pthread"))
    assert "Hold the lock" not in run.text
    assert "synchronisation" in {c["id"] for row in run.summary["diagnoses"] for c in row["causes"]}


@needs_x86
def test_an_instruction_with_no_line_takes_one_from_its_own_block():
    # nop; top: nop; nop; nop; jne top; ret
    listing = decoder_for("x86_64").listing(bytes.fromhex("90 90 90 90 75fb c3"), 0, lambda _: None)
    head, body = ((Line("f", "f.py", number),) for number in (1, 2))
    filled = filled_in([head, (), body, (), head, ()], listing)
    assert filled == [head, body, body, body, head, head]


@needs_exact_engine
@pytest.mark.skipif(not HAS_AVX2, reason="this CPU has no AVX2")
def test_isa_names_the_loops_that_run_narrow(tmp_path):
    program = built("kernels.c", tmp_path, "-g", "-O3")
    run = Run(tmp_path, "--", program, ELEMENTS, 50, command="isa")
    (loop,) = (row for row in run.summary["isa"]["narrow_loops"] if row["function"] == "update")
    assert (loop["width"], loop["obstacles"][0]["id"]) == ("128", "older-cpu")
    assert f"kernels.c:{at('update')}: it was built for an older CPU" in run.text


@needs_x86
def test_a_stride_is_the_same_wherever_the_pointer_advances():
    # movsd xmm0, [rax]; add rax, 40; mulsd xmm0, xmm0; movsd [rax-40], xmm0; cmp rax, rdx; jne
    code = bytes.fromhex("f20f1000 4883c028 f20f59c0 f20f1140d8 4839d0 75ea c3")
    listing = decoder_for("x86_64").listing(code, 0, lambda _: None)
    (loop,) = listing.flow.loops()
    shape = shape_of(listing, loop, Piece("f", None, None, None, 0, True))
    assert (shape.stride, shape.traits) == (40, [])


GCC, NATIVE = "GNU C17 12.2.0", "-march=znver4 -mavx512f --param=l1-cache-size=32"


@pytest.mark.parametrize(
    ("obstacle", "producer", "named", "not_named"),
    [
        ("older-cpu", f"{GCC} -march=x86-64 -O3", "-march=native", "-O3"),
        ("older-cpu", "clang version 14.0.6", "-O3 -march=native", "-g"),
        ("older-cpu", "clang LLVM (rustc version 1.80.0)", "target-cpu=native", "-march"),
        ("preferred-width", f"{GCC} {NATIVE} -O3", "-mprefer-vector-width=512", "-march"),
        ("preferred-width", f"{GCC} -march=haswell -O3", "-march=native", "-O3"),
        ("preferred-width", "Numba 0.60.0 fastmath", "NUMBA_CPU_NAME=x86-64", "-m"),
        ("preferred-width", "clang LLVM (rustc version 1.80.0)", "-prefer-256-bit", "-march"),
        ("ordered-sum", f"{GCC} -O3 -fopenmp", "#pragma omp simd", "-fopenmp"),
        ("ordered-sum", "GNU Fortran2008 12.2.0 -O3", "!$omp simd", "#pragma"),
        ("call", f"{GCC} -O3", "-fno-math-errno", "-O3"),
        ("call", f"{GCC} -O3 -fno-math-errno", "call", "-fno-math-errno"),
        ("exits", "GNU Fortran2008 12.2.0 -O2 -fcheck=all", "-fcheck=all", "boundscheck"),
        ("exits", "Numba 0.60.0 error_model=python boundscheck", "boundscheck", "cython"),
        ("zero-check", "Numba 0.60.0 error_model=python", 'error_model="numpy"', "cdivision"),
        ("zero-check", f"Cython, {GCC} -O3", "cdivision", "error_model"),
    ],
)
def test_advice_names_the_compilers_flag_and_none_that_is_set(obstacle, producer, named, not_named):
    tools = toolchain_of(Routine(0, "", 0, True, producer, [], []))
    remedy = remedy_for(obstacle, Case(tools, "", ["sqrt"], scalar=True, offers_512=True))
    assert named in remedy
    assert not_named not in remedy


@pytest.mark.parametrize(
    ("producer", "helps"),
    [(GCC, True), (f"{GCC} -mabi=lp64", False), ("GNU C17 14.2.0 -mabi=lp64", True)],
)
def test_fast_math_is_advised_only_where_it_brings_vector_maths(producer, helps):
    tools = toolchain_of(Routine(0, "", 0, True, f"{producer} -O3", [], []))
    assert ("-ffast-math" in remedy_for("call", Case(tools, "", ["sin"], True, False))) == helps


@pytest.mark.parametrize(
    ("calls", "named"),
    [
        (["PyErr_Occurred"], "noexcept"),
        (["PyGILState_Ensure", "PyErr_Occurred", "PyGILState_Release"], "noexcept"),
        (["PyNumber_Add", "PyErr_Occurred"], "C types"),
    ],
)
def test_cythons_check_for_an_exception_is_told_from_untyped_code(calls, named):
    tools = toolchain_of(Routine(0, "", 0, True, f"Cython, {GCC} -O3", [], []))
    assert named in remedy_for("call", Case(tools, "", calls, scalar=True, offers_512=True))


def test_flags_are_named_in_one_sentence():
    remedies = "Build with `-O3`.", "Swap them.", "Build with `-march=native`."
    assert joined(remedies) == "Swap them. Build with `-O3 -march=native`."


def test_a_rust_name_has_no_hash():
    assert demangle("_ZN7kernels3add17h3016a2521c2fcc91E") == "kernels::add"
