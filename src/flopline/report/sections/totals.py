"""The totals, and the caveats that go with the whole profile."""

from collections.abc import Mapping

from flopline import units
from flopline.analysis.attribution import has_attribution, overall_rate, totals
from flopline.analysis.gaps import gaps_of, signal_name
from flopline.analysis.thread_time import (
    has_asynchronous_work,
    recorded_samples,
    working_wall_seconds,
)
from flopline.profile.code import FLOPLINE
from flopline.profile.model import Profile
from flopline.report.contents import title_of
from flopline.report.document import Paragraph, Section, Table

_STRAY_OPERATIONS = 10**8  # string routines do fewer than this in any program
_BUSY_MACHINE = 0.05  # of the wall time
_MOST_STATES = 4  # which fit on one line


def sections(profile: Profile) -> list[Section]:
    notes: list[Paragraph | Table] = [Paragraph(note, "note") for note in profile.notes]
    if profile.tags:
        tags = ", ".join(f"{key}={value}" for key, value in profile.tags.items())
        notes.append(Paragraph(f"Tags: {tags}", "note"))
    if (status := profile.exit_status or 0) != 0:
        end = f"died of {signal_name(-status)}" if status < 0 else f"exited with status {status}"
        notes.insert(0, Paragraph(f"The program {end}.", "warning"))
    if not has_attribution(profile):
        return [Section("Notes", 10, notes)] if notes else []
    # The answer of `isa` is its verdict and findings, which only a failure may come between.
    order = 0 if profile.kind != "isa" else 9 if status else 14
    return [Section(title_of(profile), order, [*_totals(profile), *notes])]


def _totals(profile: Profile) -> list[Paragraph]:
    total = totals(profile)
    parts = [Paragraph(_headline(profile), "headline")]
    if total.flops:
        widths = {units.width(key): flops for key, flops in (total.by_width or {}).items()}
        parts.append(Paragraph(f"Precision: {_split(total.by_precision or {})}"))
        parts.append(Paragraph(f"Width:     {_split(widths)}"))
    if total.bytes:
        intensity = f", {units.plain(total.intensity)} FLOP per byte"
        parts.append(
            Paragraph(f"Data:      {units.size(total.bytes)} loaded and stored{intensity}")
        )
    if total.integer_operations > max((total.flops or 0) / 10, _STRAY_OPERATIONS):
        operations = units.scaled(total.integer_operations)
        parts.append(Paragraph(f"Integers:  {operations} vector operations, not among the FLOPs"))
    if states := _states(profile):
        parts.append(Paragraph(f"Time:      {_split(states, _MOST_STATES)}"))
    return parts + [Paragraph(caveat, "note") for caveat in _caveats(profile)]


def _headline(profile: Profile) -> str:
    flops, rate, time = totals(profile).flops, overall_rate(profile), units.seconds(profile.seconds)
    if flops is None:
        return f"{time}, sampled; FLOPs were not counted"
    work = "about " * profile.estimated + units.flops(flops)
    work += " (incomplete)" * bool(gaps_of(profile))
    if rate is None:
        return work
    if not rate:
        return f"{work} in {time}"
    if profile.time_basis == "counting":
        return f"{work} in {time} while counting: at least {units.rate(rate)}"
    return f"{work} in {time} of native time: {units.rate(rate)}"


def _states(profile: Profile) -> dict[str, float]:
    """Wall time by state, with what the engine and a busy machine took set apart."""
    states: dict[str, float] = {}
    for sample in recorded_samples(profile):
        if not sample.worker:
            function = None if sample.function is None else profile.functions[sample.function]
            state: str = sample.state
            if function and function.library == FLOPLINE:
                state = "counting"
            elif sample.queued:
                state = "waiting for a CPU"
            states[state] = states.get(state, 0.0) + sample.seconds
    return {state: seconds for state, seconds in states.items() if seconds}


def _split(amounts: Mapping[str, float], most: int | None = None) -> str:
    whole = sum(amounts.values())
    largest_first = sorted(amounts, key=lambda key: -amounts[key])[:most]
    return ", ".join(f"{units.share(amounts[key] / whole)} {key}" for key in largest_first)


def _caveats(profile: Profile) -> list[str]:
    caveats = []
    if profile.time_basis == "counting" and totals(profile).flops and profile.kind == "run":
        way = "`flopline.timeit`" if profile.origin == "block" else "`flopline run --time native`"
        caveats.append(f"Rates are lower bounds; {way} gives true ones.")
    lost = (profile.seconds or 0) - (working_wall_seconds(profile) or 0)
    if lost > _BUSY_MACHINE * (profile.seconds or 0):
        caveats.append(
            f"Waiting for a CPU cost {units.seconds(lost)}, which rates and lines leave out."
        )
    if has_asynchronous_work(profile) and totals(profile).flops:
        caveats.append(
            "FLOPs of JAX and OpenCL go to the line that queued them, and the wait to the line "
            "that waited. Of several lines that queue with no wait between them, the first gets "
            "all; `flopline ops` tells them apart."
        )
    if profile.estimated:
        caveats.append("The counts are estimates, scaled from multiplexed hardware counters.")
    return caveats
