"""Each finding on a program that has the fault, and on its nearest healthy neighbour."""

import os
from pathlib import Path

import pytest
from support import compile_c, needs_exact_engine, needs_x86, summary_from

PROGRAMS = Path(__file__).parent / "programs"
NUMPY = "import numpy as np\n"


def findings(*target, **options):
    return summary_from("run", *target, **options)["findings"]


def places(found, kind):
    return [each["line"] for each in found if each["id"] == kind]


@pytest.mark.parametrize(
    ("dtype", "statement", "remedy"),
    [
        ("int64", "a @ a", "2**53"),
        ("int32", "np.dot(a, a)", "2**53"),
        ("float16", "a @ a", "float32"),
        ("float64", "np.einsum('ij,jk->ik', a, a)", "optimize=True"),
    ],
)
def test_no_blas(script, dtype, statement, remedy):
    path, line = script(f"{NUMPY}a = np.ones((150, 150), '{dtype}')", statement, 0.3)
    (finding,) = findings(path)
    assert (finding["id"], finding["line"]) == ("no-blas", line)
    assert remedy in finding["remedy"]


@pytest.mark.parametrize(
    "statement",
    ["np.einsum('ij,ij->i', a, a); a.sum(); a + a", "np.einsum('ij,jk->ik', a, a, optimize=True)"],
)
def test_healthy_array_code_has_no_finding(script, statement):
    path, _ = script(f"{NUMPY}a = np.random.default_rng(0).random((600, 600))", statement, 0.3)
    found = findings(path)
    assert [each for each in found if each["id"] != "isa-restricted"] == []
    assert "OPENBLAS_CORETYPE" in os.environ or found == []


@needs_exact_engine
def test_a_python_loop_is_not_narrow_vectors():
    assert findings("-c", "x = 0.5\nfor _ in range(3_000_000): x = x * x + x * 0.1 - x * x") == []


@needs_exact_engine
@pytest.mark.usefixtures("avx2")
@pytest.mark.parametrize(
    ("flags", "width"), [("-fno-tree-vectorize", "scalar"), ("-O3", "128"), ("-O3 -mavx2", None)]
)
def test_narrow_vectors_in_a_c_program(tmp_path, flags, width):
    program = compile_c(PROGRAMS / "dormant.c", tmp_path / "dormant", *flags.split())
    found = findings("--", program, 40_000)
    assert [each["id"] for each in found] == ["narrow-vectors"] * bool(width)
    if width:
        assert found[0]["evidence"]["by_width"] == {width: 20 * 1024 * 40_000}
        assert "-march=native" in found[0]["remedy"]


@needs_exact_engine
@pytest.mark.usefixtures("avx2")
def test_narrow_vectors_does_not_give_one_function_the_share_of_two(tmp_path):
    body = "(double s) { for (int i = 0; i < 20000000; i++) s = s * .5 + 1; return s; }"
    functions = [f"__attribute__((noipa)) double {name}{body}" for name in ("first", "second")]
    source = tmp_path / "two.c"
    source.write_text("\n".join([*functions, "int main() { return first(0) != second(1); }"]))
    [found] = findings("--", compile_c(source, tmp_path / "two"))
    assert " and 1 more do " in found["message"]


@pytest.mark.parametrize("threads", [1, 4])
def test_oversubscribed(script, threads):
    setup = f"""
        import os
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        import numpy as np, threadpoolctl
        threadpoolctl.threadpool_limits({threads})
        a = np.ones((700, 700))
    """
    path, line = script(setup, "a @ a", 0.6)
    found = [each for each in findings(path) if each["id"] == "oversubscribed"]
    assert places(found, "oversubscribed") == [line] * (threads > 1)
    if found:
        assert "OPENBLAS_NUM_THREADS=1" in found[0]["remedy"]


@needs_exact_engine
@needs_x86
def test_denormals_are_found_on_their_own_line(tmp_path):
    (path := tmp_path / "program.py").write_text(
        f"{NUMPY}tiny, usual = np.full(20_000, 1e-310), np.full(20_000, 1e-3)\n"
        "for _ in range(300):\n"
        "    tiny * 0.5\n"
        "    usual * 0.5\n"
    )
    assert places(findings(path), "denormals") == [4]
