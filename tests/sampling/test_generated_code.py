"""Whose code "<string>" is."""

import pytest

from flopline.capture.user_code import UserCode, code_in, keep_sources
from flopline.profile.builder import Builder
from flopline.profile.model import Process, Profile


@pytest.mark.parametrize(
    ("command", "code"),
    [
        ("python -c CODE -c other", "CODE"),
        ("mpiexec -n 2 /bin/python3.12 -X dev -Buc CODE", "CODE"),
        ("python script.py -c other", None),
        ("python -m pytest -c other", None),
        ("sh -c other", None),
    ],
)
def test_the_code_in_a_command(command, code):
    assert code_in(command.split()) == code


@pytest.mark.parametrize(("child", "own"), [("true", False), ("python -c pass", True)])
def test_it_is_the_users_only_if_some_process_was_given_code(child, own):
    command = ["python", "-m", "pytest"]
    profile = Profile(kind="run", command=command, processes=[Process(2, child.split())])
    top = Builder(profile).stack(None, UserCode().frame("<string>", 1, "<lambda>", 1, "/"))
    keep_sources(profile)
    assert profile.frames[profile.stacks[top].frame].user == own


@pytest.mark.parametrize(("file", "own"), [("<made by a decorator>", False), ("<stdin>", True)])
def test_code_without_a_file_that_a_pool_runs(file, own):
    profile = Profile(kind="run", command=["python"])
    builder, top = Builder(profile), None
    for name in ("/lib/python3.11/threading.py", file):
        top = builder.stack(top, UserCode().frame(name, 1, "run", 1, "/"))
    keep_sources(profile)
    assert profile.frames[profile.stacks[top].frame].user == own
