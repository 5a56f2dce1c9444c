"""Estimates over how many bytes a line's data is spread, from the addresses that samples catch."""

import random
from array import array
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress

from flopline.capture.sampling.address_space import read_memory
from flopline.capture.sampling.threads import Place
from flopline.instructions.decoders import decoder_for
from flopline.profile.bursts import spread
from flopline.profile.lines import Location

_CODE_BYTES = 64  # after a sampled instruction, in which to look for an operand
_MOST_OF_A_STACK, _MOST = 96, 20_000

_RegisterSample = tuple[Place, bytes, bytes]  # the sampled place, the code there, and the registers


class RegisterSamples:
    """An even selection of one process's samples that have registers, by Python stack."""

    def __init__(self, pid: int) -> None:
        self._pid = pid
        self._kept: defaultdict[int | None, list[_RegisterSample]] = defaultdict(list)
        self._offered: defaultdict[int | None, int] = defaultdict(int)
        self._room = _MOST

    def offer(self, stack: int | None, place: Place, registers: bytes) -> None:
        kept = self._kept[stack]
        self._offered[stack] += 1
        grows = self._room > 0 and len(kept) < _MOST_OF_A_STACK
        slot = len(kept) if grows else random.randrange(self._offered[stack])
        if grows or slot < len(kept):
            with suppress(OSError, ValueError):  # the process has ended, or the mapping does
                sample = place, read_memory(self._pid, place[0], _CODE_BYTES), registers
                kept[slot : slot + 1] = [sample]
                self._room -= grows

    def footprints(
        self, line_of: dict[int | None, Location], is_native: Callable[[Place], bool]
    ) -> dict[Location, int | None]:
        """The interpreter's own numbers are left out."""
        addresses = defaultdict(list)
        for stack, kept in self._kept.items():
            next_address = decoder_for().next_address
            for place, code, registers in kept:
                if is_native(place) and (data := next_address(code, array("Q", registers))):
                    addresses[line_of[stack]].append(data)
        return {line: spread(each) for line, each in addresses.items()}
