"""Decodes the functions that matter, each once, and puts what was seen in them into the profile."""

from __future__ import annotations

import math
import os
import re
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from flopline.capture.compiled.jit_objects import Extent
from flopline.capture.user_code import UserCode
from flopline.instructions.debug.files import has_lines, separate_file
from flopline.instructions.elf import DAMAGE, Elf
from flopline.profile.builder import Builder
from flopline.profile.code import JIT, Function
from flopline.profile.compiled import Remark

if TYPE_CHECKING:
    from flopline.capture.compiled.code import Code, Origin
    from flopline.capture.compiled.sources import Sources
    from flopline.instructions.debug.units import DebugInfo
    from flopline.instructions.listing import Listing
    from flopline.instructions.symbols import CodeFile

MOST_FUNCTIONS = 100  # of the user's, by samples and again by counts
_LARGEST = 1 << 18  # bytes of one function
_LARGEST_SOURCE = 50_000  # lines
_CLEAR_CACHE = "Numba may have run its old code: delete the .nbi files in __pycache__"
_REMARK = re.compile(r"^remark: (/.+?):(\d+):\d+: loop not vectorized: (.+)$", re.MULTILINE)
# What comes ready built, wherever it is put.
_READY_BUILT = re.compile(
    r"^/(usr/)?s?bin/|/(python|java)[\d.]*$|/(ld-|libpython3|libjvm|libmkl_|libopenblas|libblis)[^/]*$"
    r"|/lib(c|m|mvec|[gi]?omp5?|gfortran|stdc\+\+|mpi|mpich|tbb|blas|lapack)[-.][^/]*$"
    r"|/\.javacpp/cache/"
)

_Identity = tuple[Function, bytes, bytes]  # with its code and its line table


class CodeReader:
    """One serves all the passes of a capture."""

    def __init__(self, builder: Builder, user_code: UserCode, folder: str | None = None) -> None:
        self.builder, self._user_code = builder, user_code
        self.folder = folder  # of the exact engine's records
        self._codes: dict[Extent, Code | None] = {}
        self._generated: dict[_Identity, Code | None] = {}
        self._remarks: list[Remark] = []
        self.functions: set[Function] = set()  # those that have been read
        self.is_own_library = cache(self._is_own_library)
        self.is_own = cache(self._is_own)
        self._debug_info = cache(self._open_debug_info)

    def _is_own_library(self, path: str) -> bool:
        if not path.startswith("/") or path not in self._user_code or _READY_BUILT.search(path):
            return False
        return not os.path.isdir(os.path.dirname(path) + "/../conda-meta")

    def _is_own(self, extent: Extent) -> bool:
        """Whether it is the user's. Numba's functions are, if they have or could have lines."""
        if extent.file:
            return self.is_own_library(extent.file.path)
        if (known := self._generated.get(_identity(extent))) and known.origin.user:
            return True
        numbas = extent.function.name.startswith(("numba.", "NRT_"))  # linked into the same object
        return not numbas and (has_lines(extent.elf) or bool(self._recipe(extent)))

    def _recipe(self, extent: Extent) -> str | None:
        from flopline.capture.compiled.twins import recipe_for

        return recipe_for(extent.elf, self.folder) if self.folder else None

    def code_of(self, extent: Extent) -> Code | None:
        """Generated code with the same bytes is one function, in whichever process or pass."""
        if extent not in self._codes:
            code = None if extent.file else self._generated.get(_identity(extent))
            if not code and extent.elf.architecture and 0 < len(extent.code) <= _LARGEST:
                from flopline.capture.compiled.code import Code, listing_of

                listing = listing_of(extent)
                code = Code(extent, listing, self._origin(extent, listing), self.builder)
                self.functions.add(extent.function)
                if not extent.file:
                    self._generated[identity := _identity(extent)] = code
                    # It lends its lines to a pass that has none, unless another could as well.
                    if (bare := (*identity[:2], b"")) != identity:
                        self._generated[bare] = None if bare in self._generated else code
            self._codes[extent] = code
        return self._codes[extent]

    def _origin(self, extent: Extent, listing: Listing) -> Origin:
        from flopline.capture.compiled.code import Origin, filled_in
        from flopline.capture.compiled.twins import twin_of

        if not self.is_own(extent):
            return Origin(user=False)
        elf, path, addresses = extent.elf, extent.function.library, listing.addresses
        compiler = _compiler_of(elf) if extent.file else "Numba"
        if not extent.file and (recipe := self._recipe(extent)):
            twin, remarks = twin_of(extent, recipe)
            if not twin:
                return Origin(True, compiler, [], "cached")
            self._hear(remarks)
            elf, shift = twin.elf, twin.addresses.start - extent.addresses.start
            addresses = [address + shift for address in addresses]
        try:
            info, sources = self._debug_info(elf, extent.file)
            if not (unit := info and info.unit_at(addresses[0])):
                return Origin(True, compiler, [], "absent") if extent.file else Origin(user=False)
            frames = unit.frames(addresses)
            own = {each: sources.own_lines(each) for each in set(frames)}
            producer = "Cython, " * sources.through_cython + (unit.producer or compiler)
        except DAMAGE as error:
            why = f" ({error})" if isinstance(error, ValueError) else ""
            self._note(
                f"The debug information of {path} is damaged{why}, so lines are missing. "
                "Build it again."
            )
            return Origin(True, compiler, [], "damaged")
        used = {sources.path_of(frame.file) for each in own for frame in each}
        if changed := sources.changed & used or (sources.changed if "Cython" in producer else ()):
            again = f"Build {os.path.basename(path)} again"
            for file in changed:
                self._note(
                    f"{file} has changed since it was compiled, so its lines are not shown. "
                    f"{again if extent.file else _CLEAR_CACHE}."
                )
            return Origin(True, producer, [], "changed")
        chains = [own[each] for each in frames]
        if not any(chains):
            return Origin(user=False)  # a library's code, such as a template's, in the user's file
        return Origin(True, producer, filled_in(chains, listing))

    def _open_debug_info(self, elf: Elf, file: CodeFile | None) -> tuple[DebugInfo | None, Sources]:
        from flopline.capture.compiled.sources import Sources
        from flopline.instructions.debug.units import DebugInfo

        built, path = math.inf, file.path if file else JIT  # Numba's sources have checksums
        with suppress(OSError):
            built = os.path.getmtime(file.source or path) if file else built
        holder = elf if has_lines(elf) else separate_file(elf, path)
        sources = Sources(self._user_code, built, os.path.dirname(path))
        return DebugInfo(holder) if holder else None, sources

    def _note(self, note: str) -> None:
        notes = self.builder.profile.notes
        notes += [note] * (note not in notes)

    def _hear(self, remarks: bytes) -> None:
        found = _REMARK.findall(remarks.decode(errors="replace"))
        self._remarks += (Remark(file, int(line), text) for file, line, text in found)

    def store(self, *, counted: bool) -> None:
        """Adds to the profile's routines what has been seen since the last call."""
        profile = self.builder.profile
        codes = [code for code in dict.fromkeys(self._codes.values()) if code]
        with suppress(OSError):
            for path in Path(self.folder).glob("remarks-*") if self.folder and codes else ():
                self._hear(path.read_bytes())
        known = {routine.key: routine for routine in profile.routines}
        for code in codes:
            if code.samples or code.executions:
                routine = code.take_routine(list(dict.fromkeys(self._remarks)), counted=counted)
                if (first := known.setdefault(routine.key, routine)) is not routine:
                    first.add(routine)
        profile.routines = list(known.values())
        for file in {site.file for site in profile.sites if site.file} - profile.sources.keys():
            from flopline.capture.compiled.sources import text_of

            # A Python file is kept with the checks that all the user's Python gets.
            is_frames = any(frame.file == file for frame in profile.frames)
            if not is_frames and 0 < len(text := text_of(file)) <= _LARGEST_SOURCE:
                profile.sources[file] = "\n".join(text)


def _identity(extent: Extent) -> _Identity:
    lines = extent.elf.named_sections.get(".debug_line")
    table = bytes(extent.elf.view(lines.offset, lines.size)) if lines else b""
    return extent.function, extent.code, table


def _compiler_of(elf: Elf) -> str:
    """The start-up files of gcc are linked into other compilers' programs too."""
    with suppress(*DAMAGE):
        if section := elf.named_sections.get(".comment"):
            names = (
                bytes(elf.view(section.offset, section.size)).decode(errors="replace").split("\0")
            )
            ranked = (n for word in ("rustc", "clang", "Intel", "GCC") for n in names if word in n)
            return next(ranked, "")
    return ""
