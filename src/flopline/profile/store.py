"""The stored profile: a line that names the format and its version, then gzipped JSON."""

import gzip
import os
import re
import zlib
from typing import Any

import msgspec

from flopline.errors import FloplineError
from flopline.profile.files import AnyPath, write_whole
from flopline.profile.model import Profile
from flopline.profile.validation import validate

FORMAT_VERSION = 1
LARGEST_UNPACKED = 128 * 2**20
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
        raise FloplineError(
            f"the profile takes {len(content) >> 20} MiB and a stored one may take "
            f"{LARGEST_UNPACKED >> 20} MiB; write .json or .html, or profile a smaller part"
        )
    return b"flopline profile %d\n" % FORMAT_VERSION + gzip.compress(content, 3, mtime=0)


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
        content = bytearray()
        with gzip.GzipFile(fileobj=file) as packed:
            while chunk := packed.read(_CHUNK):
                content += chunk
                if len(content) > LARGEST_UNPACKED:
                    raise FloplineError(
                        f"{name} unpacks to more than the {LARGEST_UNPACKED >> 20} MiB that a "
                        "profile may take; flopline did not write it, so capture it again"
                    )
    return content


def _damaged(name: str, reason: object) -> FloplineError:
    return FloplineError(f"{name} is a damaged profile ({reason}); copy or capture it again")
