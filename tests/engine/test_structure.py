"""The engine's parts depend on each other one way."""

import re
from collections import defaultdict
from graphlib import TopologicalSorter

from engine_support import ENGINE_SOURCE


def test_includes_form_no_circle():
    """A part is a header with its C file. A back end's machine.h is a part by itself."""
    uses = defaultdict(set)
    for path in ENGINE_SOURCE.rglob("*.[ch]"):
        part = "machine functions" if path.name == "machine.c" else path.stem
        uses[part] |= set(re.findall(r'#include "(?:.*/)?(\w+)\.h"', path.read_text())) - {part}
    order = list(TopologicalSorter(uses).static_order())  # it raises CycleError on a circle
    assert order.index("system") < order.index("backend") < order.index("dispatch")
