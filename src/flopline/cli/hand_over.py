"""Passes a command from a flopline that cannot decode instructions to one that can."""

import os
import shutil
from typing import NoReturn

from flopline.capture.environment import PYTHON_VARIABLE, active_python, is_beside_own_python
from flopline.errors import FloplineError


def hand_over(arguments: list[str], cause: str) -> NoReturn:
    """To the next flopline on PATH, which runs scripts with the Python that this one would."""
    found = (shutil.which("flopline", path=folder) for folder in os.get_exec_path())
    others = [path for path in found if path and not is_beside_own_python(path)]
    if not others or PYTHON_VARIABLE in os.environ:
        raise FloplineError(cause)
    variables = {PYTHON_VARIABLE: active_python()}
    os.execve(others[0], [others[0], *arguments], os.environ | variables)
