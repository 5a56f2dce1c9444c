"""`flopline run` with the sampler beside the exact engine, and with a second pass."""

import json
import platform

import pytest
from support import needs_exact_engine, placing_code, run_flopline, summary_from

from flopline.capture.engines import choose
from flopline.errors import FloplineError

NATIVE = ("run", "--time", "native")


def test_where_nothing_can_count_auto_samples_and_says_why(monkeypatch):
    monkeypatch.setattr(platform, "machine", lambda: "riscv64")
    engine, reason = choose("auto", ["true"], "isa")
    assert engine == "sample"
    assert "riscv64" in reason
    with pytest.raises(FloplineError, match="--engine sample"):
        choose("exact", ["true"])


def test_a_join_waits_for_a_thread_that_is_too_new_to_have_been_announced():
    code = (
        "import threading, time\n"
        "def work(end):\n"
        "    while time.monotonic() < end: sum(range(1000))\n"
        "for _ in range(200):\n"
        "    (thread := threading.Thread(target=work, args=[time.monotonic() + 0.004])).start()\n"
        "    thread.join()\n"
    )
    summary = summary_from("run", "--engine", "sample", "-c", code)
    computing = {row["line"]: row["by_state"]["interpreter"] for row in summary["lines"]}
    assert computing[3] > 0.6 * sum(computing.values())


@needs_exact_engine
def test_the_default_pass_times_lines_and_the_original_functions(flopline_without, programs):
    done, summary, _ = flopline_without("", "run", programs["three_lines.py"], 1, 0.15)
    for state in ("interpreter", "native", "waiting"):
        assert programs.row(summary, "three_lines.py", state)["by_state"][state] > 0
    assert (summary["engine"], summary["totals"]["time_basis"]) == ("exact", "counting")
    assert "are estimates" in done.stderr
    assert not any("libengine" in (row["library"] or "") for row in summary["functions"])


@needs_exact_engine
@pytest.mark.parametrize(
    ("forbidden", "time"), [("", "counting"), ("perf_event_open", "counting"), ("", "native")]
)
def test_counts_and_times_meet_in_a_functions_row(flopline_without, forbidden, burn, time):
    _, summary, _ = flopline_without(forbidden, "run", "--time", time, "--", burn[0], 0.12)
    (row,) = (row for row in summary["functions"] if row["name"] == "burn_long")
    assert row["flops"] >= 2 * 4_000_000
    assert row["seconds"] == pytest.approx(0.36, abs=0.15)
    assert summary["totals"]["time_basis"] == time


@needs_exact_engine
def test_the_native_pass_gives_the_times_and_rereads_a_file(tmp_path):
    code = "x, n = 0.5, int(input())\nfor _ in range(n): x = x * 0.5 + 1.0\nprint(n)"
    (tmp_path / "input").write_text("5000000\n")
    with open(tmp_path / "input") as file:
        done = run_flopline(*NATIVE, "-o", tmp_path / "s.json", "-c", code, stdin=file, check=True)
    summary = json.loads((tmp_path / "s.json").read_text())
    row = summary["lines"][0]
    assert (row["line"], row["flops"]) == (2, 2 * 5_000_000)
    assert (done.stdout, summary["totals"]["time_basis"]) == ("5000000\n" * 2, "native")
    assert row["seconds"] and "counting" not in {each["name"] for each in summary["functions"]}
    assert "different work" not in done.stderr


@needs_exact_engine
@pytest.mark.parametrize(
    ("first", "second"),
    [("spin(0.8)", "pass"), ("pass", "spin(0.5)"), ("pass", "raise SystemExit(4)")],
)
def test_passes_that_differ_are_called_out(tmp_path, first, second):
    code = (
        "import os, time; start = time.process_time()\n"
        "def spin(seconds):\n"
        "    while time.process_time() < start + seconds: sum([0.5] * 999)\n"
        "again = os.path.exists('mark'); open('mark', 'w').close()\n"
        f"if again: {second}\n"
        f"else: {first}"
    )
    done = run_flopline(*NATIVE, "-c", code, cwd=tmp_path)
    assert "different work" in " ".join(done.stderr.split())


@needs_exact_engine
def test_a_target_that_a_signal_ended_is_not_run_again():
    done = run_flopline(
        *NATIVE, "-c", "import os; print('ran', flush=True); os.kill(os.getpid(), 15)"
    )
    assert (done.returncode, done.stdout) == (-15, "ran\n")


@pytest.mark.parametrize("options", [(), ("--engine", "sample", "--time", "native")])
def test_a_target_runs_once_unless_a_second_pass_is_needed(options):
    assert run_flopline("run", *options, "-c", "print('ran')").stdout == "ran\n"


@needs_exact_engine
def test_generated_code_keeps_its_row_in_the_native_pass():
    code = placing_code(
        "MAP_PRIVATE",
        x86_64="f20f59c1 48ffcf 75f7 c3",  # mulsd xmm0, xmm1; dec rdi; jnz back; ret
        aarch64="0008611e 000400f1 c1ffff54 c0035fd6",  # fmul d0, d0, d1; subs x0, 1; b.ne; ret
    )
    code += (
        "types = ctypes.c_long, ctypes.c_double, ctypes.c_double\n"
        "loop = ctypes.CFUNCTYPE(None, *types)(address)\n"
        "loop(10**8, 1.0, 1.0)"
    )
    row = summary_from(*NATIVE, "-c", code)["functions"][0]
    assert (row["library"], row["flops"]) == ("[jit]", 10**8)
    assert row["seconds"] > 0.02


@needs_exact_engine
@pytest.mark.parametrize(("code", "warned"), [("open(0).read()", True), ("pass", False)])
def test_input_that_only_the_first_pass_could_read_is_called_out(code, warned):
    done = run_flopline(*NATIVE, "-c", code, input="1.5\n")
    assert ("read only once" in " ".join(done.stderr.split())) == warned
