"""Counts the FLOPs of operations on the CPU, in a second run of the target under the exact engine.

Before each call, the tracer gives the engine a label: a row of the ledger, plus one. Some of what
tells operations apart is known only afterwards, so that row then points to the call's true one.
"""

import sys
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

from flopline.capture.exact.session import Session
from flopline.capture.operations.ledger import MANY_ROWS, Row, RowKey, WrittenLedger
from flopline.capture.passes import sample_run
from flopline.capture.startup_hook import StartupHook
from flopline.capture.user_code import UserCode
from flopline.profile.builder import Builder
from flopline.profile.code import Frame
from flopline.profile.model import Profile
from flopline.profile.operations import HOST

_Key = tuple[str, str, str, Frame | None, tuple[str, ...]]  # name, library, device, line, shapes


class _Counts:
    def __init__(self, user_code: UserCode) -> None:
        self._user_code = user_code
        self.calls: Counter[_Key] = Counter()
        self.flops: Counter[_Key] = Counter()
        self.doubtful: set[_Key] = set()

    def add(self, ledger: WrittenLedger, by_label: dict[int, int]) -> None:
        process, *entries = ledger.entries
        rows = {each.number: each.key for each in entries if isinstance(each, Row)}
        keys = {number: self._key(key, process.folder) for number, key in rows.items()}
        for number, key in rows.items():
            counters, flops = ledger.counters(number), by_label.get(number + 1, 0)
            if key.counted and not key.is_compilation:
                self.calls[keys[number]] += counters.calls
            if counters.stands_for == MANY_ROWS and flops:
                self.doubtful |= {keys[each] for each in rows if rows[each].site == key.site}
            elif counters.stands_for > 0:
                self.flops[keys[counters.stands_for - 1]] += flops

    def _key(self, key: RowKey, folder: str) -> _Key:
        frame = self._user_code.frame(*key.site, folder) if key.site else None
        return key.name, key.library, key.device, frame, key.shapes


def count_flops(profile: Profile, include: list[str]) -> None:
    """Gives `flops` to each operation that was called as often in both runs."""
    assert profile.operations is not None
    with suppress(OSError):
        print("flopline: running the target again, to count its FLOPs", file=sys.stderr)
    counts = _count(profile, include)
    rows = [row for row in profile.operations.rows if row.device.partition(":")[0] == HOST]
    for row in rows if counts else ():
        frame = None if row.stack is None else profile.frames[profile.stacks[row.stack].frame]
        key = row.name, row.library, row.device, frame, tuple(row.shapes)
        if counts and counts.calls[key] == row.calls and key not in counts.doubtful:
            row.flops = counts.flops[key]
    unknown = [row for row in rows if row.flops is None and row.library != "onnxruntime"]
    if counts and unknown:
        names = ", ".join(sorted({row.name for row in unknown})[:5])
        profile.notes.append(
            f"Some calls of {names} have no count of FLOPs: they differed between the two runs, or "
            "only their results tell them apart."
        )


def _count(profile: Profile, include: list[str]) -> _Counts | None:
    user_code, counted = UserCode(include), Profile(kind="ops", command=profile.command)
    settings: dict[str, Any] = {"include": include, "replay_bytes": None, "labelled": True}
    with StartupHook("flopline.capture.operations.tracer:start", settings, children=True) as hook:
        (records := hook.folder / "engine").mkdir()
        session, builder = Session(user_code, records), Builder(counted)
        environment = hook.environment(session.prepare(hooks=False))
        listeners = [lambda _: session.serve(())]
        pid = sample_run(
            builder, user_code, counted.command, environment, session=session, listeners=listeners
        )
        if counted.exit_status != profile.exit_status:
            profile.notes.append(
                f"No FLOPs are given: the run that counts them ended with {counted.exit_status}."
            )
            return None
        session.wait_for_stragglers()
        counts = _Counts(user_code)
        for process, ledger in _last_ledgers(hook.folder).items():
            by_label, gaps = session.flops_by_label(process, pid)
            profile.gaps += gaps
            if by_label is not None:
                counts.add(ledger, by_label)
    return counts


def _last_ledgers(folder: Path) -> dict[int, WrittenLedger]:
    """By process. One that replaces its program starts another."""
    logs = sorted(folder.glob("*.log"), key=lambda log: log.stat().st_mtime_ns)
    return {each.entries[0].pid: each for each in map(WrittenLedger, logs) if each.entries}
