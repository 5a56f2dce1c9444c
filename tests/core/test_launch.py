import fcntl
import json
import os
import pty
import signal
import subprocess
import sys
import termios
import time
from pathlib import Path

import pytest
from support import FLOPLINE, run_flopline

from flopline.capture.mpi import rank_in

PROGRAMS = Path(__file__).with_name("programs")
RUN = [*FLOPLINE, "run", "--engine", "sample"]


def default_signals():
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_DFL)


def start(*target, stdin=subprocess.PIPE, prepare=default_signals):
    return subprocess.Popen(
        [*RUN, *map(str, target)],
        stdin=stdin,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=prepare,
    )


def test_the_target_sees_what_it_would_without_flopline():
    reader, writer = os.pipe()
    # With no locale, Python adds LC_CTYPE to its own environment.
    environment = {key: os.environ[key] for key in ("PATH", "XDG_CACHE_HOME", "FLOPLINE_CEILINGS")}
    target = [PROGRAMS / "surroundings.py", "-o", "x", "--", "--al", "-m", "", "-h"]

    def seen(command):
        done = subprocess.run(
            [*command, *target],
            input="typed",
            env=environment,
            pass_fds=[writer],
            preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN),
            capture_output=True,
            text=True,
        )
        return json.loads(done.stdout)

    native = seen([sys.executable])
    assert seen(RUN) == native
    assert str(writer) in native["descriptors"] and signal.SIGHUP in native["ignored"]
    os.close(reader)
    os.close(writer)


@pytest.mark.parametrize("send", [os.kill, os.killpg])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGXCPU, signal.SIGRTMAX])
def test_a_signal_reaches_the_target_once(send, number):
    with start(PROGRAMS / "count_signals.py", int(number)) as launcher:
        launcher.stdout.readline()
        send(launcher.pid, number)
        assert launcher.stdout.readline() == "caught\n"
        time.sleep(0.5)  # room for a second copy to arrive
        output, report = launcher.communicate("\n")
    assert (output, launcher.returncode) == ("1\n", 0)
    assert "flopline run" in report


def test_ctrl_c_on_a_terminal_ends_the_target_and_leaves_a_report():
    keyboard, terminal = pty.openpty()

    def take_terminal():
        default_signals()
        fcntl.ioctl(0, termios.TIOCSCTTY, 0)

    code = "import time; print(flush=True)\nwhile True: time.sleep(0.01)"
    with start("-c", code, stdin=terminal, prepare=take_terminal) as launcher:
        launcher.stdout.readline()
        os.write(keyboard, b"\x03")
        _, report = launcher.communicate()
    os.close(keyboard)
    os.close(terminal)
    assert launcher.returncode == -signal.SIGINT
    assert report.count("KeyboardInterrupt") == 1
    assert "[uncounted]" in report and "SIGINT" in report


def test_killing_the_launcher_ends_the_target():
    with start("-c", "import time; print(flush=True); time.sleep(600)") as launcher:
        launcher.stdout.readline()
        launcher.kill()
        assert launcher.stdout.read() == ""  # it ends only once the target has let go of it


@pytest.mark.parametrize(
    ("script", "status"), [("exit 7", 7), ("kill -KILL $$", -9), ("kill -PIPE $$", -13)]
)
def test_the_targets_end_is_passed_on(script, status, tmp_path):
    path = tmp_path / "end.json"
    done = run_flopline("run", "--engine", "sample", "-o", path, "--", "sh", "-c", script)
    summary = json.loads(path.read_text())
    assert done.returncode == summary["exit_status"] == status
    assert summary["complete"] == (status > 0)


def test_the_status_survives_an_ignored_sigchld_which_the_target_inherits():
    code = "import signal, sys; sys.exit(3 + (signal.getsignal(signal.SIGCHLD) == signal.SIG_IGN))"
    with start("-c", code, prepare=lambda: signal.signal(signal.SIGCHLD, signal.SIG_IGN)) as run:
        run.communicate()
    assert run.returncode == 4


def test_a_launchers_rank_goes_before_slurms():
    assert rank_in({"SLURM_PROCID": "0", "PMI_RANK": "3"}) == 3
    assert rank_in({"OMPI_COMM_WORLD_RANK": "0"}) == 0
    assert rank_in({"PMI_RANK": "../x"}) is None
