"""Lines for a Numba function that came without any from its disk cache.

The program ran that very code. Afterwards a twin is compiled with lines, in a process of its own,
and its lines are used only if its machine code is the same, byte for byte.
"""

import hashlib
import os
import subprocess
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

import msgspec

from flopline.capture.compiled import numba_lines
from flopline.capture.compiled.jit_objects import Extent, functions_of
from flopline.capture.stages import stage
from flopline.instructions.debug.files import has_lines
from flopline.instructions.elf import DAMAGE, Elf, recall, remember

_PATIENCE = 120  # seconds


class _Made(NamedTuple):
    sources: dict[bytes, str]  # the checksum of each path
    remarks: bytes
    objects: list[bytes]


def recipe_for(elf: Elf, folder: str) -> str | None:
    """There is one if the object holds a function of the user's."""
    paths = (numba_lines.recipe_path(folder, symbol) for _, symbol, _ in functions_of(elf))
    return next(filter(os.path.exists, paths), None)


def twin_of(extent: Extent, recipe: str) -> tuple[Extent | None, bytes]:
    """With the compiler's remarks."""
    code = b"".join(each.code for _, _, each in functions_of(extent.elf))
    _, remarks, objects = _made_from(recipe, hashlib.sha256(code).hexdigest())
    with suppress(*DAMAGE):
        # The function's own object comes last, after those of its callees.
        for elf in filter(has_lines, map(Elf, reversed(objects))):
            for _, _, twin in functions_of(elf):
                if twin.code == extent.code:
                    return twin, remarks
    return None, remarks


@cache
def _made_from(recipe: str, digest: str) -> _Made:
    """It is kept while its sources stay as they are."""
    with suppress(OSError, subprocess.SubprocessError):
        with open(recipe, "rb") as file:
            python, source = os.fsdecode(file.readline()[:-1]), file.readline()
        identity = hashlib.sha256(digest.encode() + source).hexdigest()
        with suppress(msgspec.DecodeError):
            known = msgspec.msgpack.decode(recall("twins", identity) or b"", type=_Made)
            if known.sources == _checksums(known.sources):
                return known
        with tempfile.TemporaryDirectory() as folder, stage("finding a cached function's lines"):
            command = [python, "-P", "-B", numba_lines.__file__, recipe, folder]
            environment = {**os.environ, "NUMBA_CACHE_DIR": folder + "/cache"}
            subprocess.run(
                command, env=environment, input=b"", capture_output=True, timeout=_PATIENCE
            ).check_returncode()
            twins = sorted(Path(folder).glob("twin-*"), key=lambda p: (len(p.name), p.name))
            made = _Made(
                _checksums(Path(folder, "sources").read_bytes().split(b"\0")),
                b"".join(path.read_bytes() for path in Path(folder).glob("remarks-*")),
                [path.read_bytes() for path in twins],
            )
        remember("twins", identity, msgspec.msgpack.encode(made))
        return made
    return _Made({}, b"", [])


def _checksums(paths: Iterable[bytes]) -> dict[bytes, str]:
    return {path: numba_lines.checksum_of(os.fsdecode(path)) for path in paths}
