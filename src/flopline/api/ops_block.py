"""`flopline.ops()`: the array operations of a block of code."""

import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path
from time import monotonic_ns
from typing import Literal, Self

from flopline.api.results import Result
from flopline.capture.operations.collect import collect
from flopline.capture.operations.replay import DEFAULT_MEGABYTES, DEFAULT_SECONDS, Budget
from flopline.capture.operations.tracer import OperationTracer
from flopline.capture.user_code import UserCode, package_names
from flopline.errors import FloplineError
from flopline.hardware.host import describe_host
from flopline.profile.model import Profile


class OperationsBlock:
    """A context manager whose `profile` is ready once its block has ended, even by an error."""

    def __init__(self, include: list[str], budget: Budget | None) -> None:
        self._include, self._budget = include, budget
        self._result: Result | None = None

    def __enter__(self) -> Self:
        folder = tempfile.TemporaryDirectory(prefix="flopline-", ignore_cleanup_errors=True)
        replay_bytes = self._budget.bytes if self._budget else None
        tracer = OperationTracer(Path(folder.name), self._include, replay_bytes)
        try:
            tracer.start()
        except BaseException:
            folder.cleanup()
            raise
        self._folder, self._tracer, self._began = folder, tracer, monotonic_ns()
        return self

    def __exit__(self, *_: object) -> None:
        with self._folder as folder:
            self._tracer.stop()
            profile = Profile(kind="ops", seconds=(monotonic_ns() - self._began) / 1e9)
            profile.command, profile.host = list(sys.orig_argv), describe_host()
            collect(profile, Path(folder), UserCode(self._include), self._began, self._budget)
        self._result = Result(profile)

    @property
    def profile(self) -> Result:
        if self._result is None:
            raise FloplineError("the ops() block has not ended; read its profile after the block")
        return self._result

    def __repr__(self) -> str:
        return "<flopline.ops(): not ended>" if self._result is None else repr(self._result)

    def _repr_html_(self) -> str | None:
        return None if self._result is None else self._result._repr_html_()


def ops(
    replay: Literal["cpu"] | None = None,
    *,
    replay_seconds: float = DEFAULT_SECONDS,
    replay_memory: float = DEFAULT_MEGABYTES,
    include: Iterable[str] = (),
) -> OperationsBlock:
    """Records the calls, time and bytes of every array operation in a `with` block.

    With `replay="cpu"`, each distinct device operation is then run on the CPU, on copies of its
    inputs, for at most `replay_seconds` and with at most `replay_memory` megabytes of copies.
    `include` names installed packages whose lines count as your own.
    """
    if replay not in (None, "cpu"):
        raise FloplineError(f'replay is {replay!r}; give "cpu" or None')
    budget = Budget(replay_seconds, replay_memory)
    return OperationsBlock(package_names(include), budget if replay else None)
