"""Fills the templates. Every string is escaped on its way in."""

import base64
import hashlib
from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path

import jinja2
from markupsafe import Markup

from flopline import units
from flopline.analysis import Analysis
from flopline.profile.model import Profile
from flopline.report.contents import plots_of, sections_of
from flopline.report.document import Name, Number, Paragraph, Place, Section, printable
from flopline.report.html.charts import flame_data, roofline_chart
from flopline.report.html.listings import Listings
from flopline.report.pictures import picture
from flopline.report.plots.bars import HOT_SPOTS
from flopline.report.plots.roofline_plot import ROOFLINE
from flopline.report.sections.overview import title_of

_MOST_ROWS = 500  # of one table
_ANSWER = 10  # sections up to this order are the verdict and the findings, and stand first


def page(title: str, sections: Sequence[Section]) -> str:
    """A page of sections that belong to no one profile, such as those of a diff."""
    return _render("page", title=title, first=sections, anchors={})


def fragment(sections: Sequence[Section]) -> str:
    """The first screen, with no script and no colours of its own, for a notebook's cell."""
    return _render("fragment", sections=sections, anchors={})


def profile_page(analysis: Analysis) -> str:
    profile = analysis.profile
    sections = sections_of(analysis)
    listings = Listings(analysis)
    chart = roofline_chart(analysis)
    # The source's margin and the interactive chart say more than these pictures do.
    replaced = (HOT_SPOTS, ROOFLINE) if chart else (HOT_SPOTS,)
    plots = [
        (plot.title, base64.b64encode(picture(partial(plot.draw, analysis), "svg")).decode())
        for plot in plots_of(analysis)
        if plot not in replaced
    ]
    return _render(
        "page",
        title=title_of(profile),
        host=profile.host,
        engine=profile.engine,
        first=[each for each in sections if _stands_first(profile, each)],
        rest=[each for each in sections if not _stands_first(profile, each)],
        listings=listings,
        anchors=listings.anchors,
        chart=chart,
        flame=flame_data(analysis, listings.anchors),
        plots=plots,
    )


def _stands_first(profile: Profile, section: Section) -> bool:
    """The source and the flame graph are the body of a run's report; elsewhere, an appendix."""
    return section.order <= _ANSWER or not (section.detail or profile.kind in ("run", "attach"))


def _render(template: str, **values: object) -> str:
    return _environment().get_template(f"{template}.html").render(values)


def _shown(value: object) -> object:
    if isinstance(value, Markup) or not isinstance(value, str | Place | Name):
        return value
    return printable(str(value))


@cache
def _environment() -> jinja2.Environment:
    folder = Path(__file__).with_name("templates")
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(folder),
        autoescape=True,
        finalize=_shown,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    script = "".join(path.read_text("utf-8") for path in sorted(folder.glob("*.js")))
    environment.globals.update(
        units=units,
        most_rows=_MOST_ROWS,
        style=Markup((folder / "style.css").read_text("utf-8")),
        script=Markup(script),
        # The page's policy lets this script run, and no other.
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.tests.update(
        paragraph=lambda part: isinstance(part, Paragraph),
        figure=lambda cell: isinstance(cell, Number),
        place=lambda cell: isinstance(cell, Place),
    )
    return environment
