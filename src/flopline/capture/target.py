"""What to measure: a script, a module, some code or any executable."""

import os
import re
import sys
from dataclasses import dataclass
from typing import Literal

TargetKind = Literal["script", "module", "code", "program"]
_FLAGS: dict[TargetKind, list[str]] = {"script": [], "module": ["-m"], "code": ["-c"]}
# Python's options that leave it reading PYTHONPATH and running one program.
_PLAIN_OPTION = re.compile(r"-[bBdOPqsuv]+|-[WX].+")


@dataclass(frozen=True)
class Target:
    kind: TargetKind
    name: str  # the script's path, the module's name, the code or the executable
    arguments: tuple[str, ...] = ()
    python: tuple[str, ...] = (sys.executable,)  # with its options; a program has no use for it

    @property
    def command(self) -> list[str]:
        """The command that runs this target without flopline."""
        start = [] if self.kind == "program" else [*self.python, *_FLAGS[self.kind]]
        return [*start, self.name, *self.arguments]

    def as_python(self) -> "Target":
        """`-- python app.py` as a script with that Python. Any other target stays as it is."""
        if self.kind != "program" or not re.fullmatch(
            r"python[\d.]*t?", os.path.basename(self.name)
        ):
            return self
        words, at = self.arguments, 0
        while at < len(words) and (words[at] in ("-W", "-X") or _PLAIN_OPTION.fullmatch(words[at])):
            at += 2 if words[at] in ("-W", "-X") else 1
        for kind, flags in _FLAGS.items():
            flag, rest = words[at : at + len(flags)], words[at + len(flags) :]
            if rest and [*flag] == flags and (flags or not rest[0].startswith("-")):
                return Target(kind, rest[0], rest[1:], (self.name, *words[:at]))
        return self
