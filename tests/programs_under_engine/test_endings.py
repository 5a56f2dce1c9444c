"""However a program ends, it looks as it does under `python`, and its counts survive."""

import json
import os
import signal
import subprocess

import pytest
from programs_under_engine.harness import PROGRAMS, Counted, counted, succeeds_unchanged, unchanged
from support import FLOPLINE, needs_exact_engine

pytestmark = needs_exact_engine
ENDINGS = PROGRAMS / "endings.py"


@pytest.mark.parametrize(
    ("ending", "status"),
    [
        ("_exit", 7),
        ("exit", 3),
        ("exception", 1),
        ("segfault", -signal.SIGSEGV),
        ("faulthandler", -signal.SIGSEGV),
        ("abort", -signal.SIGABRT),
        ("SIGTERM", -signal.SIGTERM),
        ("SIGKILL", -signal.SIGKILL),
    ],
)
def test_counts_and_status_survive(ending, status):
    result, expected = unchanged(ENDINGS, ending)
    assert result.done.returncode == result.summary["exit_status"] == status
    assert result.spun == 200_000
    assert result.summary["complete"] == (status > 0)
    # From Python 3.14 faulthandler adds a C stack, whose addresses change from run to run.
    assert result.done.stderr.startswith(expected.stderr.partition("Current thread's C stack")[0])


@pytest.mark.parametrize(
    ("send", "number"),
    [(os.killpg, signal.SIGINT), (os.kill, signal.SIGTERM)],
    ids=["ctrl-c", "kill"],
)
def test_a_signal_from_outside_reaches_the_program_once(tmp_path, send, number):
    command = [*FLOPLINE, "run", "-o", tmp_path / "summary.json", ENDINGS, "wait"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, start_new_session=True, **pipes) as process:
        assert process.stdout.readline() == "ready\n"
        send(process.pid, number)
        errors = process.communicate(timeout=240)[1]
    result = Counted(process, json.loads((tmp_path / "summary.json").read_text()))
    assert process.returncode == -number
    assert result.spun == 200_000
    assert errors.count("\nKeyboardInterrupt") == (number == signal.SIGINT)


@pytest.mark.parametrize("source", [None, "x = (\n"], ids=["missing script", "syntax error"])
def test_a_script_that_cannot_start(tmp_path, source):
    script = tmp_path / "script.py"
    if source:
        script.write_text(source)
    result, expected = unchanged(script)
    assert expected.returncode == (1 if source else 2)
    assert result.done.stderr.startswith(expected.stderr)
    assert "Traceback" not in result.done.stderr


def test_handlers_timers_restarts_and_masks():
    result = succeeds_unchanged(PROGRAMS / "signals.py")
    assert "EINTR 1\ninterrupted\n" in result.done.stdout
    assert result.spun == 101 * 20_000


@pytest.mark.parametrize("faults", ["faulthandler", "blocked", "ignored"])
def test_signals_that_land_on_half_built_frames(faults):
    result = succeeds_unchanged(PROGRAMS / "signal_storm.py", faults)
    assert result.flops_at("signal_storm.py", "scale") == 300_000


@pytest.mark.parametrize("pages", [3, 4, 5, 8, 16, 32])
def test_a_full_tmpfs_costs_only_the_counts(tmp_path, pages):
    mount = f'mount -t tmpfs -o size={4 * pages}k none "$TMPDIR" && exec "$@"'
    inside = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, "sh"]
    (small := tmp_path / "small").mkdir()
    options = {"env": {**os.environ, "TMPDIR": str(small)}, "capture_output": True, "text": True}
    if subprocess.run([*inside, "true"], **options).returncode:
        pytest.skip("this system has no user namespaces, in which to mount a tmpfs")
    run = [*FLOPLINE, "run", "-o", tmp_path / "summary.json", ENDINGS, "exit"]
    done = subprocess.run([*inside, *run], **options)
    assert done.returncode == 3, done.stderr
    assert not json.loads((tmp_path / "summary.json").read_text())["complete"]


def test_a_program_that_empties_tmpdir_is_told_so(tmp_path):
    result = counted("--", "sh", "-c", 'rm -r "$TMPDIR"/*', env={"TMPDIR": str(tmp_path)})
    assert any("was deleted" in finding["message"] for finding in result.summary["findings"])


def test_the_program_sees_the_same_surroundings():
    succeeds_unchanged(PROGRAMS / "surroundings.py", "-o", "--all", "a b")
