"""Tells which libraries a finished target had loaded, and which switches it was given."""

import os
import re
from collections.abc import Iterable, Mapping

from flopline.hardware.host import cpu_fields
from flopline.instructions.sets import rank
from flopline.libraries.adapter import Adapter, Switch
from flopline.libraries.registry import KNOWN
from flopline.profile.code import Function
from flopline.profile.libraries import Libraries, LoadedLibrary
from flopline.profile.model import Profile

# Libraries mean Skylake's AVX-512, which the Xeon Phi has only a part of.
_SKYLAKE = {"avx512f", "avx512cd", "avx512vl", "avx512bw", "avx512dq"}


def survey(profile: Profile, environment: Mapping[str, str]) -> None:
    """Fills `profile.libraries`. It runs nothing, and is cheap enough for every capture."""
    functions: dict[str, list[Function]] = {}
    for function in profile.functions:
        functions.setdefault(function.library, []).append(function)
    loaded = identify({*functions, *(profile.sampling.libraries if profile.sampling else ())})
    cpu = cpu_fields()
    usable = set(profile.host.supported if profile.host else ()) - {"amx"}
    if not set(cpu.get("flags", "").split()) >= _SKYLAKE:
        usable.discard("avx512")
    commands = [profile.command, *(process.command for process in profile.processes)]
    words = [word for command in commands for word in command]
    profile.libraries = Libraries(
        loaded=loaded,
        settings=settings_of(loaded, environment, words, profile.sources.values()),
        widest=max(usable, key=rank, default=None),
        intel=cpu.get("vendor_id") == "GenuineIntel",
    )
    for library in loaded:
        adapter = KNOWN[library.name]
        adapter.read_files(library)
        ran = [function for file in library.files for function in functions.get(file, ())]
        _read_kernel(adapter, library, ran)
        # Whether it could have done better depends on what it holds.
        if library.selected and rank(library.selected) < rank(profile.libraries.widest or ""):
            unexplained = not any(s.name in profile.libraries.settings for s in adapter.switches)
            if unexplained and any(re.search(adapter.files, file) for file in library.files):
                read_compiled(library)


def identify(files: Iterable[str]) -> list[LoadedLibrary]:
    """The known libraries among `files`. Copies in different folders are different libraries."""
    files = sorted(files)
    found: dict[tuple[str, str], LoadedLibrary] = {}
    for adapter in KNOWN.values():
        pattern = re.compile("|".join(filter(None, (adapter.files, adapter.hosts))))
        for file in filter(pattern.search, files):
            key = adapter.name, os.path.dirname(file)
            found.setdefault(key, LoadedLibrary(adapter.name, [], adapter.role)).files.append(file)
    return list(found.values())


def read_compiled(library: LoadedLibrary) -> None:
    from flopline.instructions.compiled import compiled_sets

    held = [sets for sets in map(compiled_sets, library.files) if sets is not None]
    if held:
        library.compiled = sorted({name for sets in held for name in sets}, key=rank)


def _read_kernel(adapter: Adapter, library: LoadedLibrary, ran: list[Function]) -> None:
    """Some libraries name each function after the kernel that it belongs to."""
    if adapter.kernel_in_function:
        pattern = re.compile(adapter.kernel_in_function)
        named = {found[1].lower() for f in ran if (found := pattern.search(f.name))}
        if kernels := sorted(named & adapter.kernels.keys()):
            adapter.choose(library, max(kernels, key=lambda name: rank(adapter.kernels[name])))


def settings_of(
    libraries: Iterable[LoadedLibrary],
    environment: Mapping[str, str],
    command: list[str],
    sources: Iterable[str] = (),
) -> dict[str, str]:
    """What was asked for. Only execution shows whether a switch took effect."""
    sources = list(sources)
    settings = {}
    for library in libraries:
        for switch in KNOWN[library.name].switches if library.name in KNOWN else ():
            variables = {
                name: value
                for name in switch.carriers or (switch.name,)
                if (value := _variable(name, environment, command, sources)) is not None
            }
            value = (
                _option(switch, variables, command)
                if switch.carriers
                else variables.get(switch.name)
            )
            if value is not None:
                settings[switch.name] = value
    return settings


def _variable(
    name: str, environment: Mapping[str, str], command: list[str], sources: list[str]
) -> str | None:
    """As inherited, set by `env` on the command line, or assigned a literal by the program."""
    value = environment.get(name)
    for word in command:
        if word.startswith(f"{name}="):
            value = word.partition("=")[2]
    for text in (*command, *sources):
        if name in text:
            for assigned in re.finditer(rf"""{name}["']?\]?\s*[=,:]\s*["']([^"'\n]*)""", text):
                if "#" not in text[text.rfind("\n", 0, assigned.start()) + 1 : assigned.start()]:
                    value = assigned[1]
    return value


def _option(switch: Switch, variables: dict[str, str], command: list[str]) -> str | None:
    """The last carrier outranks the command line, which outranks the others."""
    carried = [variables.get(name, "").split(switch.separator) for name in switch.carriers]
    options = [option for words in (*carried[:-1], command, carried[-1]) for option in words]
    values = [
        option.partition("=")[2] for option in options if option.startswith(f"{switch.name}=")
    ]
    return values[-1] if values else None
