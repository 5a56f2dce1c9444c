"""Transfers and copies on every iteration, and a device's queue that is never waited for."""

from flopline import units
from flopline.analysis.finding import Finding
from flopline.analysis.loops.memory_growth import live_bytes
from flopline.analysis.loops.trend import settled_rate, trend_of
from flopline.analysis.loops.watched_loop import WatchedLoop
from flopline.profile.lines import NO_LINE, Location
from flopline.profile.loops import Movement

_FEWEST_PENDING = 200
_SCALAR_BYTES = 64
_SMALLEST_COPY = 16_384
# A host copy does not matter if, of this many samples, under this share found it running.
_MANY_SAMPLES, _LEAST_SHARE = 500, 0.004


def _evidence(movement: Movement) -> dict[str, object]:
    size = movement.bytes
    return {
        "device": movement.device,
        "count_per_iteration": movement.calls / movement.iterations,
        "bytes_per_iteration": None if size is None else size / movement.iterations,
        "iterations_listed": movement.iterations,
    }


def _amount(movement: Movement, noun: str, plural: str) -> str:
    count = movement.calls / movement.iterations
    amount = f"{count:.3g} {noun if count == 1 else plural}"
    if movement.bytes is None:
        return amount
    return f"{amount}, {units.size(movement.bytes // movement.iterations)}"


def _transfer(watched: WatchedLoop, movement: Movement) -> Finding:
    amount = _amount(movement, "transfer", "transfers")
    if movement.kind == "to_device":
        message = f"Sends unchanged data to the device on every iteration ({amount})."
        remedy = "Send it once, before the loop; to reset a buffer, fill it on the device."
    elif (movement.bytes or 0) <= _SCALAR_BYTES * movement.calls:
        message = (
            f"Reads a scalar from the device on every iteration ({amount}). Each read is a hidden "
            "wait for all the work launched so far."
        )
        remedy = "Keep the value on the device, and read it every 50 or 100 iterations."
    else:
        message = f"Copies from the device to the host on every iteration ({amount})."
        remedy = "Copy only on the iterations that use the data, or reduce it on the device first."
    evidence = {"direction": movement.kind} | _evidence(movement)
    line = watched.line_of(movement.stack)
    return watched.finding("transfer-per-iteration", line, message, remedy, evidence)


def _copy(watched: WatchedLoop, movement: Movement) -> Finding:
    who = f"The kernel `{movement.kernel}` only copies" if movement.kernel else "Copies"
    message = (
        f"{who} a whole buffer on every iteration ({_amount(movement, 'copy', 'copies')}), "
        "and the next step overwrites the source."
    )
    remedy = (
        "Swap the two buffers instead: `old, new = new, old`. Give both any part that a step "
        "does not write, such as a boundary."
    )
    evidence = {"kernel": movement.kernel} | _evidence(movement)
    line = watched.line_of(movement.stack)
    return watched.finding("needless-copy", line, message, remedy, evidence)


def _copy_matters(watched: WatchedLoop, movement: Movement) -> bool:
    if movement.device != "cpu":  # a device's time does not show in the host's samples
        return True
    samples = watched.by_line((each.stack, each.values[-1:]) for each in watched.loop.samples)
    total = sum(count for [count] in samples.values())
    [own] = samples.get(watched.line_of(movement.stack), [0])
    large = (movement.bytes or 0) >= _SMALLEST_COPY * movement.calls
    return large and (total < _MANY_SAMPLES or own >= _LEAST_SHARE * total)


def traffic_findings(watched: WatchedLoop) -> list[Finding]:
    findings = []
    for movement in watched.loop.movements:
        if movement.iterations_with < movement.iterations:
            continue
        if movement.kind == "copy":
            if movement.swappable and _copy_matters(watched, movement):
                findings.append(_copy(watched, movement))
        elif movement.kind == "to_host" or movement.unchanged:  # fresh input has to be sent
            findings.append(_transfer(watched, movement))
    return findings


def queue_growth(watched: WatchedLoop) -> dict[Location, float]:
    """If the queue grows without bound, how many launches each line has pending at the end."""
    total = watched.loop.gauges.get("pending", [0])
    if total[-1] < _FEWEST_PENDING or not trend_of(watched.loop, total):
        return {}
    pending = {line: values[-1] for line, values in watched.live_amounts("pending").items()}
    return {line: count for line, count in pending.items() if count} or {NO_LINE: 0}


def queue_findings(watched: WatchedLoop) -> list[Finding]:
    lines, loop = queue_growth(watched), watched.loop
    if not lines or not (trend := trend_of(loop, loop.gauges["pending"])):
        return []
    (rate, since), pending, live = trend, int(loop.gauges["pending"][-1]), live_bytes(loop)
    growth = max(0.0, settled_rate(loop.iteration, live, since)) if live else None
    message = (
        f"Launches pile up unfinished: {pending:,} were pending after {loop.iteration[-1]:,} "
        f"iterations, {units.digits(rate)} more on each."
        + (f" Memory grows by {units.size(growth)} per iteration." if growth else "")
        + " The loop only seems fast, and the next read will pay for all of them."
    )
    remedy = "Wait for the device every 50 or 100 iterations, as with `queue.finish()`."
    evidence: dict[str, object] = {
        "pending": pending,
        "pending_per_iteration": rate,
        "bytes_per_iteration": growth,
    }
    line = max(lines, key=lines.__getitem__)
    return [watched.finding("unsynced-queue", line, message, remedy, evidence)]
