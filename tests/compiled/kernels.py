"""Builds and profiles the programs here, whose comments mark lines and their FLOPs."""

import json
import re
import shutil
from pathlib import Path

from support import compile_c, run_flopline

import flopline
from flopline.profile import store

PROGRAMS = Path(__file__).parent / "programs"
ELEMENTS, TURNS = 1003, 50


def copied(name, folder):
    return Path(shutil.copy(PROGRAMS / name, folder))


def built(name, folder, *flags, compiler="gcc"):
    source = copied(name, folder)
    return compile_c(source, folder / source.stem, *flags, "-lm", compiler=compiler)


def line_of(name, mark):
    lines = enumerate((PROGRAMS / name).read_text().splitlines(), 1)
    (number,) = (at for at, text in lines if re.search(rf"(#|!|/[*/]) {mark}\b", text))
    return number


def marked_flops(name):
    """For each line that is marked `NAME: FLOPS`, those FLOPs in all turns."""
    lines = enumerate((PROGRAMS / name).read_text().splitlines(), 1)
    marks = ((at, re.search(r"(?:#|!|/[*/]) \w+: (\d)\b", text)) for at, text in lines)
    return {at: int(mark[1]) * ELEMENTS * TURNS for at, mark in marks if mark}


class Run:
    def __init__(self, folder, *arguments, command="run"):
        self.path = folder / f"{command}.flopline"
        self.done = run_flopline(
            command, "--all", "-o", self.path, *arguments, cwd=folder, check=True
        )
        self.text = " ".join(self.done.stderr.split())
        self.profile = store.load(self.path)
        self.summary = json.loads(store.to_json(flopline.load(self.path).summary()))
        assert self.summary["complete"]

    def lines(self, name):
        return [row for row in self.summary["compiled_lines"] if Path(row["file"]).name == name]

    def flops(self, name):
        flops = {}
        for row in self.lines(name):
            flops[row["line"]] = flops.get(row["line"], 0) + row["flops"]
        return {line: number for line, number in flops.items() if number}

    def loop(self, **keys):
        (found,) = (row for row in self.summary["compiled_loops"] if keys.items() <= row.items())
        return found

    def check_sums(self):
        """The lines of each function have all that it has."""
        lines = self.summary["compiled_lines"]
        assert lines
        for function in self.summary["functions"]:
            key = function["name"], function["library"]
            own = [row for row in lines if (row["function"], row["library"]) == key]
            for measure in ("flops", "bytes") if own else ():
                assert sum(row[measure] for row in own) == function[measure], (key, measure)
