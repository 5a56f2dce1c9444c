"""Unwinds copies of a process's stacks, from the sampled instruction out to the interpreter."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

from flopline.capture.compiled.jit_objects import Spot
from flopline.capture.sampling.stack_rings import StackCopy
from flopline.capture.sampling.threads import Place
from flopline.instructions.debug.unwinding import Rule, rule_at
from flopline.instructions.decoders import decoder_for
from flopline.instructions.elf import DAMAGE
from flopline.profile.code import JIT, Function

_DEEPEST = 64
_LOWEST, _HIGHEST = 1 << 16, 1 << 48  # of addresses; Arm may sign one in the bits above


class _Frame(NamedTuple):
    spot: Spot
    rule: Rule | None
    follows_call: bool


_Step = tuple[_Frame, int, int]  # a caller, with its stack and frame pointers


class Unwinder:
    def __init__(self, spot_at: Callable[[Place], Spot | None]) -> None:
        self._spot_at = spot_at
        self._frames: dict[Place, _Frame | None] = {}
        self._returns: dict[Function, int] = {}

    def callers(self, copy: StackCopy, leaf: Function | None = None) -> list[Spot]:
        """The calls that are under way, innermost first. It ends where it cannot be sure.

        `leaf` stands for the running code where that has no extent, as stripped assembly has none.
        """
        words = memoryview(copy.data[: len(copy.data) // 8 * 8]).cast("Q")
        frame = self._frame((copy.address, copy.space.find(copy.address)))
        stack, base, callers = copy.stack_pointer, copy.frame_pointer, list[Spot]()
        with suppress(IndexError):
            if not frame and leaf and (first := self._search(copy, words, leaf, stack, base)):
                frame, stack, base = first
                callers.append(frame.spot)
            while frame and len(callers) < _DEEPEST and not _is_last(frame):
                step = self._step(copy, words, frame, stack, base, 0 if callers else copy.link)
                if not (
                    step := step or self._search(copy, words, frame.spot[0].function, stack, base)
                ):
                    break
                frame, stack, base = step
                callers.append(frame.spot)
        return callers

    def _frame(self, place: Place) -> _Frame | None:
        if place not in self._frames:
            frame = None
            with suppress(*DAMAGE):
                if spot := self._spot_at(place):
                    frame = _Frame(spot, rule_at(spot[0].elf, spot[1]), _ends_a_call(spot))
            self._frames[place] = frame
        return self._frames[place]

    def _returning_to(self, copy: StackCopy, address: int) -> _Frame | None:
        address = address % _HIGHEST if copy.link else address
        mapping = copy.space.find(address) if _LOWEST < address < _HIGHEST else None
        frame = self._frame((address - 1, mapping)) if mapping else None
        return frame if frame and frame.follows_call else None

    def _step(
        self,
        copy: StackCopy,
        words: memoryview,
        frame: _Frame,
        stack: int,
        base: int,
        link: int = 0,
    ) -> _Step | None:
        """IndexError: the caller lies beyond the copy. Only the innermost frame has a `link`."""

        def word(address: int) -> int:
            at = address - copy.stack_pointer
            return words[at // 8] if at >= 0 else 0

        rule, registers = frame.rule, {"stack": stack, "frame": base}
        if not rule or rule.outermost or not (register := registers.get(rule.register or "")):
            return None
        outer = word(register + rule.offset) if rule.indirect else register + rule.offset
        if outer < stack or (outer == stack and not link):
            return None
        address = link if rule.return_at is None else word(outer + rule.return_at)
        if not (caller := self._returning_to(copy, address)):
            return None
        if rule.saved_at is not None:
            # After an epilogue has restored it, its slot lies below the stack pointer.
            base = word((base if rule.saved_by_frame else outer) + rule.saved_at) or base
        return caller, outer, base

    def _search(
        self, copy: StackCopy, words: memoryview, function: Function, stack: int, base: int
    ) -> _Step | None:
        """For code whose rule is missing or wrong, as that of assembly often is.

        Its frame may hold what earlier calls left behind. So a word is its return address only if
        that is in the same library, and the rules lead from there to the end of the stack.
        """
        for address, slot in self._candidates(copy, words, function, stack - copy.stack_pointer):
            caller = self._returning_to(copy, address)
            if not caller or caller.spot[0].function.library != function.library:
                continue
            if copy.link:  # a frame pointer is saved before its return address
                found = _at_its_frame_pointer(caller, base if slot < 0 else words[slot - 1])
            else:
                found = caller, copy.stack_pointer + 8 * slot + 8, base
            if found and found[1] >= stack and self._leads_out(copy, words, found):
                self._returns[function] = address
                return found
        return None

    def _candidates(
        self, copy: StackCopy, words: memoryview, function: Function, start: int
    ) -> Iterator[tuple[int, int]]:
        """Return addresses, each with its index among the words, or -1 in the link register.

        The one that it last returned to comes early, which saves reading every word.
        """
        if copy.link and not start:
            yield copy.link, -1
        if known := self._returns.get(function):
            at = copy.data.find(known.to_bytes(8, "little"), start)
            yield from [(known, at // 8)] * (at >= 0 and not at % 8)
        highest = 1 << 64 if copy.link else _HIGHEST
        numbered = enumerate(words[start // 8 :].tolist(), start // 8)
        yield from ((word, index) for index, word in numbered if _LOWEST < word < highest)

    def _leads_out(self, copy: StackCopy, words: memoryview, step: _Step) -> bool:
        """Generated code may have no rule, and so ends the search too."""
        steps = 0
        try:
            while following := self._step(copy, words, *step):
                step, steps = following, steps + 1
        except IndexError:
            return steps > 1
        rule = step[0].rule
        return rule.outermost if rule else step[0].spot[0].function.library == JIT


def _at_its_frame_pointer(frame: _Frame, base: int) -> _Step | None:
    """On Arm that points at where the caller's is saved, which gives the stack pointer too."""
    rule = frame.rule
    if not rule or rule.saved_at is None:
        return None
    return frame, base - (rule.saved_at + rule.offset) * (rule.register == "stack"), base


def _is_last(frame: _Frame) -> bool:
    """The Python stack has what lies beyond a frame of the interpreter's loop."""
    return bool(frame.rule and frame.rule.outermost) or "EvalFrame" in frame.spot[0].function.name


def _ends_a_call(spot: Spot) -> bool:
    extent, address = spot
    last = extent.elf.offset_of(address) if extent.file else address
    code = extent.elf.data[max((last or 0) - 6, 0) : (last or 0) + 1]
    return decoder_for(extent.elf.architecture).ends_with_call(code)
