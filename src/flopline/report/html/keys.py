"""The names by which a page and its URL know what can be chosen."""

import re
import zlib

from flopline.profile.cxx_names import brief
from flopline.report.document import Name, Place

Subject = Place | Name

_UNSAFE = re.compile(r"[^\w./:-]+", re.ASCII)
_LONGEST = 48


def key_of(subject: Subject) -> str:
    """As in "solver.py:12". It is safe in a URL, and has a checksum if it is not the whole name."""
    text = whole = str(subject)
    if isinstance(subject, Name):  # tables shorten a name in different ways
        text, whole = (
            brief(subject.name),
            f"{subject.name} {subject.home}" if subject.home else subject.name,
        )
    key = _UNSAFE.sub("_", text)[:_LONGEST]
    return key if key == whole else f"{key}~{zlib.crc32(ascii(whole).encode()):x}"
