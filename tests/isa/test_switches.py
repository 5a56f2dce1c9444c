"""Real libraries under their real switches, each set only in the test's own child."""

import glob
import os
import re
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
from support import compile_c, needs_exact_engine, run_flopline, summary_from

pytestmark = pytest.mark.usefixtures("avx2")

PROGRAMS = Path(__file__).parent / "programs"
ENGINES = [pytest.param("exact", marks=needs_exact_engine), "sample"]
MATMUL = ("import numpy as np\na = np.ones((500, 500))", "a @ a")
HAS_AVX512 = bool(re.search(r"\bavx512vl\b", Path("/proc/cpuinfo").read_text()))
IS_INTEL = "GenuineIntel" in Path("/proc/cpuinfo").read_text()


def library(summary, name):
    return next(each for each in summary["isa"]["libraries"] if each["name"] == name)


def leader(shares):
    return max(shares, key=shares.get)


def restricted(summary):
    return [each for each in summary["findings"] if each["id"] == "isa-restricted"]


def assert_held_to_sse(summary, name, switch, line=None):
    assert leader(library(summary, name)["executed"]) == "sse"
    assert library(summary, name)["selected"] == "sse"
    (finding,) = [each for each in restricted(summary) if each["evidence"]["library"] == name]
    assert switch in finding["message"] and switch in finding["remedy"]
    assert finding["line"] == line


@pytest.mark.skipif("OPENBLAS_CORETYPE" in os.environ, reason="this machine sets OpenBLAS's core")
@pytest.mark.parametrize("engine", ENGINES)
def test_a_matmul_runs_the_widest_set(script, engine):
    path, line = script(*MATMUL)
    summary = summary_from("isa", "--engine", engine, path)
    widest = ("avx512", "512") if HAS_AVX512 else ("avx2", "256")
    blas = library(summary, "OpenBLAS")
    assert (leader(summary["isa"]["executed"]), leader(summary["isa"]["widths"])) == widest
    assert (blas["selected"], blas["role"]) == (widest[0], "blas")
    assert {"sse", "avx2", "avx512"} <= set(blas["compiled"])
    assert blas["lines"][0]["line"] == line
    assert blas["threads"] == blas["configured_threads"] == 1
    assert sum(summary["isa"]["executed"].values()) == pytest.approx(1)
    assert summary["findings"] == []


@pytest.mark.parametrize("engine", ENGINES)
def test_openblas_coretype(script, engine):
    path, line = script(*MATMUL)
    summary = summary_from("isa", "--engine", engine, path, env={"OPENBLAS_CORETYPE": "Nehalem"})
    assert_held_to_sse(summary, "OpenBLAS", "OPENBLAS_CORETYPE", line)
    assert library(summary, "OpenBLAS")["kernel"].lower() == "nehalem"
    assert [each["id"] for each in summary["findings"]] == ["isa-restricted"]


def test_a_switch_that_the_program_sets_itself(script):
    path, line = script(
        "import os\nos.environ['OPENBLAS_CORETYPE'] = 'Nehalem'\n" + MATMUL[0], "a @ a"
    )
    assert_held_to_sse(summary_from("run", path), "OpenBLAS", "OPENBLAS_CORETYPE", line)


@pytest.mark.skipif("OPENBLAS_CORETYPE" in os.environ, reason="this machine sets OpenBLAS's core")
def test_a_switch_that_is_set_too_late_is_not_blamed(script):
    path, _ = script(
        MATMUL[0] + "\nimport os\nos.environ['OPENBLAS_CORETYPE'] = 'Nehalem'", "a @ a"
    )
    assert restricted(summary_from("run", path)) == []


def test_numpy_features(script):
    numpy = pytest.importorskip("numpy")
    names = ["X86_V3 X86_V4 AVX512_ICL AVX512_SPR", "AVX F16C AVX2 FMA3 AVX512F AVX512_SKX"]
    heeded, ignored = names if numpy.lib.NumpyVersion(numpy.__version__) >= "2.4.0" else names[::-1]
    path, line = script("import numpy as np\na = np.ones(50_000, 'f')", "a * a")
    summary = summary_from("isa", path, env={"NPY_DISABLE_CPU_FEATURES": heeded})
    assert_held_to_sse(summary, "NumPy", "NPY_DISABLE_CPU_FEATURES", line)
    assert library(summary, "NumPy")["version"] == numpy.__version__
    assert restricted(summary_from("run", path, env={"NPY_DISABLE_CPU_FEATURES": ignored})) == []


def installed(module):
    return pytest.mark.skipif(find_spec(module) is None, reason=f"{module} is not installed")


@installed("torch")
def test_pytorch_and_onednn_switch_separately(script):
    setup = """
        import torch
        torch.set_num_threads(1)
        a, image, weights = torch.ones(500_000), torch.ones(4, 32, 32, 32), torch.ones(32, 32, 3, 3)
    """
    path, line = script(setup, "a.sigmoid(); torch.conv2d(image, weights)", 0.8)
    switches = {"ATEN_CPU_CAPABILITY": "default", "ONEDNN_MAX_CPU_ISA": "SSE41"}
    summary = summary_from("isa", "--engine", "sample", path, env=switches)
    assert_held_to_sse(summary, "PyTorch", "ATEN_CPU_CAPABILITY", line)
    assert_held_to_sse(summary, "oneDNN", "ONEDNN_MAX_CPU_ISA", line)
    assert library(summary, "PyTorch")["configured_threads"] == 1
    assert re.fullmatch(r"20\d\d\.[\d.]+", library(summary, "MKL")["version"])


@installed("numba")
def test_numba_features(script):
    setup = """
        import numba, numpy
        @numba.njit
        def square(x):
            for _ in range(500):
                for i in range(x.size): x[i] *= x[i]
        square(a := numpy.ones(2048))
    """
    path, line = script(setup, "square(a)")
    summary = summary_from("isa", "--engine", "sample", path, env={"NUMBA_CPU_FEATURES": "-avx"})
    assert_held_to_sse(summary, "Numba", "NUMBA_CPU_FEATURES", line)
    assert library(summary, "Numba")["functions"][0]["name"] == "__main__.square"


@needs_exact_engine
@installed("numba")
def test_numba_without_avx_is_said_to_select_what_it_executes(script):
    setup = """
        import numba, numpy
        @numba.njit
        def square(x):
            for _ in range(500):
                for i in range(x.size): x[i] *= x[i]
        square(a := numpy.ones(2048, "int32"))
    """
    path, _ = script(setup, "square(a)")
    numba = library(summary_from("isa", path, env={"NUMBA_ENABLE_AVX": "0"}), "Numba")
    assert numba["selected"] == ("avx2" if numba["executed"].get("avx2", 0) > 0.02 else "avx")


@installed("jax")
def test_xla_flags(script):
    setup = """
        import jax
        f = jax.jit(lambda x: jax.numpy.exp(x * x))
        f(a := jax.numpy.ones(1 << 19))
    """
    path, _ = script(setup, "f(a).block_until_ready()")
    flags = {"XLA_FLAGS": "--xla_cpu_enable_fast_math=false --xla_cpu_max_isa=SSE4_2"}
    summary = summary_from("run", "--engine", "sample", path, env=flags)
    assert leader(library(summary, "XLA")["executed"]) == "sse"
    assert [each["evidence"]["switch"] for each in restricted(summary)] == ["--xla_cpu_max_isa"]


def test_glibc_tunables(script):
    if tuple(map(int, os.confstr("CS_GNU_LIBC_VERSION").split()[1].split("."))) < (2, 33):
        pytest.skip("this glibc spells its tunables in another way")
    path, line = script(
        "import numpy as np\na = np.linspace(1, 2, 50_000)", "np.hypot(a, a); a ** a"
    )
    tunables = {"GLIBC_TUNABLES": "glibc.malloc.check=0:glibc.cpu.hwcaps=-AVX2,-FMA,-AVX"}
    tunables["NPY_DISABLE_CPU_FEATURES"] = "X86_V4 AVX512_SKX AVX512_ICL AVX512_SPR"
    summary = summary_from("isa", path, env=tunables)
    assert_held_to_sse(summary, "glibc", "glibc.cpu.hwcaps", line)


def blas_file(pattern):
    """In this environment, in the system, or in a folder of FLOPLINE_TEST_BLAS."""
    folders = [f"{sys.prefix}/lib", "/usr/lib/x86_64-linux-gnu"]
    folders[:0] = os.environ.get("FLOPLINE_TEST_BLAS", "").split(os.pathsep)
    found = [file for folder in folders if folder for file in glob.glob(f"{folder}/{pattern}")]
    return found[0] if found else pytest.skip(f"{pattern} is not installed")


@pytest.fixture(scope="module")
def gemm(tmp_path_factory):
    return compile_c(PROGRAMS / "gemm.c", tmp_path_factory.mktemp("gemm") / "gemm", "-ldl")


def test_blis(gemm):
    target = ["--", gemm, blas_file("libblis.so.*"), 0.3]
    summary = summary_from("isa", *target, env={"BLIS_ARCH_TYPE": "5"})
    assert_held_to_sse(summary, "BLIS", "BLIS_ARCH_TYPE")
    assert library(summary, "BLIS")["kernel"] == "penryn"


def test_mkl(gemm):
    target = ["--", gemm, blas_file("libmkl_rt.so*"), 0.4]
    switches = {"MKL_ENABLE_INSTRUCTIONS": "SSE4_2", "MKL_NUM_THREADS": "1"}
    summary = summary_from("isa", *target, env=switches)
    assert library(summary, "MKL")["configured_threads"] == 1
    if IS_INTEL:
        assert_held_to_sse(summary, "MKL", "MKL_ENABLE_INSTRUCTIONS")
    else:  # MKL ignores the switch
        assert library(summary, "MKL")["executed"].get("sse", 0) < 0.5
        assert restricted(summary) == []


def test_try_confirms_each_switch_by_execution(gemm, tmp_path):
    target = ["--", gemm, blas_file("libopenblas.so.0"), 0.12]
    saved = tmp_path / "try.flopline"
    summary = summary_from("isa", "--try", "-o", saved, *target, env={"OPENBLAS_NUM_THREADS": "1"})
    plain, *trials = summary["isa"]["trials"]
    expected = ["sse", "avx", "avx2", *["avx512"] * HAS_AVX512]
    assert [trial["asked"] for trial in trials] == expected
    assert [trial["executed"] for trial in trials] == expected
    assert all(trial["took_effect"] and trial["exit_status"] == 0 for trial in trials)
    assert trials[0]["environment"] == {"OPENBLAS_CORETYPE": "Nehalem"}
    assert trials[0]["speedup"] == pytest.approx(plain["seconds"] / trials[0]["seconds"])
    assert "took effect" in run_flopline("report", saved, check=True).stdout


def test_try_sees_that_a_switch_was_ignored(gemm):
    blas = blas_file("libopenblas.so.0")
    target = ["--", "env", "OPENBLAS_CORETYPE=Nehalem", "OPENBLAS_NUM_THREADS=1", gemm, blas, 0.08]
    trials = summary_from("isa", "--engine", "sample", "--try", *target)["isa"]["trials"][1:]
    assert [trial["took_effect"] for trial in trials[:3]] == [True, False, False]


def test_a_blis_that_would_abort_if_asked_does_not_end_the_target():
    code = f"import ctypes, time; ctypes.CDLL({blas_file('libblis.so.*')!r}); time.sleep(0.1)"
    assert summary_from("isa", "-c", code, env={"BLIS_ARCH_TYPE": "999"})["exit_status"] == 0
