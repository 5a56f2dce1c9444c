"""One function's instructions: their text, their flow, and whom they call."""

from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cached_property

from flopline.instructions.control_flow import Flow
from flopline.instructions.dataflow import Role
from flopline.instructions.work import Form

# Tells which function an address is, or which a pointer there leads to.
NameAt = Callable[[int], str | None]


class Listing(ABC):
    """Instructions go by their number."""

    def __init__(self, code: bytes, start: int, name_at: NameAt, addresses: list[int]) -> None:
        self.addresses = addresses
        self._code, self._start, self._name_at = code, start, name_at

    def number_at(self, address: int) -> int:
        return bisect_right(self.addresses, address) - 1

    def end_of(self, number: int) -> int:
        is_last = number + 1 == len(self.addresses)
        return self._start + len(self._code) if is_last else self.addresses[number + 1]

    def bytes_of(self, number: int) -> bytes:
        return self._code[self.addresses[number] - self._start : self.end_of(number) - self._start]

    @cached_property
    def flow(self) -> Flow:
        size, numbers = len(self.addresses), {at: n for n, at in enumerate(self.addresses)}
        branches: dict[int, Sequence[int]] = {
            number: [*[number + 1] * goes_on, numbers.get(target, size)]
            for number, target, goes_on in self._branches()
        }
        return Flow(size, branches)

    def text(self, number: int) -> str:
        """A jump shows its target's offset in the function."""
        opening, target = self._transfer(number)
        if 0 <= target - self._start < len(self._code):
            return f"{opening} +{target - self._start:#x}"
        callee = self.callee(number)
        return f"{opening} {callee}" if callee else self._text(number)

    def parts_of(self, first: int, code: bytes) -> list[tuple[int, bytes]]:
        """Finds the instructions in `code`, which are some of those from number `first` on.

        They are told by their form, since a linker may have changed their bytes. Any that is not
        found is given to `first`.
        """
        wanted: dict[Hashable, list[bytes]] = {}
        for form, instruction in self._forms_in(code):
            wanted.setdefault(form, []).append(instruction)
        parts = []
        for number, form in enumerate(self._forms_from(first), first):
            if form in wanted:
                parts.append((number, wanted[form].pop(0)))
                if not wanted[form]:
                    del wanted[form]
            if not wanted:
                break
        return parts + [(first, each) for rest in wanted.values() for each in rest]

    @abstractmethod
    def is_call(self, number: int) -> bool: ...

    @abstractmethod
    def callee(self, number: int) -> str | None: ...

    @abstractmethod
    def form(self, number: int) -> Form | None: ...

    @abstractmethod
    def role(self, number: int) -> Role: ...

    @abstractmethod
    def _branches(self) -> Iterator[tuple[int, int, bool]]:
        """Each jump or end: its number, its target or -1, and whether it can also go on."""

    @abstractmethod
    def _text(self, number: int) -> str: ...

    @abstractmethod
    def _transfer(self, number: int) -> tuple[str, int]:
        """For a jump or a call, its text up to the target. For a direct jump the target, or -1."""

    @abstractmethod
    def _forms_in(self, code: bytes) -> Iterator[tuple[Hashable, bytes]]:
        """Each instruction, after what linking leaves alone of it."""

    @abstractmethod
    def _forms_from(self, first: int) -> Iterator[Hashable]:
        """The same of those here, up to the first that transfers control."""
