"""The process that samples a `flopline.profile()` block, and makes its profile.

It reads the engine's record from the memory of its parent. `profiled_block.py` has the messages.
"""

import linecache
import os
import resource
import select
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from flopline.capture import procfs
from flopline.capture.ceilings import add_ceilings
from flopline.capture.compiled.counts import LineCounts
from flopline.capture.compiled.reader import CodeReader
from flopline.capture.exact.bursts import Bursts
from flopline.capture.exact.control import COUNTING_FILES
from flopline.capture.exact.live import Area, LiveRecords, read_at
from flopline.capture.exact.profiled_block import Attach, Ended, Started, receive, send
from flopline.capture.exact.records import Record
from flopline.capture.exact.session import Image, Translations
from flopline.capture.exact.tally import Tally
from flopline.capture.kernel_names import name_kernels
from flopline.capture.sampling import results
from flopline.capture.sampling.operands import OperandWatch
from flopline.capture.sampling.sampler import Sampler
from flopline.capture.scopes.journal import Entries
from flopline.capture.scopes.settling import Settler
from flopline.capture.scopes.watch import ScopeWatch
from flopline.capture.user_code import UserCode
from flopline.hardware.host import describe_host
from flopline.libraries.survey import survey
from flopline.profile.builder import Builder, no_collections
from flopline.profile.model import Profile


class _Parent(LiveRecords, Translations):
    """The engine in the parent, which is running once `started` is set."""

    def __init__(self, pid: int, folder: Path) -> None:
        super().__init__(folder)
        self._pid, self._memory = pid, Path(f"/proc/{pid}/mem")
        self.started: Started | None = None

    def _record(self) -> Record:
        start = self.started.record if self.started else 0
        return Record(lambda offset, size: read_at(self._memory, start + offset, size))

    def _areas(self, pid: int) -> list[Area]:
        if pid != self._pid or not self.started:
            return []
        header = self._record().header
        starts = read_at(self._memory, self.started.threads, 8 * header.thread_areas)
        return [Area(self._memory, each, header) for each in memoryview(starts).cast("Q") if each]

    @cached_property
    def image(self) -> Image:
        """Only once the block has ended."""
        folder = procfs.link(self._pid, "cwd") or "/"
        return Image(self._record(), UserCode(), None, str(self._folder), folder)

    def _images_of(self, pid: int) -> Iterator[Image]:
        return iter([self.image] if pid == self._pid else [])


def serve() -> None:
    answers = os.dup(1)
    os.dup2(2, 1)
    with suppress(OSError, ValueError):  # each thread takes a descriptor for each CPU
        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    with suppress(EOFError, BrokenPipeError):  # the parent has gone
        request: Attach = receive(0)
        try:
            Path(f"/proc/{request.pid}/mem").open("rb").close()
        except OSError as error:
            while True:
                if not isinstance(request, Started):
                    send(answers, f"its memory cannot be read ({error.strerror})")
                request = receive(0)
        send(answers, _profile(request, answers))


def _profile(request: Attach, answers: int) -> Profile:
    pid, folder, counted = request.pid, Path(request.folder), request.counted
    linecache.cache.update(request.cells)
    profile = Profile(
        kind="run",
        origin="block",
        host=describe_host(),
        engine="exact" if counted else "sample",
        time_basis="counting" if counted else "native",
    )
    builder, user_code, parent = Builder(profile), UserCode(), _Parent(pid, folder)
    reader, bursts = CodeReader(builder, user_code), Bursts(parent, lambda _: None)
    with Sampler(builder, user_code, keep_code=not counted) as sampler:
        sampler.listeners += [
            OperandWatch(profile),
            lambda charges: bursts.consider(each for each, _ in charges),
        ]
        sampler.read_stacks = ScopeWatch(builder, folder, parent.origin_of).read_stacks
        sampler.attach(pid, registers=counted)
        send(answers, None)
        if counted:
            parent.started = receive(0)
            sampler.tree.everyone[0].reload_mappings()
        sampler.watch(pid, lambda: bool(select.select([0], [], [], 0)[0]))
        sampler.source.close()
        receive(0)
        send(answers, None)
        ended: Ended = receive(0)
        results.record(sampler, builder, parent if counted else None, reader)
    profile.seconds = profile.processes[0].seconds = ended.seconds
    profile.gaps += ended.gaps
    _drop_own_samples(profile)

    entries, settler = Entries.read(folder, pid=pid), Settler(builder)
    entries.subtract(ended.earlier)
    settler.take(entries, parent.origin_stacks(builder) if counted else None)
    with no_collections():
        if parent.started:
            image, tally = parent.image, Tally(builder, lines=LineCounts(reader))
            profile.processes[0].flops = tally.add([(ended.totals, image.blocks, image.contexts)])
            tally.add_bursts(image.record, image.blocks, image.contexts, parent.started.first_burst)
            tally.finish()
        settler.settle()
        settler.finish()
    name_kernels(profile)
    survey(profile, dict(os.environ))
    add_ceilings(profile)
    return profile


def _drop_own_samples(profile: Profile) -> None:
    """Those on the way into and out of the block."""
    own: set[int | None] = set()
    for index, stack in enumerate(profile.stacks):
        file = profile.frames[stack.frame].file
        if stack.parent in own or any(part in file for part in COUNTING_FILES):
            own.add(index)
    if sampling := profile.sampling:
        sampling.samples = [each for each in sampling.samples if each.stack not in own]
