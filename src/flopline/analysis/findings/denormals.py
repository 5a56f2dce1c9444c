"""A line that matters computes with denormal numbers."""

from collections import Counter

from flopline.analysis.attribution import stack_lines
from flopline.analysis.finding import Finding
from flopline.analysis.selection import whole
from flopline.profile.lines import Location
from flopline.profile.model import Profile

_LEAST_WEIGHT = 0.1
_REMEDY = (
    "Many CPUs slow down sharply on these. Scale the data, set values below finfo(dtype).tiny to "
    "zero, or flush them in hardware, as torch.set_flush_denormal(True) and -ffast-math do."
)


def find(profile: Profile) -> list[Finding]:
    line_of = stack_lines(profile)
    probes: Counter[Location] = Counter()
    hits: Counter[Location] = Counter()
    for probe in profile.denormals:
        probes[line_of[probe.stack]] += probe.probes
        hits[line_of[probe.stack]] += probe.hits
    suspects = [line for line in hits if _often(hits[line], probes[line])]
    parts = whole(profile).by_line() if suspects else {}
    return [
        Finding(
            "denormals",
            f"Arithmetic met denormal numbers in {hits[line]:,} of {probes[line]:,} probed loops.",
            _REMEDY,
            *line,
            {"probes": probes[line], "hits": hits[line]},
        )
        for line in suspects
        if line in parts and parts[line].weight >= _LEAST_WEIGHT
    ]


def _often(hits: int, probes: int) -> bool:
    """A line may run several loops of which one is affected, or one loop only once."""
    return hits > 0 and hits >= (0.2 if hits >= 5 else 0.5) * probes
