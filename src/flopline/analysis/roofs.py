"""The ceilings that apply to some work on some threads."""

import math
from dataclasses import dataclass
from operator import attrgetter

from flopline.analysis.attribution import Measures
from flopline.profile.counts import FlopKind
from flopline.profile.hardware import LEVELS, Ceilings

TOLERANCE = 1.05  # a rate this far above a roof is still taken to lie on it
_LEAST_STORES_OF_A_TRIAD = 0.15


@dataclass(frozen=True)
class Roofs:
    ceilings: Ceilings
    threads: int

    def peak(self, precision: str, width: str | None = None) -> float | None:
        """FLOP/s at that width, or at the best one."""
        one, team = (
            max(
                (rate for each, rate in peaks.get(precision, {}).items() if width in (each, None)),
                default=None,
            )
            for peaks in (self.ceilings.one_core.peak_flops, self.ceilings.all_cores.peak_flops)
        )
        return None if one is None else self._scaled(one, team)

    def compute_seconds(self, kinds: dict[FlopKind, int], *, widest: bool) -> float | None:
        """The least time for these FLOPs. None if a real part of them has no measured peak."""
        seconds, unplaced = 0.0, 0
        for (precision, width), flops in kinds.items():
            best = self.peak(precision, width if width == "tile" else None)
            if best is None:
                unplaced += flops
            else:
                seconds += flops / (best if widest else self.peak(precision, width) or best)
        return None if unplaced > 0.01 * sum(kinds.values()) else seconds

    def integer_peak(self, *, tiles: bool) -> float | None:
        """Operations a second, of the best int8 dot products."""
        one, team = (
            max((rate for width, rate in peaks.items() if tiles or width != "tile"), default=None)
            for peaks in (
                self.ceilings.one_core.peak_integer_operations,
                self.ceilings.all_cores.peak_integer_operations,
            )
        )
        return None if one is None else self._scaled(one, team)

    def integer_seconds(self, measures: Measures) -> float:
        """The least time for its integer operations; 0 without a peak for them."""
        tiles = any(kind.width == "tile" for kind in measures.instructions)
        return measures.integer_operations / (self.integer_peak(tiles=tiles) or math.inf)

    def arithmetic_seconds(self, measures: Measures) -> float | None:
        """The least time for its FLOPs and integer operations, which share the vector units."""
        seconds = self.compute_seconds(measures.kinds, widest=True)
        return None if seconds is None else seconds + self.integer_seconds(measures)

    def bandwidth(self, level: str, pattern: str = "bandwidth") -> float | None:
        one, team = map(attrgetter(pattern), (self.ceilings.one_core, self.ceilings.all_cores))
        return self._scaled(one[level], team.get(level)) if level in one else None

    def level_holding(self, footprint: int | None) -> str | None:
        """Where data of that size stays. None if it is unknown, or too near the last cache's."""
        sizes = self.ceilings.cache_bytes
        if footprint is None or not sizes:
            return None
        for level in LEVELS:
            if level in self.ceilings.one_core.bandwidth and 2 * footprint <= sizes.get(level, 0):
                return level
        return "DRAM" if footprint > 1.5 * max(sizes.values()) else None

    def ladder(self, stored_share: float, slowest: str = "DRAM") -> list[tuple[str, float]]:
        """The bandwidths that code with this share of stores can meet, from `slowest` up.

        A store to a line that is not in the cache fetches the line first, as in a triad, and a
        store in place does not. Counts cannot tell which it was, so a level offers both.
        """
        rungs = []
        for level in reversed(LEVELS[: LEVELS.index(slowest) + 1]):
            triad, reading, updating = (
                self.bandwidth(level, pattern) for pattern in ("bandwidth", "reading", "updating")
            )
            if triad and reading and updating:
                store = max(2 / updating - 1 / reading, 0.25 / reading)  # seconds per byte
                in_place = 1 / ((1 - stored_share) / reading + stored_share * store)
                if stored_share >= _LEAST_STORES_OF_A_TRIAD or level == "L1":
                    rungs.append((level, triad))
                rungs.append((level, in_place))
        return rungs

    def share_reached(self, measures: Measures, seconds: float) -> float | None:
        """Of the peak, or of the slowest bandwidth that explains its bytes, from counts alone."""
        if (computing := self.arithmetic_seconds(measures)) is None:
            return None
        moved = measures.bytes or 0
        ladder = self.ladder(measures.stored_bytes / (moved or 1))
        _, bandwidth = _rung_above(ladder, moved / seconds)
        return min(max(computing, moved / bandwidth) / seconds, 1)

    def _scaled(self, one: float, team: float | None) -> float:
        """Rates grow with threads until they meet what all cores reach together."""
        if self.threads == 1 or team is None:
            return one
        if self.threads >= self.ceilings.all_cores.threads:
            return max(one, team)
        return max(one, min(self.threads * one, team))


def _rung_above(ladder: list[tuple[str, float]], rate: float) -> tuple[str, float]:
    """The slowest bandwidth that explains `rate` bytes a second."""
    fastest = max(ladder, key=lambda rung: rung[1])
    return next((rung for rung in ladder if rate <= TOLERANCE * rung[1]), fastest)
