"""Turns what the sampler tallied into the facts of a profile."""

from collections import defaultdict

from flopline.capture.generated_code import COMMAND
from flopline.capture.sampling.naming import Named, Namer, Translator
from flopline.capture.sampling.process import WatchedProcess
from flopline.capture.sampling.sampler import Sampler
from flopline.capture.sampling.threads import BLOCKED, QUEUED, Spot, Thread
from flopline.capture.sampling.tracer import Tracer
from flopline.profile.builder import Builder
from flopline.profile.lines import user_lines
from flopline.profile.model import Process, Profile
from flopline.profile.samples import Sample, Sampling, larger

_REAL_SHARE = 0.1  # of the busiest thread's time

_PTRACE_REMEDY = (
    "run flopline as the owner of the process with `sudo sysctl kernel.yama.ptrace_scope=0`, "
    "or as root; in Docker, add `--cap-add SYS_PTRACE`"
)


def record(sampler: Sampler, builder: Builder, translator: Translator | None = None) -> None:
    profile = builder.profile
    profile.sampling = _sampling(sampler, builder, translator)
    profile.processes = _processes(sampler)
    profile.notes += [note for note in _notes(sampler) if note not in profile.notes]
    if profile.host:
        profile.host.allowed_cpus = _allowed_cpus(sampler) or profile.host.allowed_cpus


def _sampling(sampler: Sampler, builder: Builder, translator: Translator | None) -> Sampling:
    found: dict[tuple[object, ...], Sample] = {}
    threads: dict[str, int] = {}
    own_code = _reaches_own_code(builder.profile)
    line_of = user_lines(builder.profile)
    root = sampler.family.everyone[0]
    for process in sampler.family.everyone:
        name = Namer(process, translator)
        footprints = process.catches.footprints(line_of, name.is_native)
        work: defaultdict[str, defaultdict[Thread, float]] = defaultdict(lambda: defaultdict(float))
        for thread in _threads(process):
            for spot, seconds in thread.seconds.items():
                idle = spot.place == BLOCKED and spot.stack not in own_code
                if idle and thread.tid != root.pid:  # a library's helper, with nothing to do
                    continue
                named = name(spot.place)
                stack = _stack_served(spot, named, name)
                function = builder.function(named.function) if named.function else None
                queued = spot.place == QUEUED
                key = stack, function, named.state, spot.worker, named.instructions
                sample = found.setdefault((*key, queued), Sample(*key, 0.0, 0, queued))
                sample.seconds += seconds
                sample.samples += thread.samples[spot]
                sample.footprint = larger(sample.footprint, footprints.get(line_of[stack]))
                if named.function:
                    work[named.library][thread] += seconds
        for library, shares in work.items():
            threads[library] = max(threads.get(library, 0), len(_did_real_work(shares)))
    return Sampling(
        interval=(sampler.now - sampler.started) / sampler.ticks,
        samples=list(found.values()),
        libraries=sorted({path for each in sampler.family.everyone for path in each.libraries}),
        threads=threads,
        compilations=[
            each for process in sampler.family.everyone for each in process.compilers.compilations()
        ],
    )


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
            inherited = not (
                caller.parent is None
                and frame.function in ("main", "spawn_main")
                and profile.frames[caller.frame].file == COMMAND
            )
        if frame.user or inherited:
            found.add(index)
    return found


def _stack_served(spot: Spot, named: Named, name: Namer) -> int | None:
    """A worker serves the Python thread that is inside the same library, or inside its pool."""
    if not spot.rivals:
        return spot.stack
    rivals = [(stack, name(place)) for stack, place in spot.rivals]
    for stack, rival in rivals:
        if rival.library == named.library:
            return stack
    for stack, rival in rivals:
        if (rival.may_be_pool or named.may_be_pool) and rival.state == "native":
            return stack
    return spot.stack


def _processes(sampler: Sampler) -> list[Process]:
    return [
        Process(
            process.pid,
            process.command,
            process.rank,
            threads=len(_threads(process)),
            seconds=max((process.ended or sampler.now) - process.started, 0.0),
        )
        for process in sampler.family.everyone
    ]


def _allowed_cpus(sampler: Sampler) -> int | None:
    """How many CPUs the threads that did the work were last allowed, between them."""
    seconds = {
        thread: sum(time for spot, time in thread.seconds.items() if spot.place != BLOCKED)
        for process in sampler.family.everyone
        for thread in _threads(process)
    }
    return len({cpu for thread in _did_real_work(seconds) for cpu in thread.cpus}) or None


def _notes(sampler: Sampler) -> list[str]:
    """What the system kept the sampler from seeing."""
    notes = []
    everyone = sampler.family.everyone
    if isinstance(sampler.source, Tracer) and sampler.source.forbidden:
        notes.append(f"Native functions were not sampled: ptrace failed, and {sampler.no_rings}.")
    if any(process.unreadable for process in everyone):
        notes.append(f"Python lines were not sampled, for want of permission: {_PTRACE_REMEDY}.")
    for path in sorted({each.unknown_python for each in everyone if each.unknown_python}):
        notes.append(
            f"The lines of {path} were not sampled: that needs CPython 3.11 to 3.14, with the GIL."
        )
    return notes
