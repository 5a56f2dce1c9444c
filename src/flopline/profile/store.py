"""The stored profile: a line that names the format and its version, then gzipped JSON.

Like every file that flopline makes, it is written whole or not at all.
"""

import gzip
import io
import os
import re
import zlib
from contextlib import suppress
from typing import Any

import msgspec

from flopline.errors import FloplineError
from flopline.profile.folding import fold
from flopline.profile.model import Profile
from flopline.profile.validation import validate

AnyPath = str | os.PathLike[str]


def check_writable(path: AnyPath) -> None:
    target = os.path.realpath(path)
    folder = os.path.dirname(target)
    if os.path.isdir(target):
        problem = "it is a folder"
    elif not os.path.isdir(folder):
        problem = f"there is no folder {folder}"
    elif os.path.exists(target) and not os.access(target, os.W_OK):
        problem = "it is read-only"
    else:
        try:
            if not _is_special(path):
                # Only trying tells: access() says yes to root, even in /proc.
                with open(scratch := _scratch_beside(target), "xb"):
                    os.unlink(scratch)
                with suppress(FileNotFoundError):
                    os.stat(target)  # fails if the name is too long
            return
        except OSError as error:
            problem = str(error.strerror)
    raise _unwritable(path, problem)


def write_whole(path: AnyPath, content: bytes) -> None:
    """A reader, or a crash, finds either the old file or the new one."""
    target = os.path.realpath(path)
    scratch = _scratch_beside(target)
    try:
        if _is_special(path):
            with open(path, "wb") as file:
                file.write(content)
            return
        with open(scratch, "xb") as file:
            with suppress(OSError):
                os.fchmod(file.fileno(), os.stat(target).st_mode)
            file.write(content)
        os.replace(scratch, target)
    except OSError as error:
        raise _unwritable(path, str(error.strerror)) from None
    finally:
        with suppress(OSError):
            os.unlink(scratch)


def _is_special(path: AnyPath) -> bool:
    """A pipe or a device, which must be written to and never replaced."""
    return os.path.exists(path) and not os.path.isfile(path)


def _scratch_beside(target: str) -> str:
    return os.path.join(os.path.dirname(target), f".flopline-{os.urandom(8).hex()}.part")


def _unwritable(path: AnyPath, problem: str) -> FloplineError:
    return FloplineError(f"cannot write {os.fspath(path)}: {problem}; choose another path")


FORMAT_VERSION = 1
# A file may unpack to the larger of this, and so many times its own size. More is a bomb.
LARGEST_UNPACKED, _MOST_PACKING = 128 * 2**20, 20
_SIGNATURE = re.compile(rb"flopline profile (\d{1,9})\n")
_CHUNK = 2**20


def to_json(value: object) -> bytes:
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError:
        return msgspec.json.encode(_spelled_out(msgspec.to_builtins(value)))


def _spelled_out(value: Any) -> Any:
    """Spells out the surrogates that stand for bytes of a path or argument that is not UTF-8."""
    if isinstance(value, str):
        return value.encode(errors="backslashreplace").decode()
    if isinstance(value, dict):
        return {_spelled_out(key): _spelled_out(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [_spelled_out(entry) for entry in value]
    return value


def encode(profile: Profile) -> bytes:
    content = to_json(profile)
    if len(content) > LARGEST_UNPACKED:
        smaller = msgspec.json.decode(content, type=Profile)
        fold(smaller, samples_too=True)
        content = to_json(smaller)
    packed = gzip.compress(content, 3, mtime=0)
    if len(content) > _most_unpacked(len(packed)):
        packed = gzip.compress(content, 0, mtime=0)
    return b"flopline profile %d\n" % FORMAT_VERSION + packed


def _most_unpacked(packed: int) -> int:
    return max(LARGEST_UNPACKED, _MOST_PACKING * packed)


def save(profile: Profile, path: AnyPath) -> None:
    write_whole(path, encode(profile))


def load(path: AnyPath) -> Profile:
    name = os.fspath(path)
    try:
        content = _unpack(name)
        profile = msgspec.json.decode(content, type=Profile)
        _upgrade(profile, content)
        validate(profile)
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise _damaged(name, "it is cut short" if isinstance(error, EOFError) else error) from None
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise _damaged(name, error) from None
    except OSError as error:
        raise FloplineError(
            f"cannot read {name}: {error.strerror}; give a file that `-o NAME.flopline` wrote"
        ) from None
    return profile


class _Origin(msgspec.Struct):
    origin: str | None = None


def _upgrade(profile: Profile, content: bytearray) -> None:
    """Works out what release 0.1 did not store."""
    went_on = profile.kind == "run" and profile.exit_status is None and profile.seconds is not None
    if went_on and not msgspec.json.decode(content, type=_Origin).origin:
        profile.origin = "block"
    profile.gaps = [
        msgspec.structs.replace(gap, absent_ranks=True)
        if gap.message.startswith("There is no profile here for")
        else gap
        for gap in profile.gaps
    ]


def _unpack(name: str) -> bytearray:
    with open(name, "rb") as file:
        signature = _SIGNATURE.fullmatch(file.readline(32))
        if not signature:
            raise FloplineError(
                f"{name} is not a flopline profile; give a file that `-o NAME.flopline` wrote"
            )
        if (version := int(signature[1])) > FORMAT_VERSION:
            raise FloplineError(
                f"{name} has format version {version} and this flopline reads up to version "
                f"{FORMAT_VERSION}; upgrade flopline to open it"
            )
        content, packed = bytearray(), file.read()
    with gzip.GzipFile(fileobj=io.BytesIO(packed)) as unpacked:
        while chunk := unpacked.read(_CHUNK):
            content += chunk
            if len(content) > (most := _most_unpacked(len(packed))):
                raise FloplineError(
                    f"{name} unpacks to more than the {most >> 20} MiB that a profile of its size "
                    "may take; flopline did not write it, so capture it again"
                )
    return content


def _damaged(name: str, reason: object) -> FloplineError:
    return FloplineError(f"{name} is a damaged profile ({reason}); copy or capture it again")
