"""oneDNN, which generates its kernels while the program runs."""

from flopline.libraries.adapter import Adapter, Choices, Switch, by_table
from flopline.profile.libraries import LoadedLibrary

_LIMIT = by_table(
    {"sse41": "sse", "avx": "avx", "avx2": "avx2", "avx2_vnni": "avx2", "avx2_vnni_2": "avx2"}
)
_MAX_ISA = Switch("ONEDNN_MAX_CPU_ISA", _LIMIT)
_FORMER_MAX_ISA = Switch("DNNL_MAX_CPU_ISA", _LIMIT)
_VALUES = {"sse": "SSE41", "avx": "AVX", "avx2": "AVX2", "avx512": "AVX512_CORE"}


class OneDNN(Adapter):
    name = "oneDNN"
    files = r"/lib(dnnl|mkldnn)\.so[^/]*$"
    hosts = r"/libtorch_cpu\.so$|/libtensorflow_cc\.so[^/]*$|-onednn[^/]*/libnd4jcpu\.so$"
    functions = r"(\S+ )?dnnl(::|_)"
    jit = True
    switches = (_MAX_ISA, _FORMER_MAX_ISA)
    thread_switch = "OMP_NUM_THREADS"

    def choices(self, library: LoadedLibrary) -> Choices:
        # Version 1 knows only the former name; later ones read it too.
        former = any(".so.1" in file for file in library.files)
        switch = _FORMER_MAX_ISA if former else _MAX_ISA
        return {name: {switch: value} for name, value in _VALUES.items()}
