"""Counts how often a JIT compiler starts, from the Python stacks that ticks find."""

from collections import Counter

from flopline.profile.model import Profile
from flopline.profile.operations import Compilation

# By library: the file and name of a function that each compilation calls once, for a long time.
_STAGES = {
    "numba": ("/numba/core/typed_passes.py", "NativeLowering.run_pass"),
    "jax": ("/jax/_src/compiler.py", "backend_compile"),
}


class CompilerWatch:
    """A lower bound for one process: it misses the gap between two that no tick falls in."""

    def __init__(self, profile: Profile) -> None:
        self._profile = profile
        # For each stack, the library whose stage it is in, and the caller of the outermost one.
        self._stage_of: dict[int | None, tuple[str, int | None] | None] = {None: None}
        self._current: dict[int, tuple[str, int | None] | None] = {}  # by thread
        self._starts: Counter[tuple[str, int | None]] = Counter()

    def see(self, tid: int, stack: int | None) -> None:
        stage = self._stage(stack)
        if stage and stage != self._current.get(tid):
            self._starts[stage] += 1
        self._current[tid] = stage

    def compilations(self) -> list[Compilation]:
        """Their time is in the samples, and their names are not known."""
        return [Compilation("", *stage, count, 0.0) for stage, count in self._starts.items()]

    def _stage(self, stack: int | None) -> tuple[str, int | None] | None:
        stacks, unknown = self._profile.stacks, []
        while stack is not None and stack not in self._stage_of:
            unknown.append(stack)
            stack = stacks[stack].parent
        stage = self._stage_of[stack]
        for index in reversed(unknown):
            frame = self._profile.frames[stacks[index].frame]
            for library, (file, function) in () if stage else _STAGES.items():
                if frame.file.endswith(file) and function in frame.function:
                    stage = library, stacks[index].parent
            self._stage_of[index] = stage
        return stage
