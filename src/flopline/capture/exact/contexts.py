"""Turns the engine's contexts back into Python frames. native/engine/python.h explains them."""

from bisect import bisect_right

from flopline.capture.cpython import STRING_ENCODINGS, LineNumbers, is_shim, line_numbers
from flopline.capture.exact.records import FIRST_SCOPE, FOLDED_CALLS, Record, Stream
from flopline.capture.user_code import UserCode
from flopline.profile.code import FOLDED, SCOPE_FILE, Frame
from flopline.profile.lines import label_of

NONE, MUTED = 0, 2
_BEFORE_BYTECODE = 2  # a frame that has not started points this far before its code

_Code = tuple[Frame, LineNumbers]  # the frame stands at the code's first line


class Contexts:
    def __init__(
        self, record: Record, user_code: UserCode, folder: str, parent: "Contexts | None" = None
    ) -> None:
        self._record = record
        self._user_code = user_code
        self._folder = folder
        self._parent = parent
        self._first_code = record.own_range(Stream.CODES).start
        self._nodes: list[tuple[int, int, int, int]] = []
        self._bases: list[int] = []
        self._codes: dict[int, _Code] = {}

    def refresh(self) -> None:
        """Takes in the nodes that were added since the last call."""
        if self._parent:
            self._parent.refresh()
        added = list(self._record.own_entries(Stream.NODES, len(self._nodes)))
        self._nodes += added
        self._bases += [node[0] - _BEFORE_BYTECODE for node in added]

    def innermost(self, context: int) -> tuple[Frame, int] | None:
        """The running frame, and its caller's context. None if the context is no stack."""
        at = bisect_right(self._bases, context)
        if not at:
            return self._parent.innermost(context) if self._parent else None
        base, caller, code, size = self._nodes[at - 1]
        if context >= base + size:
            return None
        if code == FOLDED_CALLS:
            return FOLDED, caller
        if code >= FIRST_SCOPE:
            return Frame(SCOPE_FILE, code - FIRST_SCOPE, "", 0, user=False), caller
        try:
            first, lines = self._code(code)
        except IndexError:
            return None
        if is_shim(first.file, first.function):
            return self.innermost(caller)
        line = lines[max(context - base, 0)]
        return Frame(first.file, line, first.function, first.first_line, first.user), caller

    def user_line(self, context: int) -> str | None:
        """The innermost line that is in a file of the user's, as in "solver.py:12"."""
        self.refresh()
        outermost = None
        while found := self.innermost(context):
            frame, context = found
            if frame.user:
                outermost = label_of(frame.file, frame.line, {})
                if not frame.file.startswith("<"):
                    break
        return outermost

    def _string(self, start: int, size: int, width: int) -> str:
        return self._record.data(start, size).decode(STRING_ENCODINGS[width], "surrogatepass")

    def _code(self, number: int) -> _Code:
        if self._parent and number < self._first_code:
            return self._parent._code(number)
        if number not in self._codes:
            entry = self._record.entry(Stream.CODES, number)
            first_line, file_width, name_width = entry[6:]
            file = self._string(entry[0], entry[1], file_width)
            name = self._string(entry[2], entry[3], name_width)
            self._codes[number] = (
                self._user_code.frame(file, first_line, name, first_line, self._folder),
                line_numbers(self._record.data(*entry[4:6]), first_line),
            )
        return self._codes[number]
