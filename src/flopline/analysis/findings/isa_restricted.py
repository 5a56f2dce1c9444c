"""A switch or a failed detection chose less than the CPU and the library offer."""

from flopline.analysis.finding import Finding
from flopline.analysis.library_use import libraries_of
from flopline.analysis.switches import Restriction, restrictions
from flopline.instructions.sets import describe, title
from flopline.profile.model import Profile


def find(profile: Profile) -> list[Finding]:
    settings = libraries_of(profile).settings
    return [_finding(restriction, settings) for restriction in restrictions(profile)]


def _finding(restriction: Restriction, settings: dict[str, str]) -> Finding:
    library, part, switch = restriction.use.library, restriction.use.part, restriction.switch
    ran = restriction.use.dispatched.leading
    selected = title(restriction.selected) + (f" ({library.kernel})" if library.kernel else "")
    if switch:
        cause = f"{switch.name}={settings[switch.name]} holds {library.name} to {selected}"
    else:
        cause = f"{library.name} uses {selected}"
    message = (
        f"{cause}, though this CPU supports {title(restriction.offered)}. "
        f"It ran {describe(ran) if ran else 'no vector code'}."
    )
    evidence: dict[str, object] = {
        "library": library.name,
        "switch": switch and switch.name,
        "value": switch and settings[switch.name],
        "selected": restriction.selected,
        "offered": restriction.offered,
        "executed": part.mix.sets,
    }
    return Finding("isa-restricted", message, restriction.remedy, *part.main_line(), evidence)
