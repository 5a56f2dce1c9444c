"""The summary's `machine`."""

from flopline.profile.hardware import LEVELS
from flopline.profile.model import Profile


def summarise(profile: Profile) -> dict[str, object]:
    if not (ceilings := profile.ceilings):
        return {}
    one, team = ceilings.one_core, ceilings.all_cores
    return {
        "machine": {
            "cpu": profile.host.cpu if profile.host else None,
            "cores": team.threads,
            "noisy": ceilings.noise is not None,
            "measurements": ceilings.measurements,
            "peak_flops": {name: dict(rates) for name, rates in one.peak_flops.items()},
            "peak_flops_all_cores": {name: dict(rates) for name, rates in team.peak_flops.items()},
            "bandwidth": {level: one.bandwidth.get(level) for level in LEVELS},
            "bandwidth_all_cores": {level: team.bandwidth.get(level) for level in LEVELS},
        }
    }
