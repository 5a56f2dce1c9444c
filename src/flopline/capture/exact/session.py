"""Counts a launched program and its children: the engine is preloaded, and writes to a folder."""

import os
import tempfile
import time
from bisect import bisect_right
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Self

from flopline._native import library_path
from flopline.capture import procfs
from flopline.capture.exact import Keeper, gaps
from flopline.capture.exact.blocks import Blocks
from flopline.capture.exact.contexts import Contexts
from flopline.capture.exact.memory import view_of
from flopline.capture.exact.records import Record, Stream
from flopline.capture.exact.settings import encode_settings
from flopline.capture.exact.tally import Tally
from flopline.capture.mpi import rank_in
from flopline.capture.user_code import UserCode
from flopline.errors import FloplineError
from flopline.instructions.symbols import CodeFile
from flopline.profile.builder import Builder
from flopline.profile.code import Function
from flopline.profile.model import Gap, Process

_PRELOAD_NAME = "flopline-engine.so"
# Helpers such as multiprocessing's resource tracker end just after the program does.
_SECONDS_FOR_STRAGGLERS = 2.0


class _Image:
    """One program in one process: a process gets a new record with each exec."""

    def __init__(
        self, record: Record, user_code: UserCode, parent: "_Image | None", copies: str
    ) -> None:
        self.record, self.parent = record, parent
        self.header = record.header
        self.blocks: Blocks = Blocks(record, parent.blocks if parent else None, copies)
        folder = record.text(*self.header.folder)
        self.contexts: Contexts = Contexts(
            record, user_code, folder, parent.contexts if parent else None
        )
        self.contexts.refresh()

    @cached_property
    def _places(self) -> range:
        return self.record.own_range(Stream.PLACES)

    def locate(self, address: int) -> tuple[CodeFile, int] | None:
        offset = address - self.header.cache_start
        at = bisect_right(
            self._places, offset, key=lambda index: self.record.entry(Stream.PLACES, index)[1]
        )
        if not at:
            return self.parent.locate(address) if self.parent else None
        pc, _, mapping = self.record.entry(Stream.PLACES, self._places[at - 1])
        return self.blocks.locate(pc, mapping)


class Session:
    def __init__(self, user_code: UserCode, keeper: Keeper | None = None) -> None:
        self._user_code = user_code
        self._keeper = keeper
        self._images: dict[tuple[int, int], _Image | None] = {}

    def __enter__(self) -> Self:
        settings = encode_settings(self._user_code)
        try:
            self._temporary = tempfile.TemporaryDirectory(
                prefix="flopline-", ignore_cleanup_errors=True
            )
            self._folder = Path(self._temporary.name)
            (self._folder / "settings").write_bytes(settings)
            (self._folder / _PRELOAD_NAME).symlink_to(library_path("engine").absolute())
        except OSError as error:
            raise FloplineError(
                f"the engine needs a folder for its records ({error}); set TMPDIR to a writable one"
            ) from None
        if {" ", ":", "$"} & set(str(self._folder)):
            self._temporary.cleanup()
            raise FloplineError(
                f"the temporary folder {self._folder.parent} has a space, colon or dollar sign in "
                "its path, which LD_PRELOAD cannot carry; set TMPDIR to another"
            )
        if self._keeper:
            self._keeper(self._temporary)
        return self

    def __exit__(self, *_: object) -> None:
        self._images.clear()
        if not self._keeper:
            self._temporary.cleanup()

    def collect_left(self, folder: Path, builder: Builder, command: list[str]) -> None:
        """As `collect`, from the folder of a session whose launcher was killed."""
        self._folder = folder
        firsts = [image.header for pid in self._pids() if (image := self._image(pid, 1))]
        target = min(firsts, key=lambda header: header.started).pid if firsts else 0
        self.collect(builder, target, command)

    def environment(self) -> dict[str, str]:
        engine = str(self._folder / _PRELOAD_NAME)
        others = os.environ.get("LD_PRELOAD")
        return {**os.environ, "LD_PRELOAD": engine if others is None else f"{others}:{engine}"}

    def _image(self, pid: int, number: int) -> _Image | None:
        if (pid, number) not in self._images:
            self._images[pid, number] = self._open(pid, number)
        return self._images[pid, number]

    def _open(self, pid: int, number: int) -> _Image | None:
        try:
            memory = view_of(self._folder / f"{pid}-{number}")
        except OSError:
            return None
        header = Record(memory).header
        if header.pid != pid:  # killed before it had written its header
            return None
        parent = self._image(header.parent_pid, header.forked_from) if header.forked_from else None
        record = Record(memory, parent.record if parent else None)
        return _Image(record, self._user_code, parent, str(self._folder))

    def _images_of(self, pid: int) -> Iterator[_Image]:
        number = 1
        while image := self._image(pid, number):
            yield image
            number += 1

    def locate(self, pid: int, address: int) -> tuple[CodeFile, int] | None:
        """The library and offset whose translation lies at an address; None outside the cache."""
        for image in self._images_of(pid):
            if image.header.cache_start <= address < image.header.cache_end:
                return image.locate(address)
        return None

    def generated_function(self, pid: int, address: int) -> Function | None:
        """The name that a compiler published for the generated code at an original address."""
        names = (image.blocks.published_name(address) for image in self._images_of(pid))
        return next(filter(None, names), None)

    def _pids(self) -> set[int]:
        return {int(path.name.split("-")[0]) for path in self._folder.glob("[0-9]*-*")}

    def _stragglers(self) -> set[int]:
        running = self._pids()
        deadline = time.monotonic() + _SECONDS_FOR_STRAGGLERS
        while (running := set(filter(procfs.is_alive, running))) and time.monotonic() < deadline:
            time.sleep(0.005)
        return running

    def collect(self, builder: Builder, pid: int, command: list[str]) -> None:
        """Fills the profile's counts, processes and gaps. `pid` and `command` are the target's."""
        profile, tally = builder.profile, Tally(builder)
        stragglers = self._stragglers()
        found: list[Gap] = []
        if not (self._folder / "settings").exists():
            found.append(gaps.RECORDS_DELETED)
        elif not self._image(pid, 1):
            found.append(gaps.uncounted_program(command[0]))
        for each in sorted(self._pids(), key=lambda each: (each != pid, each)):
            if images := list(self._images_of(each)):
                process = _describe(images, tally)
                profile.processes.append(process)
                name = os.path.basename(process.command[0]) if process.command else "?"
                who = "the program" if each == pid else f"process {each} ({name})"
                found += [gaps.still_running(who)] if each in stragglers else []
                found += (gap for image in images for gap in self._gaps_of(image, who))
            elif each != pid:
                found.append(gaps.uncounted_program(f"process {each}"))
        if profile.processes:
            tally.finish()
        profile.gaps += dict.fromkeys(found)

    def _gaps_of(self, image: _Image, who: str) -> Iterator[Gap]:
        header = image.record.header
        yield from gaps.engine_gaps(header.gaps[: gaps.CHILD_PROCESS], header.gap_address, who)
        for pid, when, failed, *path in image.record.own_entries(Stream.EXECS):
            if not failed and all(new.header.started < when for new in self._images_of(pid)):
                yield gaps.uncounted_program(image.record.text(*path))


def _describe(images: list[_Image], tally: Tally) -> Process:
    record = images[-1].record
    header = record.header
    variables = dict(text.partition("=")[::2] for text in record.strings(*header.rank_variables))
    return Process(
        pid=header.pid,
        command=record.strings(*header.command),
        rank=rank_in(variables),
        flops=sum(tally.add(i.record.totals(), i.blocks, i.contexts) for i in images),
        threads=header.threads_started,
        seconds=(header.ended - images[0].header.started) / 1e9 if header.ended else None,
    )
