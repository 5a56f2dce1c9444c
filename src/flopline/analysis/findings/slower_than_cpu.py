"""`slower-than-cpu`: a line whose device operations the CPU does sooner."""

from __future__ import annotations

from typing import TYPE_CHECKING

from flopline import units
from flopline.analysis.finding import Finding
from flopline.analysis.operation_costs import Group, cost, is_compared, limit_of, rows_of
from flopline.profile.model import Profile
from flopline.profile.operations import HOST, Operation

if TYPE_CHECKING:
    from flopline.analysis import Analysis

_MARGIN = 1.5  # one replay on a warm cache flatters the CPU
_SHARE_OF_WORK = 0.05
_LEAST_LOSS = 0.001  # seconds
_MANY_CALLS = 20
_SHARE_OF_RUN = 0.05  # what a line that is not called often must lose

_BATCH = (
    "Launching costs more than the work: fuse these operations, batch the data into larger "
    "arrays, or keep it on the CPU."
)
_MOVE = "Run this line on the CPU if its data can stay there, or write it as one fused kernel."
_STAY = "Keep the data on the device between steps, and transfer only what is needed, less often."


def _ran_elsewhere(row: Operation) -> bool:
    """A replay on the same device through the same library says nothing."""
    through = row.replay.through if row.replay else None
    on_cpu = row.device.partition(":")[0] == HOST
    return through != row.device and not (on_cpu and through == row.library)


def _matters(profile: Profile, group: Group, loss: float, work: float) -> bool:
    is_notable = group.calls >= _MANY_CALLS or loss >= _SHARE_OF_RUN * (profile.seconds or 0.0)
    return is_notable and loss >= max(_LEAST_LOSS, _SHARE_OF_WORK * work)


def find_slower_than_cpu(analysis: Analysis) -> list[Finding]:
    profile = analysis.profile
    program = Group(rows_of(profile))
    work = program.cost
    losses = []
    for (file, line), whole in analysis.operations_by_line.items():
        group = Group([row for row in whole.rows if is_compared(row) and _ran_elsewhere(row)])
        cpu = group.cpu_seconds
        if cpu and group.cost > _MARGIN * cpu and _matters(profile, group, group.cost - cpu, work):
            worst = max(group.rows, key=cost)
            message = (
                f"{group.calls:,} operations, chiefly {worst.name}, took "
                f"{units.seconds(group.cost)} to launch and run on {worst.device}: "
                f"{units.ratio(group.cost / cpu)} slower than on the CPU."
            )
            remedy = _BATCH if limit_of(profile, worst).bound == "launch" else _MOVE
            evidence: dict[str, object] = {
                "calls": group.calls,
                "seconds": group.cost,
                "cpu_seconds": cpu,
            }
            finding = Finding("slower-than-cpu", message, remedy, file, line, evidence)
            losses.append((group.cost - cpu, finding))
    findings = [finding for _, finding in sorted(losses, key=lambda each: -each[0])]
    return findings or _lost_to_transfers(analysis, program, work)


def _lost_to_transfers(analysis: Analysis, program: Group, work: float) -> list[Finding]:
    """The device wins every line, or nearly, and loses it all in moving the data."""
    compared, transfers = program.compared, program.transfers
    cpu = compared.cpu_seconds
    if (
        not cpu
        or not any(map(_ran_elsewhere, compared.rows))
        or (program.replayed_share or 0) < 0.9
    ):
        return []
    total = compared.cost + transfers.cost
    if total <= _MARGIN * cpu or transfers.cost < compared.cost:
        return []
    if not _matters(analysis.profile, transfers, total - cpu, work):
        return []
    place = max(
        analysis.operations_by_line,
        key=lambda line: analysis.operations_by_line[line].transfers.cost,
    )
    message = (
        f"With {units.seconds(transfers.cost)} of transfers, most of all on this line, the device "
        f"is {units.ratio(total / cpu)} slower than the CPU."
    )
    evidence: dict[str, object] = {
        "seconds": total,
        "transfer_seconds": transfers.cost,
        "cpu_seconds": cpu,
    }
    return [Finding("slower-than-cpu", message, _STAY, *place, evidence)]
