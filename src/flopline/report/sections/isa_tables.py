"""Which instruction sets ran in each library, and what `--try` found of their switches."""

import os
from collections.abc import Mapping
from operator import itemgetter
from shlex import quote

from flopline import units
from flopline.analysis import Analysis
from flopline.analysis.attribution import source_at
from flopline.analysis.library_use import Use, libraries_of
from flopline.analysis.selection import Selection
from flopline.analysis.switches import (
    Outcome,
    has_instruction_sets,
    is_of_probes,
    newest_vectors,
    outcomes,
    selected_set,
    verdict,
)
from flopline.instructions.sets import Mix, title
from flopline.profile.hardware import Host
from flopline.profile.libraries import Libraries
from flopline.profile.lines import NO_LINE
from flopline.profile.model import Profile
from flopline.report.document import Cell, Name, Number, Paragraph, Place, Section, Table, cell

_TITLE = "Instruction sets"
_LEAST_SHARE = 0.02  # for a row of a library that flopline does not know, on the first screen


def isa_sections(analysis: Analysis) -> list[Section]:
    profile = analysis.profile
    if not has_instruction_sets(profile) or profile.host is None:
        return []
    libraries = libraries_of(profile)
    headline = Paragraph(verdict(analysis), "headline" if profile.kind == "isa" else "plain")
    table = _libraries(analysis, profile.host, libraries)
    notes = _notes(analysis, libraries)
    if profile.kind == "run":
        return [Section(_TITLE, 50, [headline, table, *notes], detail=True)]
    if profile.kind == "attach":  # half of its answer, so it belongs on the first screen
        return [Section(_TITLE, 10, [headline, table, *notes])]
    found = [
        Section(_TITLE, 0, [headline, table, *notes]),
        Section("BLAS and threads", 12, _threads(analysis, profile.host)),
        Section("Where the vector work ran", 13, _places(analysis), detail=is_of_probes(profile)),
    ]
    return [section for section in found if section.parts]


def _libraries(analysis: Analysis, host: Host, libraries: Libraries) -> Table:
    profile = analysis.profile
    total = analysis.whole.mix.total
    listed = [use for use in analysis.library_uses if use.library.role != "openmp"]
    main = [
        use
        for use in listed
        if (use.part.mix.total >= _LEAST_SHARE * total > 0 and not is_of_probes(profile))
        or (use.adapter and use.library.name != "glibc")
        or _is_program(profile, use)
    ]
    rows: list[list[Cell]] = [
        [
            _name(analysis, use),
            _newest(host.supported),
            _compiled(use),
            selected_set(use, libraries) or units.UNKNOWN,
            _executed(use.part),
            _share(use.part, total),
        ]
        for use in [*main, *(use for use in listed if not any(use is each for each in main))]
    ]
    columns = ["library", "supported", "compiled", "selected", "executed", "share"]
    if is_of_probes(profile):  # how long each probe ran says nothing
        columns, rows = columns[:-1], [row[:-1] for row in rows]
    return Table(columns, rows, brief=max(len(main), 1))


def _name(analysis: Analysis, use: Use) -> str:
    """NumPy and SciPy each bring an OpenBLAS; their folders tell the two apart."""
    if sum(each.name == use.name for each in analysis.library_uses) == 1:
        return use.name
    folder = os.path.basename(os.path.dirname(use.library.files[0])).removesuffix(".libs")
    return f"{use.name} ({folder})"


def _is_program(profile: Profile, use: Use) -> bool:
    return (
        bool(profile.command)
        and not profile.frames
        and profile.command[0].endswith(use.library.name)
    )


def _newest(sets: list[str]) -> str:
    return (newest_vectors(sets) or "none") + "+amx" * ("amx" in sets)


def _compiled(use: Use) -> str:
    if use.is_generated:
        return "(JIT)"
    return units.UNKNOWN if use.library.compiled is None else _newest(use.library.compiled)


def _executed(part: Selection) -> str:
    """The leading set and width, and the newest set if that is another."""
    mix = part.mix
    if mix.leading is None:
        return "none" if part.profile.engine == "exact" else "not seen"
    return f"{mix.leading} {units.share(mix.amounts[mix.leading] / mix.total)}{newer_set(mix)}"


def newer_set(mix: Mix) -> str:
    is_newer = mix.newest and mix.leading and mix.leading.instruction_set != mix.newest
    return f" +{mix.newest}" if is_newer else ""


def _share(part: Selection, total: float) -> Number:
    return cell(part.mix.total / total if total else None, units.share)


def _notes(analysis: Analysis, libraries: Libraries) -> list[Paragraph]:
    basis = "instructions executed" if analysis.profile.engine == "exact" else "time sampled"
    notes = [f"Shares are of the vector and floating-point {basis}."]
    if libraries.settings:
        notes.append(f"Switches: {assignments(libraries.settings)}")
    for use in analysis.library_uses:
        if use.adapter and (note := use.adapter.explain(use.library, libraries)):
            notes.append(note)
    return [Paragraph(note, "note") for note in dict.fromkeys(notes)]


def assignments(settings: Mapping[str, str]) -> str:
    return " ".join(f"{name}={quote(value)}" for name, value in settings.items())


def _threads(analysis: Analysis, host: Host) -> list[Paragraph | Table]:
    pools = [
        use for use in analysis.library_uses if use.library.role or use.library.configured_threads
    ]
    rows: list[list[Cell]] = [
        [
            _name(analysis, use),
            use.library.version or units.UNKNOWN,
            use.library.kernel or units.UNKNOWN,
            cell(use.library.configured_threads, units.count),
            cell(use.threads, units.count),
        ]
        for use in pools
    ]
    allowed = f"CPUs allowed: {host.allowed_cpus} by affinity"
    allowed += f", {host.cpu_quota:g} by the cgroup's quota." if host.cpu_quota else ", no quota."
    columns = ["library", "version", "kernel", "threads set", "threads at work"]
    parts: list[Paragraph | Table] = [Table(columns, rows, brief=len(rows))] if rows else []
    if not any(use.library.role == "blas" for use in pools):
        parts.append(Paragraph("No BLAS library was loaded."))
    return [*parts, Paragraph(allowed)]


def _places(analysis: Analysis) -> list[Paragraph | Table]:
    total = analysis.whole.mix.total
    functions: list[list[Cell]] = [
        [
            Name(function.name, function.library),
            _name(analysis, use),
            str(part.mix.leading),
            _share(part, total),
        ]
        for use in analysis.library_uses
        for function, part in use.part.by_function().items()
        if part.mix.total >= 0.001 * total > 0
    ]
    lines: list[list[Cell]] = [
        [Place(*line), source_at(analysis, *line), str(part.mix.leading), _share(part, total)]
        for line, part in analysis.whole.by_line().items()
        if line != NO_LINE and part.mix.total >= 0.001 * total > 0
    ]
    tables = ((["line", "source"], lines), (["function", "library"], functions))
    return [
        Table([*columns, "executed", "share"], sorted(rows, key=_by_share), brief=5)
        for columns, rows in tables
        if rows
    ]


def _by_share(row: list[Cell]) -> float:
    assert isinstance(row[-1], Number)
    return -(row[-1].value or 0)


_EFFECT = {True: "yes", False: "no", None: "unseen"}
_LEAST_GAIN = 1.05


def trial_sections(analysis: Analysis) -> list[Section]:
    profile = analysis.profile
    if profile.libraries is None or not profile.libraries.trials:
        return []
    found = outcomes(profile.libraries.trials)
    columns = ["library", "asked", "executed", "took effect", "time", "speedup"]
    runs = len(found[0].trial.seconds)
    how = f"the median of {runs} runs" if runs > 1 else "of one run"
    parts: list[Paragraph | Table] = [
        Paragraph(_answer(found), "headline"),
        Table(columns, [_row(outcome) for outcome in found], brief=len(found)),
        Paragraph(f"Each time is {how} of the whole program, sampled but not counted.", "note"),
    ]
    supported = profile.host.supported if profile.host else []
    if "sse" in supported and "avx512" not in supported:
        parts.append(Paragraph("AVX-512 cannot be tried, since this CPU lacks it.", "note"))
    parts += [
        Paragraph(
            f"{trial.library} loaded its build for {title(trial.loaded)}, not the one for "
            f"{title(trial.asked or '')}: add that to the program's dependencies to try it.",
            "note",
        )
        for trial in profile.libraries.trials
        if trial.loaded and trial.loaded != trial.asked
    ]
    switches: list[list[Cell]] = [
        [trial.library, trial.asked, assignments(trial.environment)]
        for trial in profile.libraries.trials
        if trial.library and trial.asked
    ]
    table = Table(["library", "asked", "environment"], switches, brief=len(switches))
    return [
        Section("Other instruction sets", 2, parts),
        Section("Switches tried", 2, [table], True),
    ]


def _row(outcome: Outcome) -> list[Cell]:
    trial = outcome.trial
    effect = _EFFECT[outcome.took_effect] if trial.asked else ""
    return [
        trial.library or "(no change)",
        trial.asked or "",
        str(outcome.executed or units.UNKNOWN) + newer_set(outcome.mix),
        f"failed ({trial.exit_status})" if trial.exit_status else effect,
        cell(outcome.seconds, units.seconds),
        cell(outcome.speedup, units.ratio),
    ]


def _answer(found: list[Outcome]) -> str:
    """A gain or a loss counts only if the switch changed what ran, and won or lost in every run."""
    plain = found[0].trial.seconds
    timed = [
        (each.speedup, each.trial)
        for each in found[1:]
        if each.took_effect and each.speedup and each.executed != found[0].executed
    ]
    gains = [
        (speedup, trial)
        for speedup, trial in timed
        if speedup >= _LEAST_GAIN and max(trial.seconds) < min(plain)
    ]
    if gains:
        speedup, best = max(gains, key=itemgetter(0))
        return (
            f"With {best.library} at {title(best.asked or '')} the program is "
            f"{units.ratio(speedup)} faster: set {assignments(best.environment)}"
        )
    answer = "No switch made the program clearly faster."
    losses = [
        (1 / speedup, trial)
        for speedup, trial in timed
        if 1 / speedup >= _LEAST_GAIN and min(trial.seconds) > max(plain)
    ]
    if losses:
        slowdown, worst = max(losses, key=itemgetter(0))
        answer += (
            f" With {worst.library} held to {title(worst.asked or '')} it is "
            f"{units.ratio(slowdown)} slower."
        )
    return answer
