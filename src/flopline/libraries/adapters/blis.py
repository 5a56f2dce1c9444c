"""BLIS."""

from collections.abc import Mapping

from flopline.libraries.adapter import Adapter, Choices, Switch, exported, version_numbers
from flopline.profile.libraries import Libraries, LoadedLibrary

_CONFIGURATIONS = {
    "sse": "penryn",
    "avx": "sandybridge bulldozer piledriver steamroller excavator",
    "avx2": "haswell zen zen2 zen3",
    "avx512": "skx knl zen4 zen5",
    "neon": "cortexa53 cortexa57 thunderx2 firestorm altra altramax",
    "sve": "armsve a64fx",
}
_KERNELS = {word: name for name, words in _CONFIGURATIONS.items() for word in words.split()}
# Every version takes these numbers. BLIS 2.0 also takes names, which 0.9 reads as 0: AVX-512.
_NUMBERS = {"sse": "5", "avx": "4", "avx2": "3", "avx512": "0"}


def _is_amds(library: LoadedLibrary) -> bool:
    """AMD's fork numbers its configurations in another way."""
    return "AOCL" in (library.version or "") or any("libblis-mt" in f for f in library.files)


def _limit(value: str, library: LoadedLibrary) -> str | None:
    if _is_amds(library) or not value.isdigit():
        is_old = not _is_amds(library) and (0,) < version_numbers(library) < (1,)
        return None if is_old else BLIS.kernels.get(value.lower())
    return next((name for name, number in _NUMBERS.items() if number == value), library.selected)


_ARCH_TYPE = Switch("BLIS_ARCH_TYPE", _limit)


class BLIS(Adapter):
    name = "BLIS"
    role = "blas"
    files = r"/libblis[^/]*$|/blis[^/]*/libblas[^/]*$"
    kernels = _KERNELS | {"generic": "sse"}
    kernel_in_function = r"^bli_[sdcz]gemm(?:sup_\w\w)?_([a-z]+\d?)_(?:asm|int|ref)"
    switches = (_ARCH_TYPE,)
    asking_may_abort = True  # with a BLIS_ARCH_TYPE that this build lacks
    thread_switch = "BLIS_NUM_THREADS"

    def ask(self, library: LoadedLibrary, settings: Mapping[str, str]) -> None:
        exported(library, "bli_init")()
        library.version = exported(library, "bli_info_get_version_str", text=True)().decode()
        library.configured_threads = max(exported(library, "bli_thread_get_num_threads")(), 1)
        number = exported(library, "bli_arch_query_id")()
        self.choose(library, exported(library, "bli_arch_string", text=True)(number).decode())

    def choices(self, library: LoadedLibrary) -> Choices:
        if _is_amds(library):
            return {}
        return {name: {_ARCH_TYPE: number} for name, number in _NUMBERS.items()}

    def upgrade(self, library: LoadedLibrary, libraries: Libraries) -> str | None:
        # Choosing AVX2 on a CPU with one AVX-512 unit is deliberate, so only "generic" is a fault.
        if library.kernel != "generic" or libraries.widest not in ("avx2", "avx512"):
            return None
        if "avx2" in (library.compiled or []) and not _is_amds(library):
            return f"Set BLIS_ARCH_TYPE={_NUMBERS['avx2']} (haswell), or install a newer BLIS."
        return "Install a BLIS that was configured for x86_64 or for this CPU."
