"""The names by which a page and its URL know what can be chosen."""

import re
import zlib

from flopline.report.document import Name, Place

Subject = Place | Name

_UNSAFE = re.compile(r"[^\w./:-]+", re.ASCII)
_LONGEST = 48


def key_of(subject: Subject) -> str:
    """As in "solver.py:12". It is safe in a URL, and has a checksum if it is not the whole name."""
    text = str(subject)
    whole = f"{subject.name} {subject.home}" if isinstance(subject, Name) and subject.home else text
    key = _UNSAFE.sub("_", text)[:_LONGEST]
    return key if key == whole else f"{key}~{zlib.crc32(ascii(whole).encode()):x}"
