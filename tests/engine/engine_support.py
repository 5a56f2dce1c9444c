"""Runs a program under the engine alone, with no sampler and no report."""

import os
import platform
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from support import check_sums, compile_c

from flopline.capture.exact.session import Session
from flopline.capture.user_code import UserCode
from flopline.profile.builder import Builder
from flopline.profile.model import Profile

PROGRAMS = Path(__file__).with_name("programs")
ENGINE_SOURCE = Path(__file__).parents[2] / "native" / "engine"
NATIVE = platform.machine()
ARM_LIBRARIES = "/lib/aarch64-linux-gnu" if NATIVE == "aarch64" else "/usr/aarch64-linux-gnu/lib"
ARM_ROOT = os.environ.get("FLOPLINE_ARM_ROOT")
needs_arm_root = pytest.mark.skipif(
    not ARM_ROOT, reason="FLOPLINE_ARM_ROOT names no root from scripts/arm-root"
)

_AWKWARD = [
    "alternate_stack.c",
    "cancelled_thread.c",
    "caught_faults.c",
    "exceptions.cpp",
    "exit_under_signals.c",
    "far_operands.c",
    "fork_while_computing.c",
    "hot_code_rewritten.c",
    "interrupted_calls.c",
    "live_flags.c",
    "long_jump.c",
    "red_zone.c",
    "rewritten_code.c",
    "shunned_faults.c",
    "signal_storm.c",
    "swap_context.c",
    "tight_loops.c",
]
# These use what only one architecture has.
_OWN = {
    "x86_64": ["signal_at_every_boundary.c"],
    "aarch64": ["aarch64/exclusives.c", "aarch64/predicates.c", "aarch64/signed_pointers.c"],
}
_PROGRAM_FLAGS = {"x86_64": "-mno-red-zone", "aarch64": "-mbranch-protection=standard"}


def awkward_programs(machine):
    """Each checks its own behaviour, and prints how many FLOPs it executed."""
    return _AWKWARD + _OWN.get(machine, [])


def _compiler(name, machine):
    return name if machine == NATIVE else f"{machine}-linux-gnu-{name}"


def build(name, folder, *more, machine=NATIVE):
    compiler = _compiler("g++" if name.endswith(".cpp") else "gcc", machine)
    flags = ["-Wall", "-Wextra", "-Werror", "-pthread", "-fexceptions", _PROGRAM_FLAGS[machine]]
    flags += ["-Wl,--no-as-needed", *more]
    return compile_c(PROGRAMS / name, folder / "program", *flags, compiler=compiler)


def build_engine(folder, variant, machine=NATIVE):
    """With undefined behaviour made fatal."""
    first, *others = sorted([*ENGINE_SOURCE.glob("*.c"), *ENGINE_SOURCE.glob(f"{machine}/*.[cS]")])
    flags = "-O1 -shared -fPIC -nostdlib -ffreestanding -mgeneral-regs-only -fvisibility=hidden"
    flags += (
        " -fno-stack-protector -fno-strict-aliasing -Wl,-z,initfirst,-z,now -Wall -Wextra -Werror"
    )
    flags += " -fsanitize=undefined -fsanitize-undefined-trap-on-error -D" + variant
    flags += " -mno-outline-atomics -mbranch-protection=none" * (machine == "aarch64")
    others += [f"-I{ENGINE_SOURCE}", *flags.split()]
    return compile_c(first, folder / "libengine.so", *others, compiler=_compiler("gcc", machine))


def qemu_user(cpu="max"):
    if not shutil.which("qemu-aarch64"):
        pytest.skip("qemu-aarch64 is not installed")
    return ["qemu-aarch64", "-cpu", cpu, *["-L", "/usr/aarch64-linux-gnu"] * (NATIVE != "aarch64")]


def count_program(command, supervise=None, emulator=(), **options):
    """Gives the program's output and its profile. `supervise` waits for it, as a tracer would."""
    command = [str(word) for word in command]
    profile = Profile(kind="run", command=command)
    with tempfile.TemporaryDirectory() as folder:
        session = Session(UserCode(), Path(folder))
        environment = session.prepare()
        if emulator:
            command = [*emulator, "-E", f"LD_PRELOAD={environment.pop('LD_PRELOAD')}", *command]
        with subprocess.Popen(
            command, env=environment, stdout=subprocess.PIPE, text=True, **options
        ) as process:
            if supervise:
                supervise(process.pid)
            output = process.communicate()[0]
        assert process.returncode == 0
        session.collect(Builder(profile), process.pid)
    check_sums(profile)
    return output, profile


def flops_in(profile):
    return sum(sum(count.work.flops.values()) for count in profile.counts)


def bytes_in(profile, function):
    rows = [c for c in profile.counts if profile.functions[c.function].name == function]
    return sum(count.work.bytes for count in rows)
