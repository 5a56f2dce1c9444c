"""Once the target has run, no signal loses its measurements, and `report` tells the truth."""

import json
import os
import pty
import resource
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
from support import FLOPLINE, needs_exact_engine, run_flopline, summary_from

from flopline.capture import stages
from flopline.errors import FloplineError
from flopline.profile import cache, store
from flopline.profile.model import Profile

PYTHON = os.path.basename(sys.executable)
ADDS = "x = 0.0\nfor _ in range(5000):\n    x += 1.5\n"


@pytest.fixture
def folders(tmp_path, empty_cache, monkeypatch):
    (temporary := tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(temporary))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "adds.py").write_text(ADDS)
    return temporary, empty_cache / "captures"


def stop_while_reporting(number, temporary, *options):
    """The first output is a pipe with no reader, so the report cannot end before the signal."""
    os.mkfifo("stuck.txt")
    command = [*FLOPLINE, *options, "-o", "stuck.txt", "-o", "summary.json", "adds.py"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        while not list(temporary.glob("*/saved.flopline")):
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.005)
        process.send_signal(number)
        errors = process.communicate()[1]
    os.unlink("stuck.txt")
    assert process.returncode == -number
    assert not os.path.exists("summary.json")
    return errors


@needs_exact_engine
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_report_finishes_a_run_that_a_signal_stopped(folders, number):
    temporary, captures = folders
    errors = stop_while_reporting(number, temporary, "run", "--tag", "size=small")
    if number != signal.SIGKILL:
        assert f"stopped by {number.name}" in errors and "`flopline report`" in errors
        assert not list(temporary.iterdir())
        used = sum(path.lstat().st_blocks * 512 for path in captures.rglob("*"))
        assert used < 50e6  # the records stay sparse
    done = run_flopline("report", check=True)
    assert f"finishing the latest capture: `{PYTHON} adds.py` at 20" in done.stderr
    with open("summary.json") as file:
        summary = json.load(file)
    assert (summary["lines"][0]["line"], summary["lines"][0]["flops"]) == (3, 5000)
    assert (summary["complete"], summary["exit_status"]) == (True, 0)
    assert summary["tags"] == {"size": "small"} and summary["totals"]["seconds"] > 0
    assert not list(temporary.iterdir())
    assert [path.suffix for path in captures.iterdir()] == [".flopline"]


@pytest.mark.parametrize("options", [["run", "--engine", "sample"], ["ops"], ["watch"], ["isa"]])
def test_other_commands_keep_their_measurements_too(folders, options):
    stop_while_reporting(signal.SIGTERM, folders[0], *options)
    run_flopline("report", check=True)
    with open("summary.json") as file:
        assert json.load(file)["exit_status"] == 0


@needs_exact_engine
def test_a_draft_that_the_cache_cannot_name_is_named_in_the_message(folders, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", os.devnull)
    errors = stop_while_reporting(signal.SIGTERM, folders[0], "run")
    (draft,) = folders[0].iterdir()
    assert f"`flopline report {draft}`" in errors
    assert summary_from("report", draft)["lines"][0]["flops"] == 5000
    assert not draft.exists()


@needs_exact_engine
def test_a_draft_that_is_never_claimed_is_deleted(folders):
    temporary, captures = folders
    stop_while_reporting(signal.SIGKILL, temporary, "run")
    run_flopline("run", "-c", "pass", check=True)
    (draft,) = temporary.iterdir()
    os.utime(draft, (0, time.time() - 8 * 24 * 3600))
    run_flopline("run", "-c", "pass", check=True)
    assert not list(temporary.iterdir())
    run_flopline("run", "-c", "pass", check=True)
    assert {path.suffix for path in captures.iterdir()} == {".flopline"}


def test_report_says_that_the_latest_is_still_running(folders):
    run_flopline("run", "adds.py", check=True)
    waits = [*FLOPLINE, "run", "-c", "print(flush=True); input()"]
    with subprocess.Popen(waits, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        latest, shown = run_flopline("report", check=True).stderr.splitlines()
        process.communicate(b"\n")
    assert "input()" in latest and latest.endswith("is still running")
    assert f"showing an earlier capture: `{PYTHON} adds.py` at 20" in shown
    assert process.returncode == 0


def test_report_says_why_the_latest_could_not_be_kept(folders, monkeypatch):
    cache.keep(Profile(kind="run", command=["first"]))
    with monkeypatch.context() as patch:
        patch.setattr(store, "save", lambda profile, path: store.write_whole(path / "x", b""))
        assert cache.keep(Profile(kind="run", command=["second"])) is None
    latest, shown = run_flopline("report", check=True).stderr.splitlines()
    assert "the latest capture, `second` at 20" in latest and "could not be kept" in latest
    assert "showing an earlier capture: `first` at 20" in shown


def test_a_signal_waits_for_a_stage():
    steps = []
    with pytest.raises(stages.Stopped), stages.deferring_signals():
        signal.raise_signal(signal.SIGTERM)
        steps.append("saved")
        with stages.stage("working"):
            raise FloplineError("the stage began")
    assert steps == ["saved"]


def test_only_the_main_thread_takes_signals_during_a_stage():
    others = set(threading.enumerate())
    with stages.deferring_signals(), stages.stage("working"):
        (thread,) = set(threading.enumerate()) - others
        status = Path(f"/proc/self/task/{thread.native_id}/status").read_text()
        assert signal.SIGTERM not in signal.pthread_sigmask(signal.SIG_BLOCK, ())
    assert int(status.split("SigBlk:")[1].split()[0], 16) >> (signal.SIGTERM - 1) & 1


def test_a_long_stage_shows_its_progress_on_a_terminal():
    code = """if True:
        from flopline.capture.stages import deferring_signals, stage
        with deferring_signals(), stage("reading", 4) as advance:
            advance(1)
            input()"""
    ours, theirs = pty.openpty()
    options = {"stdin": subprocess.PIPE, "stderr": theirs, "env": {**os.environ, "TERM": "xterm"}}
    with subprocess.Popen([sys.executable, "-c", code], **options) as process:
        os.close(theirs)
        shown = b""
        while b"25%" not in shown:
            shown += os.read(ours, 4096)
        process.communicate(b"\n")
    os.close(ours)
    assert b"flopline: reading" in shown and process.returncode == 0


@needs_exact_engine
def test_every_child_is_counted_under_a_limit_on_address_space(folders):
    code = f"import os\nfor _ in range(60):\n    if os.fork(): os.wait()\n    else: exec({ADDS!r}); os._exit(0)"  # noqa: E501
    limit = 2 << 30
    summary = summary_from(
        "run", "-c", code, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
    )
    assert summary["complete"]
    assert [process["flops"] // 1000 for process in summary["processes"]] == [5] * 60 + [0]


@needs_exact_engine
def test_a_record_that_cannot_be_read_is_not_taken_for_a_failure_to_start(folders):
    spoil = 'true & wait; rm "$TMPDIR"/*/$!-1; mkdir "$(echo "$TMPDIR"/*)/$!-1"'
    (finding,) = summary_from("run", "--", "sh", "-c", spoil)["findings"]
    assert "could not read its record (Is a directory)" in finding["message"]
