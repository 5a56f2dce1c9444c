"""The call tree, cut down to what a flame graph can show."""

from collections.abc import Mapping

from flopline import units
from flopline.analysis.call_tree import call_tree
from flopline.profile.code import is_importer
from flopline.profile.lines import Location
from flopline.profile.model import Profile
from flopline.report.escaping import printable

_LEAST_SHARE = 0.0002
_MOST_FRAMES = 6000
_LONGEST_LABEL = 160


def flame_data(profile: Profile, anchors: Mapping[Location, str]) -> dict[str, object] | None:
    """Frames in the order that flame.js reads, each after its parent. The first is the root."""
    calls = call_tree(profile)
    # The extra last entry is the root, which is the parent of calls that have none.
    parents = [-1 if call.parent is None else call.parent for call in calls]
    flops = [*(call.flops for call in calls), 0]
    seconds = [*(call.seconds for call in calls), 0.0]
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
            "label": printable(label[:_LONGEST_LABEL]),
            "kind": kind,
            "flops": [flops[index], units.flops(flops[index])],
            "time": [round(seconds[index], 9), units.seconds(seconds[index])],
        }

    frames = [frame(-1, None, "all", "library")]
    places = {-1: 0}
    for index in largest:
        call, parent = calls[index], places[parents[index]]
        if shares[index] < _LEAST_SHARE:
            break
        if is_importer(call.file or ""):
            places[index] = parent  # five such frames stand between any two imports
            continue
        places[index] = len(frames)
        anchor = anchors.get((call.file, call.line))
        frames.append(frame(index, parent, call.label, call.kind) | {"anchor": anchor})
    weights = [name for name, sums in (("flops", flops), ("time", seconds)) if sums[-1]]
    return {"weights": weights, "frames": frames}
