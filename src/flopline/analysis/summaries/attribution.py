"""The totals, and the tables of lines, functions and processes."""

import shlex

from flopline.analysis.attribution import (
    FunctionRow,
    LineRow,
    functions,
    has_attribution,
    lines,
    overall_rate,
    totals,
)
from flopline.analysis.bounds import bound_fields, point_of, program_point
from flopline.analysis.measures import Measures
from flopline.analysis.processes import busiest_first
from flopline.analysis.python_functions import python_functions
from flopline.analysis.thread_time import working_wall_seconds
from flopline.profile.model import Profile

_STATES = ("interpreter", "native", "waiting")
_FUNCTION_KEYS = ("name", "file", "line", "flops", "seconds", "self_flops", "self_seconds")


def summarise(profile: Profile) -> dict[str, object]:
    if not has_attribution(profile):
        return {}
    return {
        "totals": {
            **_measures(totals(profile)),
            "working_seconds": working_wall_seconds(profile),
            "flops_per_second": overall_rate(profile),
            "time_basis": profile.time_basis,
            "estimated": profile.estimated,
            **bound_fields(program_point(profile)),
        },
        "lines": [
            {"file": row.file, "line": row.line} | _placed(profile, row) for row in lines(profile)
        ],
        "python_functions": [
            {key: getattr(row, key) for key in _FUNCTION_KEYS} for row in python_functions(profile)
        ],
        "functions": [
            {"name": row.name, "library": row.library} | _placed(profile, row)
            for row in functions(profile)
        ],
        "processes": [
            {
                "pid": process.pid,
                "command": shlex.join(process.command),
                "rank": process.rank,
                "flops": process.flops,
                "threads": process.threads,
                "seconds": process.seconds,
            }
            for process in busiest_first(profile)
        ],
    }


def _placed(profile: Profile, row: LineRow | FunctionRow) -> dict[str, object]:
    return _measures(row) | bound_fields(point_of(profile, row))


def _measures(row: Measures) -> dict[str, object]:
    return {
        "flops": row.flops,
        "by_precision": row.by_precision,
        "by_width": row.by_width,
        "integer_operations": None if row.bytes is None else row.integer_operations,
        "bytes": row.bytes,
        "intensity": row.intensity,
        "seconds": row.seconds,
        "working_seconds": row.working_seconds,
        "queued_seconds": row.queued_seconds if row.states else None,
        "by_state": {state: row.states.get(state, 0.0) for state in _STATES}
        if row.states
        else None,
        "flops_per_second": row.flops_per_second,
    }
