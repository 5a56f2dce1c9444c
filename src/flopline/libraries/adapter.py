"""Everything that flopline knows of one library, which is a subclass of `Adapter`.

To support another library, write its adapter in `adapters/` and list it in `registry.py`.
"""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple

from flopline.hardware.device_probes import DeviceProbe
from flopline.libraries.hooks import LibraryHooks
from flopline.libraries.waiting import Waiter
from flopline.profile.libraries import Libraries, LoadedLibrary, Role


@dataclass(frozen=True)
class Switch:
    """An environment variable, or an option inside one of `carriers`, such as XLA_FLAGS."""

    name: str
    # The newest set that a value still allows; None if it takes nothing away.
    limit: Callable[[str, LoadedLibrary], str | None]
    carriers: tuple[str, ...] = ()
    separator: str = " "

    def environment(self, value: str, base: Mapping[str, str]) -> dict[str, str]:
        """The variable that gives this switch `value` and keeps the other options in `base`."""
        if not self.carriers:
            return {self.name: value}
        carrier = self.carriers[-1]
        options = base.get(carrier, "").split(self.separator)
        kept = [option for option in options if option and not option.startswith(f"{self.name}=")]
        return {carrier: self.separator.join([*kept, f"{self.name}={value}"])}


def by_table(table: Mapping[str, str]) -> Callable[[str, LoadedLibrary], str | None]:
    """The limit of a switch whose values, in any case, are the lower-case keys of `table`."""
    return lambda value, _: table.get(value.strip().lower())


class Probe(NamedTuple):
    """A little work that shows what an installed library runs."""

    module: str
    setup: str
    expressions: tuple[str, ...]  # each is repeated for a moment


Choices = dict[str, dict[Switch, str]]  # by instruction set, the switches that select it
DeviceKind = Literal["cuda", "opencl"]


class Adapter:
    """A subclass gives only what applies to its library, and never imports it until it is used."""

    name: ClassVar[str]

    # Its array operations, for `ops` and `watch`.
    hooks: ClassVar[type[LibraryHooks] | None] = None
    devices: ClassVar[DeviceKind | None] = None  # what `device_probes` can measure

    # Its native code, for `isa` and the findings.
    role: ClassVar[Role | None] = None
    files: ClassVar[str] = ""  # a pattern that the paths of its mapped files match
    hosts: ClassVar[str | None] = None  # a pattern for the files that it is linked into
    functions: ClassVar[str | None] = None  # a pattern for its functions in such a file
    dispatches: ClassVar[bool] = True  # False if each set needs a build of its own
    jit: ClassVar[bool] = False  # it generates code
    names_all_code: ClassVar[bool] = False  # that it generates, if it names any
    package: ClassVar[str | None] = None  # the Python distribution whose version it has

    kernels: ClassVar[Mapping[str, str]] = {}  # a dispatcher's choice, in lower case, and its set
    kernel_in_function: ClassVar[str | None] = None  # its first group is a key of `kernels`
    switches: ClassVar[tuple[Switch, ...]] = ()
    thread_switch: ClassVar[str | None] = None
    asking_may_abort: ClassVar[bool] = False  # then it is never asked inside the target
    asked_by_command: ClassVar[bool] = False  # then it need not be loaded to be asked

    fallback_products: ClassVar[str | None] = None  # functions that multiply matrices without BLAS
    widen: ClassVar[str | None] = None  # the remedy when its hot code is scalar or narrow
    probe: ClassVar[Probe | None] = None

    def waiter(self) -> Waiter | None:
        """How to wait for its asynchronous work. None until the program has started its devices."""
        return None

    def device_probes(self) -> Iterator[DeviceProbe]:
        """One for each device that it finds. Runs in a process of its own."""
        return iter(())

    def read_files(self, library: LoadedLibrary) -> None:
        """Fills in what the library's paths tell. Must be cheap: every run does this."""
        if self.package:
            library.version = _installed_version(library.files[0], self.package)

    def ask(self, library: LoadedLibrary, settings: Mapping[str, str]) -> None:
        """Fills in what the library says of itself, from a process that has it loaded."""

    def choices(self, library: LoadedLibrary) -> Choices:
        """How to make this version use each set. Callers leave out those that the CPU lacks."""
        return {}

    def upgrade(self, library: LoadedLibrary, libraries: Libraries) -> str | None:
        """How to reach `libraries.widest` when the library chose less with no switch set."""
        return None

    def explain(self, library: LoadedLibrary, libraries: Libraries) -> str | None:
        """Something about this library that misleads its users."""
        return None

    def choose(self, library: LoadedLibrary, kernel: str | None) -> None:
        library.kernel = kernel
        library.selected = self.kernels.get((kernel or "").lower())


def version_numbers(library: LoadedLibrary) -> tuple[int, ...]:
    """Empty if the version is unknown."""
    return tuple(map(int, re.findall(r"\d{1,9}", library.version or "")[:3]))


def _installed_version(path: str, package: str) -> str | None:
    """From the metadata beside the package that holds `path`, in whichever Python it belongs to."""
    site, found, _ = path.rpartition(f"/{package}/")
    if not found or not os.path.isdir(site):
        return None
    metadata = re.compile(rf"{package}(?:_cpu)?-(\d.*)\.(?:dist|egg)-info")
    return next((match[1] for match in map(metadata.fullmatch, os.listdir(site)) if match), None)


def exported(library: LoadedLibrary, *spellings: str, in_file: str = "", text: bool = False) -> Any:
    """A loaded library's function, by any of its names. It returns an int, or bytes if `text`."""
    import ctypes

    for file in filter(re.compile(in_file).search, library.files):
        loaded = ctypes.CDLL(file, os.RTLD_NOLOAD)
        for name in spellings:
            if function := getattr(loaded, name, None):
                function.restype = ctypes.c_char_p if text else ctypes.c_int
                return function
    raise LookupError(f"{library.name} exports no {spellings[0]}")
