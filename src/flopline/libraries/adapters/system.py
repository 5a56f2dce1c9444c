"""The libraries that come with the system: glibc, OpenMP and the reference BLAS."""

import os
import struct
from collections.abc import Mapping

from flopline.libraries.adapter import Adapter, Choices, Switch, exported
from flopline.profile.libraries import LoadedLibrary


def _limit(value: str, library: LoadedLibrary) -> str | None:
    """Spellings that end in `_Usable` do nothing."""
    masked = set(value.split(","))
    if masked & {"-AVX2", "-FMA"}:
        return "sse" if "-AVX" in masked else "avx"
    return "avx2" if masked & {"-AVX512F", "-AVX512VL"} else None


_HWCAPS = Switch("glibc.cpu.hwcaps", _limit, ("GLIBC_TUNABLES",), ":")
_NO_AVX512 = "-AVX512F,-AVX512VL"


class Glibc(Adapter):
    """Its copies and mathematical functions are chosen for the CPU when it loads."""

    name = "glibc"
    files = r"/(libc|libm|libmvec|ld)(-2\.\d+)?\.so(\.\d)?$|/ld-linux[^/]*$"
    switches = (_HWCAPS,)
    widen = (
        "The C library's mathematical functions take one value at a time. NumPy has vector "
        "versions of more of them in float32; in C, -O3 -ffast-math calls those of libmvec "
        "(on Arm, from gcc 14 and glibc 2.39)."
    )

    def ask(self, library: LoadedLibrary, settings: Mapping[str, str]) -> None:
        import ctypes

        library.version = (os.confstr("CS_GNU_LIBC_VERSION") or "").removeprefix("glibc ")
        leaf = ctypes.CDLL(None)["__x86_get_cpuid_feature_leaf"]  # <sys/platform/x86.h>
        leaf.restype = ctypes.c_void_p
        # Each leaf is CPUID's eax, ebx, ecx and edx, and then the same for the features in use.
        basic, extended = (struct.unpack("8I", ctypes.string_at(leaf(n), 32)) for n in (0, 1))
        avx, fma = basic[6] >> 28 & 1, basic[6] >> 12 & 1
        avx2, avx512vl = extended[5] >> 5 & 1, extended[5] >> 31 & 1
        if avx2 and fma:
            library.selected = "avx512" if avx512vl else "avx2"
        else:
            library.selected = "avx" if avx else "sse"

    def choices(self, library: LoadedLibrary) -> Choices:
        return {
            "sse": {_HWCAPS: f"{_NO_AVX512},-AVX2,-FMA,-FMA4,-AVX,-AVX_Fast_Unaligned_Load"},
            "avx2": {_HWCAPS: _NO_AVX512},
        }


class OpenMP(Adapter):
    role = "openmp"
    thread_switch = "OMP_NUM_THREADS"

    def ask(self, library: LoadedLibrary, settings: Mapping[str, str]) -> None:
        # Asking starts a runtime, and Intel's and LLVM's abort if another has started already.
        os.environ["KMP_DUPLICATE_LIB_OK"] = "True"
        library.configured_threads = exported(library, "omp_get_max_threads")()


class GnuOpenMP(OpenMP):
    name = "GNU OpenMP"
    files = r"/libgomp[-.][^/]*$"


class LlvmOpenMP(OpenMP):
    name = "LLVM OpenMP"
    files = r"/libomp[-.][^/]*$"


class IntelOpenMP(OpenMP):
    name = "Intel OpenMP"
    files = r"/libiomp5[-.][^/]*$"


class ReferenceBLAS(Adapter):
    """Netlib's BLAS, which distributions install when nothing better is asked for."""

    name = "Reference BLAS"
    role = "blas"
    files = r"/blas/libblas[^/]*$"
    widen = "This is the unoptimised reference BLAS. Install OpenBLAS, BLIS or MKL in its place."
