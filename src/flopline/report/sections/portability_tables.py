"""Performance portability for each problem and application."""

from flopline import units
from flopline.analysis import Analysis
from flopline.analysis.portability import (
    charted_problems,
    has_divergence,
    supported_mean,
    unsupported,
)
from flopline.profile.portability import Problem, Standing
from flopline.report.document import Cell, Number, Paragraph, Section, Table

_DIRECTIONS = {
    "lower": "Lower figures were taken as better, as for times. For rates, give --foms higher.",
    "higher": "Higher figures were taken as better, as for rates. For times, give --foms lower.",
}
_MEANING = (
    "An efficiency is a result against the best on the same platform. PP (performance "
    "portability) is the harmonic mean of an application's efficiencies: 1 if it is the best "
    "everywhere, and 0 if it lacks a platform. Its worst platform limits it most."
)
_LONGEST_HEADING = 50
_NAMED = 20  # platforms in one sentence


def portability_sections(analysis: Analysis) -> list[Section]:
    if not (results := analysis.profile.portability):
        return []
    opening: list[Paragraph | Table] = [
        Paragraph(_MEANING),
        Paragraph(_DIRECTIONS[results.foms], "note"),
    ]
    if (drawn := len(charted_problems(analysis.profile))) < len(results.problems):
        text = (
            f"The pictures of a report show {drawn} of the {len(results.problems)} problems. "
            "--charts draws each problem that has up to 40 applications and 100 platforms."
        )
        opening.append(Paragraph(text, "note"))
    found = [Section("Performance portability", 0, opening)]
    found += [Section(f"Problem: {each.name}", 1, _verdict(each)) for each in results.problems]
    found += [
        Section(f"Efficiencies: {each.name}", 95, [_efficiencies(each)], detail=True)
        for each in results.problems
    ]
    return found


def _verdict(problem: Problem) -> list[Paragraph | Table]:
    standings = _best_first(problem)
    count = len(problem.platforms)
    columns: dict[str, list[Cell]] = {
        "application": [each.application for each in standings],
        "PP": [_share(each.pp) for each in standings],
        "limited by": [_limit(problem, each) for each in standings],
    }
    if any(each.arch_pp is not None for each in standings):
        columns["arch. PP"] = [_share(each.arch_pp) for each in standings]
    if has_divergence(problem):
        columns["divergence"] = [_share(each.divergence) for each in standings]
    runs = [sum(map(bool, each.efficiencies)) for each in standings]
    columns["platforms"] = [Number(f"{number} of {count}", number) for number in runs]
    columns["mean on those"] = [_share(supported_mean(each)) for each in standings]

    rows = [list(row) for row in zip(*columns.values(), strict=True)]
    crowded = ("mean on those",) if "arch. PP" in columns or "divergence" in columns else ()
    parts: list[Paragraph | Table] = [Table(list(columns), rows, len(rows), crowded)]
    for each in standings:
        if missing := unsupported(problem, each):
            more = f" and {len(missing) - _NAMED} more" * (len(missing) > _NAMED)
            names = ", ".join(missing[:_NAMED]) + more
            parts.append(Paragraph(f"{each.application} has PP 0: no result on {names}."))
    return parts


def _best_first(problem: Problem) -> list[Standing]:
    return sorted(problem.standings, key=lambda each: (-each.pp, -supported_mean(each)))


def _limit(problem: Problem, standing: Standing) -> str:
    """The platform of its lowest efficiency."""
    lowest = min(standing.efficiencies, default=1)
    if lowest == 1:
        return ""
    first, *others = (
        platform
        for platform, value in zip(problem.platforms, standing.efficiencies, strict=True)
        if value == lowest
    )
    more = f" and {len(others)} more" * bool(others)
    return f"{first}{more} ({_share(lowest).text if lowest else 'no result'})"


def _efficiencies(problem: Problem) -> Table:
    standings = _best_first(problem)
    rows: list[list[Cell]] = [
        [platform, *(_share(each.efficiencies[index] or None) for each in standings)]
        for index, platform in enumerate(problem.platforms)
    ]
    names = [units.shortened(each.application, _LONGEST_HEADING) for each in standings]
    return Table(["platform", *names], rows, brief=len(rows), matrix=True)


def _share(value: float | None) -> Number:
    if value is None:
        return Number(units.UNKNOWN, None)
    return Number(f"{value:.1e}" if 0 < value < 0.0005 else f"{value:.3f}", value)
