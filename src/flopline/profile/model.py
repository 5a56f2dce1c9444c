"""The profile: the facts of one capture, which open without the program, its CPU or a decoder."""

from typing import Literal

from msgspec import Struct, field

from flopline.profile.bursts import Trace
from flopline.profile.code import Frame, Function, Stack
from flopline.profile.compiled import Routine, Site
from flopline.profile.counts import Count, DenormalProbe
from flopline.profile.hardware import Ceilings, Host
from flopline.profile.libraries import Libraries
from flopline.profile.loops import Loops
from flopline.profile.operands import Operands
from flopline.profile.operations import Devices, Operations
from flopline.profile.portability import Portability
from flopline.profile.samples import Sampling
from flopline.profile.scopes import ForwardTime, Module, Scope
from flopline.profile.timings import Timings

Kind = Literal["run", "isa", "attach", "machine", "timeit", "ops", "watch", "p3"]
Engine = Literal["exact", "counters", "sample"]
Origin = Literal["command", "block"]  # a block is a stretch of a program that then went on
TimeBasis = Literal["native", "counting"]


class Process(Struct, omit_defaults=True):
    pid: int
    command: list[str]
    rank: int | None = None  # in an MPI job
    flops: int | None = None
    threads: int | None = None  # how many it ran in all
    seconds: float | None = None  # wall time


class Gap(Struct, frozen=True, omit_defaults=True):
    """Something that ran uncounted, or that cut the capture short."""

    message: str
    remedy: str
    absent_ranks: bool = False  # a merge lacked some ranks, which a later merge may bring


class Profile(Struct, omit_defaults=True, kw_only=True):
    """A part that was not captured is None."""

    kind: Kind  # the command that made it; `count()` makes a "run"
    # With a factory the default is stored too, which tells these files from older ones.
    origin: Origin = field(default_factory=lambda: "command")
    command: list[str] = []
    tags: dict[str, str] = {}
    host: Host | None = None
    engine: Engine | None = None
    exit_status: int | None = None  # negative for a fatal signal
    seconds: float | None = None  # wall time; also the basis of `sampling`
    time_basis: TimeBasis | None = None
    estimated: bool = False  # the counts were scaled from multiplexed hardware counters
    job_ranks: int | None = None  # how many the MPI job had, if this is of some of them
    gaps: list[Gap] = []  # a profile with none is complete
    notes: list[str] = []  # caveats to show, such as why this engine was chosen

    frames: list[Frame] = []
    stacks: list[Stack] = []
    functions: list[Function] = []
    sites: list[Site] = []
    scopes: list[Scope] = []
    regions: dict[str, int] = {}  # how often each was entered
    modules: dict[str, Module] = {}  # by dotted path
    forward_times: list[ForwardTime] = []
    only: str | None = None  # the region outside which everything was left out
    routines: list[Routine] = []
    sources: dict[str, str] = {}  # the text of the user's files, as it was at the capture
    processes: list[Process] = []

    counts: list[Count] | None = None
    denormals: list[DenormalProbe] = []
    traces: list[Trace] = []
    operands: list[Operands] = []
    sampling: Sampling | None = None
    libraries: Libraries | None = None
    ceilings: Ceilings | None = None
    devices: Devices | None = None
    timings: Timings | None = None
    operations: Operations | None = None
    loops: Loops | None = None
    coverage: dict[str, list[int]] | None = None  # the lines that ran, by file of the user's
    portability: Portability | None = None
