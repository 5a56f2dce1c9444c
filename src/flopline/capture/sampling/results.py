"""Names the places that the sampler tallied, and turns them into the facts of a profile."""

import errno
import os
import random
from collections import Counter, defaultdict
from functools import cache, cached_property
from typing import NamedTuple, Protocol

from msgspec.structs import replace

from flopline.capture.compiled.jit_objects import Spot, spot_in
from flopline.capture.compiled.reader import CodeReader
from flopline.capture.compiled.samples import SampleSites
from flopline.capture.cpython import no_lines_note
from flopline.capture.sampling.java import is_jvm
from flopline.capture.sampling.process_tree import WatchedProcess
from flopline.capture.sampling.ptrace import Tracer
from flopline.capture.sampling.rings import Rings
from flopline.capture.sampling.sampler import Sampler
from flopline.capture.sampling.threads import (
    BLOCKED,
    IN_KERNEL,
    QUEUED,
    UNSEEN,
    Place,
    Thread,
    ThreadState,
    is_pool_library,
)
from flopline.capture.user_code import COMMAND
from flopline.instructions.classify import classify, classify_in_file, repeats_in_file
from flopline.instructions.symbols import CodeFile, PerfMap, function_in
from flopline.profile.builder import Builder
from flopline.profile.code import FLOPLINE, JIT, KERNEL, Function
from flopline.profile.lines import set_up_stacks, user_lines
from flopline.profile.model import Process, Profile
from flopline.profile.samples import Sample, Sampling, State

COUNTING = Function("counting", FLOPLINE)
DISCARDED_JAVA = Function("(discarded Java code)", JIT)


class Translator(Protocol):
    """What the exact engine knows of the code that a process ran."""

    def locate(self, pid: int, address: int) -> tuple[CodeFile, int] | None: ...

    def added_share(self, pid: int, address: int) -> float: ...

    def is_jvm_code(self, pid: int, address: int) -> bool: ...

    def generated_function(self, pid: int, address: int) -> Function | None: ...

    def generated_spot(self, pid: int, address: int) -> Spot | None: ...


class Symbol(NamedTuple):
    function: Function | None
    state: State
    instructions: str | None = None
    added: float = 0.0  # the engine's share of the time there

    @property
    def library(self) -> str:
        return self.function.library if self.function else ""

    @property
    def may_be_pool(self) -> bool:
        return is_pool_library(self.library) or self.library.startswith("[")


class Symbolizer:
    """Names the places of one process."""

    def __init__(self, process: WatchedProcess, translator: Translator | None) -> None:
        self._process = process
        self._translator = translator
        self.spot = cache(self._spot)
        self._known: dict[Place, Symbol] = {
            BLOCKED: Symbol(None, "waiting"),
            QUEUED: Symbol(None, "waiting"),
            IN_KERNEL: Symbol(Function("system calls", KERNEL), "native"),
            UNSEEN: Symbol(None, "running"),
        }

    def __call__(self, place: Place) -> Symbol:
        if place not in self._known:
            self._known[place] = self._name(place)
        return self._known[place]

    def is_native(self, place: Place) -> bool:
        """Whether it is compiled code of the target's, outside the interpreter."""
        return self(place).state == "native" and self(place).function != COUNTING

    def _name(self, place: Place) -> Symbol:
        address, mapping = place
        where = mapping and (self._file(mapping.path), mapping.offset_of(address))
        if self._translator:
            original = self._translator.locate(self._process.pid, address)
            of_jvm = self._translator.is_jvm_code(self._process.pid, address)
            if not original and where and _is_engine(where[0].path) and not of_jvm:
                return Symbol(COUNTING, "native")
            where = original or where
        if not where:
            return Symbol(None, "running")
        file, offset = where
        path = file.path
        state: State = "interpreter" if path in self._process.interpreters else "native"
        # The exact engine's counts tell the instruction sets better, but a JVM may have none.
        classified = not self._translator or self._process.code
        instructions = self._instructions(address, path, offset) if classified else None
        added = self._added(address, file, offset)
        return Symbol(self._function(file, offset), state, instructions, added)

    def _added(self, address: int, file: CodeFile, offset: int) -> float:
        """An instruction that repeats is the program's, even after a probe or in a burst.

        Samples interrupt it at its own address, and it may run for milliseconds.
        """
        added = self._translator.added_share(self._process.pid, address) if self._translator else 0
        return 0.0 if added and file.source and repeats_in_file(file.source, offset) else added

    def _spot(self, place: Place) -> Spot | None:
        """The program's own instruction that is there, or whose translation is."""
        (address, mapping), pid = place, self._process.pid
        where = self._translator.locate(pid, address) if self._translator else None
        if not (
            where := where or (mapping and (self._file(mapping.path), mapping.offset_of(address)))
        ):
            return None
        if where[0].path != JIT:
            return spot_in(*where)
        if self._translator:
            return self._translator.generated_spot(pid, where[1])
        return self._process.jit_objects.objects.spot_at(where[1])

    def _file(self, path: str) -> CodeFile:
        return CodeFile(path, self._process.root + path if path.startswith("/") else None)

    def _function(self, file: CodeFile, offset: int) -> Function:
        published = self._generated(offset) if file.path == JIT else None
        return published or function_in(file, offset)

    def _generated(self, address: int) -> Function | None:
        if self._translator:
            published = self._translator.generated_function(self._process.pid, address)
        else:
            published = self._process.jit_objects.functions.function_at(address)
        if named := published or self._perf_map.function_at(address):
            return named
        # A JVM keeps all its code in one range, and its map lists what was there at one moment.
        in_jvm = is_jvm(self._process) and address in self._perf_map.span
        return DISCARDED_JAVA if in_jvm else None

    def _instructions(self, address: int, path: str, offset: int) -> str | None:
        if address in self._process.code:
            return classify(*self._process.code[address])
        return classify_in_file(self._process.root + path, offset)

    @cached_property
    def _perf_map(self) -> PerfMap:
        return PerfMap(self._process.inner_pid, f"{self._process.root}/tmp")


def _is_engine(path: str) -> bool:
    """Under the engine, the target's own generated code also runs only as a translation."""
    return path == JIT or os.path.basename(path) in ("libengine.so", "libjvmagent.so")


_REAL_SHARE = 0.1  # of the busiest thread's time

_PTRACE_REMEDY = (
    "run flopline as the owner of the process with `sudo sysctl kernel.yama.ptrace_scope=0`, "
    "or as root; in Docker, add `--cap-add SYS_PTRACE`"
)


def record(
    sampler: Sampler,
    builder: Builder,
    translator: Translator | None = None,
    reader: CodeReader | None = None,
) -> None:
    profile = builder.profile
    profile.sampling = _sampling(sampler, builder, translator, reader)
    if reader:
        reader.store(counted=False)
    profile.processes = _processes(sampler)
    profile.notes += [note for note in _notes(sampler) if note not in profile.notes]
    if profile.host:
        profile.host.allowed_cpus = _allowed_cpus(sampler) or profile.host.allowed_cpus


def _sampling(
    sampler: Sampler, builder: Builder, translator: Translator | None, reader: CodeReader | None
) -> Sampling:
    found: dict[tuple[object, ...], Sample] = {}
    threads: dict[str, int] = {}
    own_code = _reaches_own_code(builder.profile)
    line_of = user_lines(builder.profile)
    starting = set_up_stacks(builder.profile)
    root = sampler.tree.everyone[0]
    names = {process: Symbolizer(process, translator) for process in sampler.tree.everyone}
    stacks = sampler.source.stacks if isinstance(sampler.source, Rings) else None
    sites = SampleSites(reader, names, stacks.copies if stacks else []) if reader else None
    for process, name in names.items():
        footprints = process.register_samples.footprints(line_of, name.is_native)
        added = _added_shares(process, name) if translator else {}
        work: defaultdict[str, defaultdict[Thread, float]] = defaultdict(lambda: defaultdict(float))
        for thread in _threads(process):
            for seen, seconds in thread.seconds.items():
                idle = seen.place == BLOCKED and seen.stack not in own_code
                if idle and thread.tid != root.pid:  # a library's helper, with nothing to do
                    continue
                named = name(seen.place)
                doing = seen.doing or ("system" if seen.place == IN_KERNEL else None)
                # The engine makes the program's calls for it, and its own mostly for new code.
                if doing == "system" and named.function == COUNTING and seen.stack not in starting:
                    named = name(IN_KERNEL)
                stack = _stack_served(seen, named, name)
                function = builder.function(named.function) if named.function else None
                faults = thread.faults.get(seen)
                sample = Sample(
                    stack,
                    function,
                    named.state,
                    seen.worker,
                    named.instructions,
                    seconds,
                    thread.samples[seen],
                    queued=seen.place == QUEUED,
                    footprint=footprints.get(line_of[stack]),
                    doing=doing,
                    threads={thread.tid: seconds},
                    faults=faults.number if faults else 0,
                    fresh_bytes=faults.bytes if faults and sampler.source.faults else None,
                    growth_bytes=faults.growth if faults else 0,
                    **seen.wait._asdict(),
                )
                share = added.get((seen.stack, named.function), 0.0)
                if doing:  # the address of a fault is exact
                    share = float(doing == "faults" and named.added == 1)
                placed = (
                    _by_site(sample, sites.shares(process, seen, sample.samples))
                    if sites
                    else [sample]
                )
                for part in (each for at in placed for each in _engine_apart(at, share)):
                    if (known := found.setdefault(part.key, part)) is not part:
                        known.add(part)
                if named.function:
                    work[named.library][thread] += seconds
        for library, shares in work.items():
            threads[library] = max(threads.get(library, 0), len(_did_real_work(shares)))
    return Sampling(
        interval=(sampler.now - sampler.started) / sampler.ticks,
        samples=list(found.values()),
        libraries=sorted({path for each in sampler.tree.everyone for path in each.libraries}),
        threads=threads,
        knows_engine_share=translator is not None and sampler.source.period is not None,
        missed_stacks=any(each.unreadable or each.unknown_python for each in sampler.tree.everyone),
        compilations=[
            each for process in sampler.tree.everyone for each in process.compilers.compilations()
        ],
    )


def _added_shares(
    process: WatchedProcess, name: Symbolizer
) -> dict[tuple[int | None, Function | None], float]:
    """The engine's share of each function under each stack.

    Samples between ticks may be of other lines, but of one function they tell just as much.
    """
    seen: Counter[tuple[int | None, Place]] = Counter()
    for thread in _threads(process):
        seen.update(thread.unpaired)
        for state, samples in thread.samples.items():
            seen[state.stack, state.place] += samples * (not state.doing)
    added: defaultdict[tuple[int | None, Function | None], float] = defaultdict(float)
    whole: Counter[tuple[int | None, Function | None]] = Counter()
    for (stack, place), samples in (+seen).items():
        added[stack, name(place).function] += samples * name(place).added
        whole[stack, name(place).function] += samples
    return {key: added[key] / samples for key, samples in whole.items()}


def _by_site(sample: Sample, shares: Counter[int | None]) -> list[Sample]:
    """Its page faults stay with the first part."""
    if len(shares) == 1:
        (sample.site,) = shares
        return [sample]
    parts = []
    for site, samples in shares.items():
        parts.append(replace(_part(sample, samples / shares.total(), samples), site=site))
        sample = replace(sample, faults=0, fresh_bytes=None, growth_bytes=0)
    return parts


def _engine_apart(sample: Sample, share: float) -> list[Sample]:
    """The sample, or the engine's share of it and the program's."""
    if not share:
        return [sample]
    engine = _part(sample, share, int(share * sample.samples + random.random()))
    engine.doing = "counting"
    own = _part(sample, 1 - share, sample.samples - engine.samples)
    return [engine, own] if share < 1 else [engine]


def _part(sample: Sample, share: float, samples: int) -> Sample:
    threads = {thread: share * seconds for thread, seconds in sample.threads.items()}
    return replace(sample, seconds=share * sample.seconds, samples=samples, threads=threads)


def _threads(process: WatchedProcess) -> list[Thread]:
    return [*process.past_threads, *process.threads.values()]


def _did_real_work(seconds: dict[Thread, float]) -> list[Thread]:
    least = _REAL_SHARE * max(seconds.values(), default=0)
    return [thread for thread in seconds if seconds[thread] >= least]


def _reaches_own_code(profile: Profile) -> set[int]:
    """The stacks that have a line of the user's."""
    found: set[int] = set()
    for index, stack in enumerate(profile.stacks):
        frame = profile.frames[stack.frame]
        inherited = stack.parent in found
        if inherited and "/multiprocessing/" in frame.file:
            # multiprocessing starts its helpers with `python -c`, which is not the user's code.
            caller = profile.stacks[stack.parent or 0]
            # And a forked worker keeps the frames of the line that started it.
            inherited = frame.function != "BaseProcess._bootstrap" and not (
                caller.parent is None
                and frame.function in ("main", "spawn_main")
                and profile.frames[caller.frame].file == COMMAND
            )
        if frame.user or inherited:
            found.add(index)
    return found


def _stack_served(seen: ThreadState, named: Symbol, name: Symbolizer) -> int | None:
    """A worker serves the Python thread that is inside the same library, or inside its pool."""
    if not seen.running_callers:
        return seen.stack
    running_callers = [(stack, name(place)) for stack, place in seen.running_callers]
    for stack, rival in running_callers:
        if rival.library == named.library:
            return stack
    for stack, rival in running_callers:
        if (rival.may_be_pool or named.may_be_pool) and rival.state == "native":
            return stack
    return seen.stack


def _processes(sampler: Sampler) -> list[Process]:
    return [
        Process(
            process.pid,
            process.command,
            process.rank,
            threads=len(_threads(process)),
            seconds=max((process.ended or sampler.now) - process.started, 0.0),
        )
        for process in sampler.tree.everyone
    ]


def _allowed_cpus(sampler: Sampler) -> int | None:
    """How many CPUs the threads that did the work were last allowed, between them."""
    seconds = {
        thread: sum(time for seen, time in thread.seconds.items() if seen.place != BLOCKED)
        for process in sampler.tree.everyone
        for thread in _threads(process)
    }
    return len({cpu for thread in _did_real_work(seconds) for cpu in thread.cpus}) or None


def _notes(sampler: Sampler) -> list[str]:
    """What the system kept the sampler from seeing."""
    notes = []
    everyone = sampler.tree.everyone
    if isinstance(sampler.source, Tracer) and sampler.source.forbidden:
        notes.append(f"Native functions were not sampled: ptrace failed, and {sampler.no_rings}.")
    if any(process.unreadable == errno.ENOSYS for process in everyone):
        notes.append("Python lines were not sampled: this system has no process_vm_readv.")
    elif any(process.unreadable for process in everyone):
        notes.append(f"Python lines were not sampled, for want of permission: {_PTRACE_REMEDY}.")
    for path in sorted({each.unknown_python for each in everyone if each.unknown_python}):
        notes.append(no_lines_note(path))
    return notes
