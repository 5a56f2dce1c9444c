"""Which instruction sets are supported, compiled in, selected and executed."""

import os
from collections.abc import Mapping
from shlex import quote

from flopline import units
from flopline.analysis.attribution import source_at
from flopline.analysis.library_use import Use, libraries_of, uses
from flopline.analysis.selection import Selection, whole
from flopline.analysis.switches import selected_set
from flopline.analysis.verdict import has_instruction_sets, is_of_probes, newest_vectors, verdict
from flopline.instructions.mix import Mix
from flopline.profile.hardware import Host
from flopline.profile.libraries import Libraries
from flopline.profile.lines import NO_LINE
from flopline.profile.model import Profile
from flopline.report.document import Cell, Number, Paragraph, Place, Section, Table, cell

_TITLE = "Instruction sets"
_LEAST_SHARE = 0.02  # for a row of a library that flopline does not know, on the first screen


def sections(profile: Profile) -> list[Section]:
    if not has_instruction_sets(profile) or profile.host is None:
        return []
    libraries = libraries_of(profile)
    headline = Paragraph(verdict(profile), "headline" if profile.kind == "isa" else "plain")
    table = _libraries(profile, profile.host, libraries)
    notes = _notes(profile, libraries)
    if profile.kind == "run":
        return [Section(_TITLE, 50, [headline, table, *notes], detail=True)]
    if profile.kind == "attach":  # half of its answer, so it belongs on the first screen
        return [Section(_TITLE, 10, [headline, table, *notes])]
    found = [
        Section(_TITLE, 0, [headline, table, *notes]),
        Section("BLAS and threads", 12, _threads(profile, profile.host)),
        Section("Where the vector work ran", 13, _places(profile), detail=is_of_probes(profile)),
    ]
    return [section for section in found if section.parts]


def _libraries(profile: Profile, host: Host, libraries: Libraries) -> Table:
    total = whole(profile).mix.total
    listed = [use for use in uses(profile) if use.library.role != "openmp"]
    main = [
        use
        for use in listed
        if (use.part.mix.total >= _LEAST_SHARE * total > 0 and not is_of_probes(profile))
        or (use.adapter and use.library.name != "glibc")
        or _is_program(profile, use)
    ]
    rows: list[list[Cell]] = [
        [
            _name(profile, use),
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


def _name(profile: Profile, use: Use) -> str:
    """NumPy and SciPy each bring an OpenBLAS; their folders tell the two apart."""
    if sum(each.name == use.name for each in uses(profile)) == 1:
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


def _notes(profile: Profile, libraries: Libraries) -> list[Paragraph]:
    basis = "instructions executed" if profile.engine == "exact" else "time sampled"
    notes = [f"Shares are of the vector and floating-point {basis}."]
    if libraries.settings:
        notes.append(f"Switches: {assignments(libraries.settings)}")
    for use in uses(profile):
        if use.adapter and (note := use.adapter.explain(use.library, libraries)):
            notes.append(note)
    return [Paragraph(note, "note") for note in dict.fromkeys(notes)]


def assignments(settings: Mapping[str, str]) -> str:
    return " ".join(f"{name}={quote(value)}" for name, value in settings.items())


def _threads(profile: Profile, host: Host) -> list[Paragraph | Table]:
    pools = [use for use in uses(profile) if use.library.role or use.library.configured_threads]
    rows: list[list[Cell]] = [
        [
            _name(profile, use),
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


def _places(profile: Profile) -> list[Paragraph | Table]:
    total = whole(profile).mix.total
    functions: list[list[Cell]] = [
        [function.name, _name(profile, use), str(part.mix.leading), _share(part, total)]
        for use in uses(profile)
        for function, part in use.part.by_function().items()
        if part.mix.total >= 0.001 * total > 0
    ]
    lines: list[list[Cell]] = [
        [Place(*line), source_at(profile, *line), str(part.mix.leading), _share(part, total)]
        for line, part in whole(profile).by_line().items()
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
