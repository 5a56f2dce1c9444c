import random
import subprocess
import sys
from collections import Counter

import pytest
from core.made_profiles import GIGA, LIBRARY, SOLVER_FLOPS, solver
from support import needs_exact_engine

from flopline import units
from flopline.analysis import Analysis, attribution
from flopline.api.results import Result
from flopline.profile import store
from flopline.profile.builder import Builder
from flopline.profile.code import Frame
from flopline.profile.counts import Count, Work
from flopline.profile.model import Gap, Profile
from flopline.profile.samples import Sample
from flopline.report import text
from flopline.report.contents import sections_of


def test_tables_add_up_to_the_totals():
    summary = Result(solver()).summary()
    totals = summary["totals"]
    assert totals["flops"] == SOLVER_FLOPS
    assert totals["flops_per_second"] == SOLVER_FLOPS / 4
    assert totals["by_precision"] == {"f32": GIGA, "f64": SOLVER_FLOPS - GIGA}
    assert totals["by_width"] == {"scalar": 20_000_007, "256": 49 * GIGA}
    for table in ("lines", "functions", "processes"):
        flops = [row["flops"] for row in summary[table]]
        assert sum(flops) == SOLVER_FLOPS and flops == sorted(flops, reverse=True)
    assert [row["line"] for row in summary["lines"]] == [5, 7, 6, 11, None, 12]
    assert (summary["lines"][0]["intensity"], summary["lines"][0]["bound"]) == (2, "compute")
    assert summary["complete"] and summary["findings"] == []
    assert not {"timings", "operations", "loops", "portability"} & set(summary)


def test_a_library_function_keeps_its_own_flops():
    rows = {row["name"]: row for row in Result(solver()).summary()["python_functions"]}
    assert (rows["step"]["flops"], rows["step"]["self_flops"]) == (49 * GIGA, 41 * GIGA)
    assert (rows["solve"]["file"], rows["solve"]["line"]) == (LIBRARY, 320)
    assert rows["<module>"]["seconds"] == pytest.approx(3.9)


def test_a_workers_time_is_its_functions_and_not_its_lines():
    profile = solver()
    first = profile.sampling.samples[0]
    profile.sampling.samples.append(Sample(first.stack, 0, "native", True, None, 0.75, 750))
    summary = Result(profile).summary()
    assert summary["lines"][0]["seconds"] == 1.0
    assert summary["functions"][0]["seconds"] == 1.0 + 0.5 + 0.75


@pytest.mark.parametrize("seed", range(5))
def test_random_recursive_stacks_against_a_plain_walk(seed):
    chance = random.Random(seed)
    profile = Profile(kind="run", engine="exact", counts=[])
    builder = Builder(profile)
    by_line, inclusive = Counter(), Counter()
    for _ in range(200):
        names = chance.choices("abcxy", k=chance.randrange(8))
        path = [Frame(f"/{name}", chance.randrange(1, 4), name, 1, name < "x") for name in names]
        stack, flops = None, chance.randrange(1, 1000)
        for frame in path:
            stack = builder.stack(stack, frame)
        profile.counts.append(Count(stack, None, Work({"f64/128": flops})))
        own = [(frame.file, frame.line) for frame in path if frame.user]
        by_line[own[-1] if own else (None, None)] += flops
        inclusive.update(dict.fromkeys(names, flops))
    summary = Result(profile).summary()
    assert {(row["file"], row["line"]): row["flops"] for row in summary["lines"]} == by_line
    assert {row["name"]: row["flops"] for row in summary["python_functions"]} == inclusive


@needs_exact_engine
def test_library_calls_that_do_no_flops_add_no_stacks_to_a_profile(tmp_path):
    (tmp_path / "walk.py").write_text(
        "import array, copy, statistics, flopline\n"
        "nest = [array.array('d', bytes(4096))]\n"
        "for _ in range(50): nest = [nest, array.array('d', bytes(4096))]\n"
        "with flopline.count() as counter:\n"
        "    copy.deepcopy(nest)\n"
        "    statistics.NormalDist(0.5, 2.0).pdf(1.5)\n"
        "counter.profile.save('a.flopline')\n"
    )
    subprocess.run([sys.executable, "walk.py"], cwd=tmp_path, check=True)
    profile = store.load(tmp_path / "a.flopline")
    functions = {frame.function for frame in profile.frames}
    assert "NormalDist.pdf" in functions and "deepcopy" not in functions
    moved = {row["line"]: row["bytes"] for row in Result(profile).summary()["lines"]}
    assert moved[5] >= 51 * 2 * 4096


def test_an_outline_keeps_the_users_frames_and_the_start_of_each_import():
    script, module = (Frame(file, 1, "<module>", 1, True) for file in ("/a.py", "/b.py"))
    library = Frame(LIBRARY, 1, "f", 1, False)
    importing = Frame("<frozen importlib._bootstrap>", 1, "_find_and_load", 1, False)
    builder, stack = Builder(profile := Profile(kind="run")), None
    for frame in (library, script, library, importing, library, importing, module, importing):
        stack = builder.outline(stack, frame)
    kept = [profile.frames[each.frame] for each in profile.stacks]
    assert (kept, stack) == ([script, importing, module, importing], 3)


def test_a_stack_deeper_than_pythons_limit_reaches_every_form(tmp_path):
    profile = Profile(kind="run", engine="exact")
    builder, stack = Builder(profile), None
    for _ in range(5000):
        stack = builder.stack(stack, Frame("/a.py", 2, "f", 1, True))
    profile.counts = [Count(stack, None, Work({"f64/scalar": 3}))]
    assert Result(profile).summary()["python_functions"][0]["flops"] == 3
    for suffix in ("html", "speedscope.json"):
        Result(profile).save(tmp_path / f"a.{suffix}")


def test_sampling_alone_gives_no_flops():
    profile = solver()
    profile.engine, profile.counts, profile.time_basis = "sample", None, "native"
    summary = Result(profile).summary()
    for row in [summary["totals"], *summary["lines"], *summary["functions"]]:
        assert {row[key] for key in ("flops", "by_width", "bytes", "flops_per_second")} == {None}
    assert [row["seconds"] for row in summary["lines"]] == [1.0, 1.0, 0.9, 0.5, 0.5, 0.1]
    report = repr(Result(profile))
    assert "FLOP/s" not in report and "60% native, 25% waiting, 15% interpreter" in report


def test_counting_alone_gives_no_times():
    profile = solver()
    profile.sampling = None
    summary = Result(profile).summary()
    assert {row["seconds"] for row in summary["lines"] + summary["python_functions"]} == {None}


def test_a_gap_is_a_finding_and_shows_in_the_headline():
    profile = solver()
    profile.gaps = [Gap("./tool is static.", "Link it dynamically.")] * 2
    summary = Result(profile).summary()
    assert not summary["complete"]
    assert [(each["id"], each["remedy"]) for each in summary["findings"]] == [
        ("uncounted", "Link it dynamically.")
    ]
    assert "49.0 GFLOP (incomplete)" in repr(Result(profile))


def test_the_first_screen_is_the_answer():
    screen = "\n".join(repr(Result(solver())).splitlines()[:24])
    for expected in (
        "49.0 GFLOP in 4.00 s while counting: at least 12.3 GFLOP/s",
        "98% f64, 2% f32",
        "256-bit",
        "| total = sum(x * x for x in data)",
        "-> Work on whole arrays",
    ):
        assert expected in screen
    for expected in ("--time native", "≥40.0 G  c = a @ b", "time.sleep(1)"):
        assert expected in repr(Result(solver()))


def test_native_rates_are_not_bounds():
    profile = solver()
    profile.time_basis = "native"
    report = repr(Result(profile))
    assert "native time: 12.3 GFLOP/s" in report and "≥" not in report and "least" not in report


@pytest.mark.parametrize("everything", [False, True])
def test_reports_fit_80_columns(everything):
    profile = solver("/" + "long" * 40 + ".py")
    profile.sources = dict.fromkeys(profile.sources, ("x = y + " * 30 + "z\n") * 12)
    report = text.render(sections_of(Analysis(profile)), everything=everything)
    assert max(map(len, report.splitlines())) <= 80


def test_one_report_analyses_once_and_the_next_sees_changes(monkeypatch):
    made = []
    row = attribution.FunctionRow
    monkeypatch.setattr(attribution, "FunctionRow", lambda *key: made.append(key) or row(*key))
    profile = solver()
    result = Result(profile)
    repr(result)
    assert len(made) == len(profile.functions)
    profile.counts.pop()
    assert result.summary()["totals"]["flops"] == SOLVER_FLOPS - 7


@pytest.mark.parametrize(
    ("shown", "expected"),
    [
        (units.flops(2 * 3250**3), "68.7 GFLOP"),
        (units.flops(999), "999 FLOP"),
        (units.flops(999_600), "1.00 MFLOP"),
        (units.flops(None), "-"),
        (units.seconds(0.99996), "1.00 s"),
        (units.seconds(2.5e-5), "25.0 µs"),
        (units.size(-1500), "-1.50 kB"),
        (units.share(0.9999), ">99%"),
        (units.share(1e-9), "<1%"),
    ],
)
def test_units(shown, expected):
    assert shown == expected
