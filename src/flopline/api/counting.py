"""`flopline.count()`."""

from collections.abc import Iterable, Sequence
from typing import Self

from flopline.analysis.attribution import flops_in
from flopline.api.results import Result
from flopline.capture.exact.inprocess import Counter, unobserved
from flopline.capture.user_code import package_names


class _UnobservedResult(Result):
    """Reading it inside another `count()` block adds nothing to that count."""

    summary = unobserved(Result.summary)
    save = unobserved(Result.save)
    to_pandas = unobserved(Result.to_pandas)
    _repr_html_ = unobserved(Result._repr_html_)

    @unobserved
    def __repr__(self) -> str:
        return super().__repr__()


class Count:
    """What all the threads of this process computed during a `with` block."""

    def __init__(self, include: Sequence[str] = ()) -> None:
        self._counter = Counter(include)
        self._profile: Result | None = None

    def __enter__(self) -> Self:
        self._counter.__enter__()
        return self

    def __exit__(self, *_: object) -> None:
        self._counter.__exit__()

    @property
    def flops(self) -> int:
        return self._counter.flops

    @property
    def by_precision(self) -> dict[str, int]:
        return flops_in(self._counter.work).by_precision or {}

    @property
    def by_width(self) -> dict[str, int]:
        return flops_in(self._counter.work).by_width or {}

    @property
    @unobserved
    def complete(self) -> bool:
        """False if work went uncounted, as on a GPU or in a child. The profile says which."""
        return not self.profile._profile.gaps

    @property
    def seconds(self) -> float:
        """The block's wall time, which counting lengthened."""
        return self._counter.seconds

    @property
    @unobserved
    def flops_per_second(self) -> float:
        """A lower bound: `flopline.timeit` gives the true rate."""
        return self.flops / self.seconds

    @property
    def time_basis(self) -> str:
        return "counting"

    @property
    @unobserved
    def profile(self) -> Result:
        """The work by line and by native function, and whatever went uncounted."""
        if self._profile is None:
            self._profile = _UnobservedResult(self._counter.profile())
        return self._profile

    @unobserved
    def __repr__(self) -> str:
        return repr(self.profile) if self._counter.has_ended else "<flopline.count(), not ended>"

    @unobserved
    def _repr_html_(self) -> str | None:
        return self.profile._repr_html_() if self._counter.has_ended else None


def count(*, include: Iterable[str] = ()) -> Count:
    """Counts the FLOPs of a `with` block exactly, in every thread. Blocks may nest.

    `include` names installed packages whose lines count as your own.
    """
    return Count(package_names(include))
