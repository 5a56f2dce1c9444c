"""Programs with very many call paths are counted to their end, and a real limit is named."""

import json
import re
import sys
from collections import Counter

import pytest
from engine_support import PROGRAMS, count_program
from support import summary_from

from flopline.profile.code import FOLDED
from flopline.profile.lines import user_lines

MANY_PATHS = PROGRAMS / "many_paths.py"


def flops_by_line(profile):
    line_of, flops = user_lines(profile), Counter()
    for count in profile.counts:
        flops["{}:{}".format(*line_of[count.stack])] += sum(count.work.flops.values())
    return +flops


def calls_of(profile, function):
    """The names in each stack that has the function on top, outermost first."""
    names = {None: ()}
    for index, stack in enumerate(profile.stacks):
        names[index] = (*names[stack.parent], profile.frames[stack.frame].function)
    return {each for each in names.values() if each[-1:] == (function,)}


@pytest.mark.parametrize("own_functions", [1, 6, 11])
def test_many_call_paths_leave_each_line_exact(own_functions):
    output, profile = count_program([sys.executable, MANY_PATHS, own_functions])
    own = {line: flops for line, flops in flops_by_line(profile).items() if line.startswith("/own")}
    assert (own, profile.gaps) == (json.loads(output), [])
    assert FOLDED in profile.frames
    assert calls_of(profile, "helper") == {("<module>", "late", "helper")}


CROWDING = """
def library(source):
    exec(compile(source, "/site-packages/library.py", "exec"), globals())
library("def work(x):\\n" + "    x = x * 0.5 + 1.0\\n" * {length} + "    return x")
library("".join(f"def call_{{n}}(x): return work(x)\\n" for n in range({callers})))
exec(compile("def use():\\n" + "".join(
    f"    for n in range({callers}): globals()[f'call_{{{{n}}}}'](1.0)\\n" for _ in range({lines})
), "/own/use.py", "exec"))
use()
"""


@pytest.mark.parametrize(
    ("length", "callers", "lines"),
    [pytest.param(1, 300, 250, id="calls"), pytest.param(1000, 100, 2, id="counts")],
)
def test_crowded_tables_give_up_library_frames(length, callers, lines, monkeypatch):
    """Whole stacks would overflow the table, which has 49,152 calls or 196,608 counts."""
    monkeypatch.setenv("FLOPLINE_SHRINK", "5")
    code = CROWDING.format(length=length, callers=callers, lines=lines)
    _, profile = count_program([sys.executable, "-c", code])
    flops = flops_by_line(profile)
    assert not profile.gaps and FOLDED in profile.frames
    assert {flops[f"/own/use.py:{2 + line}"] for line in range(lines)} == {2 * length * callers}


STARTS_THREADS = """import os, resource, sys, threading
x = 1.5 * float(len(sys.argv))
{}
for _ in range(50): threading.Thread(target=threading.Event().wait, daemon=True).start()
print("ran")
"""


@pytest.mark.parametrize(
    ("limit", "words", "remedy"),
    [
        ("resource.setrlimit(resource.RLIMIT_NOFILE, (3, 3))", "No file descriptor", "ulimit -n"),
        ("resource.setrlimit(resource.RLIMIT_FSIZE, (9, 9))", "limit on file size", "ulimit -f"),
        (
            "threading.stack_size(2**16); size = int(open('/proc/self/statm').read().split()[0]); "
            "resource.setrlimit(resource.RLIMIT_AS, (size * 4096 + 2**24,) * 2)",
            "more memory",
            "ulimit -v",
        ),
    ],
)
def test_a_limit_is_named_with_its_time_and_line(limit, words, remedy, tmp_path):
    (script := tmp_path / "limited.py").write_text(STARTS_THREADS.format(limit))
    output, profile = count_program([sys.executable, script])
    (gap,) = profile.gaps
    assert output == "ran\n" and flops_by_line(profile)[f"{script}:2"] == 1
    assert re.search(rf"{words}.* after [\d.]+ m?s, in limited.py:4, so the rest", gap.message)
    assert remedy in gap.remedy


def test_a_full_table_is_named_and_what_was_counted_is_kept(tmp_path, monkeypatch):
    monkeypatch.setenv("FLOPLINE_SHRINK", "5")
    (script := tmp_path / "functions.py").write_text(
        "x, code = 1.5, compile('x = x * 0.999', '', 'exec')\n"
        "for n in range(20_000): exec(code.replace(co_filename=f'/site-packages/{n}.py'))\n"
    )
    _, profile = count_program([sys.executable, script])
    (gap,) = profile.gaps
    assert re.search(r"table of Python functions filled up after .*functions.py:2,", gap.message)
    assert "FLOPLINE_SHRINK" in gap.remedy and "TMPDIR" not in gap.remedy
    room = (8 << 20 >> 5) // 32
    assert room - 1500 < flops_by_line(profile)[f"{script}:2"] < room  # start-up has functions too


def test_a_child_that_starts_under_a_tight_limit_is_told_which():
    output, profile = count_program(["sh", "-c", "ulimit -f 8; exec /bin/echo ran"])
    (gap,) = profile.gaps
    assert output == "ran\n"
    assert "/bin/echo under a limit on file size of" in gap.message and "ulimit -f" in gap.remedy


def test_programs_are_counted_after_their_shell_lowered_the_limit_on_file_size():
    program = f"{sys.executable} -Sc 'import sys; print(1.5 * float(len(sys.argv)) > 1.0)'"
    output, profile = count_program(["sh", "-c", f"ulimit -f 200000; {program}; ({program}; true)"])
    assert output == "True\nTrue\n" and flops_by_line(profile)["<string>:1"] == 2
    assert all("a child that the program forked" in gap.message for gap in profile.gaps)


def test_a_line_that_ran_after_the_engine_stopped_has_no_count(tmp_path):
    (script := tmp_path / "late.py").write_text("import numpy\nsum(n * 0.5 for n in range(10**7))")
    summary = summary_from("run", script, env={"FLOPLINE_SHRINK": "7"})
    assert not summary["complete"]
    assert [row["flops"] for row in summary["lines"] if row["line"] == 2] == [None]
