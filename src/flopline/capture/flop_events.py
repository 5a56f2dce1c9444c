"""Which hardware events count FLOPs, on each CPU.

Codes and models are those of Linux: tools/perf/pmu-events, arch/x86/kernel/cpu/amd.c and
arch/arm64/include/asm/cputype.h.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from flopline.profile.counts import FlopKind


class Event(NamedTuple):
    config: int
    kind: FlopKind
    weight: int = 1  # FLOPs for each count
    needs: str = ""  # a flag in /proc/cpuinfo, without which it would only take up a counter


@dataclass(frozen=True)
class Cpu:
    """`events` is by kind of core, as Linux names it; the only kind of a plain CPU is ""."""

    name: str
    events: Mapping[str, tuple[Event, ...]] = field(default_factory=dict)
    caveat: str | None = None


def _x86(number: int, umask: int, kind: FlopKind, weight: int = 1, needs: str = "") -> Event:
    return Event(umask << 8 | number, kind, weight, needs)


# FP_ARITH_INST_RETIRED and FP_ARITH_INST_RETIRED2. A fused multiply-add already counts twice.
_INTEL = (
    _x86(0xC7, 0x01, FlopKind("f64", "scalar")),
    _x86(0xC7, 0x04, FlopKind("f64", "128"), 2),
    _x86(0xC7, 0x10, FlopKind("f64", "256"), 4),
    _x86(0xC7, 0x40, FlopKind("f64", "512"), 8, "avx512f"),
    _x86(0xC7, 0x02, FlopKind("f32", "scalar")),
    _x86(0xC7, 0x08, FlopKind("f32", "128"), 4),
    _x86(0xC7, 0x20, FlopKind("f32", "256"), 8),
    _x86(0xC7, 0x80, FlopKind("f32", "512"), 16, "avx512f"),
    _x86(0xCF, 0x01, FlopKind("f16", "scalar"), 1, "avx512_fp16"),
    _x86(0xCF, 0x04, FlopKind("f16", "128"), 8, "avx512_fp16"),
    _x86(0xCF, 0x08, FlopKind("f16", "256"), 16, "avx512_fp16"),
    _x86(0xCF, 0x10, FlopKind("f16", "512"), 32, "avx512_fp16"),
)
_INTEL_CAVEAT = "Intel's events leave out x87 and AMX, and include lanes that a mask turns off."
# FP_FLOPS_RETIRED, on small cores from Crestmont on.
_CRESTMONT = (
    _x86(0xC8, 0x01, FlopKind("f64", "unknown")),
    _x86(0xC8, 0x02, FlopKind("f32", "unknown")),
)
_SANDY_BRIDGE = (
    _x86(0x10, 0x80, FlopKind("f64", "scalar")),
    _x86(0x10, 0x10, FlopKind("f64", "128"), 2),
    _x86(0x11, 0x02, FlopKind("f64", "256"), 4),
    _x86(0x10, 0x20, FlopKind("f32", "scalar")),
    _x86(0x10, 0x40, FlopKind("f32", "128"), 4),
    _x86(0x11, 0x01, FlopKind("f32", "256"), 8),
)
# AMD's event gives FLOPs directly.
_ZEN_1 = (
    _x86(0x03, 0x0F, FlopKind("f32", "unknown")),
    _x86(0x03, 0xF0, FlopKind("f64", "unknown")),
)
_ZEN_2 = (_x86(0x03, 0x0F, FlopKind("unknown", "unknown")),)
_ZEN_4 = (*_ZEN_2, _x86(0x03, 0x10, FlopKind("bf16", "unknown")))
# The high bits choose a type, and the low four the operations, as before.
_ZEN_5 = (
    _x86(0x03, 0x2F, FlopKind("bf16", "unknown")),
    _x86(0x03, 0x4F, FlopKind("f32", "scalar")),
    _x86(0x03, 0x6F, FlopKind("f32", "unknown")),
    _x86(0x03, 0x8F, FlopKind("f64", "scalar")),
    _x86(0x03, 0xAF, FlopKind("f64", "unknown")),
)

# By model number in family 6.
_INTEL_MODELS = [
    (
        {0x2A, 0x2D, 0x3A, 0x3E},
        Cpu(
            "Sandy or Ivy Bridge",
            {"": _SANDY_BRIDGE},
            "This CPU counts operations issued, not retired, so its counts run high.",
        ),
    ),
    ({0x3C, 0x3F, 0x45, 0x46}, Cpu("Haswell")),
    (
        {0x3D, 0x47, 0x4F, 0x56}  # Broadwell
        | {0x4E, 0x55, 0x5E, 0x8E, 0x9E, 0xA5, 0xA6}  # Skylake to Comet Lake
        | {0x6A, 0x6C, 0x7D, 0x7E, 0x8C, 0x8D, 0xA7}  # Ice, Tiger and Rocket Lake
        | {0x8F, 0xAD, 0xAE, 0xCF},  # Sapphire, Granite and Emerald Rapids
        Cpu("Broadwell or later", {"": _INTEL}, _INTEL_CAVEAT),
    ),
    (
        {0x97, 0x9A, 0xB7, 0xBA, 0xBF},
        Cpu("Alder or Raptor Lake", {"cpu_core": _INTEL, "cpu_atom": ()}, _INTEL_CAVEAT),
    ),
    (
        {0xAA, 0xAC, 0xB5, 0xBD, 0xC5, 0xC6, 0xCC, 0xD5, 0xE5},
        Cpu(
            "Meteor Lake or later",
            {"cpu_core": _INTEL, "cpu_atom": _CRESTMONT, "cpu_lowpower": _CRESTMONT},
            _INTEL_CAVEAT,
        ),
    ),
    ({0xAF, 0xB6, 0xDD}, Cpu("Sierra or Clearwater Forest, or Grand Ridge", {"": _CRESTMONT})),
]
# Family 18. Linux lists no FLOP event for its small cores, and none for FP16.
_NOVA_LAKE_MODELS = {0x01, 0x03}
_NOVA_LAKE = Cpu(
    "Nova Lake",
    {"cpu_core": tuple(event for event in _INTEL if event.needs != "avx512_fp16"), "cpu_atom": ()},
    "This CPU's events leave out x87 and FP16, and include lanes that a mask turns off.",
)
# By family, and ranges of model numbers.
_AMD_MODELS = [
    (0x17, [(0x00, 0x2F), (0x50, 0x5F)], Cpu("Zen 1", {"": _ZEN_1})),
    (0x17, [(0x30, 0x4F), (0x60, 0xAF)], Cpu("Zen 2", {"": _ZEN_2})),
    (0x19, [(0x00, 0x0F), (0x20, 0x5F)], Cpu("Zen 3", {"": _ZEN_2})),
    (0x19, [(0x10, 0x1F), (0x60, 0xAF)], Cpu("Zen 4", {"": _ZEN_4})),
    (0x1A, [(0x00, 0x2F), (0x40, 0x4F), (0x60, 0x7F), (0xD0, 0xD7)], Cpu("Zen 5", {"": _ZEN_5})),
    (
        0x1A,
        [(0x50, 0x5F), (0x80, 0xAF), (0xC0, 0xCF), (0xD8, 0xEF)],
        # Linux gives FP16 the mask of packed f64, so it cannot be asked for.
        Cpu("Zen 6", {"": _ZEN_5}, "This CPU's FP16 operations are left out, or counted as f64."),
    ),
]
_NEOVERSE_PARTS = {0xD40: "V1", 0xD4F: "V2", 0xD84: "V3", 0xD49: "N2", 0xD8E: "N3"}
_FP_SCALE_OPS_SPEC, _FP_FIXED_OPS_SPEC = 0x80C0, 0x80C1


def cpu_of(fields: Mapping[str, str], sve_bytes: int = 16) -> Cpu | None:
    """From a processor's entry in /proc/cpuinfo. None for a CPU that is not in the table."""
    if fields.get("CPU implementer") == "0x41":
        return _arm(int(fields["CPU part"], 16), sve_bytes)
    family, model = int(fields.get("cpu family", 0)), int(fields.get("model", 0))
    if fields.get("vendor_id") == "GenuineIntel" and family == 6:
        return next((cpu for models, cpu in _INTEL_MODELS if model in models), None)
    if fields.get("vendor_id") == "GenuineIntel" and family == 18 and model in _NOVA_LAKE_MODELS:
        return _NOVA_LAKE
    if fields.get("vendor_id") == "AuthenticAMD":
        for its_family, ranges, cpu in _AMD_MODELS:
            if its_family == family and any(first <= model <= last for first, last in ranges):
                return cpu
    return None


def _arm(part: int, sve_bytes: int) -> Cpu | None:
    if part == 0xD0C:
        return Cpu("Neoverse N1")
    if part not in _NEOVERSE_PARTS:
        return None
    events = (
        Event(_FP_SCALE_OPS_SPEC, FlopKind("unknown", "unknown"), sve_bytes // 16, "sve"),
        Event(_FP_FIXED_OPS_SPEC, FlopKind("unknown", "unknown")),
    )
    caveat = "Arm's events include speculation, and lanes that a predicate turns off."
    return Cpu(f"Neoverse {_NEOVERSE_PARTS[part]}", {"": events}, caveat)
