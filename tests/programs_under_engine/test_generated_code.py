"""Code that appears, changes and goes while the program runs."""

import shutil

import pytest
from programs_under_engine.harness import PROGRAMS, counted, needs, succeeds_unchanged
from support import compile_c, needs_exact_engine, needs_perf

from flopline.instructions.symbols import ReusedCode

pytestmark = needs_exact_engine


def test_ctypes_callbacks_and_code_rewritten_in_place():
    result = succeeds_unchanged(PROGRAMS / "callbacks.py")
    calls, *_, added, squared, added_thrice = result.done.stdout.split()
    assert result.spun == 200 * int(calls)
    assert (added, squared, added_thrice) == ("6.0", "9.0", "24.0")
    assert result.flops_at("callbacks.py", "rewritten") == 1 + 1 + 3


def test_unloaded_libraries_keep_their_counts_and_names(tmp_path):
    libraries = []
    for name, expression in {"one": "x + 1", "two": "x * x - 1"}.items():
        (source := tmp_path / f"{name}.c").write_text(
            f"double apply(double x) {{ return {expression}; }}"
        )
        libraries.append(compile_c(source, tmp_path / f"lib{name}.so", "-shared", "-fPIC"))
    result = succeeds_unchanged(PROGRAMS / "reloading.py", *libraries)
    assert result.done.stdout.split() == ["4.0", "8.0"] * 3
    assert result.flops_at("reloading.py", "apply") == 9
    rows = [row for row in result.summary["functions"] if row["name"] == "apply"]
    assert [(row["library"][-9:], row["flops"]) for row in rows] == [
        ("libtwo.so", 6),
        ("libone.so", 3),
    ]


def test_a_rebuilt_library_never_lends_its_names_to_another_version(tmp_path):
    libraries = []
    for flops, name in enumerate(["first", "second", "third"], 1):
        (source := tmp_path / f"{name}.c").write_text(
            f"volatile double x; void {name}(void) {{ {'x += 1.5;' * flops} }}"
        )
        libraries.append(compile_c(source, tmp_path / f"{name}.so", "-shared", "-fPIC"))
    rows = counted(PROGRAMS / "rebuilding.py", *libraries).summary["functions"]
    found = {row["name"]: row["flops"] for row in rows if row["library"] == str(libraries[0])}
    # The first is older than the run, so no copy of it was kept.
    assert {name.partition("+")[0]: flops for name, flops in found.items() if flops} == {
        "first.so": 1,
        "second": 2,
        "third": 3,
    }


@needs("numba")
def test_numba():
    result = succeeds_unchanged(PROGRAMS / "with_numba.py", env={"NUMBA_NUM_THREADS": "2"})
    assert result.flops_at("with_numba.py", "serial") == 2_000_000
    assert result.flops_at("with_numba.py", "parallel") == pytest.approx(2_000_000, abs=100)
    serial, parallel = sorted(row["name"] for row in result.summary["functions"][:2])[::-1]
    assert serial == "__main__.axpy"
    assert parallel.startswith("<Numba parallel loop ")


@needs("jax")
def test_jax():
    result = succeeds_unchanged(PROGRAMS / "with_jax.py", env={"JAX_PLATFORMS": "cpu"})
    assert result.flops_at("with_jax.py", "warm") == pytest.approx(2 * 512**3, rel=0.1)
    assert result.summary["totals"]["flops"] == pytest.approx(2 * 2 * 512**3, rel=0.1)
    generated = [row for row in result.summary["functions"] if row["library"] == "[jit]"]
    assert any("fusion" in row["name"] and row["flops"] >= 512**2 for row in generated)


@needs("torch")
@pytest.mark.skipif(not shutil.which("g++"), reason="torch.compile needs g++")
def test_torch_compile(tmp_path):
    # The native run fills the compiler's cache, and the counted run loads its kernel from there.
    environment = {"TORCHINDUCTOR_CACHE_DIR": str(tmp_path), "TORCHINDUCTOR_COMPILE_THREADS": "1"}
    result = succeeds_unchanged(PROGRAMS / "with_torch_compile.py", env=environment)
    # The compiled function is the user's innermost frame, and its two calls do 4 FLOPs an element.
    (row,) = [row for row in result.summary["python_functions"] if row["name"] == "polynomial"]
    assert row["flops"] == pytest.approx(2 * 4 * 2**20, rel=0.01)
    assert not any(str(tmp_path) in (row["file"] or "") for row in result.summary["lines"])
    kernels = [
        row for row in result.summary["functions"] if str(tmp_path) in (row["library"] or "")
    ]
    assert max(kernels, key=lambda row: row["flops"])["name"].startswith("cpp_fused_add_mul_sub_0")


@needs("onnxruntime")
@needs("onnx")
@needs_perf
def test_onnx_runtimes_kernels_are_named_after_their_operators():
    rows = counted(PROGRAMS / "with_onnx.py").summary["functions"]
    names = [row["name"] for row in sorted(rows, key=lambda row: -(row["flops"] or 0))[:2]]
    assert {name.partition("+0x")[0] for name in names} == {"MatMul kernel", "Erf kernel"}


def test_an_address_that_held_two_kernels_has_both_names():
    code = ReusedCode()
    code.add(0x10000, 0x3000, "large")
    code.add(0x11000, 0x10, "small")
    names = [code.function_at(at) for at in (0x10000, 0x1100F, 0x11010, 0x13000)]
    assert [each and each.name for each in names] == ["large", "large or small", "large", None]
