"""What the page's flame graph shows. scripts/flame.js draws it."""

from collections.abc import Callable

from flopline import units
from flopline.analysis import Analysis
from flopline.analysis.call_tree import Call
from flopline.analysis.thread_time import knows_true_times
from flopline.profile.code import is_importer
from flopline.report.document import Name, Place, printable
from flopline.report.html.keys import Subject

_LEAST_SHARE = 0.0002
_MOST_FRAMES = 6000
_LONGEST_LABEL = 160


def flame_data(analysis: Analysis, key: Callable[[Subject], str]) -> dict[str, object] | None:
    """Each frame stands after its parent, and the first is the root. Times are the tables'."""
    calls, estimated = analysis.call_tree, knows_true_times(analysis.profile)
    # The extra last entry is the root, which is the parent of calls that have none.
    parents = [-1 if call.parent is None else call.parent for call in calls]
    flops = [*(call.flops for call in calls), 0]
    seconds = [*(call.seconds - estimated * call.engine_seconds for call in calls), 0.0]
    for index in reversed(range(len(calls))):
        flops[parents[index]] += flops[index]
        seconds[parents[index]] += seconds[index]
    if not flops[-1] and not seconds[-1]:
        return None

    shares = [
        max(flops[index] / (flops[-1] or 1), seconds[index] / (seconds[-1] or 1))
        for index in range(len(calls))
    ]
    # The sort is stable and a parent weighs at least as much as its child, so it stays ahead.
    largest = sorted(range(len(calls)), key=lambda index: -shares[index])[:_MOST_FRAMES]

    def frame(index: int, parent: int | None, label: str, kind: str) -> dict[str, object]:
        return {
            "parent": parent,
            "label": printable(units.shortened(label, _LONGEST_LABEL)),
            "kind": kind,
            "flops": [flops[index], units.flops(flops[index])],
            "time": [round(seconds[index], 9), units.seconds(seconds[index])],
        }

    frames = [frame(-1, None, "all", "library") | {"keys": []}]
    places = {-1: 0}
    for index in largest:
        call, parent = calls[index], places[parents[index]]
        if shares[index] < _LEAST_SHARE:
            break
        if is_importer(call.file or ""):
            places[index] = parent  # five such frames stand between any two imports
            continue
        places[index] = len(frames)
        keys = [*map(key, _subjects(analysis, index, call))]
        label = call.label(analysis.file_names)
        frames.append(frame(index, parent, label, call.kind) | {"keys": keys})
    weights = [name for name, sums in (("flops", flops), ("time", seconds)) if sums[-1]]
    return {"weights": weights, "frames": frames}


def _subjects(analysis: Analysis, index: int, call: Call) -> list[Subject]:
    """A click chooses the first."""
    is_python = index < len(analysis.profile.stacks)
    if call.kind == "user":
        return [Place(call.file, call.line), *[Name(call.name, call.file)] * is_python]
    if analysis.profile.operations and not is_python:
        return [Name(call.name)]  # an operation is known by its name, in every library
    return [Name(call.name, call.file)] if call.file else []
