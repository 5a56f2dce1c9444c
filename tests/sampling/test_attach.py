import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
from support import FLOPLINE, run_flopline, summary_from

needs_java = pytest.mark.skipif(not shutil.which("javac"), reason="a JDK is not installed")


@contextmanager
def running(*command):
    """A process that must, at the end, still be well enough to finish by itself."""
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, text=True) as process:
        try:
            assert process.stdout.readline() == "ready\n"
            yield process
            assert process.communicate("\n", timeout=120) == ("done\n", "")
            assert process.returncode == 0
        finally:
            process.kill()


@pytest.fixture(scope="module")
def spin(tmp_path_factory, programs):
    folder = tmp_path_factory.mktemp("java")
    subprocess.run(["javac", "-d", folder, programs["Spin.java"]], check=True)
    return ["java", "-cp", str(folder), "Spin"]


def test_a_python_process_shows_its_lines(flopline_without, forbidden, programs):
    with running(sys.executable, programs["serve.py"]) as process:
        _, summary, _ = flopline_without(forbidden, "attach", process.pid, "--duration", 0.7)
    row = programs.row(summary, "serve.py", "computing")
    assert row is max(summary["lines"], key=lambda each: each["working_seconds"] or 0)
    assert "python" in summary["functions"][0]["library"]


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_the_process_outlives_flopline(forbid, programs, number):
    with running(sys.executable, programs["serve.py"]) as process:
        command = [forbid, "perf_event_open", *FLOPLINE, "attach", str(process.pid)]
        command += ["--duration", "inf"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as flopline:
            while not watches(flopline.pid, process.pid):
                assert flopline.poll() is None
                time.sleep(0.02)
            flopline.send_signal(number)
            report = flopline.stdout.read()
    assert ("flopline attach" in report) == (number == signal.SIGINT)


def watches(watcher, pid):
    try:
        files = [os.readlink(each) for each in Path(f"/proc/{watcher}/fd").iterdir()]
    except FileNotFoundError:
        return False
    return any(file.startswith(f"/proc/{pid}/task/") and file.endswith("stat") for file in files)


def test_a_missing_process_is_explained():
    unused = int(Path("/proc/sys/kernel/pid_max").read_text())
    done = run_flopline("attach", unused)
    assert done.returncode == 2
    assert f"no process {unused}" in done.stderr
    assert "pgrep" in done.stderr


def test_a_process_that_has_ended_is_explained():
    with subprocess.Popen(["true"]) as process:
        os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
        assert "has ended" in run_flopline("attach", process.pid).stderr


@pytest.mark.parametrize("duration", ["0", "-1", "nan"])
def test_a_duration_must_be_positive(duration):
    done = run_flopline("attach", os.getpid(), f"--duration={duration}")
    assert (done.returncode, "positive" in done.stderr) == (2, True)


def test_denied_permission_is_explained():
    code = "import ctypes; ctypes.CDLL(None).prctl(4, 0); print('ready'); input(); print('done')"
    unprivileged = []
    if os.getuid() == 0:
        if not shutil.which("setpriv"):
            pytest.skip("setpriv is not installed")
        unprivileged = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"]
    with running(sys.executable, "-uc", code) as process:  # it has made itself undumpable
        command = [*unprivileged, *FLOPLINE, "attach", str(process.pid), "--duration=0.1"]
        done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 2
    assert "denied" in done.stderr
    assert "sudo" in done.stderr


def java_methods(summary):
    return [row["name"] for row in summary["functions"] if "Spin." in (row["name"] or "")]


@needs_java
def test_auto_samples_a_launched_jvm_and_names_its_methods(flopline_without, spin):
    done, summary, profile = flopline_without("", "run", "--", *spin, 1)
    assert (done.stdout, summary["engine"]) == ("ready\ndone\n", "sample")
    assert any("JVM" in note for note in profile.notes)
    assert java_methods(summary)
    (process,) = summary["processes"]
    assert process["command"] == " ".join([*spin, "1"])
    assert not Path(f"/tmp/perf-{process['pid']}.map").exists()


@needs_java
def test_an_attached_jvm_has_named_methods(spin):
    with running(*spin, "300") as process:
        summary = summary_from("attach", process.pid, "--duration", 1.5)
    assert java_methods(summary)
    assert len(summary["processes"]) == 1


@needs_java
@pytest.mark.parametrize("unpublished", [True, False])
def test_a_jvm_that_forbids_attaching_is_left_alone(flopline_without, spin, tmp_path, unpublished):
    options = ["-XX:+DisableAttachMechanism", "-XX:-UsePerfData"]
    if not unpublished:  # only its performance data tells
        (tmp_path / "options").write_text(options[0])
        options = [f"@{tmp_path / 'options'}"]
    with running("java", *options, *spin[1:], "300") as process:
        _, _, profile = flopline_without("", "attach", process.pid, "--duration", 0.3)
    assert any("Java methods are unnamed" in note for note in profile.notes)


@needs_java
def test_a_map_that_the_user_asked_for_is_kept(spin):
    options = ["-XX:+UnlockDiagnosticVMOptions", "-XX:+DumpPerfMapAtExit"]
    (process,) = summary_from("run", "--", "java", *options, *spin[1:], 0.1)["processes"]
    path = Path(f"/tmp/perf-{process['pid']}.map")
    assert path.exists()
    path.unlink()
