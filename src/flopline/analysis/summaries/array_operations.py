"""The summary's `operations`, with their lines, compilations and replay, and its `devices`."""

from msgspec.structs import asdict

from flopline.analysis import operation_costs as analysis
from flopline.analysis.device_roofline import limit_of
from flopline.analysis.operation_costs import Group
from flopline.profile.model import Profile


def summarise(profile: Profile) -> dict[str, object]:
    summary: dict[str, object] = {}
    if profile.devices is not None:
        summary["devices"] = [asdict(device) for device in profile.devices.measured]
    if profile.operations is None:
        return summary
    compilations = sorted(profile.operations.compilations, key=lambda each: -each.seconds)
    summary |= {
        "operations": [_operation(profile, group) for group in analysis.singly(profile)],
        "operation_lines": [
            {"file": file, "line": line, **_measures(group)}
            for (file, line), group in analysis.by_line(profile).items()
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
        lines = analysis.uncovered_lines(profile)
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
    frame = analysis.frame_of(profile, stack)
    return {key: getattr(frame, key, None) for key in ("file", "line", "function")}


def _speedups(group: Group) -> dict[str, object]:
    return {
        "cpu_seconds": group.cpu_seconds,
        "speedup": group.speedup,
        "kernel_speedup": group.kernel_speedup,
        "speedup_with_transfers": group.speedup_with_transfers,
    }


def _measures(group: Group) -> dict[str, object]:
    return {
        "calls": group.calls,
        "bytes": group.bytes,
        "seconds": group.seconds,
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
        **_measures(group),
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
