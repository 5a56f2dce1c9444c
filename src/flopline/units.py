"""Values as reports show them. A number gets three significant digits and a scaled unit."""

import math
import os
import shlex
from collections.abc import Mapping, Sequence
from typing import TypeVar

_Kind = TypeVar("_Kind", bound=tuple[str, str])
UNKNOWN = "-"
_PREFIXES = ("", "k", "M", "G", "T", "P", "E")


def digits(value: float) -> str:
    """Three significant digits with no exponent, as in 0.0833, 1.50 and 1230."""
    if value == 0 or not math.isfinite(value):
        return f"{value:g}"
    rounded = float(f"{value:.3g}")
    return f"{rounded:.{max(0, 2 - math.floor(math.log10(abs(rounded))))}f}"


def scaled(value: float | None, unit: str = "") -> str:
    """With a decimal prefix, as in "68.7 GFLOP". A whole number under 1000 stays whole."""
    if value is None:
        return UNKNOWN
    if isinstance(value, int) and abs(value) < 1000:
        return f"{value} {unit}".rstrip()
    power = 0
    while abs(value) >= 999.5 and power < len(_PREFIXES) - 1:
        value, power = value / 1000, power + 1
    return f"{digits(value)} {_PREFIXES[power]}{unit}".rstrip()


def flops(value: float | None) -> str:
    return scaled(value, "FLOP")


def rate(value: float | None) -> str:
    return scaled(value, "FLOP/s")


def integer_rate(value: float | None) -> str:
    return scaled(value, "OP/s")


def size(value: float | None) -> str:
    return scaled(value, "B")


def bandwidth(value: float | None) -> str:
    return scaled(value, "B/s")


def seconds(value: float | None) -> str:
    if value is None:
        return UNKNOWN
    for unit, scale in (("s", 1), ("ms", 1e-3), ("µs", 1e-6)):
        if value == 0 or abs(value) >= 0.9995 * scale:
            return f"{digits(value / scale)} {unit}"
    return f"{digits(value / 1e-9)} ns"


def share(fraction: float | None) -> str:
    """A whole percentage. Only nothing shows as 0%, and only everything as 100%."""
    if fraction is None:
        return UNKNOWN
    if 0 < fraction < 0.005:
        return "<1%"
    if 0.995 <= fraction < 1 - 1e-12:
        return ">99%"
    return f"{fraction:.0%}"


def ratio(value: float | None) -> str:
    return UNKNOWN if value is None else f"{digits(value)}×"


def count(value: float | None) -> str:
    return UNKNOWN if value is None else f"{value:,.0f}"


def width(key: str) -> str:
    """A key of `by_width` in words, as in "256-bit"."""
    return f"{key}-bit" if key.isdecimal() else key


def plain(value: float | None) -> str:
    if value is None:
        return UNKNOWN
    return "<0.001" if 0 < value < 0.001 else digits(value)


def main_kind(kinds: Mapping[_Kind, int]) -> str:
    """The commonest of some pairs of a precision and a width, as in "f64 256-bit"."""
    precision, key = max(kinds, key=kinds.__getitem__) if kinds else ("", "")
    return f"{precision} {width(key)}".strip()


def command(words: Sequence[str], most: int) -> str:
    """A command line on one line of `most` characters, with absolute paths cut to their names."""
    short = [os.path.basename(word) or word if word.startswith("/") else word for word in words]
    return shortened(" ".join(shlex.join(short).split()), most)


def quoted(code: str) -> str:
    """For a sentence: between backticks, or between two and a space if it has any of its own."""
    return f"`` {code} ``" if "`" in code else f"`{code}`"


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"
