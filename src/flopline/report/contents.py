"""The sections and plots that a profile's report has."""

from typing import Any

from flopline import units
from flopline.analysis.once import once
from flopline.discovery import modules_in
from flopline.profile.model import Profile
from flopline.report.document import Section


@once
def sections_of(profile: Profile) -> list[Section]:
    modules = modules_in("flopline.report.sections")
    found: list[Section] = [section for module in modules for section in module.sections(profile)]
    return sorted(found, key=lambda section: section.order)


@once
def plots_of(profile: Profile) -> list[Any]:
    """The plots that apply. The first, by their optional `ORDER`, is the main one."""
    modules = modules_in("flopline.report.plots")
    plots = [plot for module in modules for plot in getattr(module, "PLOTS", [module])]
    found = [plot for plot in plots if plot.applies(profile)]
    return sorted(found, key=lambda plot: getattr(plot, "ORDER", 50))


def title_of(profile: Profile) -> str:
    command = units.command(profile.command, 62)
    origin = "flopline.count()" if profile.origin == "block" else f"flopline {profile.kind}"
    return origin + (f": {command}" if command else "")
