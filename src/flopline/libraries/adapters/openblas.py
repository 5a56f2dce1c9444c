"""OpenBLAS, which NumPy's and SciPy's wheels each bring a copy of."""

import re
from collections.abc import Mapping
from typing import Any

from flopline.instructions.sets import rank
from flopline.libraries.adapter import Adapter, Choices, Switch, by_table, exported
from flopline.profile.libraries import Libraries, LoadedLibrary

_CORES = {
    "sse": "katmai prescott core2 penryn dunnington nehalem atom nano opteron opteron_sse3 "
    "barcelona bobcat",
    "avx": "sandybridge bulldozer piledriver steamroller",
    "avx2": "haswell zen excavator",
    "avx512": "skylakex cooperlake sapphirerapids",
    "neon": "armv8 cortexa53 cortexa55 cortexa57 cortexa72 cortexa73 emag8180 falkor neoversen1 "
    "thunderx thunderx2t99 thunderx3t110 tsv110 vortex",
    "sve": "armv8sve armv9sme neoversev1 neoversev2 neoversen2 a64fx",
}
_KERNELS = {core: name for name, cores in _CORES.items() for core in cores.split()}
_CORETYPE = Switch("OPENBLAS_CORETYPE", by_table(_KERNELS))
# The cores that every build with run-time dispatch holds.
_CHOICES = {
    "sse": "Nehalem",
    "avx": "Sandybridge",
    "avx2": "Haswell",
    "avx512": "SkylakeX",
    "neon": "ARMV8",
    "sve": "ARMV8SVE",
}


class OpenBLAS(Adapter):
    name = "OpenBLAS"
    role = "blas"
    files = r"/lib(scipy_)?openblas[^/]*$|/openblas[^/]*/lib(blas|lapack)[^/]*$"
    kernels = _KERNELS
    kernel_in_function = r"_([A-Z][A-Z0-9]+)$"
    switches = (_CORETYPE,)
    thread_switch = "OPENBLAS_NUM_THREADS"

    def read_files(self, library: LoadedLibrary) -> None:
        if version := re.search(r"-r(\d+\.\d+\.\d+)", " ".join(library.files)):
            library.version = version[1]

    def ask(self, library: LoadedLibrary, settings: Mapping[str, str]) -> None:
        def get(what: str, text: bool = True) -> Any:
            # Wheels rename the functions, so that two copies can share a process.
            names = [
                f"{a}openblas_get_{what}{b}" for a in ("", "scipy_") for b in ("", "64_", "_64")
            ]
            return exported(library, *names, text=text)()

        library.configured_threads = get("num_threads", text=False)
        self.choose(library, get("corename").decode())
        if version := re.match(r"OpenBLAS (\S+)", get("config").decode()):
            library.version = version[1]

    def choices(self, library: LoadedLibrary) -> Choices:
        return {name: {_CORETYPE: core} for name, core in _CHOICES.items()}

    def upgrade(self, library: LoadedLibrary, libraries: Libraries) -> str | None:
        widest = rank(libraries.widest or "")
        held = [
            name for name in library.compiled or [] if name in _CHOICES and rank(name) <= widest
        ]
        # On Arm, OpenBLAS prefers Neon on purpose where SVE is no wider.
        if library.selected == "neon":
            return None
        if held and rank(held[-1]) > rank(library.selected or ""):
            return f"Set OPENBLAS_CORETYPE={_CHOICES[held[-1]]}, or install a newer OpenBLAS."
        return None
