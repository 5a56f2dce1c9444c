"""Keeps the latest captures in the user's cache folder, with a note of each that is missing."""

import os
import socket
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from flopline.errors import FloplineError
from flopline.profile import store
from flopline.profile.model import Profile
from flopline.profile.store import write_whole

KEPT = 20


class Unkept(msgspec.Struct):
    """A capture that has no profile in the cache: it is unfinished, or it was lost."""

    command: list[str]
    draft: str | None = None  # the folder from which it can be finished
    loss: str | None = None  # why it never will be
    host: str = msgspec.field(default_factory=socket.gethostname)


def folder() -> Path:
    """flopline's cache folder. It may not exist, and may be impossible to make."""
    import platformdirs  # code inside a target imports this module, and may not have it

    return platformdirs.user_cache_path("flopline")


def new_entry(suffix: str, made: float | None = None) -> Path:
    """A path for a capture that was made then, or now."""
    captures = folder() / "captures"
    captures.mkdir(mode=0o700, parents=True, exist_ok=True)  # profiles hold source code
    return captures / f"{int(made * 1e9) if made else time.time_ns():020}-{os.getpid()}{suffix}"


def keep(profile: Profile, made: float | None = None) -> Path | None:
    """Gives where it is kept. If it cannot be, the cache notes why, unless it is read-only."""
    try:
        store.save(profile, path := new_entry(".flopline", made))
    except (OSError, FloplineError) as error:
        note(Unkept(profile.command, loss=str(error)))
        return None
    for old in [path for path in newest_first() if path.suffix == ".flopline"][KEPT:]:
        with suppress(OSError):
            old.unlink()
    return path


def note(unkept: Unkept, path: Path | None = None) -> Path | None:
    """Writes a new note, or that at `path` again. Gives None if the cache cannot be written."""
    with suppress(OSError):
        path = path or new_entry(".unkept")
        try:
            write_whole(path, store.to_json(unkept))
        except FloplineError:
            path.write_bytes(b"")  # a full disk may still take an empty file
        return path
    return None


def read_note(path: Path) -> Unkept | None:
    with suppress(OSError, msgspec.DecodeError):
        if content := path.read_bytes():
            return msgspec.json.decode(content, type=Unkept)
        return Unkept([], loss=f"there was no space left in {folder()}")
    return None


def is_read_only() -> bool:
    return not os.access(folder() / "captures", os.W_OK)


def notes() -> Iterator[tuple[Path, Unkept]]:
    for path in newest_first():
        if path.suffix == ".unkept" and (unkept := read_note(path)):
            yield path, unkept


def time_of(entry: Path) -> float:
    """When a capture ended, or when an unfinished one was last heard of."""
    with suppress(OSError):
        if entry.suffix == ".unkept":
            return entry.stat().st_mtime
    return int(entry.name.partition("-")[0]) / 1e9


def newest_first() -> list[Path]:
    """The profiles and the notes."""
    try:
        entries = list((folder() / "captures").glob(f"{'[0-9]' * 20}-*"))
    except OSError:
        return []
    kept = (path for path in entries if path.suffix in (".flopline", ".unkept"))
    return sorted(kept, key=time_of, reverse=True)
