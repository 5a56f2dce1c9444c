"""Asks loaded libraries what they chose. This runs in the target, or in a stand-in for it."""

import atexit
import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from flopline.profile.libraries import Libraries

ANSWERS = "libraries.json"
_MUTE = 3  # the exact engine's request to stop counting this thread


def start(folder: Path, settings: dict[str, Any]) -> None:
    """The entry point in a Python target. It asks at exit, so the program sees no new import."""
    pid = os.getpid()

    def answer() -> None:
        # Nothing that goes wrong here may show in the program's output or exit status.
        with suppress(Exception):
            if os.getpid() == pid:
                _answer_for_this_process(folder, settings["engine"])

    atexit.register(answer)


def _answer_for_this_process(folder: Path, engine: str | None) -> None:
    # A numbers.py or a json.py beside the program must not stand in for the real one.
    if not sys.flags.safe_path:
        del sys.path[0]
    if engine:
        # Not through `capture.exact`: importing that is some of the work to leave out.
        import ctypes

        ctypes.PyDLL(engine).flopline_request(ctypes.c_uint64(_MUTE), ctypes.c_uint64(True))

    from flopline.libraries.registry import KNOWN
    from flopline.libraries.survey import identify, settings_of
    from flopline.profile.libraries import Libraries

    mapped = identify(_mapped_files())
    loaded = [library for library in mapped if not KNOWN[library.name].asking_may_abort]
    for library in loaded:
        KNOWN[library.name].read_files(library)
    _answer(Libraries(loaded, settings_of(mapped, os.environ, [])), folder)


def _answer_in_place_of_a_target(folder: Path) -> None:
    """Loads the same files under the same environment, so their dispatchers choose the same."""
    import ctypes

    import msgspec

    from flopline.libraries.registry import KNOWN
    from flopline.profile.libraries import Libraries

    libraries = msgspec.json.decode(sys.stdin.buffer.read(), type=Libraries)
    for file in (file for library in libraries.loaded if library.role for file in library.files):
        with suppress(OSError):
            ctypes.CDLL(file)
    mapped = _mapped_files()
    libraries.loaded = [
        library
        for library in libraries.loaded
        if KNOWN[library.name].asked_by_command or mapped.intersection(library.files)
    ]
    _answer(libraries, folder)


def _mapped_files() -> set[str]:
    from flopline.capture.sampling.address_space import mappings_of

    return {mapping.path for mapping in mappings_of(os.getpid())}


def _answer(libraries: "Libraries", folder: Path) -> None:
    import msgspec

    from flopline.libraries.registry import KNOWN

    # Each answer is written at once, in case the next library ends the process.
    for library in sorted(libraries.loaded, key=lambda each: KNOWN[each.name].asking_may_abort):
        # A version that lacks one of these functions leaves its answer unknown.
        with suppress(Exception):
            KNOWN[library.name].ask(library, libraries.settings)
        (folder / ANSWERS).write_bytes(msgspec.json.encode(libraries))


if __name__ == "__main__":
    _answer_in_place_of_a_target(Path(sys.argv[1]))
