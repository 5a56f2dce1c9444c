"""What the command says for itself, beside a report; above all, of mistakes in a command line."""

import os
import re
import shutil
import sys
from contextlib import suppress
from importlib.machinery import PathFinder
from itertools import pairwise

from flopline.capture.target import Target
from flopline.errors import FloplineError
from flopline.report.document import printable
from flopline.report.outputs import SUFFIXES


def tell(message: str) -> None:
    """One line on standard error. If that is closed, the exit status must still tell."""
    if sys.stderr:  # print() would take None for standard output
        with suppress(OSError):
            print(f"flopline: {printable(' '.join(message.splitlines()))}", file=sys.stderr)


_HEAD_BYTES = 4096
# Installers write Python scripts that begin with #!/bin/sh and a line that starts with quotes.
_OTHER_INTERPRETER = re.compile(rb"#!.*[/ ](?:(?:ba|da|k|z|c|tc)?sh|perl|node)(?: .*)?\n(?!['\"])")


def check_target(target: Target) -> None:
    """Refuses a script that is plainly a program, and the reverse. Python judges all others."""
    name = target.name
    if target.kind == "script" and (remedy := _instead_of_a_script(name)):
        raise FloplineError(f"{name} is not a Python script; {remedy}")
    if target.kind == "program" and os.path.isfile(name) and not shutil.which(name):
        if name.endswith(".py"):
            raise FloplineError(f"cannot run {name} as a program; for a script, leave out the `--`")
        if "/" not in name and os.access(name, os.X_OK):
            raise FloplineError(f"{name} is not on PATH; for the one in this folder, give ./{name}")


def _instead_of_a_script(name: str) -> str | None:
    if name.endswith(".py"):
        return None
    if not os.path.exists(name):
        return _instead_of_a_word(name)
    if name.endswith(".ipynb"):
        return "in a notebook, use `%load_ext flopline` and then `%%flopline` above a cell"
    if _is_another_kind_of_program(name):
        return f"give `-- {name if '/' in name else './' + name} ARGS` to run a program"
    return None


def _instead_of_a_word(name: str) -> str | None:
    if name.isdecimal():
        return f"for a running process, use `flopline attach {name}`"
    if shutil.which(name):
        if name.startswith("python"):
            return f"leave that word out, or give `-- {name} ARGS` to use that interpreter"
        return f"give `-- {name} ARGS` to run a program"
    if name.isidentifier() and PathFinder.find_spec(name):
        return f"give a script that uses it, or `-m {name} ARGS` to run the module"
    return None


def _is_another_kind_of_program(path: str) -> bool:
    if os.path.isfile(path):  # reading from a pipe would take the script's start away
        with suppress(OSError), open(path, "rb") as file:
            head = file.read(_HEAD_BYTES)
            return head.startswith(b"\x7fELF") or bool(_OTHER_INTERPRETER.match(head))
    return False


def misplaced_output(command: list[str]) -> str | None:
    """After the run: an `-o FILE` that stood after the target, which wrote no such file."""
    for option, path in pairwise(command):
        if option == "-o" and path.endswith(SUFFIXES) and not os.path.exists(path):
            return (
                f"`-o {path}` went to the program, since flopline's options come before the "
                f"target. `flopline report -o {path}` writes this report there."
            )
    return None
