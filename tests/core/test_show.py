"""`flopline show`, on made profiles."""

from pathlib import Path

import pytest
from core.made_profiles import HOSTILE, diagnosed, hostile, solver, timed

from flopline.analysis.diagnosis.causes import Cause, CauseId
from flopline.cli.main import main
from flopline.profile import cache, store
from flopline.profile.bursts import Trace
from flopline.profile.merge import Merger
from flopline.profile.operands import Operand, Operands
from flopline.report import text
from flopline.report.close_up import close_up_sections

STORED = Path(__file__).with_name("stored")


@pytest.fixture
def show(tmp_path, capsys):
    """Gives the words of its output, or of its one line of refusal."""

    def run(place, profile=None, *options, status=0):
        store.save(profile or solver(), path := tmp_path / "a.flopline")
        assert main(["show", *options, place, str(path)]) == status
        out, err = capsys.readouterr()
        assert len(err.splitlines()) == bool(status)
        assert all(len(line) <= 80 and line.isprintable() for line in out.split("\n"))
        return " ".join((err if status else out).split())

    return run


@pytest.mark.parametrize("file", ["app.py", "./app.py", "user/app.py", "/home/user/app.py"])
def test_a_statement_has_its_source_cause_functions_and_traffic(file, show):
    shown = show(f"{file}:5")
    assert shown.startswith("app.py:5 | c = a @ b 1.00 s, from 1,000 samples")
    assert "83% of its roof of 48.0 GFLOP/s" in shown and "arithmetic: 1.00 s" in shown
    assert "dgemm_kernel 1.00 s 40.0 G f64 256-bit" in shown and "dgemm_kernel 20.0 GB" in shown


def test_every_cause_has_its_evidence_in_units():
    evidence = {"stride_bytes": 4000, "priced_seconds": 0.25, "chain": {"add": 7}, "level": None}
    stride = Cause(CauseId.STRIDE, 0.9, "It steps.", evidence, "Swap the loops.", 0.5)
    rest = Cause(CauseId.UNEXPLAINED, 0.1, "Nothing shows.")
    analysis = diagnosed("f(a,\n  b)\n", (1, 2, stride, rest))
    shown = " ".join(text.render(close_up_sections(analysis, "app.py:2")).split())
    assert "| f(a, | b)" in shown
    assert (
        "stride: 900 ms, 90% ±2%; estimated gain 500 ms It steps. Evidence: stride 4.00 kB; priced "
        "250 ms; chain (add 7) -> Swap the loops. unexplained: 100 ms, 10% ±2% Nothing shows."
    ) in shown


def test_a_hot_loop_is_described_trip_by_trip(show):
    profile = solver()
    count = profile.counts[1]
    trace = Trace(count.stack, count.function, bursts=2, iterations=100, looping=600, loads=200)
    trace.stride, trace.strided_lines, trace.chain = 8192, 100, {"add": 50}
    profile.traces = [trace]
    for place in ("app.py:6", "FLOAT_add"):
        shown = show(place, profile)
        assert "100 trips" in shown and "in all 6, loads 2 " in shown
        assert "by a stride of 8,192 bytes 1 " in shown and "chain: add 0.5" in shown


def test_the_operands_of_a_statement_are_listed(show):
    profile = solver()
    arrays = [Operand("a", "float32", (30, 4), (32, 8), contiguous=False, swapped=True)]
    profile.operands = [Operands(profile.counts[1].stack, arrays)]
    assert "a byte-swapped float32 (30, 4) (32, 8) not contiguous" in show("app.py:6", profile)


@pytest.mark.parametrize("name", ["dgemm_kernel", "gemm"])
def test_a_native_function_is_split_among_its_statements(name, show):
    shown = show(name)
    assert "1.50 s of CPU time; 48.0 GFLOP (100% f64 256-bit); 28.0 GB" in shown
    assert "app.py:5 1.00 s 40.0 G" in shown and "app.py:7 500 ms 8.00 G" in shown


def test_a_python_function_shows_its_statements(show):
    shown = show("step")
    assert all(f"app.py:{line} |" in shown for line in (5, 6, 7)) and "app.py:11" not in shown


def test_a_minor_line_has_its_measures_and_no_cause(show):
    shown = show("app.py:2", timed("slow()\nquick()\n", (1, "native", 9), (2, "native", 0.01)))
    assert "| quick() 10.0 ms" in shown and "2% of the run" in shown and "Causes" not in shown


@pytest.mark.parametrize(
    "place", ["app.py:2", "pp.py:5", "app.py", "app.py:0", "app.py:" + "9" * 5000, "", "nowhere"]
)
def test_an_unknown_place_is_told_what_there_is(place, show):
    refusal = show(place, status=2)
    assert "app.py:5" in refusal and "dgemm_kernel" in refusal


def test_an_ambiguous_place_is_told_its_candidates(show):
    merger = Merger()
    for folder in "ab":
        profile = solver(f"/{folder}/app.py")
        profile.command = ["python"]
        merger.add(profile, folder)
    both = merger.result()
    assert "/a/app.py, /b/app.py" in show("app.py:5", both, status=2)
    assert "c = a @ b" in show("b/app.py:5", both)
    assert "dgemm_kernel, float_mul" in show("m", status=2)


def test_it_takes_the_latest_capture_and_wants_the_place_first(empty_cache, capsys):
    cache.keep(solver())
    assert main(["show", "app.py:6"]) == 0 and "d = a + b" in capsys.readouterr().out
    assert main(["show", "a.flopline"]) == 2 and "a place first" in capsys.readouterr().err


def test_profiles_of_the_first_release(show):
    assert "arithmetic" in show("product.py:5", store.load(STORED / "run.flopline"))
    assert "interpreter" in show("<string>:2", store.load(STORED / "attach.flopline"))
    assert "flopline run" in show("a.py:1", store.load(STORED / "timeit.flopline"), status=2)


def test_hostile_text_stays_text(show, tmp_path):
    page = tmp_path / "a.html"
    assert r"\x1b[2J" in show("app.py:5", hostile("/app.py"), "-o", str(page))
    assert "<img" not in page.read_text() and "&lt;img" in page.read_text()
    assert r"\x1b[2J" in show(HOSTILE, hostile("/app.py"))
