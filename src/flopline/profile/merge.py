"""Adds profiles up one at a time, so that memory follows their distinct code."""

from flopline.errors import FloplineError
from flopline.profile.builder import Builder
from flopline.profile.merge_parts import Parts
from flopline.profile.model import Gap, Profile
from flopline.profile.references import referrers

_MERGEABLE = ("run", "isa", "attach", "ops", "watch")
_EVERY_RANK = "Give every rank's file for the whole job's figures."


class Merger:
    def __init__(self) -> None:
        self._merged = Profile(kind="run")
        self._builder = Builder(self._merged)
        self._parts = Parts(self._merged)
        self._first: Profile | None = None
        self._gaps: dict[Gap, None] = {}
        self._notes: dict[str, None] = {}
        self._times: list[float | None] = []
        self._ranks: set[int] = set()
        self._together = True  # each profile so far is of other ranks than those before it

    def add(self, profile: Profile, name: str) -> None:
        """Takes `profile` apart. `name` is for errors."""
        if self._first is None:
            self._first = profile
            for field in (
                "kind",
                "origin",
                "engine",
                "command",
                "tags",
                "host",
                "ceilings",
                "devices",
            ):
                setattr(self._merged, field, getattr(profile, field))
        _check_alike(self._first, profile, name)
        self._renumber(profile)
        self._add_facts(profile)
        self._parts.add(profile)

    def result(self) -> Profile:
        merged, times = self._merged, [time for time in self._times if time is not None]
        if len(times) == len(self._times):
            merged.seconds = max(times) if self._together else sum(times)
        how = (
            "ranks of one job: the total time is the longest, and a line's is summed over ranks"
            if self._together
            else "separate runs: their times are summed"
        )
        merged.notes = [f"Merged from {len(self._times):,} profiles, as {how}.", *self._notes]
        # These may bring the ranks that an earlier merge among them lacked.
        merged.gaps = [gap for gap in self._gaps if not (gap.absent_ranks and self._together)]
        if self._together:
            ranks = max(merged.job_ranks or 0, max(self._ranks) + 1)
            if absent := ranks - len(self._ranks):
                message = f"There is no profile here for {absent:,} of the job's {ranks:,} ranks."
                merged.gaps.append(Gap(message, _EVERY_RANK, absent_ranks=True))
        return merged

    def _renumber(self, profile: Profile) -> None:
        stacks: list[int] = []
        for stack in profile.stacks:
            parent = None if stack.parent is None else stacks[stack.parent]
            stacks.append(self._builder.stack(parent, profile.frames[stack.frame]))
        functions = [self._builder.function(function) for function in profile.functions]
        for field, numbers in (("stack", stacks), ("function", functions)):
            for record in referrers(profile, field):
                if (index := getattr(record, field)) is not None:
                    setattr(record, field, numbers[index])

    def _add_facts(self, profile: Profile) -> None:
        merged = self._merged
        merged.tags = {key: tag for key, tag in merged.tags.items() if profile.tags.get(key) == tag}
        merged.exit_status = merged.exit_status or profile.exit_status
        merged.job_ranks = merged.job_ranks or profile.job_ranks
        merged.estimated |= profile.estimated
        if merged.time_basis != "counting":
            merged.time_basis = profile.time_basis
        merged.processes += profile.processes
        self._gaps.update(dict.fromkeys(profile.gaps))
        self._notes.update(dict.fromkeys(profile.notes))
        self._times.append(profile.seconds)

        ranks = {process.rank for process in profile.processes if process.rank is not None}
        self._together &= bool(ranks) and self._ranks.isdisjoint(ranks)
        self._ranks |= ranks
        if merged.host and profile.host and merged.host.cpu != profile.host.cpu:
            merged.ceilings = None
            self._notes["They come from different CPUs; the first is shown, with no roofs."] = None
        for file, text in profile.sources.items():
            if merged.sources.setdefault(file, text) != text:
                self._notes[f"{file} differs between them; its first text is shown."] = None


def _check_alike(first: Profile, profile: Profile, name: str) -> None:
    if profile.kind not in _MERGEABLE:
        raise FloplineError(
            f"{name} is from `flopline {profile.kind}`, whose results do not add up; "
            "report it alone, or compare two with `flopline diff`"
        )
    if (profile.kind, profile.engine) != (first.kind, first.engine):
        raise FloplineError(
            f"{name} is from {_origin(profile)} and the first profile from {_origin(first)}; "
            "merge only profiles that were captured alike"
        )


def _origin(profile: Profile) -> str:
    engine = f" with the {profile.engine} engine" if profile.engine else ""
    return f"`flopline {profile.kind}`{engine}"
