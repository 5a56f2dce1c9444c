"""The usual slips in a command line get the command that was meant."""

import shutil
import sys

import pytest
from support import needs_exact_engine, run_flopline

from flopline.capture.target import Target
from flopline.cli.main import main
from flopline.cli.messages import check_target


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(shutil.which("true"), "solver")
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/python9").symlink_to(sys.executable)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=":")
    (tmp_path / "job").write_text("#!/usr/bin/env bash\necho ran\n")
    (tmp_path / "installed").write_text("#!/bin/sh\n'''exec' python \"$0\"\n' '''\n")
    (tmp_path / "tool").write_text("#!/home/sh/bin/python\nprint('ran')\n")
    (tmp_path / "a.py").write_text("print('ran')\n")
    (tmp_path / "a.ipynb").write_text("{}")
    return tmp_path


@pytest.mark.parametrize(
    ("words", "remedy"),
    [
        ("run python9 a.py", "leave that word out"),
        ("run sh -c true", "`-- sh ARGS`"),
        ("run solver", "`-- ./solver ARGS`"),
        ("ops ./job", "`-- ./job ARGS`"),
        ("isa 1234", "`flopline attach 1234`"),
        ("isa msgspec", "`-m msgspec ARGS`"),
        ("run a.ipynb", "%%flopline"),
        ("run -- a.py", "leave out the `--`"),
        ("run -- solver", "give ./solver"),
        ("a.py", "`flopline run a.py"),
    ],
)
def test_a_target_of_the_wrong_kind_is_refused_with_the_right_form(folder, words, remedy, capsys):
    try:
        status = main(words.split())
    except SystemExit as end:
        status = end.code
    (line,) = capsys.readouterr().err.splitlines()
    assert status == 2 and remedy in line


@pytest.mark.parametrize("name", ["installed", "tool", "bin", "-", "missing", "missing.py"])
def test_python_judges_whatever_may_be_python(folder, name):
    assert check_target(Target("script", name)) is None


def test_an_output_after_the_target_and_an_unseen_package_are_pointed_out(folder):
    options = "--engine", "sample", "--include", "scikit-learn"
    report = run_flopline("run", *options, "a.py", "-o", "a.html", check=True).stderr
    assert "`flopline report -o a.html`" in report and "No line of scikit-learn" in report
    (folder / "a.html").touch()
    assert "went to" not in run_flopline("run", *options, "a.py", "-o", "a.html").stderr


@needs_exact_engine
def test_a_failed_start_leaves_the_error_on_the_screen(folder):
    report = run_flopline("run", "missing.py").stderr
    assert "can't open file" in report and "FLOP" in report and "Native functions" not in report
