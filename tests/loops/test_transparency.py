"""A watched program does what it does unwatched."""

import os
import subprocess
import sys
from importlib.util import find_spec

import pytest
from loops.corpus import PROGRAMS
from support import compile_c, run_flopline, summary_from


def assert_same(*target, **options):
    command = [sys.executable, *target]
    plain = subprocess.run(command, env=os.environ, capture_output=True, text=True, **options)
    watched = run_flopline("watch", *target, **options)
    assert (watched.stdout, watched.returncode) == (plain.stdout, plain.returncode), watched.stderr
    assert watched.stderr.startswith(plain.stderr + "\n")
    return plain


@pytest.mark.parametrize("target", [["every_kind_of_loop.py"], ["-m", "every_kind_of_loop"]])
def test_loops_of_every_kind(target):
    plain = assert_same(*target, "--flag", "a b", cwd=PROGRAMS)
    assert "at shutdown 1" in plain.stdout
    assert "ZeroDivisionError" in plain.stderr


@pytest.mark.parametrize(
    "code",
    [
        "import sys\nfor i in range(30): print(sys.argv, repr(sys.path[0]), dir())\nsys.exit(7)",
        "for i in range(30):\n    assert i < 20, i",
        "for i in range(30):\n    if i == 20: raise KeyboardInterrupt",
        "for i in range(3) print(i)",
        "for i in range(30): x = i is 1",
        "import broken",
        "def f(n):\n try: return f(n + 1)\n except RecursionError: return n > 900\nprint(f(0))",
        "exec(compile('for i in range(30): pass', 'x' * 5000, 'exec'))",
        "".join(f"{' ' * depth}for _ in [1]:\n" for depth in range(19)) + " " * 19 + "print(1)",
    ],
)
def test_code_given_on_the_command_line(code, tmp_path):
    (tmp_path / "broken.py").write_text("for i in (\n")
    assert_same("-c", code, "word", cwd=tmp_path)


def test_a_missing_script_and_standard_input(tmp_path):
    assert assert_same("absent.py", cwd=tmp_path).returncode == 2
    code = "import sys\nfor line in sys.stdin: print(line[::-1])"
    assert "cba" in assert_same("-c", code, input="abc\n" * 40).stdout


def test_no_library_is_imported():
    code = "import sys\nfor i in range(500): kept = bytes(i)\nprint('numpy' in sys.modules)"
    assert assert_same("-c", code).stdout == "False\n"


def test_cached_bytecode_is_the_programs_own(tmp_path):
    (tmp_path / "solver.py").write_text("for step in range(200): pass\nprint(step)\n")
    environment = {"PYTHONDONTWRITEBYTECODE": ""}
    summary = summary_from("watch", "-c", "import solver", cwd=tmp_path, env=environment)
    assert [(each["file"], each["line"]) for each in summary["loops"]] == [
        (str(tmp_path / "solver.py"), 1)
    ]
    [cached] = tmp_path.glob("__pycache__/solver*.pyc")
    assert b"__flopline" not in cached.read_bytes()


@pytest.mark.skipif(not find_spec("numba"), reason="numba is not installed")
def test_compilers_and_picklers_get_the_code_as_written():
    code = """if True:
    import cloudpickle, numba
    def total(count):
        result = 0
        for each in range(count):
            result += each
        return result
    def other():
        while False: pass
    assert b"__flopline" not in cloudpickle.dumps(other)
    compiled = numba.njit(total)
    for step in range(300):
        assert compiled(step) == step * (step - 1) // 2
    """
    pytest.importorskip("cloudpickle")
    [loop] = summary_from("watch", "-c", code)["loops"]
    assert (loop["line"], loop["iterations"]) == (12, 300)


@pytest.mark.skipif(not find_spec("torch"), reason="torch is not installed")
def test_torch_compile_makes_one_graph_of_a_loop():
    code = """if True:
    import torch
    class Model(torch.nn.Module):
        def forward(self, x):
            for _ in range(3):
                x = x.sin()
            return x
    def backend(graph, inputs):
        print([node.target for node in graph.graph.nodes].count("sin"))
        return graph.forward
    model = torch.compile(Model(), backend=backend, fullgraph=True)
    for _ in range(40):
        model(torch.ones(4))
    """
    assert run_flopline("watch", "-c", code, check=True).stdout == "3\n"


def test_native_threads_that_allocate_all_the_time(tmp_path):
    library = compile_c(PROGRAMS / "churn.c", tmp_path / "churn.so", "-shared", "-fPIC", "-pthread")
    code = """if True:
    import ctypes, sys
    library = ctypes.CDLL(sys.argv[1])
    for step in range(200):
        assert library.churn() == 0
        library.lose(70_000)
    """
    findings = summary_from("watch", "-c", code, library)["findings"]
    [leak] = [each for each in findings if each["id"] == "leak"]
    assert (leak["line"], leak["evidence"]["resource"]) == (6, "native")
    assert leak["evidence"]["bytes_per_iteration"] == pytest.approx(70_000, rel=0.1)


def test_a_signal_handlers_exception_reaches_the_program():
    code = """if True:
    import signal
    def stop(*_):
        raise TimeoutError
    signal.signal(signal.SIGALRM, stop)
    for trial in range(12):
        try:
            signal.setitimer(signal.ITIMER_REAL, 0.003)
            while True:
                pass
        except TimeoutError:
            print(trial)
    """
    assert len(assert_same("-c", code, timeout=100).stdout.split()) == 12


def test_a_path_that_is_not_utf8(tmp_path):
    script = tmp_path / os.fsdecode(b"caf\xe9.py")
    script.write_text("for step in range(500): pass\n")
    assert [each["iterations"] for each in summary_from("watch", script)["loops"]] == [500]
