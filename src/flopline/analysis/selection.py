"""A selection of a profile's counts and samples, and how much it matters to the run."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

from flopline.analysis.attribution import Key, Measures, split, target_samples
from flopline.instructions.sets import Mix
from flopline.profile.code import Function
from flopline.profile.counts import Count, InstructionKind
from flopline.profile.lines import NO_LINE, Location
from flopline.profile.model import Profile
from flopline.profile.samples import Sample

if TYPE_CHECKING:
    from flopline.analysis import Analysis

# Below all of these, a share of the run is a share of next to nothing.
_LEAST_INSTRUCTIONS = 100_000
_LEAST_SAMPLES = 8


@dataclass
class Selection:
    analysis: Analysis
    counts: list[Count] = field(default_factory=list)
    samples: list[Sample] = field(default_factory=list)

    @property
    def profile(self) -> Profile:
        return self.analysis.profile

    @cached_property
    def measures(self) -> Measures:
        measures = Measures()
        measures.add_counts(self.profile, self.counts)
        measures.add_samples(self.analysis, self.samples, wall=False)
        return measures

    @cached_property
    def mix(self) -> Mix:
        """In instructions where they were counted, and otherwise in seconds."""
        mix = Mix()
        if self.profile.engine == "exact":
            mix.add(self.measures.instructions)
        else:
            for sample in self.samples:
                if sample.instructions:
                    mix.add({InstructionKind.from_key(sample.instructions): sample.seconds})
        return mix

    def split(self, key: Callable[[Count | Sample], Key | None]) -> dict[Key, Selection]:
        """Records whose key is None are left out."""
        groups = split(self.counts, self.samples, key).items()
        return {
            each: Selection(self.analysis, *records) for each, records in groups if each is not None
        }

    def by_line(self) -> dict[Location, Selection]:
        line_of = self.analysis.stack_lines
        return self.split(lambda record: line_of[record.stack])

    def by_function(self) -> dict[Function, Selection]:
        parts = self.split(lambda record: record.function)
        return {self.profile.functions[index]: part for index, part in parts.items()}

    def main_line(self) -> Location:
        lines = self.by_line()
        lines.pop(NO_LINE, None)
        return max(lines, key=lambda line: lines[line].weight, default=NO_LINE)

    @property
    def flops_share(self) -> float:
        """Of the program's work apart from importing and compiling, like `time_share`."""
        return min((self.measures.flops or 0) / (self.analysis.steady.measures.flops or 1), 1)

    @property
    def time_share(self) -> float:
        whole = self.analysis.steady.measures.cpu_seconds
        return min((self.measures.cpu_seconds or 0) / whole, 1) if whole else 0.0

    @property
    def weight(self) -> float:
        """How much this matters to the run: its larger share, if enough stands behind that."""
        enough_work = sum(self.measures.instructions.values()) >= _LEAST_INSTRUCTIONS
        enough_time = self.measures.samples >= _LEAST_SAMPLES
        return max(self.flops_share * enough_work, self.time_share * enough_time)


def whole(analysis: Analysis) -> Selection:
    """Everything that the target ran."""
    running = [sample for sample in target_samples(analysis) if sample.state != "waiting"]
    return Selection(analysis, analysis.profile.counts or [], running)


def steady(analysis: Analysis) -> Selection:
    """What the target ran apart from importing and compiling."""
    set_up = analysis.set_up_stacks
    return analysis.whole.split(lambda record: record.stack not in set_up).get(
        True, Selection(analysis)
    )
