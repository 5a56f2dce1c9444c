"""`flopline.timeit` and `flopline.compare`."""

import inspect
import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from flopline.analysis import Analysis
from flopline.analysis.speedups import Crossover, TimingRow, crossovers
from flopline.api.results import Result
from flopline.capture.timed_calls import DEFAULT_BUDGET, time_candidates
from flopline.errors import FloplineError
from flopline.profile.model import Profile
from flopline.timing.rounds import Candidate, from_function


class _Timed:
    def __init__(self, profile: Profile) -> None:
        self.profile = Result(profile)

    def __repr__(self) -> str:
        return repr(self.profile)

    def _repr_html_(self) -> str:
        return self.profile._repr_html_()


class Timing(_Timed):
    """Times are seconds per call. What was not measured is None."""

    def __init__(self, profile: Profile) -> None:
        super().__init__(profile)
        (row,) = Analysis(profile).timing_rows
        self.seconds = row.seconds  # the median
        self.low, self.high = row.low, row.high  # its 99% confidence interval
        self.first_call_seconds = row.first_call_seconds
        self.host_seconds = row.host_seconds  # until a call that uses a device returns
        self.device_seconds = row.device_seconds  # by the device's own clock
        self.flops = row.flops
        self.flops_per_second = row.flops_per_second


class Comparison(_Timed):
    """`comparison[name]`, or `comparison[name, size]`, is one of its `timings`."""

    def __init__(self, profile: Profile) -> None:
        super().__init__(profile)
        analysis = Analysis(profile)
        self.timings: list[TimingRow] = analysis.timing_rows
        self.crossovers: list[Crossover] = crossovers(analysis)

    def __getitem__(self, key: str | tuple[str, int]) -> TimingRow:
        rows = {(row.name, row.size) if row.size else row.name: row for row in self.timings}
        if key not in rows:
            raise KeyError(f"{key!r} was not timed; give a key such as {next(iter(rows))!r}")
        return rows[key]


def timeit(
    function: Callable[[], object], *, budget: float = DEFAULT_BUDGET, count: bool = True
) -> Timing:
    """Times `function()` for about `budget` seconds, waiting for any device that it uses.

    With `count`, one more call runs under the exact engine for its FLOPs.
    """
    name = getattr(function, "__name__", type(function).__name__)
    return Timing(time_candidates(lambda _: [_candidate(name, function)], None, budget, count))


def compare(
    candidates: Mapping[str, Callable[..., object]],
    *,
    sizes: Iterable[int] | None = None,
    setup: Callable[[int], object] | None = None,
    budget: float = DEFAULT_BUDGET,
    count: bool = True,
    tolerance: float | None = None,
) -> Comparison:
    """Times functions in turn, and gives each one's speedup over the first.

    With `sizes`, each takes one argument: `setup(size)`, which is not timed, or else the size.
    Warns if their results disagree. With a `tolerance`, numbers may differ by that share of the
    largest magnitude in the first candidate's array.
    """
    if not isinstance(candidates, Mapping) or not candidates:
        raise FloplineError(
            f"the candidates are {candidates!r:.60}; give named functions, as in "
            '{"old": f, "new": g}'
        )
    if setup is not None and (sizes is None or not callable(setup)):
        raise FloplineError("`setup` must be a function of one size, and needs `sizes` beside it")

    def candidates_at(size: int | None) -> list[Candidate]:
        arguments = [] if size is None else [setup(size) if setup else size]
        return [_candidate(str(name), each, *arguments) for name, each in candidates.items()]

    profile = time_candidates(candidates_at, sizes, budget, count, tolerance)
    for finding in Analysis(profile).findings:
        if finding.id == "results-differ":
            warnings.warn(finding.message, RuntimeWarning, stacklevel=2)
    return Comparison(profile)


def _candidate(name: str, function: Any, *arguments: object) -> Candidate:
    if not callable(function):
        raise FloplineError(
            f"cannot time a {type(function).__name__}; give a function, as in `lambda: f(x)`"
        )
    lazy = (inspect.iscoroutinefunction, inspect.isgeneratorfunction, inspect.isasyncgenfunction)
    if any(is_lazy(function) for is_lazy in lazy):
        raise FloplineError(
            f"calling `{name}` does not run its body; time `lambda: list(f())` for a generator, "
            "or `lambda: asyncio.run(f())` for a coroutine"
        )
    return from_function(name, function, *arguments)
