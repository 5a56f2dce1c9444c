"""Writes a profile in the form that a file's suffix picks."""

import os
from collections.abc import Callable, Sequence
from functools import partial

import msgspec

from flopline.analysis import Analysis
from flopline.errors import FloplineError
from flopline.profile import store
from flopline.profile.store import AnyPath, check_writable, write_whole
from flopline.report import markdown, text
from flopline.report.contents import plots_of, sections_of
from flopline.report.pictures import picture
from flopline.report.tables import csv_file
from flopline.report.traces import perfetto_file, speedscope_file

# The forms that need only sections, by suffix. Each takes `everything` too.
PLAIN: dict[str, Callable[..., str]] = {".txt": text.render, ".md": markdown.render}


def _plain(suffix: str, analysis: Analysis, everything: bool) -> bytes:
    return PLAIN[suffix](sections_of(analysis), everything=everything).encode()


def _html(analysis: Analysis) -> bytes:
    from flopline.report.html.page import profile_page  # Jinja is slow to import

    return profile_page(analysis).encode()


def _main_plot(analysis: Analysis, form: str) -> bytes:
    if not (plots := plots_of(analysis)):
        raise FloplineError("this profile has nothing to plot; write .html, .json or .txt instead")
    return picture(partial(plots[0].draw, analysis), form)


# Each takes the analysis, and whether to show every section and row.
_FORMS: dict[str, Callable[[Analysis, bool], bytes]] = {
    ".flopline": lambda analysis, _: store.encode(analysis.profile),
    ".json": lambda analysis, _: json_bytes(analysis.summary),
    **{suffix: partial(_plain, suffix) for suffix in PLAIN},
    ".html": lambda analysis, _: _html(analysis),
    ".csv": lambda analysis, _: csv_file(analysis),
    ".svg": lambda analysis, _: _main_plot(analysis, "svg"),
    ".png": lambda analysis, _: _main_plot(analysis, "png"),
    ".speedscope.json": lambda analysis, _: speedscope_file(analysis),
    ".trace.json": lambda analysis, _: perfetto_file(analysis),
}
SUFFIXES = tuple(_FORMS)


def suffix_of(path: AnyPath, allowed: Sequence[str] = SUFFIXES) -> str:
    name = os.fspath(path)
    suffix = max(filter(name.lower().endswith, SUFFIXES), key=len, default="")
    if suffix not in allowed:
        raise FloplineError(f"cannot write {name}; end it in one of {', '.join(allowed)}")
    return suffix


def check(path: AnyPath, allowed: Sequence[str] = SUFFIXES) -> None:
    suffix_of(path, allowed)
    check_writable(path)


def write(analysis: Analysis, path: AnyPath, *, everything: bool = False) -> None:
    suffix = suffix_of(path)
    try:
        content = _FORMS[suffix](analysis, everything)
    except FloplineError as error:
        raise FloplineError(f"did not write {os.fspath(path)}: {error}") from None
    write_whole(path, content)


def json_bytes(value: object) -> bytes:
    return msgspec.json.format(store.to_json(value), indent=2) + b"\n"
