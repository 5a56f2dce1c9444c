"""Intel's oneMKL, as shared libraries or linked into PyTorch."""

import re
from collections.abc import Mapping

from flopline.libraries.adapter import Adapter, Choices, Switch, by_table, exported
from flopline.profile.libraries import Libraries, LoadedLibrary

# "def" is the generic code, and "zen" the few kernels in it that are tuned for AMD.
_KERNELS = {
    "def": "sse",
    "cnr_def": "sse",
    "mc3": "sse",
    "avx": "avx",
    "zen": "avx2",
    "avx2": "avx2",
    "avx512": "avx512",
    "avx10": "avx512",
}
_SINGLE, _INTERFACE = r"/libmkl_rt\.", r"lp64\.so|/libtorch_cpu\."
_LIMITS = {"sse4_2": "sse", "avx": "avx", "avx2": "avx2", "avx2_e1": "avx2"}
_INSTRUCTIONS = Switch("MKL_ENABLE_INSTRUCTIONS", by_table(_LIMITS))
_REPRODUCIBLE = Switch("MKL_CBWR", by_table(_LIMITS | {"compatible": "sse", "sse2": "sse"}))


class MKL(Adapter):
    name = "MKL"
    role = "blas"
    files = r"/libmkl_[^/]*$"
    hosts = r"/libtorch_cpu\.so$"
    functions = r"mkl_"
    kernels = _KERNELS
    kernel_in_function = (
        r"^mkl_(?:blas|lapack_ps|dft|sparse)(?:_\w+)?_(zen|cnr_def|def|mc3|avx\d*)(?:_|$)"
    )
    switches = (_INSTRUCTIONS, _REPRODUCIBLE)
    thread_switch = "MKL_NUM_THREADS"

    def ask(self, library: LoadedLibrary, settings: Mapping[str, str]) -> None:
        import ctypes

        # The single dynamic library, if it is there, must set up the others.
        entry = _SINGLE if any(re.search(_SINGLE, file) for file in library.files) else _INTERFACE
        library.configured_threads = exported(library, "MKL_Get_Max_Threads", in_file=entry)()
        text = ctypes.create_string_buffer(256)
        exported(library, "MKL_Get_Version_String", in_file=entry)(text, len(text) - 1)
        if version := re.search(rb"Version (\d[\d.]*)", text.value):
            library.version = version[1].decode()

    def choices(self, library: LoadedLibrary) -> Choices:
        values = {"sse": "SSE4_2", "avx2": "AVX2", "avx512": "AVX512"}
        return {name: {_INSTRUCTIONS: value} for name, value in values.items()}

    def upgrade(self, library: LoadedLibrary, libraries: Libraries) -> str | None:
        if libraries.intel or library.selected != "sse":
            return None
        return (
            "MKL runs generic code for this routine on CPUs that are not Intel's, and no switch "
            "changes that. Use a newer MKL, or a build with OpenBLAS or BLIS."
        )

    def explain(self, library: LoadedLibrary, libraries: Libraries) -> str | None:
        if libraries.intel or _INSTRUCTIONS.name not in libraries.settings:
            return None
        return "MKL heeds MKL_ENABLE_INSTRUCTIONS only on Intel's CPUs."
