"""`flopline.profile()`."""

from typing import Self

from flopline.api.results import Result
from flopline.capture.exact.profiled_block import ProfiledBlock
from flopline.errors import FloplineError


class Profiling:
    """What `flopline run` would report of a `with` block."""

    def __init__(self) -> None:
        self._block = ProfiledBlock()

    def __enter__(self) -> Self:
        self._block.__enter__()
        return self

    def __exit__(self, *_: object) -> None:
        self._block.__exit__()

    @property
    def has_ended(self) -> bool:
        return self._block.profile is not None

    @property
    def profile(self) -> Result:
        if self._block.profile is None:
            raise FloplineError(
                "the profile is not ready; read it after its `with` block has ended"
            )
        return Result(self._block.profile)

    def __repr__(self) -> str:
        return repr(self.profile) if self.has_ended else "<flopline.profile(), not ended>"

    def _repr_html_(self) -> str | None:
        return self.profile._repr_html_() if self.has_ended else None


def profile() -> Profiling:
    """Counts, times and diagnoses a `with` block, in every thread of this process."""
    return Profiling()
