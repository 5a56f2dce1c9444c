"""Array operations by name, line and shape; their replays on the CPU; their devices' ceilings."""

from collections import Counter

from flopline import units
from flopline.analysis import Analysis
from flopline.analysis import operation_costs as costs
from flopline.analysis.operation_costs import Group, flop_rate, flops_of, limit_of
from flopline.profile.lines import Location
from flopline.profile.model import Profile
from flopline.profile.operations import HOST, Device, Operations
from flopline.report.document import Cell, Name, Paragraph, Place, Section, Table, cell

_ORDER = 70
_CLOCKS = {
    "events": "Times on {} are the device's own, charged to the line that launched the work.",
    "waited": "Each operation on {} was waited for, so its time includes its launch.",
}


def operation_sections(analysis: Analysis) -> list[Section]:
    profile = analysis.profile
    return [
        *_operations(analysis),
        *_uncovered(profile),
        *_replays(analysis),
        *_roofline(profile),
        *_devices(profile),
    ]


def _operations(analysis: Analysis) -> list[Section]:
    profile = analysis.profile
    operations = profile.operations
    if operations is None:
        return []
    if not operations.rows and not operations.compilations:
        nothing = (
            "No operation of NumPy, SciPy, PyTorch, JAX, CuPy, PyOpenCL or ONNX Runtime was seen."
        )
        return [Section("Operations", _ORDER, [Paragraph(nothing)])]
    found = [_by_name(profile, operations), _by_line(analysis), _by_shape(profile)]
    found.append(_by_name_and_line(profile))
    if operations.compilations:
        found.append(_compiling(profile, operations))
    return found + _onnx_products(operations)


def _onnx_products(operations: Operations) -> list[Section]:
    """Their FLOPs cannot be counted one by one, since a whole model runs in one call."""
    known = [row for row in operations.rows if row.library == "onnxruntime" and row.formula_flops]
    rows: list[list[Cell]] = []
    for (name, *shapes), group in costs.grouped(known, lambda row: (row.name, *row.shapes)).items():
        flops = sum(row.formula_flops or 0 for row in group.rows)
        amounts = flops, flops / group.seconds if group.seconds else None
        rows.append([Name(name), *(cell(each, units.scaled) for each in amounts), " ".join(shapes)])
    table = Table(["operator", "FLOPs", "FLOP/s", "operands"], rows, brief=5)
    return [Section("ONNX Runtime's FLOPs, by formula", _ORDER + 2, [table])] if rows else []


def _columns(program: Group) -> list[str]:
    work = ["FLOPs", "FLOP/s"] if _is_counted(program) else ["bytes"]
    return ["calls", "time", *["launching"] * bool(program.launch_seconds), "share", *work]


def _is_counted(program: Group) -> bool:
    return any(row.flops is not None for row in program.rows)


def _measures(group: Group, whole: float, columns: list[str]) -> list[Cell]:
    share = group.cost / whole if group.seconds is not None and whole else None
    cells = {
        "calls": cell(group.calls, units.count),
        "time": cell(group.seconds, units.seconds),
        "launching": cell(group.launch_seconds, units.seconds),
        "share": cell(share, units.share),
        "bytes": cell(group.bytes, units.size),
        "FLOPs": cell(group.flops, units.scaled),
        "FLOP/s": cell(group.flops_per_second, units.scaled),
    }
    return [cells[column] for column in columns]


def _by_name(profile: Profile, operations: Operations) -> Section:
    program = Group(operations.rows)
    total, columns = program.cost, _columns(program)
    operations_run = f"{units.count(program.calls)} array operation{'s' * (program.calls != 1)}"
    headline = f"{operations_run} took {units.seconds(program.seconds)}"
    if program.launch_seconds:
        headline += f", launching them {units.seconds(program.launch_seconds)}"
    if compiling := sum(each.seconds for each in operations.compilations):
        headline += f", and compiling {units.seconds(compiling)}"
    if profile.seconds is not None:
        headline += f", in a run of {units.seconds(profile.seconds)}"
    groups = costs.grouped(operations.rows, lambda row: (row.name, row.library, row.device))
    devices_used = Counter(library for library, _ in {key[1:] for key in groups})
    rows: list[list[Cell]] = [
        [
            Name(name),
            library if devices_used[library] == 1 else f"{library} {device}",
            *_measures(group, total, columns),
            Place(*_lines_of(profile, group)[0][0]),
        ]
        for (name, library, device), group in costs.costliest(groups)
    ]
    crowded = ("most at",) if program.launch_seconds or _is_counted(program) else ()
    parts: list[Paragraph | Table] = [
        Paragraph(f"{headline}.", "headline"),
        Table(["operation", "library", *columns, "most at"], rows, 10, crowded),
    ]
    for clock, text in _CLOCKS.items():
        if devices := sorted({row.device for row in operations.rows if row.clock == clock}):
            parts.append(Paragraph(text.format(", ".join(devices)), "note"))
    if program.launch_seconds:
        text = "Launching, an upper bound, overlaps running; a share is of the longer of the two."
        parts.append(Paragraph(text, "note"))
    if untimed := sum(row.untimed_calls for row in operations.rows):
        text = f"Times leave out {units.count(untimed)} of the calls, such as those that compiled."
        parts.append(Paragraph(text, "note"))
    return Section("Operations", _ORDER, parts)


def _lines_of(profile: Profile, group: Group) -> list[tuple[Location, Group]]:
    return costs.costliest(costs.grouped(group.rows, lambda row: costs.line_of(profile, row.stack)))


def _by_name_and_line(profile: Profile) -> Section:
    program = Group(costs.rows_of(profile))
    total, columns = program.cost, _columns(program)
    rows: list[list[Cell]] = [
        [Name(name), Place(*line), *_measures(group, total, columns)]
        for name, calls in costs.costliest(costs.grouped(program.rows, lambda row: row.name))
        for line, group in _lines_of(profile, calls)
    ]
    table = Table(["operation", "line", *columns], rows)
    return Section("Where each is called", _ORDER + 1, [table], detail=True)


def _by_line(analysis: Analysis) -> Section:
    program = Group(costs.rows_of(analysis.profile))
    total, columns = program.cost, _columns(program)
    rows: list[list[Cell]] = [
        [Place(*line), *_measures(group, total, columns), ", ".join(group.names)]
        for line, group in costs.costliest(analysis.operations_by_line)
    ]
    table = Table(["line", *columns, "operations"], rows)
    return Section("Operations by line", _ORDER + 1, [table])


def _uncovered(profile: Profile) -> list[Section]:
    uncovered = profile.operations.uncovered if profile.operations else None
    if uncovered is None or not uncovered.total_seconds:
        return []
    total, lines = uncovered.total_seconds, costs.uncovered_lines(profile)
    amount = f"{units.seconds(uncovered.seconds)} of {units.seconds(total)}"
    headline = f"No operation covers {amount} ({units.share(uncovered.seconds / total)})."
    parts: list[Paragraph | Table] = [Paragraph(headline, "headline")]
    if lines is None:
        note = (
            "With several threads that is a lower bound. Only `flopline ops` can sample its lines."
        )
    else:
        rows: list[list[Cell]] = [
            [Place(*line), cell(seconds, units.seconds), cell(seconds / total, units.share)]
            for line, seconds in lines
        ]
        parts.append(Table(["line", "time", "share"], rows, brief=5))
        note = "Sampled, and summed over threads: imports, Python, sleep, and calls with no hook."
    return [Section("Outside operations", _ORDER + 1, [*parts, Paragraph(note, "note")])]


def _by_shape(profile: Profile) -> Section:
    rows: list[list[Cell]] = []
    rate = ["FLOP/s"] * _is_counted(Group(costs.rows_of(profile)))
    groups = costs.grouped(costs.rows_of(profile), lambda row: (row.name, *row.shapes))
    for (name, *shapes), group in groups.items():
        timed = group.calls - sum(row.untimed_calls for row in group.rows)
        each = group.seconds / timed if group.seconds is not None and timed else None
        times = [cell(group.seconds, units.seconds), cell(each, units.seconds)]
        times += [cell(group.flops_per_second, units.scaled)] * len(rate)
        rows.append([Name(name), cell(group.calls, units.count), *times, " ".join(shapes)])
    table = Table(["operation", "calls", "time", "per call", *rate, "operands"], rows, brief=5)
    return Section("Operations by shape", _ORDER + 2, [table])


def _compiling(profile: Profile, operations: Operations) -> Section:
    rows: list[list[Cell]] = [
        [
            Place(*costs.line_of(profile, each.stack)),
            each.name,
            cell(each.count, units.count),
            cell(each.seconds, units.seconds),
        ]
        for each in sorted(operations.compilations, key=lambda each: -each.seconds)
    ]
    return Section(
        "Compiling", _ORDER + 3, [Table(["line", "what", "times", "time"], rows, brief=4)]
    )


def _replays(analysis: Analysis) -> list[Section]:
    operations = analysis.profile.operations
    if not (operations and operations.replayed and operations.rows):
        return []
    return [*_replay(analysis), *_not_replayed(analysis.profile)]


def _speedups(group: Group, columns: list[str]) -> list[Cell]:
    cells = {
        "device": cell(group.compared.cost, units.seconds),
        "CPU": cell(group.cpu_seconds, units.seconds),
        "kernel alone": cell(group.kernel_speedup, units.ratio),
        "speedup": cell(group.speedup, units.ratio),
        "+transfers": cell(group.speedup_with_transfers, units.ratio),
    }
    return [cells[column] for column in columns]


def _nothing_compared(program: Group) -> str:
    if all(row.device == HOST for row in program.rows):
        return "Every operation ran on the host, so there is no device to compare."
    return "No device operation has a time on the CPU."


def _faster(speedup: float) -> str:
    return f"{units.ratio(max(speedup, 1 / speedup))} {'faster' if speedup >= 1 else 'slower'}"


def _replay(analysis: Analysis) -> list[Section]:
    """The answer stands before the findings, and the lines after them."""
    program = Group(costs.rows_of(analysis.profile))
    title, order = "Speedup over the CPU", 5
    if program.speedup is None:
        return [Section(title, order, [Paragraph(_nothing_compared(program))])]
    headline = f"The device is {_faster(program.speedup)} than the CPU"
    columns = ["device", "CPU", *["kernel alone"] * bool(program.launch_seconds), "speedup"]
    if program.transfers.rows and program.speedup_with_transfers:
        headline += f", and with transfers {_faster(program.speedup_with_transfers)}"
        columns.append("+transfers")
    headline += f". That covers {units.share(program.replayed_share)} of its operations' time."
    singles = {id(group.rows[0]): group.transfer_share for group in analysis.operations_by_shape}
    by_name: list[list[Cell]] = [
        [
            Name(name),
            *_speedups(Group(group.rows, sum(singles[id(row)] for row in group.rows)), columns),
        ]
        for name, group in costs.costliest(
            costs.grouped(program.compared.rows, lambda row: row.name)
        )
    ]
    by_line: list[list[Cell]] = [
        [Place(*line), *_speedups(group, columns)]
        for line, group in costs.costliest(analysis.operations_by_line)
        if group.compared.rows
    ]
    routes = sorted({row.replay.through or "" for row in program.compared.rows if row.replay})
    note = (
        "A device time here is the longer of launching and running. "
        f"CPU times are of replays through {', '.join(routes)}, on copies of the inputs."
    )
    table = Table(["operation", *columns], by_name, 6)
    return [
        Section(title, order, [Paragraph(headline, "headline"), table, Paragraph(note, "note")]),
        Section("Speedup by line", 69, [Table(["line", *columns], by_line, 6)]),
    ]


def _roofline(profile: Profile) -> list[Section]:
    rows: list[list[Cell]] = []
    for row in sorted(costs.rows_of(profile), key=costs.cost, reverse=True):
        limit = limit_of(profile, row)
        if limit.bound is not None or (row.formula_flops is not None and row.device != HOST):
            flops = flops_of(row)
            origin = "replay" if row.formula_flops is None else "formula"
            rows.append(
                [
                    Place(*costs.line_of(profile, row.stack)),
                    Name(row.name),
                    cell(flops, units.flops),
                    "" if flops is None else origin,
                    cell(flop_rate(row), units.rate),
                    row.precision
                    if limit.bound == "compute" and row.precision
                    else limit.bound or "-",
                    cell(limit.fraction, units.share),
                ]
            )
    table = Table(["line", "operation", "FLOPs", "from", "rate", "bound", "ceiling"], rows, brief=6)
    note = (
        "These FLOPs were not counted on the device: they follow from the shapes by a formula, or "
        "were counted in a replay on the CPU."
    )
    return [Section("Device roofline", 74, [table, Paragraph(note, "note")])] if rows else []


def _not_replayed(profile: Profile) -> list[Section]:
    refused = [row for row in costs.rows_of(profile) if row.replay and row.replay.reason]
    reasons = costs.grouped(refused, lambda row: row.replay and row.replay.reason)
    parts: list[Paragraph | Table] = [
        Paragraph(f"{', '.join(group.names)} ({units.seconds(group.seconds)}): {reason}.")
        for reason, group in reasons.items()
    ]
    return [Section("Not replayed", 75, parts)] if parts else []


def _devices(profile: Profile) -> list[Section]:
    if profile.devices is None:
        return []
    parts: list[Paragraph | Table] = []
    for device in profile.devices.measured:
        name = device.name if device.name == device.label else f"{device.label}, {device.name}"
        parts += [Paragraph(f"{name}, through {device.library}:"), *_ceilings(device)]
    parts += [Paragraph(note, "note") for note in profile.devices.notes]
    return [Section("Devices", 101, parts, detail=profile.kind != "machine")] if parts else []


def _ceilings(device: Device) -> list[Table]:
    peaks: list[Cell] = [cell(peak, units.rate) for peak in device.peak_flops.values()]
    rates = (device.bandwidth, device.to_device, device.to_host)
    others: list[Cell] = [cell(each, units.bandwidth) for each in rates]
    others.append(cell(device.launch_seconds, units.seconds))
    return [
        Table(list(device.peak_flops), [peaks]),
        Table(["memory", "to device", "to host", "launch"], [others]),
    ]
