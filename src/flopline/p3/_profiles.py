"""Turns saved profiles into a table of results."""

import hashlib
import os
from collections.abc import Iterable
from typing import Any

import pandas as pd

from flopline.analysis import Analysis
from flopline.analysis.attribution import Measures
from flopline.analysis.roofs import Roofs
from flopline.analysis.speedups import timings_of
from flopline.errors import FloplineError
from flopline.profile import store
from flopline.profile.counts import Count
from flopline.profile.model import Profile
from flopline.profile.store import AnyPath

_KEYS = ("problem", "application", "platform")  # in the order of the table's columns
_NUMBERS = ("fom", "seconds", "flops_per_second", "arch eff")

Row = dict[str, Any]


def from_profiles(paths: AnyPath | Iterable[AnyPath]) -> pd.DataFrame:
    """A row for each profile of `run`, and for each statement and size of `timeit`.

    The columns are the three keys, every tag, `fom` (the seconds), `seconds`, `time_basis`,
    `flops`, `flops_per_second` and `arch eff`; and `coverage` if a profile has it.
    """
    rows = []
    for path in [paths] if isinstance(paths, str | os.PathLike) else paths:
        rows += _rows(store.load(path), os.fspath(path))
    names = dict.fromkeys([*_KEYS, *(name for row in rows for name in row), *_NUMBERS])
    types = {**dict.fromkeys(_NUMBERS, "float64"), "flops": "Int64", "size": "object"}
    return pd.DataFrame(
        {name: pd.Series([row.get(name) for row in rows], dtype=types.get(name)) for name in names}
    )


def _rows(profile: Profile, path: str) -> list[Row]:
    if profile.kind not in ("run", "timeit"):
        raise FloplineError(
            f"{path} is a profile of `flopline {profile.kind}`; give one of `run` or `timeit`"
        )
    rows = _timed(profile) if profile.kind == "timeit" else [_whole_run(profile)]
    several = len({row["application"] for row in rows}) > 1
    tags = {name: value for name, value in profile.tags.items() if name not in _NUMBERS}
    result = []
    for row in rows:
        # A tag that several rows share must not make them look like repeats of one run.
        problem = [tags.get("problem"), row.get("size")]
        application = [tags.get("application"), row["application"]]
        keys = {
            "problem": _joined(problem) or "default",
            "application": _joined(application if several else application[:1]) or application[1],
            "platform": tags.get("platform") or row["platform"] or _cpu(profile),
        }
        flops, seconds = row["flops"], row["seconds"]
        rate = flops / seconds if flops is not None and seconds else None
        result.append({**row, **tags, **keys, "flops_per_second": rate, "fom": seconds})
    return result


def _joined(parts: list[Any]) -> str:
    return "-".join(str(part) for part in parts if part is not None)


def _cpu(profile: Profile) -> str:
    return profile.host.cpu if profile.host else "unknown"


def _timed(profile: Profile) -> list[Row]:
    rows = []
    for timing, measured in zip(timings_of(profile), Analysis(profile).timing_rows, strict=True):
        efficiency = None
        device = None if timing.device == "JAX cpu" else timing.device  # which is the host
        if timing.work and not device:  # the ceilings are the CPU's
            measures = Measures()
            counts = [Count(None, None, timing.work, timing.threads or 1)]
            measures.add_counts(Profile(kind="run", counts=counts), counts)
            efficiency = _architectural(measures, measured.seconds, profile)
        rows.append(
            {
                "application": timing.name,
                "platform": device,
                **({} if timing.size is None else {"size": timing.size}),
                "seconds": measured.seconds,
                "time_basis": "native",
                "flops": measured.flops,
                "arch eff": efficiency,
            }
        )
    return rows


def _whole_run(profile: Profile) -> Row:
    row: Row = {
        "application": _program(profile.command),
        "platform": None,
        "seconds": None,
        "flops": None,
        "time_basis": profile.time_basis,
    }
    if not profile.exit_status:  # a program that failed early is not a fast one
        analysis = Analysis(profile)
        totals, seconds = analysis.totals, analysis.working_wall_seconds
        efficiency = _architectural(totals, seconds, profile)
        row |= {"seconds": seconds, "flops": totals.flops, "arch eff": efficiency}
    if profile.coverage is not None:
        row["coverage"] = store.to_json(_coverage(profile)).decode()
    return row


def _program(command: list[str]) -> str:
    """The script, the module or the executable."""
    if len(command) > 1 and os.path.basename(command[0]).startswith("python"):
        command = command[2:] if command[1] in ("-m", "-c") else command[1:]
    return os.path.basename(command[0]) if command else "unknown"


def _architectural(measures: Measures, seconds: float | None, profile: Profile) -> float | None:
    if not measures.flops or not seconds or not profile.ceilings:
        return None
    return Roofs(profile.ceilings, max(measures.threads, 1)).share_reached(measures, seconds)


def _coverage(profile: Profile) -> list[Row]:
    """A file is known by its name and its text, since its folder differs between machines."""
    return [
        {
            "file": os.path.basename(file),
            "id": hashlib.sha256(profile.sources.get(file, "").encode()).hexdigest(),
            "used_lines": lines,
            "unused_lines": [],
        }
        for file, lines in (profile.coverage or {}).items()
    ]
