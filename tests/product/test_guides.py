"""Runs the commands in the manual's console blocks, as a reader would type them."""

import os
import re
import shutil
import subprocess
import sysconfig
from functools import cache
from importlib.util import find_spec

import pytest
from support import ROOT

from flopline.capture.exact import unavailable

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```console\n(.*?)^```", re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)", re.MULTILINE)
# These install, test or benchmark, which takes minutes.
LEFT_OUT = re.compile(r"pip install|apt(-get)? install|scripts/test|\.ci/|pytest|benchmarks/")
# What a command that matches needs, beyond flopline's own dependencies.
NEEDS = {
    r"\bjax\b": "jax",
    r"\btorch\b|small_transformer|(f32|int8)\.flopline": "torch",
    r"numba|lattice_boltzmann": "numba",
    r"pyopencl|small_kernels|vortex": "pyopencl",
}
NEEDS_EXACT_ENGINE = re.compile(r"--fail-above|--time native|--engine exact|roofline\.|count\(")


def commands_in(page):
    blocks = BLOCK.findall(page.read_text())
    commands = [command for block in blocks for command in COMMAND.findall(block)]
    return [command for command in commands if not LEFT_OUT.search(command)]


@cache
def has_opencl_device():
    import pyopencl

    try:
        return any(platform.get_devices() for platform in pyopencl.get_platforms())
    except pyopencl.Error:
        return False


def obstacle_to(command):
    for pattern, library in NEEDS.items():
        if re.search(pattern, command):
            if not find_spec(library):
                return f"{library} is not installed"
            if library == "pyopencl" and not has_opencl_device():
                return "there is no OpenCL device"
    if NEEDS_EXACT_ENGINE.search(command) and (cause := unavailable()):
        return f"the exact engine cannot run: {cause}"
    return None


@pytest.mark.parametrize(
    "page", [page for page in PAGES if commands_in(page)], ids=lambda page: page.name
)
def test_the_commands_of_a_page_succeed_in_order(page, tmp_path, empty_cache):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    path = sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]
    obstacles = set()
    for command in commands_in(page):
        if obstacle := obstacle_to(command):
            obstacles.add(obstacle)
            continue
        done = subprocess.run(
            ["bash", "-e", "-c", command.replace("/tmp/", f"{tmp_path}/")],
            cwd=tmp_path,
            env={**os.environ, "PATH": path},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, f"$ {command}\n{done.stdout}{done.stderr}"
        assert "Traceback" not in done.stderr, f"$ {command}\n{done.stderr}"
    if obstacles:
        pytest.skip(f"some commands were not run: {'; '.join(sorted(obstacles))}")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(), flags=re.DOTALL)
    links = re.findall(r"\]\((?!\w+:)([^)#]+)", prose)
    assert [link for link in links if not (page.parent / link).exists()] == []
