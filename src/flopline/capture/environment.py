"""Picks the Python that runs a script, and asks it about itself."""

import os
import shutil
import subprocess
import sys

from flopline.capture.cpython import OWN_BUILD, Build
from flopline.errors import FloplineError

# What pipx and `uv tool` leave in the environment that they make for a command.
_TOOL_RECEIPTS = ("pipx_metadata.json", "uv-receipt.toml")
_PATIENCE = 60  # seconds


def active_python() -> str:
    """That of the active venv or conda environment, unless the user has named flopline's own."""
    if getattr(sys.modules["__main__"].__spec__, "name", None) == "flopline.__main__":
        return sys.executable  # `python -m flopline`
    is_tool = any(os.path.exists(os.path.join(sys.prefix, name)) for name in _TOOL_RECEIPTS)
    active = [os.environ.get("VIRTUAL_ENV")]
    # Many shells start in conda's base environment, so being in it is no choice.
    if is_tool or os.environ.get("CONDA_DEFAULT_ENV") != "base":
        active.append(os.environ.get("CONDA_PREFIX"))
    pythons = [
        os.path.join(os.path.abspath(prefix), "bin", "python") for prefix in filter(None, active)
    ]
    pythons = [python for python in pythons if os.path.exists(python)]
    on_path = shutil.which("python") or shutil.which("python3")
    # One environment can be activated on top of another, and PATH says which is.
    chosen = (
        on_path if on_path in pythons or (is_tool and not pythons) else next(iter(pythons), None)
    )
    if chosen is None or _is_beside_own_python(chosen):
        return sys.executable
    return chosen


def _is_beside_own_python(program: str) -> bool:
    return os.path.samefile(os.path.dirname(program) or ".", os.path.dirname(sys.executable))


_DESCRIBE = (
    "import sys; v = sys.version_info; "
    "sys.stdout.write('%s %d %d %d' % (getattr(sys, 'implementation', None) and "
    "sys.implementation.name or 'cpython', v[0], v[1], 't' in getattr(sys, 'abiflags', '')))"
)


def build_of(python: str) -> Build:
    if python == sys.executable:
        return OWN_BUILD
    answer = _answer(python, "-S", "-c", _DESCRIBE)
    if len(answer) != 4:
        raise FloplineError(f"{python} does not run as a Python; check that `{python} -V` works")
    return Build(answer[0], (int(answer[1]), int(answer[2])), answer[3] == "1")


_FIND = (
    "import sys; sys.path[:] = filter(None, sys.path); from importlib.util import find_spec; "
    "print(*filter(find_spec, sys.argv[1:]))"
)


def installed_in(python: str, modules: list[str]) -> list[str]:
    """Those of the top-level `modules` that it can import."""
    found = _answer(python, "-c", _FIND, *modules)
    return [module for module in modules if module in found]


def _answer(python: str, *arguments: str) -> list[str]:
    try:
        return subprocess.run(
            [python, *arguments],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_PATIENCE,
        ).stdout.split()
    except (OSError, subprocess.TimeoutExpired):
        return []
