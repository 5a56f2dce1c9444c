import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import IS_X86, ROOT, compile_c, placing_code, run_flopline, summary_from

SAMPLE = ("run", "--engine", "sample")


def cpu_seconds(profile, function, line=None):
    """CPU time in a native function; with `line`, only what was charged to that line."""
    return sum(
        sample.seconds
        for sample in profile.sampling.samples
        if sample.function is not None and profile.functions[sample.function].name == function
        if line is None or line in lines_of(profile, sample.stack)
    )


def lines_of(profile, stack):
    while stack is not None:
        frame = profile.frames[profile.stacks[stack].frame]
        if frame.user:
            yield frame.line
        stack = profile.stacks[stack].parent


def leading_state(profile, line):
    seconds = {}
    for sample in profile.sampling.samples:
        if not (sample.queued or sample.worker) and line in lines_of(profile, sample.stack):
            seconds[sample.state] = seconds.get(sample.state, 0) + sample.seconds
    return max(seconds, key=seconds.get)


def test_lines_get_their_states(flopline_without, forbidden, programs):
    """benchmarks/sampling.py checks their shares of the time."""
    _, summary, profile = flopline_without(forbidden, *SAMPLE, programs["three_lines.py"], 1, 0.2)
    for state in ("interpreter", "native", "waiting"):
        row = programs.row(summary, "three_lines.py", state)
        assert leading_state(profile, row["line"]) == state
    assert summary["engine"] == "sample"
    assert summary["totals"]["flops"] is None
    assert summary["totals"]["time_basis"] == "native"


def test_native_functions_of_a_c_program_get_their_cpu_time(flopline_without, forbidden, burn):
    _, summary, _ = flopline_without(forbidden, *SAMPLE, "--", burn[0], 0.25)
    seconds = {row["name"]: row["seconds"] for row in summary["functions"]}
    for name, units in {"burn_long": 3, "burn_short": 1, "burn_in_worker": 2}.items():
        assert seconds[name] == pytest.approx(0.25 * units, abs=0.15)
    assert [process["threads"] for process in summary["processes"]] == [2]


def test_workers_are_charged_to_the_thread_they_serve(flopline_without, forbidden, programs, burn):
    _, summary, profile = flopline_without(forbidden, *SAMPLE, programs["workers.py"], burn[1])
    sharing, delegating, interpreting = (
        programs.row(summary, "workers.py", mark)["line"]
        for mark in ("sharing", "delegating", "interpreting")
    )
    # On a busy machine the worker may finish its share alone, beside the interpreting thread.
    assert cpu_seconds(profile, "burn_in_worker", sharing) > 0.25
    assert cpu_seconds(profile, "burn_in_worker", delegating) == pytest.approx(0.4, abs=0.15)
    assert cpu_seconds(profile, "burn_long", interpreting) == 0
    assert leading_state(profile, interpreting) == "interpreter"
    assert leading_state(profile, delegating) == "waiting"
    assert profile.sampling.threads[str(burn[1])] == 3


def test_forked_and_executed_children_have_lines(flopline_without, forbidden, programs):
    _, summary, profile = flopline_without(forbidden, *SAMPLE, programs["children.py"])
    source = Path(programs["children.py"]).read_text().splitlines()
    for mark in ("# forked", "# executed"):
        line = next(number for number, text in enumerate(source, 1) if mark in text)
        running = [s for s in profile.sampling.samples if s.state != "waiting"]
        seconds = sum(s.seconds for s in running if line in lines_of(profile, s.stack))
        assert seconds == pytest.approx(0.4, abs=0.2)
    assert any(process["command"].endswith(" child") for process in summary["processes"])


def test_kappa_comes_first_in_the_chan_vese_example():
    summary = summary_from(*SAMPLE, ROOT / "examples/chan_vese.py")
    own = [row for row in summary["python_functions"] if row["name"] != "<module>"]
    assert max(own, key=lambda row: row["self_seconds"] or 0)["name"] == "kappa"


def other_pythons():
    minors = set(range(11, 15)) - {sys.version_info.minor}
    found = {shutil.which(f"python3.{minor}") for minor in minors} - {None}
    works = [
        path for path in found if not subprocess.run([path, "-V"], capture_output=True).returncode
    ]
    return sorted({sys.executable, *works})


@pytest.mark.parametrize("python", other_pythons())
def test_awkward_frames_are_read_in_any_supported_python(python, tmp_path):
    script = tmp_path / "géné_流.py"
    script.write_text(
        "import time\n"
        "class Größe:\n"
        "    def __init__(self, n):\n"
        "        list(steps(n))\n"
        "def steps(n):\n"
        "    yield time.sleep(n) if n else 0\n"
        "def deep(n):\n"
        "    return deep(n - 1) if n else [Größe(each) for each in [0] * 99 + [0.6]]\n"
        "deep(700)\n"
    )
    summary = summary_from(*SAMPLE, "--", python, script)
    seconds = {row["name"]: row["seconds"] for row in summary["python_functions"]}
    assert min(seconds["steps"], seconds["Größe.__init__"], seconds["deep"]) > 0.3
    assert [row["file"] for row in summary["lines"] if row["line"] == 6] == [str(script)]
    assert {row["file"] for row in summary["lines"]} <= {str(script), None}


def test_code_that_takes_a_dead_objects_place_has_its_own_lines(tmp_path):
    script = tmp_path / "reuse.py"
    script.write_text(
        "import time\n"
        "for blank in range(6):\n"
        "    exec(compile('\\n' * blank + 'time.sleep(0.2)', '/made.py', 'exec'))\n"
    )
    rows = summary_from(*SAMPLE, script)["lines"]
    assert len({row["line"] for row in rows if row["file"] == "/made.py"}) >= 4


def test_a_long_system_call_is_not_the_interpreters_time():
    code = "import os, time\nwhile time.process_time() < 0.7: os.urandom(1 << 25)"
    (row,) = (r for r in summary_from(*SAMPLE, "-c", code)["lines"] if r["line"] == 2)
    assert row["by_state"]["native"] > row["by_state"].get("interpreter", 0)


def test_the_targets_affinity_is_recorded(flopline_without):
    code = (
        "import os, time; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])\n"
        "while time.process_time() < 0.4: pass"
    )
    assert flopline_without("", *SAMPLE, "-c", code)[2].host.allowed_cpus == 1


def test_the_target_is_undisturbed(flopline_without, forbidden, programs, tmp_path):
    program = compile_c(programs["undisturbed.c"], tmp_path / "undisturbed", "-pthread")
    done, _, profile = flopline_without(forbidden, *SAMPLE, "--", program)
    assert (done.returncode, done.stdout) == (7, "lost 0, interrupted 0\n")
    assert any(sample.function is not None for sample in profile.sampling.samples)


def test_with_no_addresses_lines_remain_and_the_report_says_why(flopline_without):
    code = "import time\nwhile time.process_time() < 0.4: pass"
    _, summary, profile = flopline_without("perf_event_open,ptrace", *SAMPLE, "-c", code)
    assert summary["lines"][0]["line"] == 2
    assert {sample.state for sample in profile.sampling.samples} <= {"running", "waiting"}
    assert any("Native functions were not sampled" in note for note in profile.notes)


def test_with_no_access_to_memory_functions_remain_and_the_report_says_why(flopline_without):
    code = "import time\nwhile time.process_time() < 0.4: sum(range(10**6))"
    _, summary, profile = flopline_without("process_vm_readv", *SAMPLE, "-c", code)
    assert [row["file"] for row in summary["lines"]] == [None]
    assert "python" in summary["functions"][0]["library"]
    assert any("SYS_PTRACE" in note for note in profile.notes)


@pytest.mark.parametrize("calls", ["process_vm_readv", "process_vm_readv,perf_event_open,ptrace"])
def test_with_no_stacks_both_running_and_waiting_are_seen(calls, flopline_without):
    code = "import time\nwhile time.process_time() < 0.4: sum(range(10**6))\ntime.sleep(0.4)"
    _, summary, profile = flopline_without(calls, *SAMPLE, "-c", code)
    assert "start-up" not in {each["id"] for row in summary["diagnoses"] for each in row["causes"]}
    samples = [each for each in profile.sampling.samples if not each.queued]
    assert sum(each.seconds for each in samples if each.state != "waiting") > 0.2
    assert sum(each.seconds for each in samples if each.state == "waiting") > 0.2


def test_code_made_at_run_time_is_classified(flopline_without, forbidden):
    code = placing_code(
        "MAP_SHARED",
        x86_64="0f58c1 48ffcf 75f8 c3",  # addps xmm0, xmm1; dec rdi; jnz back; ret
        aarch64="00d4214e 000400f1 c1ffff54 c0035fd6",  # fadd v0.4s, v1.4s; subs x0, 1; b.ne; ret
    )
    code += (
        "import time\n"
        "loop = ctypes.CFUNCTYPE(None, ctypes.c_long)(address)\n"
        "end = time.process_time() + 0.6\n"
        "while time.process_time() < end: loop(10**7)"
    )
    _, _, profile = flopline_without(forbidden, *SAMPLE, "-c", code)
    running = [sample for sample in profile.sampling.samples if sample.state != "waiting"]
    top = max(running, key=lambda sample: sample.seconds)
    assert profile.functions[top.function].library == "[jit]"
    assert top.instructions == ("sse/128" if IS_X86 else "neon/128")


@pytest.mark.parametrize(
    ("code", "status"), [("raise SystemExit(3)", 3), ("import os; os.kill(os.getpid(), 9)", -9)]
)
def test_a_target_that_fails_is_still_reported(code, status):
    done = run_flopline(*SAMPLE, "-c", code)
    assert done.returncode == status
    assert "sampled" in done.stderr


def test_threads_may_die_while_they_are_traced(flopline_without, programs, tmp_path):
    program = compile_c(programs["dying.c"], tmp_path / "dying", "-pthread")
    done, _, _ = flopline_without("perf_event_open", *SAMPLE, "--", program, 20, 20_000)
    assert done.stdout == "20\n"


def test_a_thread_may_call_exec_at_any_moment_of_a_sample(programs, tmp_path):
    program = compile_c(programs["dying.c"], tmp_path / "dying", "-pthread")
    command = [sys.executable, programs["trace_without_pause.py"], program, "300", "2000"]
    assert subprocess.run(command, capture_output=True, text=True, timeout=120).stdout == "300\n"


def test_time_spent_stopped_with_flopline_is_not_cpu_time(flopline_without):
    code = (
        "import os, subprocess, time\n"
        "both = f'{os.getppid()} {os.getpid()}'\n"
        "subprocess.Popen(f'sleep .2; kill -STOP {both}; sleep 1.5; kill -CONT {both}', shell=1)\n"
        "end = time.monotonic() + 1.8\n"
        "while time.monotonic() < end: pass\n"
        "os.wait(); print(time.process_time())"
    )
    done, summary, _ = flopline_without("", *SAMPLE, "-c", code)
    assert sum(row["seconds"] for row in summary["functions"]) < float(done.stdout) + 0.6
