"""What a diagnosis consists of. docs/diagnosis.md explains each cause."""

import math
from dataclasses import dataclass, field
from enum import StrEnum

from flopline.analysis.attribution import Measures
from flopline.analysis.finding import Finding
from flopline.profile.code import Function
from flopline.profile.compiled import Piece


class CauseId(StrEnum):
    INTERPRETER = "interpreter"
    CALL_OVERHEAD = "call-overhead"
    ARITHMETIC = "arithmetic"
    SCALAR_CODE = "scalar-code"
    DIVISION = "division"
    DEPENDENCY = "dependency"
    BRANCHES = "branches"
    MATH_FUNCTION = "math-function"
    DENORMALS = "denormals"
    BANDWIDTH = "bandwidth"
    STRIDE = "stride"
    RANDOM_ACCESS = "random-access"
    PAGE_FAULTS = "page-faults"
    CONVERSION = "conversion"
    OTHER_WORK = "other-work"
    GIL = "gil"
    SYNCHRONISATION = "synchronisation"
    WAITING = "waiting"
    START_UP = "start-up"
    UNEXPLAINED = "unexplained"


@dataclass
class Cause:
    id: CauseId
    seconds: float
    explanation: str  # the evidence in one sentence, of about 150 characters at most
    evidence: dict[str, object] = field(default_factory=dict)  # the measurements, as JSON values
    remedy: str | None = None  # one or two sentences
    gain_seconds: float | None = None  # what the remedy should save; an estimate
    at_limit: bool = False  # the hardware can go no faster, so only less work would help


@dataclass
class FunctionWork:
    """What one native function did for a statement. Its seconds are summed over threads."""

    function: Function | None
    cpu_seconds: float
    samples: int
    measures: Measures  # its counts
    threads: int = 1
    causes: list[Cause] = field(default_factory=list)
    traffic: dict[str, float] = field(default_factory=dict)  # bytes, from each level or beyond
    least_cpu_seconds: float | None = None  # for the same FLOPs and traffic, on the roofline


@dataclass
class Diagnosis:
    """One statement or, in a program without Python lines, one native function."""

    file: str | None
    line: int | None
    end_line: int | None
    function: str | None  # the native function, where there is no line
    seconds: float
    samples: int  # behind `seconds`
    causes: list[Cause]  # largest first, and summing to `seconds`
    computing_seconds: float = 0.0  # without waiting, the kernel and start-up
    work: list[FunctionWork] = field(default_factory=list)
    waste: list[Finding] = field(default_factory=list)  # a cause has the first one's remedy too
    threads: int = 1  # that ran it, not counting a library's workers; `seconds` is their sum
    piece: Piece | None = None  # the loop of compiled code that it is
    called_from: tuple[str, int, int] | None = None  # that loop's Python file, line and end line

    @property
    def running_seconds(self) -> float:
        """Without start-up."""
        return sum(cause.seconds for cause in self.causes if cause.id is not CauseId.START_UP)

    @property
    def best_remedy(self) -> Cause | None:
        """The cause whose remedy should save most."""
        curable = [cause for cause in self.causes if cause.gain_seconds]
        return max(curable, key=lambda cause: cause.gain_seconds or 0, default=None)

    @property
    def gain_seconds(self) -> float:
        return (self.best_remedy and self.best_remedy.gain_seconds) or 0.0

    def error_of(self, cause: Cause) -> float:
        """The sampling error of a cause's seconds, at 95% confidence."""
        seen = cause.seconds / self.seconds
        share = (seen * self.samples + 2) / (self.samples + 4)  # the middle of the interval
        half = 2 * math.sqrt(share * (1 - share) / (self.samples + 4))
        return self.seconds * (half + abs(share - seen))
