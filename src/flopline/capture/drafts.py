"""A capture in the making: a folder from which `flopline report` can finish it, if need be.

The folder holds the request, the profile as far as it has been saved, and the exact engine's
records. It lies in TMPDIR, and a note in the cache leads to it. Its owner holds a lock on it, so
a draft without a lock is one whose owner was stopped or killed.
"""

import errno
import fcntl
import os
import shutil
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, Self

import msgspec

from flopline.errors import FloplineError
from flopline.profile import cache, store
from flopline.profile.model import Kind, Profile

DAYS_KEPT = 7
_PREFIX = "flopline-"
_REQUEST, _PROFILE = "request.json", "saved.flopline"


class Request(msgspec.Struct):
    """What the user asked for."""

    kind: Kind
    command: list[str]
    include: list[str]
    tags: dict[str, str]
    outputs: list[str]  # absolute paths
    everything: bool
    started: float = msgspec.field(default_factory=time.time)
    only: str | None = None


class Draft:
    def __init__(self, folder: Path, request: Request, note: Path | None) -> None:
        self.folder, self.request = folder, request
        self._note = note
        self._lock: BinaryIO | None = None

    @classmethod
    def begin(cls, request: Request) -> Self:
        """Raises OSError if there is no folder to be had. A full disk only makes it unclaimable."""
        _delete_unclaimed()
        folder = Path(tempfile.mkdtemp(prefix=_PREFIX)).absolute()
        draft = cls(folder, request, None)
        with suppress(OSError):
            (folder / _REQUEST).write_bytes(store.to_json(request))
            draft._take_lock(wait=True)
        draft._note = cache.note(cache.Unkept(request.command, str(folder)))
        return draft

    @classmethod
    def claim(cls, folder: Path, *, wait: bool = False) -> Self | None:
        """Takes over a draft. None if its owner is still at work; OSError if it is not there."""
        try:
            request = msgspec.json.decode((folder / _REQUEST).read_bytes(), type=Request)
        except msgspec.DecodeError:
            raise OSError(errno.ENODATA, "its request was cut short") from None
        notes = (path for path, unkept in cache.notes() if unkept.draft == str(folder.absolute()))
        draft = cls(folder.absolute(), request, next(notes, None))
        try:
            draft._take_lock(wait=wait)
        except BlockingIOError:
            return None
        except OSError:  # a file system without locks: only a draft that was put aside is free
            return draft if wait or folder.suffix == ".draft" else None
        (folder / _REQUEST).stat()  # the owner may have finished meanwhile
        return draft

    def _take_lock(self, *, wait: bool) -> None:
        self._lock = open(self.folder / _REQUEST, "r+b")  # noqa: SIM115
        fcntl.flock(self._lock, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))

    @property
    def last_heard_of(self) -> float:
        return cache.time_of(self._note) if self._note else self.request.started

    @property
    def has_measurements(self) -> bool:
        return (self.folder / _PROFILE).exists() or any(self.folder.glob("[0-9]*-*"))

    def save(self, profile: Profile) -> None:
        """A failure costs only the chance to finish later."""
        with suppress(OSError, FloplineError):
            store.save(profile, self.folder / _PROFILE)
            if self._note:
                self._note.touch()

    def saved(self) -> Profile | None:
        return store.load(self.folder / _PROFILE) if (self.folder / _PROFILE).exists() else None

    def put_aside(self) -> bool:
        """Moves it to the cache, since a job's TMPDIR ends with the job.

        False if no note leads to it, so that it must be named.
        """
        noted = cache.read_note(self._note) if self._note else None
        if not self._note or not noted or not noted.draft:
            return False
        if self.folder.suffix == ".draft":
            return True
        shelf = self._note.with_suffix(".draft")
        try:
            shutil.move(self.folder, shelf, copy_function=_copy_sparse)
        except OSError:
            shutil.rmtree(shelf, ignore_errors=True)
            return True  # the note still leads to TMPDIR
        self.folder = shelf
        cache.note(cache.Unkept(self.request.command, str(shelf)), self._note)
        return True

    def discard(self, loss: str | None = None) -> None:
        """With a `loss`, its note stays to tell of it."""
        shutil.rmtree(self.folder, ignore_errors=True)
        if self._note and loss:
            cache.note(cache.Unkept(self.request.command, loss=loss), self._note)
        elif self._note:
            with suppress(OSError):
                self._note.unlink()
        self._note = None
        if self._lock:
            self._lock.close()


def _copy_sparse(source: str, target: str) -> None:
    """A record is hundreds of megabytes of holes around a little data."""
    with open(source, "rb") as reading, open(target, "wb") as writing:
        end = 0
        while True:
            try:
                start = os.lseek(reading.fileno(), end, os.SEEK_DATA)
            except OSError as error:
                if error.errno == errno.ENXIO:  # there is no more data
                    return
                raise
            end = os.lseek(reading.fileno(), start, os.SEEK_HOLE)
            writing.seek(start)
            while start < end:
                start += os.sendfile(writing.fileno(), reading.fileno(), start, end - start)


def _delete_unclaimed() -> None:
    """Deletes old drafts, and the notes that no longer stand between a user and their capture."""
    oldest = time.time() - DAYS_KEPT * 24 * 3600
    entries = cache.newest_first()
    kept_since = next((cache.time_of(each) for each in entries if each.suffix == ".flopline"), 0)
    folders = set(Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"))
    for path, unkept in list(cache.notes()):
        if unkept.draft and os.path.isdir(unkept.draft):
            folders.add(Path(unkept.draft))
        elif cache.time_of(path) < (min(oldest, kept_since) if unkept.draft else kept_since):
            with suppress(OSError):
                path.unlink()
    for folder in folders:
        with suppress(OSError):
            status = folder.lstat()
            unclaimed = status.st_uid == os.getuid() and status.st_mtime < oldest
            if unclaimed and (draft := Draft.claim(folder)):
                draft.discard(f"it was stopped, and not finished within {DAYS_KEPT} days")
