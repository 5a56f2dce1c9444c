"""The sections and plots that a report can have."""

from flopline.analysis import Analysis
from flopline.report.document import Section, told_apart
from flopline.report.pictures import Plot
from flopline.report.plots.bars import HOT_SPOTS, OPERATIONS
from flopline.report.plots.loop_trends import LOOP_TRENDS
from flopline.report.plots.portability_plots import PORTABILITY
from flopline.report.plots.roofline_plot import ROOFLINE
from flopline.report.plots.time_by_size import TIME_BY_SIZE
from flopline.report.sections.compiled_tables import compiled_sections
from flopline.report.sections.hot_spots import hot_spot_sections
from flopline.report.sections.isa_tables import isa_sections, trial_sections
from flopline.report.sections.loop_tables import loop_sections
from flopline.report.sections.operation_tables import operation_sections
from flopline.report.sections.overview import finding_sections, process_sections, total_sections
from flopline.report.sections.portability_tables import portability_sections
from flopline.report.sections.roofline_tables import machine_sections
from flopline.report.sections.scope_tables import scope_sections
from flopline.report.sections.timing_tables import timing_sections
from flopline.report.sections.why import why_sections

# The first that applies is a profile's main plot.
_PLOTS = [*PORTABILITY, ROOFLINE, LOOP_TRENDS, OPERATIONS, TIME_BY_SIZE, HOT_SPOTS]


def sections_of(analysis: Analysis) -> list[Section]:
    """Each says where it stands, since that depends on the command. Ties keep this order."""
    found = [
        *finding_sections(analysis),
        *compiled_sections(analysis),
        *scope_sections(analysis),
        *hot_spot_sections(analysis),
        *isa_sections(analysis),
        *loop_sections(analysis),
        *machine_sections(analysis),
        *operation_sections(analysis),
        *portability_sections(analysis),
        *process_sections(analysis),
        *timing_sections(analysis),
        *total_sections(analysis),
        *trial_sections(analysis),
        *why_sections(analysis),
    ]
    return told_apart(sorted(found, key=lambda section: section.order), analysis.file_names)


def plots_of(analysis: Analysis) -> list[Plot]:
    return [plot for plot in _PLOTS if plot.applies(analysis)]
