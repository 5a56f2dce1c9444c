"""A watched loop with its records grouped by line, which every analysis of loops starts from."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from flopline.analysis.finding import Finding
from flopline.profile.code import Frame
from flopline.profile.lines import NO_LINE, Location, user_lines
from flopline.profile.loops import LiveAmount, Loop, Resource, Samples, Survivors
from flopline.profile.model import Profile


@dataclass
class WatchedLoop:
    """A loop together with its profile."""

    profile: Profile
    loop: Loop
    _lines: dict[int | None, Location] = field(init=False)

    def __post_init__(self) -> None:
        self._lines = user_lines(self.profile)

    @property
    def header(self) -> Location:
        frame = self.profile.frames[self.profile.stacks[self.loop.stack].frame]
        return frame.file, frame.line

    def line_of(self, stack: int | None) -> Location:
        return self._lines[stack]

    def spans(self, line: Location) -> bool:
        """Whether the line is in the loop's own text."""
        file, first = self.header
        return line[0] == file and (first or 0) <= (line[1] or 0) <= self.loop.last_line

    def callers(self, line: Location) -> Iterator[Frame]:
        """The frames of the stacks that were seen to end on this line, its own among them."""
        loop = self.loop
        seen: list[LiveAmount | Samples | Survivors] = [*loop.live_amounts, *loop.samples]
        seen += loop.window.survivors if loop.window else []
        for stack in {each.stack for each in seen if self.line_of(each.stack) == line}:
            while stack is not None:
                yield self.profile.frames[self.profile.stacks[stack].frame]
                stack = self.profile.stacks[stack].parent

    def runs(self, line: Location) -> bool:
        """Whether the line is in the loop, or in a function that the loop was seen to call."""
        return self.spans(line) or any(self.spans((f.file, f.line)) for f in self.callers(line))

    def runs_beside(self, line: Location) -> bool:
        """Whether the line was seen to run, but never under the function that has the loop."""
        own = self.profile.frames[self.profile.stacks[self.loop.stack].frame]
        functions = {(frame.file, frame.function) for frame in self.callers(line)}
        return bool(functions) and (own.file, own.function) not in functions

    def by_line(
        self, histories: Iterable[tuple[int | None, Sequence[float]]]
    ) -> dict[Location, list[float]]:
        """Adds up the histories of the stacks that end on each line."""
        grouped = defaultdict(list)
        for stack, values in histories:
            grouped[self.line_of(stack)].append(values)
        return {line: list(map(sum, zip(*all_, strict=True))) for line, all_ in grouped.items()}

    def live_amounts(self, *resources: Resource) -> dict[Location, list[float]]:
        amounts = self.loop.live_amounts
        return self.by_line((s.stack, s.values) for s in amounts if s.resource in resources)

    def finding(
        self, id: str, line: Location, message: str, remedy: str, evidence: dict[str, object]
    ) -> Finding:
        """With no line of its own, a finding stands on the loop's first."""
        file, number = self.header
        evidence = evidence | {"loop_file": file, "loop_line": number}
        evidence["iterations"] = self.loop.iterations
        return Finding(id, message, remedy, *(self.header if line == NO_LINE else line), evidence)


def watched_loops(profile: Profile) -> list[WatchedLoop]:
    return [WatchedLoop(profile, loop) for loop in profile.loops.watched] if profile.loops else []
