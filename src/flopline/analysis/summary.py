"""The JSON summary. docs/formats.md describes its keys."""

from __future__ import annotations

import shlex
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from msgspec import structs

from flopline.analysis import operation_costs as costs
from flopline.analysis.attribution import (
    FunctionRow,
    Key,
    LineRow,
    Measures,
    busiest_first,
    estimated_rate,
    estimated_wall_seconds,
    has_attribution,
    overall_integer_rate,
    overall_rate,
)
from flopline.analysis.bounds import bound_fields, point_of
from flopline.analysis.finding import gaps_of
from flopline.analysis.library_use import Use, libraries_of
from flopline.analysis.operation_costs import Group, limit_of
from flopline.analysis.portability import supported_mean, unsupported
from flopline.analysis.roofline import traffic_fields
from flopline.analysis.scopes import ModuleRow, peak_share
from flopline.analysis.selection import Selection
from flopline.analysis.speedups import crossovers
from flopline.analysis.switches import (
    Outcome,
    has_instruction_sets,
    outcomes,
    selected_set,
    verdict,
)
from flopline.analysis.vectorisation import HotLoop
from flopline.profile.code import FOLDED
from flopline.profile.hardware import LEVELS
from flopline.profile.libraries import Libraries
from flopline.profile.model import Profile

if TYPE_CHECKING:
    from flopline.analysis import Analysis


SCHEMA_VERSION = 1


def summary_of(analysis: Analysis) -> dict[str, Any]:
    profile = analysis.profile
    return {
        "schema_version": SCHEMA_VERSION,
        "tags": dict(profile.tags),
        "engine": profile.engine,
        "exit_status": profile.exit_status,
        "complete": not gaps_of(profile),
        "folded": FOLDED in profile.frames,
        **_operations(analysis),
        **_attribution(analysis),
        **_diagnoses(analysis),
        **_instruction_sets(analysis),
        **_loops(analysis),
        **_machine(profile),
        **_portability(profile),
        **_timings(analysis),
        "findings": [asdict(finding) for finding in analysis.findings],
    }


def _operations(analysis: Analysis) -> dict[str, object]:
    profile = analysis.profile
    summary: dict[str, object] = {}
    if profile.devices is not None:
        summary["devices"] = [structs.asdict(device) for device in profile.devices.measured]
    if profile.operations is None:
        return summary
    compilations = sorted(profile.operations.compilations, key=lambda each: -each.seconds)
    summary |= {
        "operations": [_operation(profile, group) for group in analysis.operations_by_shape],
        "operation_lines": [
            {"file": file, "line": line, **_operation_measures(group)}
            for (file, line), group in analysis.operations_by_line.items()
        ],
        "compilations": [
            {
                "name": each.name,
                "library": each.library,
                **_place(profile, each.stack),
                "count": each.count,
                "seconds": each.seconds,
            }
            for each in compilations
        ],
    }
    if uncovered := profile.operations.uncovered:
        lines = costs.uncovered_lines(profile)
        summary["uncovered"] = {
            "seconds": uncovered.seconds,
            "total_seconds": uncovered.total_seconds,
            "lines": None
            if lines is None
            else [
                {"file": file, "line": line, "seconds": seconds} for (file, line), seconds in lines
            ],
        }
    if profile.operations.replayed:
        program = Group(profile.operations.rows)
        summary["replay"] = {
            "seconds": program.compared.seconds,
            **_speedups(program),
            "transfer_seconds": program.transfers.cost,
            "replayed_share": program.replayed_share,
        }
    return summary


def _place(profile: Profile, stack: int | None) -> dict[str, object]:
    frame = costs.frame_of(profile, stack)
    return {key: getattr(frame, key, None) for key in ("file", "line", "function")}


def _speedups(group: Group) -> dict[str, object]:
    return {
        "cpu_seconds": group.cpu_seconds,
        "speedup": group.speedup,
        "kernel_speedup": group.kernel_speedup,
        "speedup_with_transfers": group.speedup_with_transfers,
    }


def _operation_measures(group: Group) -> dict[str, object]:
    return {
        "calls": group.calls,
        "bytes": group.bytes,
        "seconds": group.seconds,
        "flops": group.flops,
        "flops_per_second": group.flops_per_second,
        **_speedups(group),
    }


def _operation(profile: Profile, group: Group) -> dict[str, object]:
    [row] = group.rows
    replay, limit = row.replay, limit_of(profile, row)
    return {
        "name": row.name,
        "library": row.library,
        "device": row.device,
        **_place(profile, row.stack),
        "shapes": row.shapes,
        **_operation_measures(group),
        "host_seconds": row.host_seconds,
        "clock": row.clock,
        "untimed_calls": row.untimed_calls,
        "replayed_through": replay and replay.through,
        "not_replayed": replay and replay.reason,
        "replay_flops": replay and replay.flops,
        "formula_flops": row.formula_flops,
        "precision": row.precision,
        "bound": limit.bound,
        "ceiling_fraction": limit.fraction,
    }


_STATES = ("interpreter", "native", "waiting")
_FUNCTION_KEYS = ("name", "file", "line", "flops", "seconds", "self_flops", "self_seconds")


def _attribution(analysis: Analysis) -> dict[str, object]:
    profile = analysis.profile
    if not has_attribution(profile):
        return {}
    return {
        "totals": {
            **_measures(analysis.totals),
            "working_seconds": analysis.working_wall_seconds,
            "flops_per_second": overall_rate(analysis),
            "estimated_seconds": estimated_wall_seconds(analysis),
            "estimated_flops_per_second": estimated_rate(analysis),
            "integer_operations_per_second": overall_integer_rate(analysis),
            "time_basis": profile.time_basis,
            "estimated": profile.estimated,
            **bound_fields(analysis.program_point),
            **traffic_fields(analysis.program_point),
        },
        "lines": [
            {"file": row.file, "line": row.line} | _placed(analysis, row) for row in analysis.lines
        ],
        "compiled_lines": [
            {
                "file": row.file,
                "line": row.line,
                "function": row.function.name,
                "source_function": row.source_function,
                "library": row.function.library,
                **_placed(analysis, row),
            }
            for row in analysis.compiled_lines
        ],
        "only": profile.only,
        "regions": [
            {"name": row.name, "calls": row.calls, **_measures(row.measures)}
            | {"peak_fraction": peak_share(analysis, row.measures)}
            for row in analysis.regions
        ],
        "modules": [_module(analysis, row) for row in analysis.modules],
        "compiled_loops": [_compiled_loop(analysis, loop) for loop in analysis.hot_loops],
        "python_functions": [
            {key: getattr(row, key) for key in _FUNCTION_KEYS} for row in analysis.python_functions
        ],
        "functions": [
            {"name": row.name, "library": row.library} | _placed(analysis, row)
            for row in analysis.functions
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


def _module(analysis: Analysis, row: ModuleRow) -> dict[str, object]:
    fields: dict[str, object] = {
        key: getattr(row, key) for key in ("name", "type", "parent", "calls")
    }
    for prefix, measures in (("", row.forward), ("backward_", row.backward)):
        for key in ("flops", "by_precision", "integer_operations", "seconds", "estimated_seconds"):
            fields[prefix + key] = getattr(measures, key)
        fields[f"{prefix}peak_fraction"] = peak_share(analysis, measures)
    return fields


def _compiled_loop(analysis: Analysis, loop: HotLoop) -> dict[str, object]:
    main, counted = loop.main, analysis.profile.engine == "exact"
    return {
        "file": loop.piece.file,
        "line": loop.piece.line,
        "end_line": loop.piece.end_line,
        "function": loop.function.name,
        "library": loop.function.library,
        "offset": main.start,
        "address": loop.routine.address + main.start if loop.routine.address else None,
        "cpu_seconds": loop.cpu_seconds,
        "flops": loop.flops if counted else None,
        "width": loop.width,
        "narrow": loop.is_narrow,
        "unrolling": main.unrolling,
        "trips": main.trips,
        "remainder_share": loop.remainder_share,
        "gathers": main.gathers,
        "calls": main.calls,
        "compiler": loop.tools.compiler or None,
        "flags": list(loop.tools.flags) or None,
        "obstacles": [asdict(each) for each in loop.obstacles],
        "remarks": loop.remarks,
    }


def _diagnoses(analysis: Analysis) -> dict[str, object]:
    if analysis.profile.sampling is None:
        return {}
    rows = [
        {
            "file": row.file,
            "line": row.line,
            "end_line": row.end_line,
            "function": row.piece.name if row.piece else row.function,
            "called_from": row.called_from
            and {"file": row.called_from[0], "line": row.called_from[1]},
            "seconds": row.seconds,
            "causes": [
                {**asdict(cause), "id": cause.id.value, "error_seconds": row.error_of(cause)}
                for cause in row.causes
            ],
        }
        for row in analysis.diagnoses
    ]
    lower = analysis.lower_precision
    return {"diagnoses": rows, "lower_precision": asdict(lower) if lower else None}


def _placed(analysis: Analysis, row: LineRow | FunctionRow) -> dict[str, object]:
    point = point_of(analysis, row)
    return _measures(row) | bound_fields(point) | traffic_fields(point)


def _measures(row: Measures) -> dict[str, object]:
    return {
        "flops": row.flops,
        "by_precision": row.by_precision,
        "by_width": row.by_width,
        "integer_operations": None if row.bytes is None else row.integer_operations,
        "integer_operations_per_second": row.integer_operations_per_second,
        "bytes": row.bytes,
        "intensity": row.intensity,
        "seconds": row.seconds,
        "working_seconds": row.working_seconds,
        "queued_seconds": row.queued_seconds if row.states else None,
        "by_state": {state: row.states.get(state, 0.0) for state in _STATES}
        if row.states
        else None,
        "flops_per_second": row.flops_per_second,
        "estimated_seconds": row.estimated_seconds,
        "estimated_flops_per_second": row.estimated_flops_per_second,
    }


_TOP = 5  # functions and lines of each library; the summary's own tables are complete


def _instruction_sets(analysis: Analysis) -> dict[str, object]:
    profile = analysis.profile
    if not has_instruction_sets(profile) or profile.host is None:
        return {}
    libraries, everything = libraries_of(profile), analysis.whole
    section: dict[str, object] = {
        "verdict": verdict(analysis),
        "supported": profile.host.supported,
        **_shares(everything),
        "allowed_cpus": profile.host.allowed_cpus,
        "cpu_quota": profile.host.cpu_quota,
        "switches": libraries.settings,
        "libraries": [
            _library(use, libraries, everything.mix.total) for use in analysis.library_uses
        ],
    }
    narrow = (loop for loop in analysis.hot_loops if loop.is_narrow)
    section["narrow_loops"] = [_compiled_loop(analysis, loop) for loop in narrow]
    if libraries.trials:
        section["trials"] = [_trial(outcome) for outcome in outcomes(libraries.trials)]
    return {"isa": section}


def _shares(part: Selection) -> dict[str, object]:
    return {"executed": part.mix.sets, "widths": part.mix.widths}


def _library(use: Use, libraries: Libraries, total: float) -> dict[str, object]:
    library = use.library

    def measures(part: Selection) -> dict[str, object]:
        return {"share": part.mix.total / total if total else None, **_shares(part)}

    return {
        "name": library.name,
        "files": library.files,
        "role": library.role,
        "version": library.version,
        "compiled": library.compiled,
        "generated": use.is_generated,
        "selected": selected_set(use, libraries),
        "kernel": library.kernel,
        "note": use.adapter and use.adapter.explain(library, libraries),
        **measures(use.part),
        "threads": use.threads,
        "configured_threads": library.configured_threads,
        "functions": [
            {"name": function.name, **measures(part)}
            for function, part in _top(use.part.by_function())
        ],
        "lines": [
            {"file": file, "line": line, **measures(part)}
            for (file, line), part in _top(use.part.by_line())
        ],
    }


def _top(parts: dict[Key, Selection]) -> list[tuple[Key, Selection]]:
    working = [(key, part) for key, part in parts.items() if part.mix.total]
    return sorted(working, key=lambda pair: -pair[1].mix.total)[:_TOP]


def _trial(outcome: Outcome) -> dict[str, object]:
    executed, width = outcome.executed or (None, None)
    return {
        "library": outcome.trial.library,
        "asked": outcome.trial.asked,
        "environment": outcome.trial.environment,
        "executed": executed,
        "width": width,
        "took_effect": outcome.took_effect,
        "seconds": outcome.seconds,
        "speedup": outcome.speedup,
        "exit_status": outcome.trial.exit_status,
    }


def _loops(analysis: Analysis) -> dict[str, object]:
    if analysis.profile.loops is None:
        return {}
    return {"loops": [asdict(row) for row in analysis.loop_rows]}


def _machine(profile: Profile) -> dict[str, object]:
    if not (ceilings := profile.ceilings):
        return {}
    one, team = ceilings.one_core, ceilings.all_cores
    of_all_cores = {
        "cores": team.threads,
        "peak_flops_all_cores": {name: dict(rates) for name, rates in team.peak_flops.items()},
        "peak_integer_operations_all_cores": max(
            team.peak_integer_operations.values(), default=None
        ),
        "bandwidth_all_cores": {level: team.bandwidth.get(level) for level in LEVELS},
    }
    return {
        "machine": {
            "cpu": profile.host.cpu if profile.host else None,
            "noisy": ceilings.noise is not None,
            "measurements": ceilings.measurements,
            "peak_flops": {name: dict(rates) for name, rates in one.peak_flops.items()},
            "peak_integer_operations": max(one.peak_integer_operations.values(), default=None),
            "peak_integer_operations_by_width": dict(one.peak_integer_operations),
            "bandwidth": {level: one.bandwidth.get(level) for level in LEVELS},
            **(dict.fromkeys(of_all_cores) if ceilings.one_core_only else of_all_cores),
        }
    }


def _portability(profile: Profile) -> dict[str, object]:
    if not (results := profile.portability):
        return {}
    rows = [
        {
            "problem": problem.name,
            "application": each.application,
            "pp": each.pp,
            "divergence": each.divergence,
            "arch_pp": each.arch_pp,
            "supported_mean": supported_mean(each),
            "unsupported": unsupported(problem, each),
            "foms": results.foms,
        }
        for problem in results.problems
        for each in problem.standings
    ]
    return {"portability": rows}


def _timings(analysis: Analysis) -> dict[str, object]:
    rows = analysis.timing_rows
    summary: dict[str, object] = {"timings": [asdict(row) for row in rows]} if rows else {}
    if any(row.size for row in rows):
        summary["crossovers"] = [asdict(crossover) for crossover in crossovers(analysis)]
    return summary
