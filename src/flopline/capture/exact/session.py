"""Counts a launched program and its children: the engine is preloaded, and writes to a folder."""

import os
import re
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from functools import cache, cached_property, lru_cache
from pathlib import Path

from flopline._native import library_path
from flopline.capture import procfs
from flopline.capture.compiled import numba_lines
from flopline.capture.compiled.counts import LineCounts
from flopline.capture.compiled.jit_objects import Spot
from flopline.capture.compiled.reader import CodeReader
from flopline.capture.exact import gaps
from flopline.capture.exact.blocks import Blocks
from flopline.capture.exact.bursts import Bursts
from flopline.capture.exact.contexts import Contexts
from flopline.capture.exact.control import encode_settings
from flopline.capture.exact.injection import Injector, is_static
from flopline.capture.exact.java_calls import JavaContexts, JavaLog, JniWatch
from flopline.capture.exact.live import LiveRecords
from flopline.capture.exact.records import Header, Limits, Record, Stream, file_reader
from flopline.capture.exact.tally import Stacks, Tally, flops_by_label
from flopline.capture.launch import Child, launch
from flopline.capture.mpi import rank_in
from flopline.capture.sampling.java import AGENT
from flopline.capture.sampling.process_tree import WatchedProcess
from flopline.capture.scopes import in_target
from flopline.capture.stages import stage, stop_requested
from flopline.capture.user_code import UserCode
from flopline.errors import FloplineError
from flopline.instructions.symbols import CodeFile
from flopline.profile.builder import Builder
from flopline.profile.code import LIBRARY_PATHS, Function
from flopline.profile.model import Gap, Process

_PRELOAD_NAME = "flopline-engine.so"
# Helpers such as multiprocessing's resource tracker end just after the program does.
_SECONDS_FOR_STRAGGLERS = 2.0
_IMAGES_KEPT = 8  # in memory; a forked child also keeps its ancestors there
_LARGEST_FRAGMENT = 65536  # as in native/engine/cache.h
# The rest of a lookup's time is what the program's own branch would have cost. Calibrated with
# `benchmarks/sampling.py true-times`.
_LOOKUP_SHARE = 0.8


class Image:
    """One program in one process: a process gets a new record with each exec."""

    def __init__(
        self,
        record: Record,
        user_code: UserCode,
        parent: "Image | None",
        copies: str,
        folder: str = "",
        java: JavaLog | None = None,
    ) -> None:
        self.record, self.parent, self.java = record, parent, java
        self.header = record.header
        self.blocks: Blocks = Blocks(record, parent.blocks if parent else None, copies)
        folder = folder or record.text(*self.header.folder)
        self.contexts: Contexts = (
            JavaContexts(java, record, user_code, folder)
            if java
            else Contexts(record, user_code, folder, parent.contexts if parent else None)
        )

    def locate(self, address: int) -> tuple[CodeFile, int] | None:
        offset = address - self.header.cache_start
        if not (place := self.record.entry_before(Stream.PLACES, offset)):
            return self.parent.locate(address) if self.parent else None
        pc, start, mapping = place
        in_exits = offset - start >= _LARGEST_FRAGMENT  # they lie far beyond the last fragment
        return None if in_exits else self.blocks.locate(pc + self._advance(start, offset), mapping)

    def _advance(self, fragment: int, offset: int) -> int:
        """How far the program has come at `offset`, from the start of the fragment there."""
        start, size, pc = self.record.entry_before(Stream.COPIES, offset) or (-1, 0, 0)
        return int(pc + min(offset - start, size)) if start >= fragment else 0

    def added_share(self, address: int) -> float:
        """A sample names the instruction after the one that took the time. So does a run of added
        ones: it starts after its first, and ends before the program's next."""
        offset = address - self.header.cache_start
        if not (run := self.record.entry_before(Stream.ADDED, offset)):
            return self.parent.added_share(address) if self.parent else 0.0
        start, size, transfers = run
        return 0.0 if offset >= start + size else _LOOKUP_SHARE if transfers else 1.0


class Translations:
    """What the engine knows of the code that each process ran."""

    def _images_of(self, pid: int) -> Iterator[Image]:
        raise NotImplementedError

    def locate(self, pid: int, address: int) -> tuple[CodeFile, int] | None:
        """The library and offset whose translation lies at an address; None outside the cache."""
        with suppress(OSError):  # `collect` reports it
            for image in self._images_of(pid):
                if image.header.cache_start <= address < image.header.cache_end:
                    return image.locate(address)
        return None

    def added_share(self, pid: int, address: int) -> float:
        """How much of a sample at that address is the engine's time, and not the program's."""
        with suppress(OSError):
            for image in self._images_of(pid):
                if image.header.cache_start <= address < image.header.cache_end:
                    return image.added_share(address)
        return 0.0

    def is_jvm_code(self, pid: int, address: int) -> bool:
        """Whether a JVM generated the code there, and ran it natively."""
        with suppress(OSError):
            return any(i.java and address in i.java.generated for i in self._images_of(pid))
        return False

    def generated_function(self, pid: int, address: int) -> Function | None:
        """The name that a compiler published for the generated code at an original address."""
        with suppress(OSError):
            names = (image.blocks.published_name(address) for image in self._images_of(pid))
            return next(filter(None, names), None)
        return None

    def generated_spot(self, pid: int, address: int) -> Spot | None:
        """Where Numba's code at an original address lies in its object file."""
        with suppress(OSError):
            return next(
                (each.blocks.objects.spot_at(address) for each in self._images_of(pid)), None
            )
        return None

    def origin_stacks(self, builder: Builder) -> Callable[[int, int], int | None]:
        """Gives the stack of a process's context."""

        @cache
        def stacks_of(pid: int) -> Stacks | None:
            with suppress(OSError, MemoryError):
                for image in list(self._images_of(pid))[-1:]:
                    return Stacks(builder.outline, image.contexts)
            return None

        return lambda pid, context: None if (known := stacks_of(pid)) is None else known[context]


class Session(Translations):
    """`folder` holds the records. They can be read again later, by another session."""

    def __init__(self, user_code: UserCode, folder: Path) -> None:
        self._user_code = user_code
        self._folder = folder
        self._image = lru_cache(_IMAGES_KEPT)(self._open)
        self._injector = Injector(library_path("engine"), folder)
        self._live = LiveRecords(folder)
        self.origin_of = self._live.origin_of
        self._bursts = Bursts(self._live, self._injector.serve)

    def prepare(self, *, hooks: bool = True) -> dict[str, str]:
        """Gives the environment to start the target in. The hooks are for Numba and PyTorch."""
        if {" ", ":", "$"} & set(str(self._folder)):
            raise FloplineError(
                f"the temporary folder {self._folder.parent} has a space, colon or dollar sign in "
                "its path, which LD_PRELOAD cannot carry; set TMPDIR to another"
            )
        engine = self._folder / _PRELOAD_NAME
        included = self._user_code.included_paths
        hook = numba_lines.source_to_start(str(self._folder), list(LIBRARY_PATHS), included)
        settings = encode_settings(
            self._user_code, hook, in_target.source_to_start(str(self._folder))
        )
        settings = settings if hooks else encode_settings(self._user_code)
        try:
            (self._folder / "settings").write_bytes(settings)
            engine.symlink_to(library_path("engine").absolute())
            self._injector.open()
        except OSError as error:
            raise no_folder(error) from None
        others = os.environ.get("LD_PRELOAD")
        return {**os.environ, "LD_PRELOAD": str(engine) if others is None else f"{others}:{engine}"}

    @contextmanager
    def launch(self, command: list[str], environment: Mapping[str, str]) -> Iterator[Child]:
        """While the target runs, call `serve` every few milliseconds."""
        injector, static = self._injector, is_static(command[0])
        with (
            launch(command, environment, injector.trace_me if static else None) as child,
            closing(injector),
        ):
            if static:
                injector.enter_target(child.pid)
            yield child

    def serve(self, processes: Iterable[WatchedProcess]) -> None:
        self._injector.serve()
        self._bursts.consider(processes)

    def _open(self, pid: int, number: int) -> Image:
        read = file_reader(self._folder / f"{pid}-{number}")
        header = Record(read).header
        parent = self._image(header.parent_pid, header.forked_from) if header.forked_from else None
        record = Record(read, parent.record if parent else None)
        java = JavaLog.of(self._folder, pid) or (parent.java if parent else None)
        return Image(record, self._user_code, parent, str(self._folder), java=java)

    def with_agent(self, command: list[str]) -> list[str]:
        """The same `java` command, with only its native libraries in the engine."""
        return [command[0], f"-agentpath:{AGENT}={self._folder}", *command[1:]]

    def java_stacks(self, builder: Builder) -> Callable[[WatchedProcess], None]:
        """Gives the sampler a way to read stacks that also finds those of a JVM with the agent."""
        watches: dict[int, JniWatch] = {}

        def read(process: WatchedProcess) -> None:
            process.read_stacks()
            with suppress(OSError):
                if process.pid not in watches and JavaLog.of(self._folder, process.pid):
                    contexts = self._open(process.pid, max(self._headers_of(process.pid))).contexts
                    assert isinstance(contexts, JavaContexts)
                    stacks = Stacks(builder.stack, contexts)
                    watches[process.pid] = JniWatch(self._live, stacks, contexts)
                if watch := watches.get(process.pid):
                    watch.read_calls(process)

        return read

    def _headers_of(self, pid: int) -> dict[int, Header]:
        """By the record's number. One that is blank was never given the space for its header."""
        headers, number = {}, 1
        while (path := self._folder / f"{pid}-{number}").exists():
            if (header := Record(file_reader(path)).header).pid == pid:
                headers[number] = header
            number += 1
        return headers

    @cached_property
    def _numbers(self) -> dict[int, list[int]]:
        """The records of each process, in order."""
        numbers = defaultdict(list)
        for path in self._folder.glob("[0-9]*"):
            if name := re.fullmatch(r"(\d+)-(\d+)", path.name):
                numbers[int(name[1])].append(int(name[2]))
        return {pid: sorted(each) for pid, each in numbers.items()}

    def _images_of(self, pid: int) -> Iterator[Image]:
        images = (self._image(pid, number) for number in self._numbers.get(pid, ()))
        return (image for image in images if image.header.pid == pid)

    def first_process(self) -> int:
        """The target's id, for when its launcher is no longer there to tell."""
        headers = [header for pid in self._numbers for header in self._headers_of(pid).values()]
        return min(headers, key=lambda header: header.started).pid if headers else 0

    def wait_for_stragglers(self) -> list[int]:
        """Call it once the target has ended. Gives the processes that are still running."""
        running = list(self._numbers)
        deadline = time.monotonic() + _SECONDS_FOR_STRAGGLERS
        while running := list(filter(procfs.is_alive, running)):
            if time.monotonic() > deadline or stop_requested():
                break
            time.sleep(0.005)
        self._image.cache_clear()
        del self._numbers
        return running

    def name_of(self, pid: int, target: int) -> str:
        """How a gap refers to a process."""
        if pid == target:
            return "the program"
        with suppress(OSError, MemoryError):
            for image in list(self._images_of(pid))[-1:]:
                program = [*image.record.strings(*image.header.command), "?"][0]
                return f"process {pid} ({os.path.basename(program)})"
        return f"process {pid}"

    def collect(
        self,
        builder: Builder,
        target: int,
        reader: CodeReader | None = None,
        keeps: Callable[[int | None], bool] | None = None,
    ) -> None:
        """Fills the profile's counts, processes and gaps. `target` is the first process's id."""
        profile = builder.profile
        command = profile.command
        sampled = {process.pid: process for process in profile.processes}
        processes, found = [], []
        if not (self._folder / "settings").exists():
            found.append(gaps.RECORDS_DELETED)
        elif target not in self._numbers:
            found.append(gaps.uncounted_program(command[0]))
        pids = sorted(self._numbers, key=lambda pid: (pid != target, pid))
        with stage("reading the counts", sum(map(self._totals_in, pids))) as advance:
            reader = reader or CodeReader(builder, self._user_code, str(self._folder))
            tally = Tally(builder, advance, LineCounts(reader), keeps)
            for pid in pids:
                who = self.name_of(pid, target)
                try:
                    if images := list(self._images_of(pid)):
                        found += (gap for image in images for gap in self._gaps_of(image, who))
                        processes.append(_describe(images, tally, sampled.pop(pid, None)))
                        for image in images:
                            tally.add_bursts(image.record, image.blocks, image.contexts)
                    elif pid == target:  # of a child, its parent's record tells
                        found.append(gaps.uncounted_program(command[0]))
                except (OSError, MemoryError) as error:
                    found.append(gaps.unreadable_record(who, error))
            if processes:
                tally.finish()
        profile.processes = [*processes, *sampled.values()]  # the last ones ran uncounted
        profile.gaps += dict.fromkeys(found)

    def flops_by_label(self, pid: int, target: int) -> tuple[dict[int, int] | None, list[Gap]]:
        """Of the last program that the process ran; None if its count is not whole."""
        who = self.name_of(pid, target)
        try:
            for image in list(self._images_of(pid))[-1:]:
                if found := list(self._gaps_of(image, who)):
                    return None, found
                return flops_by_label(image.record.totals(), image.blocks, image.contexts), []
        except (OSError, MemoryError) as error:
            return None, [gaps.unreadable_record(who, error)]
        return None, []

    def _totals_in(self, pid: int) -> int:
        with suppress(OSError):
            paths = (self._folder / f"{pid}-{number}" for number in self._numbers[pid])
            return sum(len(Record(file_reader(path)).own_range(Stream.TOTALS)) for path in paths)
        return 0

    def _gaps_of(self, image: Image, who: str) -> Iterator[Gap]:
        header = image.header
        yield from image.java.gaps if image.java else ()
        if any(flags := header.gaps[: gaps.CHILD_PROCESS]):
            line = image.contexts.user_line(header.stop.context)
            yield from gaps.engine_gaps(header, flags, who, header.started, line)
        for pid, when, failed, start, size, *limits in image.record.own_entries(Stream.EXECS):
            if not failed and all(new.started < when for new in self._headers_of(pid).values()):
                yield gaps.uncounted_program(image.record.text(start, size), Limits(*limits))


def no_folder(error: OSError) -> FloplineError:
    return FloplineError(
        f"the engine needs a folder for its records ({error}); set TMPDIR to a writable one"
    )


def _describe(images: list[Image], tally: Tally, sampled: Process | None) -> Process:
    record, header = images[-1].record, images[-1].header
    variables = dict(text.partition("=")[::2] for text in record.strings(*header.rank_variables))
    seconds = (header.ended - images[0].header.started) / 1e9 if header.ended else None
    return Process(
        pid=header.pid,
        command=record.strings(*header.command),
        rank=rank_in(variables),
        flops=tally.add((i.record.totals(), i.blocks, i.contexts) for i in images),
        threads=header.threads_started,
        seconds=seconds or (sampled.seconds if sampled else None),
    )
