"""flopline in one environment, and the program in another that has only NumPy."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import msgspec
import pytest
from support import needs_exact_engine, summary_from

from flopline.capture import environment
from flopline.capture.startup_hook import helper_command
from flopline.capture.target import Target
from flopline.profile import store

# It checks that nothing of flopline's environment can be imported, and names its own.
APP = """\
import sys; from importlib.util import find_spec as find
import numpy as np
a, kept = np.ones((64, 64)), []
for step in range(300):
    b = a @ a
    kept.append(b)
lent = [name for name in ("msgspec", "rich", "platformdirs", "flopline") if name in sys.modules]
print(sys.prefix, np.__file__, lent, find("msgspec") or find("flopline"))
"""
COMMAND = [sys.executable, "-c", "from flopline.cli.main import main; exit(main())"]


@pytest.fixture(scope="module")
def venv(tmp_path_factory):
    """Made from FLOPLINE_OTHER_PYTHON, which must have NumPy, or else from this Python."""
    python = os.environ.get("FLOPLINE_OTHER_PYTHON", sys.executable)
    folder = tmp_path_factory.mktemp("project") / "venv"
    subprocess.run([python, "-m", "venv", "--without-pip", folder], check=True)
    where = subprocess.check_output(
        [python, "-c", "import numpy; print(numpy.__file__)"], text=True
    )
    (packages,) = folder.glob("lib/python*/site-packages")
    for part in Path(where.strip()).parents[1].glob("numpy*"):
        (packages / part.name).symlink_to(part)
    (folder.parent / "app.py").write_text(APP)
    return folder


def summary_in(venv, command, *words, active=True):
    variables = {"VIRTUAL_ENV": str(venv), "PATH": f"{venv}/bin:{os.environ['PATH']}"}
    done = subprocess.run(
        [*COMMAND, command, "-o", "out.json", *words],
        env=os.environ | (variables if active else {}),
        cwd=venv.parent,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    if words:
        prefix, numpy, *lent = done.stdout.split()
        assert (prefix, lent) == (str(venv), ["[]", "None"])
        assert numpy.startswith(str(venv))
    return json.loads((venv.parent / "out.json").read_text())


@needs_exact_engine
def test_run_counts_in_the_active_environment(venv):
    summary = summary_in(venv, "run", "--coverage", "-o", "out.flopline", "app.py")
    (line,) = (row for row in summary["lines"] if row["line"] == 5)
    assert line["flops"] == pytest.approx(300 * 2 * 64**3, rel=0.05)
    assert store.load(venv.parent / "out.flopline").coverage == {
        str(venv.parent / "app.py"): [*range(1, 9)]
    }


@pytest.mark.parametrize("active", [True, False])
def test_ops_sees_the_environments_numpy(venv, active):
    start = [] if active else ["--", f"{venv}/bin/python", "-u"]
    summary = summary_in(venv, "ops", *start, "app.py", active=active)
    (row,) = (row for row in summary["operations"] if row["name"] == "matmul")
    assert (row["line"], row["calls"], row["bytes"]) == (5, 300, 300 * 3 * 64 * 64 * 8)


@pytest.mark.parametrize("active", [True, False])
def test_watch_finds_the_leak(venv, active):
    start = [] if active else ["--", f"{venv}/bin/python", "-X", "utf8"]
    summary = summary_in(venv, "watch", *start, "app.py", active=active)
    assert [each["line"] for each in summary["findings"] if each["id"] == "leak"] == [5]


@needs_exact_engine
def test_a_program_with_its_own_flopline_counts_a_block_under_run(tmp_path):
    shutil.copytree(Path(environment.__file__).parents[1], tmp_path / "flopline")
    (tmp_path / "app.py").write_text(
        "import flopline\n"
        "assert flopline.__file__.startswith(__file__.removesuffix('app.py'))\n"
        "with flopline.count() as block: x = 1.5; x * x\n"
        "assert block.flops == 1\n"
        "for _ in range(1000): x * x\n"
    )
    summary = summary_from("run", tmp_path / "app.py")
    assert summary["complete"]
    flops = {(Path(row["file"] or "").name, row["line"]): row["flops"] for row in summary["lines"]}
    assert flops["app.py", 5] == 1000


def test_isa_asks_the_environments_libraries(venv):
    version = subprocess.check_output(
        [venv / "bin/python", "-c", "import numpy; print(numpy.__version__, end='')"], text=True
    )
    for words in (["--engine", "sample", "app.py"], []):
        libraries = {
            row["name"]: row for row in summary_in(venv, "isa", *words)["isa"]["libraries"]
        }
        assert libraries["NumPy"]["version"] == version
        assert "SciPy" not in libraries


def test_the_data_model_is_written_as_msgspec_writes_it(venv):
    code = """if True:
        from flopline.profile.code import Frame, Stack
        from flopline.profile.libraries import Libraries, LoadedLibrary
        from flopline.profile.model import Gap, Profile
        from flopline.profile.store import to_json
        profile = Profile(kind="watch", command=["é", "\\udcff"], seconds=float("nan"))
        profile.frames += [Frame("a.py", 1, "f", 1, True)]
        profile.stacks += [Stack(None, 0)]
        profile.gaps += [Gap("a", "b")]
        profile.libraries = Libraries([LoadedLibrary("a", ["b"])], {"c": "d"})
        written = to_json(profile)
    """
    _, _, loan, hooks, _ = helper_command("python", "")
    lend = f"import runpy; assert runpy.run_path({loan!r})['lend']({hooks!r}, 'flopline')\n"
    renamed = code.replace("flopline", "flopline_on_loan")
    lent = subprocess.check_output(
        [venv / "bin/python", "-c", f"{lend}{renamed}\nprint(written.hex())"]
    )
    exec(code, own := {})
    assert msgspec.json.decode(bytes.fromhex(lent.decode())) == msgspec.json.decode(own["written"])


@pytest.mark.parametrize(
    ("variables", "first_on_path", "receipt", "expected"),
    [
        ({}, "system", None, None),
        ({}, "system", "pipx_metadata.json", "system"),
        ({}, "system", "uv-receipt.toml", "system"),
        ({"VIRTUAL_ENV": "venv"}, "system", None, "venv"),
        ({"VIRTUAL_ENV": "removed"}, "system", None, None),
        ({"CONDA_PREFIX": "conda"}, "conda", None, "conda"),
        ({"CONDA_PREFIX": "conda", "CONDA_DEFAULT_ENV": "base"}, "conda", None, None),
        (
            {"CONDA_PREFIX": "conda", "CONDA_DEFAULT_ENV": "base"},
            "conda",
            "uv-receipt.toml",
            "conda",
        ),
        ({"CONDA_PREFIX": "conda", "VIRTUAL_ENV": "venv"}, "conda", None, "conda"),
        ({"CONDA_PREFIX": "conda", "VIRTUAL_ENV": "venv"}, "venv", None, "venv"),
    ],
)
def test_which_python_runs_a_script(
    tmp_path, monkeypatch, variables, first_on_path, receipt, expected
):
    for name in ("system", "venv", "conda"):
        (tmp_path / name / "bin").mkdir(parents=True)
        (tmp_path / name / "bin/python").symlink_to(sys.executable)
    if receipt:
        (tmp_path / receipt).touch()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "prefix", str(tmp_path))
    for name in ("VIRTUAL_ENV", "CONDA_PREFIX", "CONDA_DEFAULT_ENV"):
        monkeypatch.setenv(name, variables.get(name, ""))
    monkeypatch.setenv("PATH", str(tmp_path / first_on_path / "bin"))
    wanted = str(tmp_path / expected / "bin/python") if expected else sys.executable
    assert environment.active_python() == wanted


@pytest.mark.parametrize(
    ("command", "kind", "name"),
    [
        ("python3.13t -W error -uB app.py -m x", "script", "app.py"),
        ("/a/python -X dev -m app -c", "module", "app"),
        ("python -c pass", "code", "pass"),
        ("python -I app.py", "program", "python"),
        ("python -X", "program", "python"),
        ("python -m", "program", "python"),
        ("pythonic app.py", "program", "pythonic"),
    ],
)
def test_a_python_command_is_read_as_python_does(command, kind, name):
    program, *arguments = command.split()
    target = Target("program", program, tuple(arguments)).as_python()
    assert (target.kind, target.name, target.command) == (kind, name, command.split())
