"""`isa`: the instruction sets that are supported, compiled in, selected and executed."""

from flopline.analysis.attribution import Key
from flopline.analysis.library_use import Use, libraries_of, uses
from flopline.analysis.selection import Selection, whole
from flopline.analysis.switches import Outcome, outcomes, selected_set
from flopline.analysis.verdict import has_instruction_sets, verdict
from flopline.profile.libraries import Libraries
from flopline.profile.model import Profile

_TOP = 5  # functions and lines of each library; the summary's own tables are complete


def summarise(profile: Profile) -> dict[str, object]:
    if not has_instruction_sets(profile) or profile.host is None:
        return {}
    libraries, everything = libraries_of(profile), whole(profile)
    section: dict[str, object] = {
        "verdict": verdict(profile),
        "supported": profile.host.supported,
        **_shares(everything),
        "allowed_cpus": profile.host.allowed_cpus,
        "cpu_quota": profile.host.cpu_quota,
        "switches": libraries.settings,
        "libraries": [_library(use, libraries, everything.mix.total) for use in uses(profile)],
    }
    if libraries.trials:
        section["trials"] = [_trial(outcome) for outcome in outcomes(libraries.trials)]
    return {"isa": section}


def _shares(part: Selection) -> dict[str, object]:
    return {"executed": part.mix.sets, "widths": part.mix.widths}


def _library(use: Use, libraries: Libraries, total: float) -> dict[str, object]:
    library = use.library

    def measures(part: Selection) -> dict[str, object]:
        return {"share": part.mix.total / total if total else None, **_shares(part)}

    return {
        "name": library.name,
        "files": library.files,
        "role": library.role,
        "version": library.version,
        "compiled": library.compiled,
        "generated": use.is_generated,
        "selected": selected_set(use, libraries),
        "kernel": library.kernel,
        "note": use.adapter and use.adapter.explain(library, libraries),
        **measures(use.part),
        "threads": use.threads,
        "configured_threads": library.configured_threads,
        "functions": [
            {"name": function.name, **measures(part)}
            for function, part in _top(use.part.by_function())
        ],
        "lines": [
            {"file": file, "line": line, **measures(part)}
            for (file, line), part in _top(use.part.by_line())
        ],
    }


def _top(parts: dict[Key, Selection]) -> list[tuple[Key, Selection]]:
    working = [(key, part) for key, part in parts.items() if part.mix.total]
    return sorted(working, key=lambda pair: -pair[1].mix.total)[:_TOP]


def _trial(outcome: Outcome) -> dict[str, object]:
    executed, width = outcome.executed or (None, None)
    return {
        "library": outcome.trial.library,
        "asked": outcome.trial.asked,
        "environment": outcome.trial.environment,
        "executed": executed,
        "width": width,
        "took_effect": outcome.took_effect,
        "seconds": outcome.seconds,
        "speedup": outcome.speedup,
        "exit_status": outcome.trial.exit_status,
    }
