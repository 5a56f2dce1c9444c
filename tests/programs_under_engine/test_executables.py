"""`flopline run -- program`."""

import os
import shutil
import subprocess

import pytest
from programs_under_engine.harness import PROGRAMS, counted, native, succeeds_unchanged
from support import compile_c, needs_exact_engine, needs_x86

from flopline.capture.sampling.ptrace import PtraceReader

pytestmark = needs_exact_engine
NOBODY = 65534


@pytest.mark.parametrize(
    ("source", "compiler", "function"),
    [
        ("axpy.c", "gcc", "main"),
        ("axpy.cpp", "g++", "solver::sweep"),
        ("axpy.f90", "gfortran", "MAIN"),
    ],
)
def test_openmp(tmp_path, source, compiler, function):
    program = compile_c(PROGRAMS / source, tmp_path / "axpy", "-fopenmp", compiler=compiler)
    summary = succeeds_unchanged("--", program).summary
    top = summary["functions"][0]
    assert function in top["name"]
    assert top["flops"] == 2_000_000
    assert top["by_precision"] == {"f64": 2_000_000}
    assert summary["totals"]["flops"] == pytest.approx(2_000_000, abs=100)
    assert [process["threads"] for process in summary["processes"]] == [2]
    assert summary["complete"]


@pytest.mark.parametrize("megabytes", [1, 2100])
@needs_x86
def test_a_program_at_a_fixed_address_keeps_the_low_gigabytes(tmp_path, megabytes):
    flags = "-no-pie", "-mcmodel=medium", f"-DMEGABYTES={megabytes}"
    program = compile_c(PROGRAMS / "fixed_address.c", tmp_path / "program", *flags)
    if native("--", program).stdout != "20 0\n":
        pytest.skip("this machine has too little memory to promise 4 GB")
    assert succeeds_unchanged("--", program).summary["totals"]["flops"] == 1


def check_uncounted(program, shell):
    result = succeeds_unchanged("--", *(["sh", "-c", '"$0"; true'] if shell else []), program)
    assert not result.summary["complete"]
    assert shell or result.summary["totals"]["flops"] is None
    assert any(
        finding["id"] == "uncounted" and program.name in finding["message"]
        for finding in result.summary["findings"]
    )


@pytest.mark.parametrize("linking", ["-static", "-static-pie"])
@pytest.mark.parametrize("start", ["target", "child", "script", "thread"])
def test_a_static_program_is_counted_and_sees_the_same_surroundings(tmp_path, linking, start):
    program = compile_c(PROGRAMS / "static.c", tmp_path / "static", linking, "-pthread")
    script = tmp_path / "script"
    script.write_text(f"#!{program}\n")
    script.chmod(0o755)
    command, runs = {
        "target": ([program], 1),
        "child": (["sh", "-c", '"$0"; "$0" & wait', program], 2),
        "script": ([script], 1),
        "thread": ([program, "again"], 2),
    }[start]
    summary = succeeds_unchanged("--", *command).summary
    assert (summary["functions"][0]["name"], summary["complete"]) == ("add", True)
    assert summary["functions"][0]["flops"] == runs * 3000


def test_finding_a_library_leaves_the_count_complete():
    code = "import ctypes.util; print(ctypes.util.find_library('m'))"
    assert succeeds_unchanged("-c", code).summary["complete"]


def test_the_launcher_serves_a_child_whose_parent_cannot_stop_in_vfork(tmp_path):
    (source := tmp_path / "vfork.c").write_text(
        "#include <unistd.h>\n"
        'int main(void) { char c; if (!vfork()) _exit(write(1, "", 1) + read(0, &c, 1)); }'
    )
    pipes, served = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}, []
    with subprocess.Popen([compile_c(source, tmp_path / "vfork")], **pipes) as parent:
        parent.stdout.read(1)
        reader = PtraceReader(lambda tid: (served.append(tid), parent.stdin.close()))
        with reader.reading():
            reader.of(parent.pid, parent.pid)
    if reader.forbidden:
        pytest.skip("this system forbids ptrace")
    assert set(served) == {parent.pid} and parent.returncode == 0


def test_a_static_program_that_may_not_be_traced_runs_uncounted(tmp_path):
    program = compile_c(PROGRAMS / "static.c", tmp_path / "untraced", "-static", "-pthread")
    command = ["strace", "-fqq", "-e", "trace=none", "-o", os.devnull, program]
    if not shutil.which("strace"):
        pytest.skip("strace, which would be its only tracer, is not installed")
    summary = counted("--", *command).summary
    assert "untraced is statically linked" in summary["findings"][0]["message"]


@pytest.mark.parametrize("shell", [False, True], ids=["as the target", "as a child"])
def test_a_setuid_program_runs_uncounted(tmp_path, shell):
    program = compile_c(PROGRAMS / "axpy.c", tmp_path / "setuid-axpy")
    try:
        os.chown(program, NOBODY, NOBODY)
    except OSError:
        pytest.skip("only root can make a program that runs as another user")
    program.chmod(0o4755)
    if "secure=1" not in native("--", program).stdout:
        pytest.skip("this system ignores the setuid bit")
    check_uncounted(program, shell)
