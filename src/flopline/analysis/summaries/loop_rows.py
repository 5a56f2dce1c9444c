"""The `loops` table."""

from dataclasses import asdict

from flopline.profile.model import Profile


def summarise(profile: Profile) -> dict[str, object]:
    if profile.loops is None:
        return {}
    from flopline.analysis.loops.loop_analysis import loop_rows

    return {"loops": [asdict(row) for row in loop_rows(profile)]}
