"""Saves a copy of each distinct operation's inputs, to replay after the program has ended."""

import pickle
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from itertools import count
from typing import Any

from flopline.capture.operations.ledger import (
    Ledger,
    Refusal,
)
from flopline.libraries.hooks import Call
from flopline.libraries.recipes import NotReplayable, Recipe, reason_for
from flopline.profile.operations import HOST_LIBRARIES, NEVER_REPLAYED

_MOST_VARIANTS = 4  # sets of scalar arguments for the same shapes; the last stands for the rest
_MOST_JOBS = 5000
_LONGEST_SEQUENCE = 16


@dataclass
class Job:
    name: str
    recipe: Recipe | None = None  # until it is saved


def _scalars(value: Any) -> object:
    """What, beside its arrays, may change the cost of a call."""
    if isinstance(value, int | float | complex | str | type):
        return repr(value)
    if isinstance(value, slice):
        value = (value.start, value.stop, value.step)
    elif isinstance(value, dict):
        value = list(value.items())
    if isinstance(value, tuple | list) and len(value) <= _LONGEST_SEQUENCE:
        return tuple(map(_scalars, value))
    is_numpy_scalar = type(value).__module__ == "numpy" and not hasattr(value, "__len__")
    return repr(value) if is_numpy_scalar else None


class JobWriter:
    def __init__(
        self, ledger: Ledger, most_bytes: int, is_programs: Callable[[Exception], bool]
    ) -> None:
        self._is_programs = is_programs
        self._ledger = ledger
        self._bytes_left = most_bytes
        self._jobs: dict[object, Job] = {}
        self._latest: dict[object, Job] = {}
        self._variants: Counter[object] = Counter()
        self._numbers = count()

    def starting(self, call: Call, shapes: tuple[str, ...], may_add: bool) -> Job | None:
        """Copies the inputs before the call can change them."""
        if call.library in HOST_LIBRARIES or call.name in NEVER_REPLAYED:
            return None
        # Kernels on different lines, or overloads of a PyTorch operator, may share only a name.
        identity = call.path or (call.site, call.hooks.overload(call))
        kind = (call.library, call.name, identity, shapes)
        key = (kind, _scalars((call.args, call.kwargs)))
        if self._variants[kind] >= _MOST_VARIANTS:
            return self._jobs.get(key) or self._latest[kind]
        if key in self._jobs or not may_add or len(self._jobs) >= _MOST_JOBS:
            return self._jobs.get(key)
        job = Job(f"{self._ledger.path.stem}-{next(self._numbers)}")
        self._jobs[key] = self._latest[kind] = job
        self._variants[kind] += 1
        try:
            size = sum(map(call.hooks.size, call.operands))
            if size > self._bytes_left:
                raise NotReplayable("its inputs pass the memory budget; raise --replay-memory")
            job.recipe = call.hooks.recipe(call)
            self._bytes_left -= size
        except Exception as error:
            self._refuse(job, error)
        return job

    def finished(self, call: Call, job: Job) -> None:
        recipe, job.recipe = job.recipe, None
        if recipe is None:
            return
        path = self._ledger.path.with_name(f"{job.name}.job")
        try:
            call.hooks.finish_recipe(call, recipe)
            with open(path, "wb") as file:
                pickle.dump(recipe, file, pickle.HIGHEST_PROTOCOL)
        except Exception as error:
            path.unlink(missing_ok=True)
            self._refuse(job, error)

    def _refuse(self, job: Job, error: Exception) -> None:
        self._ledger.write(Refusal(job.name, reason_for(error)))
        if self._is_programs(error):
            raise error
