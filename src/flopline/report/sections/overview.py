"""What every report opens with: the totals and their caveats, the findings, and the processes."""

from collections import Counter
from collections.abc import Mapping

from flopline import units
from flopline.analysis import Analysis
from flopline.analysis.attribution import (
    Rank,
    busiest_first,
    estimated_rate,
    estimated_wall_seconds,
    has_attribution,
    overall_integer_rate,
    overall_rate,
    ranks,
    source_at,
)
from flopline.analysis.finding import Finding, gaps_of, signal_name
from flopline.analysis.thread_time import (
    is_engines,
    recorded_samples,
)
from flopline.profile.model import Process, Profile
from flopline.report.document import Cell, Number, Paragraph, Place, Section, Table, cell, table_of
from flopline.report.sections.why import has_answer, roof_remarks

_BUSY_MACHINE = 0.05  # of the wall time
_MOST_STATES = 4  # which fit on one line


def title_of(profile: Profile) -> str:
    names_itself = profile.timings and profile.command[:1] == [profile.kind]
    command = units.command(profile.command[bool(names_itself) :], 62)
    function = "flopline.profile()" if profile.sampling else "flopline.count()"
    origin = function if profile.origin == "block" else f"flopline {profile.kind}"
    origin += f" --only {profile.only}" if profile.only else ""
    return origin + (f": {command}" if command else "")


def total_sections(analysis: Analysis) -> list[Section]:
    profile = analysis.profile
    notes: list[Paragraph | Table] = [Paragraph(note, "note") for note in profile.notes]
    if profile.tags:
        tags = ", ".join(f"{key}={value}" for key, value in profile.tags.items())
        notes.append(Paragraph(f"Tags: {tags}", "note"))
    warnings: list[Paragraph | Table] = []
    if (status := profile.exit_status or 0) != 0:
        end = f"died of {signal_name(-status)}" if status < 0 else f"exited with status {status}"
        warnings.append(Paragraph(f"The program {end}.", "warning"))
    if not has_attribution(profile):
        return [Section("Notes", 10, warnings + notes)] if warnings or notes else []
    notes = [*(Paragraph(each, "note") for each in _caveats(analysis)), *notes]
    notes += roof_remarks(analysis)
    if has_answer(analysis):  # which needs the rest of the first screen
        opening = [*_totals(analysis), *warnings, *_first_gap(profile)]
        return [Section(title_of(profile), 0, opening), Section("Notes", 10, notes)]
    # The answer of `isa` is its verdict and findings, which only a failure may come between.
    order = 0 if profile.kind != "isa" else 9 if status else 14
    return [Section(title_of(profile), order, [*_totals(analysis), *warnings, *notes])]


def _first_gap(profile: Profile) -> list[Paragraph]:
    """The findings have them all, in full."""
    return [
        Paragraph(f"Incomplete: {units.shortened(gap.message, 130)}", "warning")
        for gap in gaps_of(profile)[:1]
    ]


def _totals(analysis: Analysis) -> list[Paragraph]:
    total = analysis.totals
    parts = [Paragraph(_headline(analysis), "headline")]
    if total.flops:
        widths = {units.width(key): flops for key, flops in (total.by_width or {}).items()}
        parts.append(Paragraph(f"FLOPs:     {_split(total.by_precision or {})}; {_split(widths)}"))
    if total.bytes:
        intensity = f", {units.plain(total.intensity)} FLOP per byte"
        parts.append(
            Paragraph(f"Data:      {units.size(total.bytes)} loaded and stored{intensity}")
        )
    if total.real_integer_operations:
        operations = units.scaled(total.integer_operations)
        rate = overall_integer_rate(analysis)
        speed = f", about {units.integer_rate(rate)}" if rate else ""
        text = f"Integers:  {operations} vector operations{speed}, not among the FLOPs"
        parts.append(Paragraph(text))
    if states := _states(analysis.profile):
        parts.append(Paragraph(f"Time:      {_split(states, _MOST_STATES)}"))
    return parts


def _headline(analysis: Analysis) -> str:
    profile = analysis.profile
    flops, rate, time = (
        analysis.totals.flops,
        overall_rate(analysis),
        units.seconds(profile.seconds),
    )
    if flops is None:
        return f"{time}, sampled; FLOPs were not counted"
    work = "about " * profile.estimated + units.flops(flops)
    work += " (incomplete)" * bool(gaps_of(profile))
    if rate is None:
        return work
    if not rate:
        return f"{work} in {time}"
    whole = not profile.gaps
    if whole and profile.time_basis == "counting" and (estimate := estimated_rate(analysis)):
        true_time = units.seconds(estimated_wall_seconds(analysis))
        return f"{work} in about {true_time} ({time} while counting): about {units.rate(estimate)}"
    if profile.time_basis == "counting":
        return f"{work} in {time} while counting: at least {units.rate(rate)}"
    return f"{work} in {time} of native time: {'at least ' * (not whole)}{units.rate(rate)}"


def _states(profile: Profile) -> dict[str, float]:
    """Wall time by state, with what the engine and a busy machine took set apart."""
    states: dict[str, float] = {}
    for sample in recorded_samples(profile):
        if not sample.worker:
            state: str = sample.state
            if is_engines(profile, sample):
                state = "counting"
            elif sample.queued:
                state = "waiting for a CPU"
            states[state] = states.get(state, 0.0) + sample.seconds
    return {state: seconds for state, seconds in states.items() if seconds}


def _split(amounts: Mapping[str, float], most: int | None = None) -> str:
    whole = sum(amounts.values())
    largest_first = sorted(amounts, key=lambda key: -amounts[key])[:most]
    return ", ".join(f"{units.share(amounts[key] / whole)} {key}" for key in largest_first)


def _caveats(analysis: Analysis) -> list[str]:
    profile = analysis.profile
    caveats = []
    if profile.time_basis == "counting" and analysis.totals.flops and profile.kind == "run":
        way = "`flopline.timeit`" if profile.origin == "block" else "`flopline run --time native`"
        if analysis.has_java_stacks:
            caveats.append("Times and rates are estimates; `--engine sample` measures the times.")
        elif estimated_rate(analysis):
            caveats.append(f"Times and rates are estimates; {way} measures them.")
        else:
            caveats.append(f"Rates are lower bounds; {way} gives true ones.")
    lost = (profile.seconds or 0) - (analysis.working_wall_seconds or 0)
    if lost > _BUSY_MACHINE * (profile.seconds or 0):
        caveats.append(
            f"Waiting for a CPU cost {units.seconds(lost)}, which rates and lines leave out."
        )
    if analysis.has_asynchronous_work and analysis.totals.flops:
        caveats.append(
            "FLOPs of JAX and OpenCL go to the line that queued them, and the wait to the line "
            "that waited. Of several lines that queue with no wait between them, the first gets "
            "all; `flopline ops` tells them apart."
        )
    if profile.estimated:
        caveats.append("The counts are estimates, scaled from multiplexed hardware counters.")
    return caveats


_FIRST_OF_A_KIND = 3


def finding_sections(analysis: Analysis) -> list[Section]:
    first: list[Paragraph | Table] = []
    rest: list[Paragraph | Table] = []
    seen: Counter[str] = Counter()
    for finding in analysis.findings:
        seen[finding.id] += 1
        parts = first if seen[finding.id] <= _FIRST_OF_A_KIND else rest
        parts += finding_parts(analysis, finding)
    for kind, number in seen.items():
        if number > _FIRST_OF_A_KIND:
            more = f"{number - _FIRST_OF_A_KIND:,} more [{kind}] (--all shows them)"
            first.append(Paragraph(f"… and {more}", "note"))
    found = [Section("Findings", 10, first), Section("More findings", 10, rest, detail=True)]
    return [section for section in found if section.parts]


def finding_parts(analysis: Analysis, finding: Finding) -> list[Paragraph]:
    place = Place(finding.file, finding.line) if finding.file else None
    parts = [Paragraph(f"[{finding.id}] {finding.message}", "warning", place)]
    if source := source_at(analysis, finding.file, finding.line):
        parts.append(Paragraph(source[:200], "code"))
    return [*parts, Paragraph(finding.remedy, "remedy")]


_LEAST_SHARE = 0.01  # of the FLOPs: a compiler or a shell that the program ran is no news


def process_sections(analysis: Analysis) -> list[Section]:
    found = []
    if len(by_rank := ranks(analysis.profile)) > 1:
        found.append(Section("Ranks", 10, _balance(by_rank)))
    if len(processes := busiest_first(analysis.profile)) > 1:
        whole = sum(process.flops or 0 for process in processes)
        alone = (processes[1].flops or 0) < _LEAST_SHARE * whole
        table = table_of([_process_cells(process, whole) for process in processes], brief=5)
        found.append(Section("Processes", 91, [table], detail=bool(found) or alone))
    return found


def _balance(by_rank: list[Rank]) -> list[Paragraph | Table]:
    counted = any(rank.flops for rank in by_rank)
    loads = [(rank.flops if counted else rank.seconds) or 0 for rank in by_rank]
    mean = sum(loads) / len(loads)
    rows: list[dict[str, Cell]] = [
        {
            "rank": Number(str(rank.number), rank.number),
            "FLOPs": cell(rank.flops, units.scaled),
            "time": cell(rank.seconds, units.seconds),
            "over mean": cell(load / mean if mean else None, units.ratio),
        }
        for rank, load in zip(by_rank, loads, strict=True)
    ]
    if not mean:
        return [table_of(rows)]
    text = (
        f"{len(loads):,} ranks, balance {units.share(mean / loads[0])} (mean over largest "
        f"{'FLOPs' if counted else 'wall time'}): rank {by_rank[0].number} has "
        f"{units.ratio(loads[0] / mean)} the mean, and rank {by_rank[-1].number} has "
        f"{units.ratio(loads[-1] / mean)}."
    )
    return [Paragraph(text), table_of(rows, brief=4)]


def _process_cells(process: Process, whole: int) -> dict[str, Cell]:
    share = process.flops / whole if whole and process.flops is not None else None
    return {
        "pid": Number(str(process.pid), process.pid),
        "rank": cell(process.rank, units.count),
        "FLOPs": cell(process.flops, units.scaled),
        "share": cell(share, units.share),
        "time": cell(process.seconds, units.seconds),
        "threads": cell(process.threads, units.count),
        "command": units.command(process.command, 300),
    }
