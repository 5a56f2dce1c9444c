"""What the engine is told before it starts: `Settings` in native/engine/control.h."""

import os
import struct

from flopline.capture.cpython import LAYOUTS
from flopline.capture.user_code import UserCode
from flopline.errors import FloplineError
from flopline.profile.code import LIBRARY_MARKS, SET_UP_MARKS

_LAYOUT_FIELDS = (
    "thread_frame cframe_frame thread_recursion "
    "frame_previous frame_code frame_instruction frame_owner first_shim_owner "
    "code_filename code_qualname code_first_line code_line_table code_instructions "
    "ascii_data compact_data"
)
_LAYOUT = struct.Struct("16i")
_INCLUDED_BYTES = 2048
_SETTINGS = struct.Struct(f"{8 * _LAYOUT.size}s I {_INCLUDED_BYTES}s 256s 256s")
_SHRINK_VARIABLE = "FLOPLINE_SHRINK"
_MOST_SHRINK = 10


def _shrink() -> int:
    value = os.environ.get(_SHRINK_VARIABLE) or "0"
    if not value.isdecimal() or int(value) > _MOST_SHRINK:
        raise FloplineError(
            f"{_SHRINK_VARIABLE} is {value!r}, but must be a whole number from 0 to "
            f"{_MOST_SHRINK}; correct or unset it"
        )
    return int(value)


def encode_settings(user_code: UserCode) -> bytes:
    layouts = b"".join(
        _LAYOUT.pack(major << 8 | minor, *(getattr(layout, f) for f in _LAYOUT_FIELDS.split()))
        for (major, minor), layout in LAYOUTS.items()
    )
    included = os.fsencode("\0".join(user_code.included_marks))
    if len(included) > _INCLUDED_BYTES - 2:
        raise FloplineError(
            f"the names given to --include take {len(included) // 2} bytes, and about "
            f"{_INCLUDED_BYTES // 2} fit; name a parent package instead of its parts"
        )
    marks = ("\0".join(each).encode() for each in (LIBRARY_MARKS, SET_UP_MARKS))
    return _SETTINGS.pack(layouts, _shrink(), included, *marks)
