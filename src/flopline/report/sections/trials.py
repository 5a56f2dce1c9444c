"""The table of `flopline isa --try`: instruction set against native time."""

from operator import itemgetter

from flopline import units
from flopline.analysis.switches import Outcome, outcomes
from flopline.instructions.sets import title
from flopline.profile.model import Profile
from flopline.report.document import Cell, Paragraph, Section, Table, cell
from flopline.report.sections.instruction_sets import assignments, newer_set

_EFFECT = {True: "yes", False: "no", None: "unseen"}
_LEAST_GAIN = 1.05


def sections(profile: Profile) -> list[Section]:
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
