"""Names the causes in a native loop, from the costs of its mechanisms and its measured time."""

import math

from flopline import units
from flopline.analysis.diagnosis.causes import Cause, CauseId, FunctionWork
from flopline.analysis.diagnosis.loop_model import LINE, SLACK, LoopModel, lanes_of
from flopline.analysis.roofs import Roofs
from flopline.profile.counts import FlopKind
from flopline.profile.hardware import LEVELS

_SURELY_SLOWER = 1.25
_NEAR_PEAK = 0.55
_SHORT_CALL, _FEW_TRIPS = 120, 5  # instructions; iterations
_MOST_GAIN = 0.85  # a remedy brings costs of its own
_LINK_NAMES = {
    "integer_multiply": "integer multiplications",
    "forwarding": "stores and the loads that read them",
    "load": "loads",
    "miss": "loads",
    "add": "additions",
    "multiply": "multiplications",
}


def at_the_peak(work: FunctionWork, roofs: Roofs) -> Cause | None:
    """The exact counts alone prove this."""
    measures, seconds = work.measures, work.cpu_seconds
    flops, least = measures.flops or 0, roofs.arithmetic_seconds(measures)
    if not least or least * roofs.threads < _NEAR_PEAK * seconds:
        return None
    share = min(least * roofs.threads / seconds, 1)
    evidence: dict[str, object] = {"flops": flops, "share_of_peak": share}
    rate, peak = units.rate(flops / seconds), "peak"
    if 2 * roofs.integer_seconds(measures) > least:
        evidence["integer_operations"] = measures.integer_operations
        rate, peak = units.integer_rate(measures.integer_operations / seconds), "int8 peak"
    explanation = f"{rate} on each core is {units.share(share)} of its {peak}."
    return Cause(CauseId.ARITHMETIC, seconds, explanation, evidence, at_limit=True)


def streaming(work: FunctionWork, roofs: Roofs, size: int | None, *, strings: bool) -> Cause | None:
    """Without a burst: the counted bytes come about as fast as the level that holds them allows.

    `size` is that of the data. `strings` says that they are known to be moved in order.
    """
    moved, seconds = work.measures.bytes or 0, work.cpu_seconds
    holding = roofs.level_holding(size)
    if not holding and not strings:
        return None
    levels = reversed(LEVELS[: LEVELS.index(holding or "DRAM") + 1]) if strings else [holding or ""]
    for level in levels:
        rate = (roofs.bandwidth(level, "updating") or 0) / roofs.threads
        if rate / SLACK / (2 if strings else 1) < moved / seconds < 1.3 * rate:
            work.traffic |= dict.fromkeys(LEVELS[: LEVELS.index(level) + 1], moved)
            work.least_cpu_seconds = max(work.least_cpu_seconds or 0, min(moved / rate, seconds))
            speed = f"{units.size(moved / seconds)}/s on each core"
            explanation = f"It moves {units.size(moved)} through {level}, at {speed}."
            evidence: dict[str, object] = {"level": level, "bytes": moved}
            return Cause(CauseId.BANDWIDTH, seconds, explanation, evidence, at_limit=True)
    return None


def causes_of(model: LoopModel) -> list[Cause]:
    """They sum to its seconds."""
    trace, seconds, predicted = model.trace, model.seconds, model.predicted
    causes = [*_dearest(model), _branches(model)]
    if _is_slowed_by_denormals(model):
        met, bursts = trace.bursts_with_denormals, trace.bursts
        explanation = (
            f"{met} of {bursts} bursts met subnormal numbers. On ordinary ones, the loop should "
            f"take {units.seconds(predicted)}."
        )
        evidence: dict[str, object] = {"bursts": bursts, "bursts_with_denormals": met}
        return [Cause(CauseId.DENORMALS, seconds, explanation, evidence, None, seconds - predicted)]
    explained = min(seconds, predicted * SLACK)
    stretch = explained / sum(cause.seconds for cause in causes)
    for cause in causes:
        cause.evidence |= {"priced_seconds": cause.seconds, "loop_counted": model.is_counted}
        cause.seconds *= stretch
        cause.gain_seconds = cause.gain_seconds and cause.gain_seconds * stretch
    rest = seconds - explained
    explanation = (
        f"One of its native loops took {units.seconds(seconds)}, and the work that was traced "
        f"there should take {units.seconds(predicted)}."
    )
    return [*causes, Cause(CauseId.UNEXPLAINED, rest, explanation, {"priced_seconds": predicted})]


def _is_slowed_by_denormals(model: LoopModel) -> bool:
    """Some CPUs take most subnormal numbers in their stride, so meeting them proves nothing."""
    trace = model.trace
    computes = trace.arithmetic or trace.divisions or trace.roots
    met = 2 * trace.bursts_with_denormals > trace.bursts
    return bool(computes) and met and model.seconds > _SURELY_SLOWER * model.predicted


def _dearest(model: LoopModel) -> list[Cause]:
    """With their priced seconds. Of two that are close, memory wins: it is the harder limit."""
    divider_links = sum(model.links.get(each, 0) for each in ("divide", "root", "integer_divide"))
    others = max(model.core, model.division, model.dependency)
    # The level that holds the data is inferred, and full-width arithmetic is counted.
    used, offered = _bits(model)
    computes = model.arithmetic >= 0.9 * others and 1.5 * used > offered
    if model.memory >= (1.5 if computes else 0.8) * others and model.memory:
        return _memory(model, others)
    if model.division >= 0.8 * others or 2 * divider_links > others:
        return [_division(model, others)]
    if model.dependency > 1.25 * model.core:
        return [_dependency(model)]
    return [_core(model, others)]


def _gain(seconds: float, afterwards: float) -> float:
    return min(max(seconds - afterwards, 0), _MOST_GAIN * seconds)


def _memory(model: LoopModel, others: float) -> list[Cause]:
    trace, ordered, strided, scattered = model.trace, model.in_order, model.strided, model.scattered
    moved = ordered.lines * LINE
    bandwidth = Cause(
        CauseId.BANDWIDTH,
        ordered.seconds,
        f"It streams {units.size(moved)} in order from {ordered.level}, at "
        f"{units.size(moved / model.seconds)}/s on each core.",
        {"level": ordered.level, "lines": round(ordered.lines)},
        at_limit=True,
    )
    besides = ", each on another page" if model.walks_many_pages else ""
    if (trace.stride or 1) % 1024 == 0:
        besides = "; such lines share a cache's few sets"
    stride = Cause(
        CauseId.STRIDE,
        strided.seconds,
        f"It steps {trace.stride or 0:,} bytes at a time, and fetches a line from {strided.level} "
        f"for each step{besides}.",
        {"level": strided.level, "stride_bytes": trace.stride, "lines": round(strided.lines)},
    )
    chased = 2 * model.chased_lines > trace.scattered_lines
    random = Cause(
        CauseId.RANDOM_ACCESS,
        scattered.seconds,
        f"It fetches lines from {scattered.level} in no order, among "
        f"{units.size(trace.scattered_over)}"
        + (", each awaited before the next." if chased else "."),
        {
            "level": scattered.level,
            "spread_bytes": trace.scattered_over,
            "lines": round(scattered.lines),
        },
    )
    for cause, traffic in ((stride, strided), (random, scattered)):
        # In order, a line serves at least four such accesses.
        in_order = traffic.lines / 4 * model.line_in_order(traffic.level)
        afterwards = max(model.memory - traffic.seconds + in_order, others)
        cause.gain_seconds = min(_gain(model.memory, afterwards), cause.seconds)
    return [bandwidth, stride, random]


def _division(model: LoopModel, seconds: float) -> Cause:
    trace = model.trace
    counts = {
        "divisions": model.scale * (sum(trace.divisions.values()) + trace.integer_divisions),
        "square_roots": model.scale * sum(trace.roots.values()),
    }
    share = sum(counts.values()) / model.scale / trace.looping
    what = " or ".join(name.replace("_", " ") for name, count in counts.items() if count)
    explanation = (
        f"{units.share(share)} of its instructions are {what}, which keep the divider busy."
    )
    evidence: dict[str, object] = {name: round(count) for name, count in counts.items()}
    used, offered = _bits(model)
    core = model.core
    if trace.arithmetic and not trace.integer_divisions and used <= 64 < offered:
        evidence |= {"bits": used, "bits_offered": offered}
        explanation = explanation.replace("busy.", "busy, one number at a time.")
        core *= used / offered
    gain = _gain(seconds, max(core, model.memory, 0.3 * seconds))
    return Cause(CauseId.DIVISION, seconds, explanation, evidence, None, gain)


def _dependency(model: LoopModel) -> Cause:
    links, seconds = model.links, model.dependency
    longest = max(links, key=links.__getitem__)
    times = seconds / model.core
    explanation = (
        f"A chain of {_LINK_NAMES.get(longest, 'steps')}, each waiting for the last, takes "
        f"{times:.1f} times as long as starting all its instructions."
    )
    chain = {link: round(model.scale * count) for link, count in model.trace.chain.items()}
    gain = _gain(seconds, max(model.core / 2, model.memory, model.division))
    return Cause(CauseId.DEPENDENCY, seconds, explanation, {"chain": chain}, None, gain)


def _branches(model: LoopModel) -> Cause:
    trace = model.trace
    rate = trace.mispredictions / (trace.branches or 1)
    explanation = f"{units.share(rate)} of its branches defeat a model of the CPU's predictor."
    evidence: dict[str, object] = {"misprediction_rate": rate}
    return Cause(CauseId.BRANCHES, model.branches, explanation, evidence, None, model.branches)


def _core(model: LoopModel, seconds: float) -> Cause:
    """The CPU is busy starting instructions, so the question is what they are for."""
    trace = model.trace
    trips = trace.iterations / trace.entries if trace.entries else 0.0
    short_calls = trace.calls * _SHORT_CALL > trace.looping
    if short_calls or (0 < trips < _FEW_TRIPS and model.arithmetic < seconds / 2):
        length = trace.looping / (trace.calls or 1)
        what = f"its native code makes a call every {length:.0f} instructions"
        what = what if short_calls else f"its inner loop makes {trips:.0f} trips each time"
        evidence: dict[str, object] = {"trips": trips, "calls": round(model.scale * trace.calls)}
        gain = _gain(seconds, model.memory)
        return Cause(CauseId.CALL_OVERHEAD, seconds, f"On average, {what}.", evidence, None, gain)
    if trace.conversions > sum(trace.arithmetic.values()) + trace.looping / 20:
        explanation = "Its loop turns numbers from one type or byte order into another."
        return Cause(CauseId.CONVERSION, seconds, explanation, {"kind": "casts"})
    used, offered = _bits(model)
    if 1.5 * used <= offered:
        explanation = f"Its loop {_width(used)}, and this CPU has {offered:.0f}-bit vectors."
        gain = _gain(seconds, max(seconds * used / offered, model.memory, model.division))
        evidence = {"bits": used, "bits_offered": offered}
        return Cause(CauseId.SCALAR_CODE, seconds, explanation, evidence, None, gain)
    if 2 * model.arithmetic >= seconds:
        explanation = "Its arithmetic units are busy, at the full width."
        return Cause(CauseId.ARITHMETIC, seconds, explanation, at_limit=True)
    explanation = "Its vector loads and stores go as fast as the core can start them."
    return Cause(CauseId.BANDWIDTH, seconds, explanation, {"level": "L1"}, at_limit=True)


def _width(bits: float) -> str:
    if bits < 96:
        return "mostly takes one number at a time"
    return f"mostly uses {2 ** round(math.log2(bits))}-bit vectors"


def _bits(model: LoopModel) -> tuple[float, float]:
    """The mean width of its arithmetic or else of its accesses, and the width that would pay."""
    trace, peaks = model.trace, model.roofs.ceilings.one_core.peak_flops["f64"]
    # A CPU may run its widest vectors in two halves, and gain nothing from them.
    offered = 64 * max(peaks.values()) / peaks["scalar"]
    offered = min((64, 128, 256, 512), key=lambda bits: abs(bits / offered - 1))
    if model.integer_bits:
        return model.integer_bits, offered
    if instructions := sum(trace.arithmetic.values()):
        kinds = ((FlopKind.from_key(key), count) for key, count in trace.arithmetic.items())
        bits = sum(count * lanes_of(kind) * int(kind.precision[-2:]) for kind, count in kinds)
        return bits / instructions, offered
    accesses = trace.loads + trace.stores
    return 8 * trace.accessed_bytes / accesses if accesses else 64, offered
