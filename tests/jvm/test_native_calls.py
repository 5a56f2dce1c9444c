"""`run` counts a JVM's native libraries, and charges them to the Java lines that called them."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from support import compile_c, run_flopline

from flopline.capture.engines import choose
from flopline.capture.sampling.java import AGENT, writes_perf_maps

PROGRAMS = Path(__file__).with_name("programs")
SOURCE = PROGRAMS / "lab/Calls.java"
JAVAC = Path(shutil.which("javac") or "javac").resolve()
pytestmark = [
    pytest.mark.skipif(not AGENT.exists(), reason="the agent is not built for this architecture"),
    pytest.mark.skipif(not writes_perf_maps(JAVAC), reason="no JDK 17 or later is installed"),
]


@pytest.fixture(scope="module")
def command(tmp_path_factory):
    folder, include = tmp_path_factory.mktemp("calls"), JAVAC.parents[1] / "include"
    subprocess.run([JAVAC, "-d", folder, SOURCE], check=True)
    flags = ("-shared", "-fPIC", "-pthread", f"-I{include}", f"-I{include}/linux")
    library = compile_c(PROGRAMS / "calls.c", folder / "libcalls.so", *flags)
    return [JAVAC.with_name("java"), "-cp", folder, "lab.Calls", library]


@pytest.mark.parametrize("options", [[], ["-Xint", "-XX:+UseSerialGC"]], ids=["JIT", "interpreted"])
def test_each_line_has_its_flops_and_the_program_notices_nothing(command, options, tmp_path):
    command = [command[0], *options, *command[1:]]
    native = subprocess.run(command, capture_output=True, text=True)
    assert native.stdout.startswith("16.0\n0.5 120000\nthrown in C\ntrue 0.5\n")
    path = tmp_path / "summary.json"
    counted = run_flopline("run", "-o", path, "--", *command, cwd=PROGRAMS)
    assert (counted.returncode, counted.stdout) == (3, native.stdout)

    summary = json.loads(path.read_text())
    lines = enumerate(SOURCE.read_text().splitlines(), 1)
    notes = {number: re.search(r"; // ([\d *]+)$", text) for number, text in lines}
    expected = {number: eval(note[1]) for number, note in notes.items() if note}
    rows = [row for row in summary["lines"] if row["file"] == str(SOURCE) and row["flops"]]
    assert {row["line"]: row["flops"] for row in rows} == expected
    # The JVM does a few more before it starts the agent.
    assert 0 <= summary["totals"]["flops"] - sum(expected.values()) < 100
    (gap,) = (each for each in summary["findings"] if each["id"] == "uncounted")
    assert not summary["complete"] and "Java code was timed but not counted" in gap["message"]


def test_a_child_that_is_given_the_agent_runs_without_the_engine(command, tmp_path):
    done = subprocess.run(
        [command[0], f"-agentpath:{AGENT}={tmp_path}", *command[1:]], capture_output=True
    )
    assert (done.returncode, done.stdout[:5], list(tmp_path.iterdir())) == (3, b"16.0\n", [])


@pytest.mark.parametrize(
    ("command", "options", "cause"),
    [
        (["gradlew", "run"], {}, "not started by `java`"),
        ([str(JAVAC.with_name("java")), "-Xcheck:jni", "App"], {}, "checks JNI"),
        ([str(JAVAC.with_name("java")), "App"], {"native_time": True}, "native pass"),
    ],
)
def test_other_jvms_are_sampled_and_the_report_says_why(command, options, cause):
    engine, reason = choose("auto", command, **options)
    assert engine == "sample" and cause in reason
