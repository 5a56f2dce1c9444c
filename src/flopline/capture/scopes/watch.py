"""Puts each thread's label on the stack that the sampler reads."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from flopline.capture.sampling.process_tree import WatchedProcess
from flopline.capture.sampling.threads import Thread
from flopline.capture.scopes.in_target import FIRST_THREAD, SHARED, THREADS, words_file
from flopline.profile.builder import Builder
from flopline.profile.code import SCOPE_FILE, Frame

# Gives a thread's origin (native/engine/scopes.h) from its process's id and its own.
Origins = Callable[[int, int], int]


class ScopeWatch:
    """The frame goes on top. In a backward pass it also has the process's id and the origin."""

    def __init__(self, builder: Builder, folder: Path, origins: Origins | None = None) -> None:
        self._builder, self._folder, self._origins = builder, str(folder), origins

    def read_stacks(self, process: WatchedProcess) -> None:
        """Labels come first, since they change quickly and the sampled address is older still."""
        frames = self._frames(process) if process.is_python else {}
        process.read_stacks()
        for thread in process.threads.values():
            thread.scoped = None
            if thread.walk and (frame := frames.get(thread)):
                thread.scoped = self._builder.stack(thread.walk.stacks[-1], frame)

    def _frames(self, process: WatchedProcess) -> dict[Thread, Frame]:
        try:
            words = os.open(words_file(self._folder, process.inner_pid), os.O_RDONLY)
        except OSError:
            return {}
        frames = {}
        with suppress(OSError):
            shared = _word(words, SHARED)
            for thread in process.threads.values():
                own = _word(words, FIRST_THREAD + thread.tid % THREADS)
                label = (own >> 32 == thread.tid and own & 0xFFFFFFFF) or shared
                origin = (
                    self._origins(process.pid, thread.tid) if self._origins and thread.walk else 0
                )
                if label or origin:
                    frames[thread] = Frame(SCOPE_FILE, label, str(process.pid), origin, user=False)
        os.close(words)
        return frames


def _word(file: int, index: int) -> int:
    return int.from_bytes(os.pread(file, 8, 8 * index), "little")
