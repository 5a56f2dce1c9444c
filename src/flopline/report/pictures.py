"""Turns a Matplotlib figure into the bytes of an image."""

import io
import logging
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from flopline.analysis import Analysis


class Plot(NamedTuple):
    title: str
    applies: Callable[["Analysis"], bool]
    draw: Callable[["Analysis"], "Figure"]


def picture(draw: Callable[[], "Figure"], form: str, *, tight: bool = False) -> bytes:
    """`form` is "svg" or "png". `tight` fits the image to what was drawn."""
    content = io.BytesIO()
    with quiet_matplotlib(), warnings.catch_warnings():
        import matplotlib

        warnings.filterwarnings("ignore", "Glyph .* missing from")
        # As text, an SVG's labels can be searched, and the viewer's fonts supply any script.
        with matplotlib.rc_context({"svg.fonttype": "none"}):
            box = "tight" if tight else None
            draw().savefig(content, format=form, dpi=150, facecolor="white", bbox_inches=box)
    return content.getvalue()


@contextmanager
def quiet_matplotlib() -> Iterator[None]:
    """As it loads, it remarks on its font cache, and on a home that it cannot write to."""
    logger = logging.getLogger("matplotlib")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)
