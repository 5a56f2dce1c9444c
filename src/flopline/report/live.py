"""The live line of a watched loop, and findings as they appear."""

import os
import textwrap
from bisect import bisect_right
from contextlib import suppress
from typing import TextIO

from flopline import units
from flopline.analysis.finding import Finding
from flopline.analysis.loops.loop_analysis import loop_findings
from flopline.analysis.loops.watched_loop import WatchedLoop, watched_loops
from flopline.profile.lines import FileNames, file_names, label_of
from flopline.profile.model import Profile
from flopline.report.document import printable

_SAVE_CURSOR, _RESTORE_CURSOR, _ERASE_LINE = "\x1b7", "\x1b8", "\x1b[2K"
_DOWN, _UP, _WHOLE_SCREEN_SCROLLS = "\x1bD", "\x1b[A", "\x1b[r"
_USUAL_SIZE = (80, 24)
_RECENT = 0.9  # the rate is that of the iterations after this fraction


def _status(watched: WatchedLoop) -> str:
    loop = watched.loop
    planned = f"/{loop.expected:,}" if loop.expected else ""
    parts = [
        label_of(*watched.header, file_names(watched.profile)),
        f"{loop.iterations:,}{planned}",
    ]
    start = max(0, bisect_right(loop.iteration, _RECENT * loop.iteration[-1]) - 1)
    seconds = loop.seconds[-1] - loop.seconds[start]
    rate = (loop.iteration[-1] - loop.iteration[start]) / seconds if seconds > 0 else None
    if rate:
        parts.append(units.scaled(rate, "it/s") if rate >= 1 else f"{units.seconds(1 / rate)}/it")
    if "resident" in loop.gauges:
        parts.append(units.size(loop.gauges["resident"][-1]))
    if rate and loop.expected:
        minutes, rest = divmod(round(max(0, loop.expected - loop.iterations) / rate), 60)
        parts.append(f"{minutes // 60}:{minutes % 60:02}:{rest:02} left")
    return "  ".join(parts)


class LiveView:
    """Takes the terminal's last row out of scrolling, so the program's own output is unharmed."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._rows: int | None = None
        self._suspected: set[object] = set()
        self._shown: set[object] = set()

    def update(self, profile: Profile) -> None:
        running = [each for each in watched_loops(profile) if each.loop.running]
        findings = {(each.id, each.file, each.line): each for each in loop_findings(profile)}
        with suppress(OSError):
            columns, rows = os.get_terminal_size(self._stream.fileno())
            columns, rows = (columns, rows) if columns and rows > 2 else _USUAL_SIZE
            # A finding has to last from one snapshot to the next before it interrupts.
            for key, finding in findings.items():
                if key in self._suspected - self._shown:
                    self._shown.add(key)
                    notice = _notice(finding, file_names(profile))
                    self._write(textwrap.fill(notice, columns - 1) + "\n")
            self._suspected = set(findings)
            status = printable(_status(running[0])) if running else ""
            self._draw(status[: columns - 1], rows)

    def _draw(self, status: str, rows: int) -> None:
        if rows != self._rows:
            self._rows = rows
            self._write(f"{_DOWN}{_UP}{_SAVE_CURSOR}\x1b[1;{rows - 1}r{_RESTORE_CURSOR}")
        self._write(f"{_SAVE_CURSOR}\x1b[{rows};1H{_ERASE_LINE}{status}{_RESTORE_CURSOR}")

    def close(self) -> None:
        if self._rows:
            with suppress(OSError):
                self._draw("", self._rows)
                self._write(f"{_SAVE_CURSOR}{_WHOLE_SCREEN_SCROLLS}{_RESTORE_CURSOR}")
            self._rows = None

    def _write(self, text: str) -> None:
        self._stream.write(text)
        self._stream.flush()


def _notice(finding: Finding, names: FileNames) -> str:
    place = label_of(finding.file, finding.line, names)
    return printable(f"flopline, so far: {finding.id} at {place}. {finding.message}")
