"""What ran in each hot loop of the user's compiled code, and what kept it from wider vectors."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from flopline import units
from flopline.analysis.attribution import source_at
from flopline.analysis.switches import vectors_on_offer
from flopline.analysis.thread_time import is_engines
from flopline.analysis.toolchains import (
    Case,
    Language,
    Toolchain,
    joined,
    multiplies_complex,
    remedy_for,
    removes_calls,
    toolchain_of,
)
from flopline.profile.bursts import Trace
from flopline.profile.code import Function
from flopline.profile.compiled import MachineLoop, Piece, Routine
from flopline.profile.counts import InstructionKind
from flopline.profile.cxx_names import brief
from flopline.profile.lines import FileNames, label_of

if TYPE_CHECKING:
    from flopline.analysis import Analysis

_LEAST_SHARE = 0.01  # of the CPU time or of the FLOPs
_SENTENCES = {
    "ordered-sum": "it adds floating-point numbers in order",
    "sum-in-memory": "each trip stores to the same address",
    "recurrence": "each trip needs the result of the last",
    "zero-check": "it checks each divisor for zero",
    "exits": "it has further ways out, such as bounds checks",
    "wraparound": "it allows for negative indices",
    "unknown-stride": "its stride is known only at run time",
    "indirect": "it loads its addresses from memory",
    "branches": "it branches",
}
_LOOP_WORD = re.compile(r"\b(for|while|do|forall)\b", re.IGNORECASE)
_ORDER = ("zero-check", "exits", *_SENTENCES)


@dataclass
class Obstacle:
    id: str
    text: str
    remedy: str | None


@dataclass
class HotLoop:
    """A loop of the source. A compiler may make a vector version of it, and narrower ones."""

    routine: Routine
    function: Function
    piece: Piece
    versions: list[MachineLoop]  # that which did most of the work is first
    cpu_seconds: float | None
    tools: Toolchain
    offered_bits: int | None  # the CPU's widest vectors
    trace: Trace | None
    obstacles: list[Obstacle] = field(default_factory=list)
    file_names: FileNames = field(default_factory=dict, repr=False)

    @property
    def main(self) -> MachineLoop:
        return self.versions[0]

    @property
    def label(self) -> str:
        if self.piece.file:
            return label_of(self.piece.file, self.piece.line, self.file_names)
        return f"{units.shortened(brief(self.function.name), 60)}+{self.main.start:#x}"

    @property
    def flops(self) -> int:
        return sum(each.flops for each in self.versions)

    @property
    def width(self) -> str:
        return _width(self.main)

    @property
    def widest(self) -> MachineLoop:
        return max(self.versions, key=lambda each: (_bits(each), each.unrolling or 1))

    @property
    def is_narrow(self) -> bool:
        """gcc may multiply in vectors, and then add their lanes one at a time."""
        bits = 0 if "ordered-sum" in self.main.traits else _bits(self.main)
        return bits < (self.offered_bits or 0)

    @property
    def remainder_share(self) -> float | None:
        """Of the work of a vectorised loop, what its narrower versions did."""
        work = {id(each): each.flops if self.flops else each.vector_work for each in self.versions}
        if not (_bits(self.widest) and self.widest.trips) or not (whole := sum(work.values())):
            return None
        return sum(work[id(v)] for v in self.versions if _step(v) < _step(self.widest)) / whole

    @property
    def trips_per_entry(self) -> float | None:
        trace = self.trace
        return trace.iterations / trace.entries if trace and trace.entries else None

    @property
    def remarks(self) -> list[str]:
        """A vectorised loop's are about another version of it."""
        said = (each for each in self.routine.remarks if each.file == self.piece.file)
        lines = range(self.piece.line or 0, (self.piece.end_line or 0) + 1)
        texts = dict.fromkeys(each.text for each in said if each.line in lines)
        return [] if _bits(self.widest) else list(texts)

    @property
    def what_ran(self) -> str:
        """As in "256-bit, unrolled 4 times, 3% in its remainder"."""
        main, parts = self.main, [units.width(self.width)]
        if (main.unrolling or 1) > 1:
            parts.append(f"unrolled {main.unrolling} times")
        if _bits(main) < _bits(self.widest):
            parts.append(f"beside a {units.width(_width(self.widest))} version")
        elif (self.remainder_share or 0) >= 0.005:
            parts.append(f"{units.share(self.remainder_share)} in its remainder")
        if main.gathers:
            parts.append("with gathers")
        return ", ".join(parts)

    @property
    def remedy(self) -> str | None:
        """For all its obstacles, since one is enough to keep a loop narrow."""
        return joined(each.remedy for each in self.obstacles if each.remedy) or None


def _width(loop: MachineLoop) -> str:
    return InstructionKind.from_key(loop.kind).width if loop.kind else "scalar"


def _bits(loop: MachineLoop) -> int:
    """0 for scalar code."""
    return int(_width(loop)) if _width(loop).isdecimal() else 0


def _step(loop: MachineLoop) -> int:
    return max(_bits(loop), 1) * (loop.unrolling or 1)


def hot_loops(analysis: Analysis) -> list[HotLoop]:
    """The innermost ones, longest first."""
    profile = analysis.profile
    if not (routines := [each for each in profile.routines if each.user]):
        return []
    offered = int(on_offer.width) if (on_offer := vectors_on_offer(profile)) else None
    whole, loops = analysis.steady.measures, []
    least_seconds = _LEAST_SHARE * (whole.cpu_seconds or 0)
    seconds = _Seconds(analysis)
    for routine in routines:
        function, tools = profile.functions[routine.function], toolchain_of(routine)
        by_piece: defaultdict[Piece, list[MachineLoop]] = defaultdict(list)
        for each in routine.loops:
            by_piece[each.piece] += [each] * each.innermost
        for piece, versions in by_piece.items():
            versions.sort(
                key=lambda each: (each.flops, each.vector_work, each.samples), reverse=True
            )
            spent = seconds.of(routine, piece, versions)
            trace = _trace_of(analysis, routine, piece)
            loop = HotLoop(routine, function, piece, versions, spent or None, tools, offered, trace)
            loop.file_names = analysis.file_names
            ran = any(each.samples or each.trips for each in versions)
            if ran and (spent > least_seconds or loop.flops > _LEAST_SHARE * (whole.flops or 0)):
                loop.obstacles = _obstacles(analysis, loop)
                loops.append(loop)
    return sorted(loops, key=lambda each: (each.cpu_seconds or 0, each.flops), reverse=True)


class _Seconds:
    """The CPU time of a loop: with what it calls if it has lines, and otherwise its own.

    A loop's line may also make calls outside the loop, as a parallel one does to start its threads.
    """

    def __init__(self, analysis: Analysis) -> None:
        self._functions = analysis.profile.functions
        self._by_piece: defaultdict[tuple[Function, Piece | None, bool], float]
        self._by_piece = defaultdict(float)
        self._by_function: defaultdict[int | None, float] = defaultdict(float)
        for sample in analysis.samples:
            if sample.state != "waiting" and not is_engines(analysis.profile, sample):
                self._by_function[sample.function] += sample.seconds
                if site := analysis.own_sites[sample.site]:
                    called = site is not analysis.profile.sites[sample.site or 0]
                    self._by_piece[site.native, site.piece, called] += sample.seconds
        self._samples: Counter[object] = Counter()
        for routine in analysis.profile.routines:
            self._samples[routine.function] += sum(each.samples for each in routine.instructions)
            for each in routine.loops:
                self._samples[routine.function, each.piece] += each.samples * each.innermost

    def of(self, routine: Routine, piece: Piece, versions: list[MachineLoop]) -> float:
        samples = sum(each.samples for each in versions)
        if not piece.file:
            return (
                self._by_function[routine.function]
                * samples
                / (self._samples[routine.function] or 1)
            )
        # A function that was compiled for several types has a routine for each.
        of_all = self._samples[routine.function, piece]
        function, calls = self._functions[routine.function], any(each.calls for each in versions)
        seconds = sum(self._by_piece[function, piece, called] for called in {False, calls})
        return seconds * samples / of_all if of_all else seconds


def _trace_of(analysis: Analysis, routine: Routine, piece: Piece) -> Trace | None:
    traces = [
        trace
        for trace in analysis.profile.traces
        if trace.function == routine.function
        if (site := analysis.own_sites[trace.site]) and site.piece == piece
    ]
    return max(traces, key=lambda trace: trace.looping, default=None)


def _obstacles(analysis: Analysis, loop: HotLoop) -> list[Obstacle]:
    if not loop.is_narrow:
        return []
    # The two parts of one complex number may share a vector.
    is_vectorised = _bits(loop.main) == _bits(loop.widest) > 0
    found = {} if is_vectorised and not multiplies_complex(loop.main.calls) else _kept_scalar(loop)
    if not found and "ordered-sum" in loop.main.traits:
        found = {"ordered-sum": _SENTENCES["ordered-sum"]}
    if loop.tools.level == "-O0":
        found = {"not-optimised": "it was compiled without optimisation"}
    kind = InstructionKind.from_key(loop.widest.kind) if loop.widest.kind else None
    lacking = {"sse": "AVX", "neon": "SVE"}.get(kind.instruction_set) if kind else None
    if lacking and (loop.offered_bits or 0) > 128 and not _must_call(loop):
        found["older-cpu"] = f"it was built for an older CPU, without {lacking}"
    elif _bits(loop.main) == 256 < (loop.offered_bits or 0):
        found["preferred-width"] = "its compiler chose 256-bit vectors"
    source = analysis.profile.sources.get(loop.piece.file or "", "")
    head = source_at(analysis, loop.piece.file, loop.piece.line)
    scalar, written = not _bits(loop.widest), not head or bool(_LOOP_WORD.search(head))
    offers_512 = vectors_on_offer(analysis.profile) == ("avx512", "512")
    case = Case(loop.tools, source, loop.main.calls, scalar, offers_512, written)
    obstacles = [Obstacle(name, text, remedy_for(name, case)) for name, text in found.items()]
    for held in analysis.restrictions if loop.tools.language is Language.NUMBA else ():
        if held.switch and held.use.library.name == "Numba":
            for each in (each for each in obstacles if each.id in ("older-cpu", "preferred-width")):
                each.text, each.remedy = f"{held.switch.name} limits its vectors", held.remedy
    return obstacles


def _must_call(loop: HotLoop) -> bool:
    """Whether it makes a call that no flag or declaration removes, so that flags are no use."""
    return bool(loop.main.calls) and not removes_calls(loop.tools, loop.main.calls)


def _kept_scalar(loop: HotLoop) -> dict[str, str]:
    """Each obstacle's sentence, with those that no compiler gets round first."""
    main, tools, found = loop.main, loop.tools, {}
    traits = set[str](main.traits)
    if tools.language not in (Language.NUMBA, Language.CYTHON):
        traits.discard("wraparound")
    strided = "unknown-stride" in traits or main.stride
    if _bits(loop.widest) > _bits(main):
        trips = loop.trips_per_entry
        if trips and trips * _step(main) < 2 * loop.widest.lanes * (loop.widest.unrolling or 1):
            return {
                "few-trips": f"its {trips:.0f} trips at a time are too few for its vector version"
            }
        if not strided and not loop.widest.trips:
            if not trips:
                return {"fallback": "its vector version never ran: arrays overlap, or are short"}
            return {"overlap": "a check for overlapping arrays always chose its scalar version"}
        traits &= {"unknown-stride"}
    if main.calls:
        found["call"] = "it calls " + ", ".join(units.shortened(c, 30) for c in main.calls[:2])
        traits -= {"exits", "branches", "indirect"}  # these come with checking a call's result
        if tools.language is Language.CYTHON and _must_call(loop):
            traits.clear()  # the rest is Python's handling of objects
    found |= {name: _SENTENCES[name] for name in _ORDER if name in traits}
    if main.stride:
        found["stride"] = f"it steps {main.stride:,} bytes at a time"
    trace = loop.trace
    if "unknown-stride" in found and trace and (trace.stride or 0) > (trace.stride_size or 0):
        del found["unknown-stride"]
        found["stride"] = f"it steps {trace.stride:,} bytes at a time"
    switched_off = any(flag.startswith("-fno-") and "vectorize" in flag for flag in tools.flags)
    timid = tools.level in ("-O", "-O1", "-Og", "-Os") or (tools.is_gcc and tools.level == "-O2")
    is_off = switched_off or (timid and not tools.has("-ftree-vectorize"))
    if is_off and (not _bits(loop.widest) or main.calls) and not _must_call(loop):
        why = (
            "its vectoriser is off"
            if switched_off
            else f"few loops are vectorised at {tools.level}"
        )
        found["vectoriser-off"] = why
    return found
