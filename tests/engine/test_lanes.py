"""Only the active lanes of masked and tile instructions count, wherever they are called from.

Where the CPU lacks an instruction, a tracer stands in for it.
"""

import json
import subprocess
import sys
from collections import Counter

import pytest
from engine_support import PROGRAMS, count_program
from support import compile_c, needs_x86
from tracer import stand_in_for_missing_instructions, trace_me

TRACED = {"preexec_fn": trace_me, "start_new_session": True}
TERMS = 30 * 4 * 8 * 16 + 20 * 16 * 3 * 5  # rounds × rows × columns × terms
EXPECTED = {
    "masks": {"f32": 50 * 10, "f64": 50 * 19, "integer_operations": 50 * 25, "bytes": 50 * 100},
    "tiles": {
        "bf16": 4 * TERMS,
        "f16": 4 * 10 * 16 * 3 * 5,
        "integer_operations": 8 * TERMS,
        "bytes": 4 * (30 * (4 * 16 + 16 * 8 + 4 * 8) + 20 * (16 * 5 + 5 * 3 + 16 * 3)),
    },
}


@pytest.fixture(params=EXPECTED)
def case(request, tmp_path):
    source = PROGRAMS / {"masks": "masked.c", "tiles": "tiles.c"}[request.param]
    library = compile_c(source, tmp_path / "lanes.so", "-shared", "-fPIC")
    command = [sys.executable, PROGRAMS / "every_caller.py", library, request.param]
    return command, EXPECTED[request.param]


@needs_x86
def test_under_the_launcher(case):
    command, expected = case
    _, profile = count_program([*command, "launched"], stand_in_for_missing_instructions, **TRACED)
    by_caller = {}
    for count in profile.counts:
        if profile.functions[count.function].name.startswith("use_"):
            sums = by_caller.setdefault(functions_on(profile, count.stack), Counter())
            for kind, flops in count.work.flops.items():
                sums[kind.partition("/")[0]] += flops
            sums.update(bytes=count.work.bytes, integer_operations=count.work.integer_operations)
    assert (list(by_caller.values()), profile.gaps) == (5 * [expected], [])


def functions_on(profile, stack):
    names = []
    while stack is not None:
        frame = profile.frames[profile.stacks[stack].frame]
        names += [frame.function] * frame.user
        stack = profile.stacks[stack].parent
    return tuple(names)


@needs_x86
def test_in_a_block(case):
    command, expected = case
    with subprocess.Popen([*command, "counted"], stdout=subprocess.PIPE, **TRACED) as process:
        stand_in_for_missing_instructions(process.pid)
        blocks = [json.loads(line) for line in process.stdout]
    assert (process.returncode, len(blocks)) == (0, 4)
    for rows in blocks:
        sums = Counter()
        for row in rows:
            sums.update(row["by_precision"])
            sums.update(bytes=row["bytes"], integer_operations=row["integer_operations"])
        assert sums == expected


def test_a_negative_sum_is_reported(tmp_path):
    """A record is damaged on purpose, since the engine makes no such sum."""
    from flopline.capture.exact.records import Record, Stream, file_reader
    from flopline.capture.exact.session import Session
    from flopline.capture.user_code import UserCode
    from flopline.profile.builder import Builder
    from flopline.profile.model import Profile

    program = compile_c(PROGRAMS / "cancelled_thread.c", tmp_path / "program", "-pthread")
    session = Session(UserCode(), tmp_path)
    with subprocess.Popen([program], env=session.prepare(), stdout=subprocess.DEVNULL) as process:
        pass
    path = tmp_path / f"{process.pid}-1"
    record = Record(file_reader(path))
    totals = list(record.own_entries(Stream.TOTALS))
    with open(path, "r+b") as file:
        file.seek(record._extent(Stream.TOTALS)[0])
        file.writelines(Stream.TOTALS.entry.pack(key, -(10**9), 1) for key, _, _ in totals)
    profile = Profile(kind="run", command=[str(program)])
    session.collect(Builder(profile), process.pid)
    assert "add up to -" in profile.gaps[0].message
