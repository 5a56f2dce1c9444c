"""Puts a page's blocks in order, and fills the templates. Every string is escaped on its way in."""

import base64
import hashlib
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import jinja2
from markupsafe import Markup

from flopline import units
from flopline.analysis import Analysis
from flopline.analysis.changes import Diff
from flopline.profile.model import Profile
from flopline.report.contents import plots_of, sections_of
from flopline.report.diff_sections import EDITS, LINES, sections_of_diff
from flopline.report.document import (
    SHOWN_BELOW,
    Name,
    Number,
    Paragraph,
    Place,
    Section,
    pointing_to,
    printable,
)
from flopline.report.html.comparison import Comparison
from flopline.report.html.explanations import MOST_ROWS, Explanations
from flopline.report.html.flame import flame_data
from flopline.report.html.index import Index, subjects_in
from flopline.report.html.keys import Subject
from flopline.report.html.listings import Listings
from flopline.report.html.roofline import roofline_chart
from flopline.report.pictures import picture
from flopline.report.plots.bars import HOT_SPOTS
from flopline.report.plots.roofline_plot import ROOFLINE
from flopline.report.sections.overview import title_of

_MOST_ROWS = 500  # of one table
_ANSWER = 10  # sections up to this order are the verdict and the findings, and stand first
# They share one scope, and each may use those before it.
_SCRIPTS = ("view", "selection", "tables", "listings", "labels", "roofline", "flame", "start")
_STYLES = ("page", "causes", "tables", "charts", "selection")
# As `units.quoted` writes it. A cut may have taken the closing backtick.
_QUOTED = re.compile(r"`` (.+?) ``|`([^`]+)(?:`|(?<=…)$)")


@dataclass
class Block:
    """What stands under one heading of a page: a section, a picture or both; or a template."""

    title: str
    section: Section | None = None
    image: str | None = None  # an SVG, in base 64
    template: str | None = None
    id: str = ""
    in_menu: bool = True


def page(title: str, sections: Sequence[Section]) -> str:
    """A page of sections alone, such as those of `show`."""
    return _page(title, _blocks(sections, title))


def fragment(sections: Sequence[Section]) -> str:
    """The first screen, with no script and no colours of its own, for a notebook's cell."""
    return _environment().get_template("fragment.html").render(sections=sections)


def diff_page(title: str, changes: Diff) -> str:
    sections = [each for each in sections_of_diff(changes) if not each.title.startswith(EDITS)]
    blocks = _blocks((each for each in sections if each.title != LINES), title)
    if (comparison := Comparison(changes, _MOST_ROWS)).rows:
        blocks.insert(1, Block(LINES, template="comparison"))
    return _page(title, blocks, comparison=comparison, key=comparison.key, lines_in="lines")


def profile_page(analysis: Analysis) -> str:
    profile, sections = analysis.profile, sections_of(analysis)
    title, listings = title_of(profile), Listings(analysis)
    index = Index(analysis, sections)
    explanations = Explanations(analysis, index)
    chart = roofline_chart(analysis, explanations.key)
    flame = flame_data(analysis, explanations.key)
    first = _blocks((each for each in sections if _stands_first(profile, each)), title)
    rest = _blocks((each for each in sections if not _stands_first(profile, each)), title)
    # The source's margin and the interactive chart say more than these pictures do.
    replaced = (HOT_SPOTS, ROOFLINE) if chart else (HOT_SPOTS,)
    for plot in (each for each in plots_of(analysis) if each not in replaced):
        block = next((each for each in first if each.title == plot.title), None)
        if block is None:
            first.append(block := Block(plot.title))
        block.image = base64.b64encode(picture(partial(plot.draw, analysis), "svg")).decode()
    drawn = [
        Block(heading, template=template)
        for heading, template, content in [
            ("Source", "source", listings.files),
            ("Assembly", "assembly", listings.routines),
            ("Roofline", "roofline", chart),
            ("Flame graph", "flame", flame),
        ]
        if content
    ]
    values = {"key": explanations.key, "explanations": explanations} if drawn else {}
    return _page(
        title,
        [*first, *drawn, *rest],
        host=profile.host,
        engine=profile.engine,
        knows=index.knows,
        listings=listings,
        chart=chart,
        flame=flame,
        **values,
    )


def _stands_first(profile: Profile, section: Section) -> bool:
    """The source and the flame graph are the body of a run's report; elsewhere, an appendix."""
    if section.order <= _ANSWER or profile.kind == "p3":
        return True
    return not (section.detail or profile.kind in ("run", "attach"))


def _blocks(sections: Iterable[Section], page_title: str) -> list[Block]:
    return [
        Block(
            "Summary" if each.title in (page_title, "") else each.title,
            pointing_to(each, SHOWN_BELOW),
        )
        for each in sections
        if each.parts
    ]


def _page(title: str, blocks: list[Block], **values: object) -> str:
    titles, ids = Counter(block.title for block in blocks), Counter[str]()
    # Scripts find the blocks of templates by their names, so those go first.
    for block in sorted(blocks, key=lambda block: not block.template):
        name = re.sub("[^a-z0-9]+", "-", block.title.lower())[:40].strip("-") or "section"
        ids[name] += 1
        block.id = name + f"_{ids[name]}" * (ids[name] > 1)
        block.in_menu = titles[block.title] == 1
    return _environment().get_template("page.html").render(values, title=title, blocks=blocks)


def _shown(value: object) -> object:
    if isinstance(value, Markup) or not isinstance(value, str | Subject):
        return value
    return printable(str(value))


def _prose(text: str) -> Markup:
    """With what stands between backticks as code."""
    return Markup().join(
        Markup("<code>{}</code>").format(piece) if index % 3 else piece
        for index, piece in enumerate(_QUOTED.split(printable(text)))
        if piece
    )


@cache
def _environment() -> jinja2.Environment:
    folder = Path(__file__).parent
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(folder / "templates"),
        autoescape=True,
        finalize=_shown,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    script = "".join((folder / f"scripts/{name}.js").read_text("utf-8") for name in _SCRIPTS)
    style = "".join((folder / f"styles/{name}.css").read_text("utf-8") for name in _STYLES)
    environment.globals.update(
        units=units,
        Place=Place,
        subjects_in=subjects_in,
        key=lambda subject: None,  # of what can be chosen on this page
        lines_in="source",  # the block that a link to a line leads to
        most_rows=_MOST_ROWS,
        most_explaining_rows=MOST_ROWS,
        style=Markup(style),
        script=Markup(script),
        # The page's policy lets this script run, and no other.
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.filters["prose"] = _prose
    environment.tests.update(
        paragraph=lambda part: isinstance(part, Paragraph),
        figure=lambda cell: isinstance(cell, Number),
        place=lambda cell: isinstance(cell, Place),
        name=lambda cell: isinstance(cell, Name),
    )
    return environment
