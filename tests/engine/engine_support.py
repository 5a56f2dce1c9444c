"""Runs a program under the engine alone, with no sampler and no report."""

import subprocess
import tempfile
from pathlib import Path

from support import check_sums

from flopline.capture.exact.session import Session
from flopline.capture.user_code import UserCode
from flopline.profile.builder import Builder
from flopline.profile.model import Profile

PROGRAMS = Path(__file__).with_name("programs")
ENGINE_SOURCE = Path(__file__).parents[2] / "native" / "engine"


def count_program(command, supervise=None, **options):
    """Gives the program's output and its profile. `supervise` waits for it, as a tracer would."""
    command = [str(word) for word in command]
    profile = Profile(kind="run", command=command)
    with tempfile.TemporaryDirectory() as folder:
        session = Session(UserCode(), Path(folder))
        with subprocess.Popen(
            command, env=session.prepare(), stdout=subprocess.PIPE, text=True, **options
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
