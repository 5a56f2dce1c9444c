"""How to repeat an operation on the CPU. A recipe is pickled, and followed in another process."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

Run = Callable[[], object]


class NotReplayable(Exception):
    """Its message says why."""


def reason_for(error: Exception) -> str:
    first_line = str(error).strip().partition("\n")[0][:160]
    is_reason = isinstance(error, NotReplayable)
    return first_line if is_reason else f"it failed with {type(error).__name__}: {first_line}"


class Recipe:
    through: str  # what runs it; known after `prepare`

    def prepare(self) -> Callable[[], Run]:
        """Does the set-up. Each call of the result readies fresh inputs and returns one run."""
        raise NotImplementedError

    def nanoseconds(self, result: Any, elapsed: int) -> int:
        """The time of a run that gave `result` after `elapsed` nanoseconds."""
        return elapsed


@dataclass
class NumpyRecipe(Recipe):
    path: str  # as in "linalg.solve" or "ndarray.__add__"
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    through: str = "numpy"  # or "scipy"

    def prepare(self) -> Callable[[], Run]:
        from pkgutil import resolve_name

        try:
            function = resolve_name(f"{self.through}.{self.path}")
        except (AttributeError, ImportError):
            raise NotReplayable(f"{self.through} has no such operation") from None
        name = self.path.rpartition(".")[2]
        changes_inputs = "out" in self.kwargs or name.startswith(("__i", "sort", "partition"))

        def ready() -> Run:
            args = copy.deepcopy(self.args) if changes_inputs else self.args
            return partial(function, *args, **self.kwargs)

        return ready
