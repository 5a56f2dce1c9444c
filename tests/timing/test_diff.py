import json

import pytest
from support import ROOT, compile_c, needs_exact_engine, run_flopline

from flopline.analysis.changes import diff, file_pairs
from flopline.profile import store
from flopline.profile.builder import Builder
from flopline.profile.code import Frame, Function
from flopline.profile.counts import Count, Work
from flopline.profile.model import Gap, Profile
from flopline.profile.samples import Sample, Sampling
from flopline.profile.timings import Timing, Timings


def counted(*rows, **fields):
    """A profile from rows of (file, line, function, FLOPs)."""
    profile = Profile(kind="run", engine="exact", counts=[], **fields)
    builder = Builder(profile)
    for file, line, function, flops in rows:
        stack = builder.stack(None, Frame(file, line, function, line, True))
        profile.counts.append(Count(stack, None, Work({"f64/scalar": flops})))
    return profile


def flops_by_name(changes, table):
    return {row.name: (row.old["flops"], row.new["flops"]) for row in changes.tables[table]}


def test_functions_and_lines_are_followed_as_they_move():
    old = counted(
        *[("/a/x.py", 1, "f", 100), ("/a/x.py", 2, "g", 50), ("/a/x.py", 3, "gone", 7)],
        sources={"/a/x.py": "a * a\nb + b\nc - c\n"},
    )
    new = counted(
        *[("/b/x.py", 4, "f", 100), ("/b/x.py", 1, "g", 20), ("/b/x.py", 2, "fresh", 9)],
        sources={"/b/x.py": "    b + b\nd / d\n\na * a\n"},
    )
    changes = diff(old, new)
    assert list(flops_by_name(changes, "python_functions").items()) == [
        ("g", (50, 20)),
        ("fresh", (0, 9)),
        ("gone", (7, 0)),
        ("f", (100, 100)),
    ]
    lines = {"b + b": (50, 20), "d / d": (0, 9), "c - c": (7, 0), "a * a": (100, 100)}
    assert flops_by_name(changes, "lines") == lines
    assert [row.line for row in changes.tables["lines"]] == [1, 2, 3, 4]


def test_copies_of_a_line_keep_their_own_counts():
    def rows(source, *flops_by_line):
        old = counted(("/x.py", 1, "f", 10), ("/x.py", 2, "f", 20), sources={"/x.py": "g()\n" * 2})
        new = counted(
            *(("/x.py", line, "f", flops) for line, flops in flops_by_line),
            sources={"/x.py": source},
        )
        changes = diff(old, new).tables["lines"]
        return sorted((row.line, row.old["flops"], row.new["flops"]) for row in changes)

    assert rows("\ng()\n  g()\n", (2, 10), (3, 50)) == [(2, 10, 10), (3, 20, 50)]
    assert rows("g()\n", (1, 20)) == [(1, 30, 20)]  # nothing tells which one went


def test_a_change_in_flops_ranks_above_one_in_time():
    def timed(*rows):
        work = [Work({"f64/scalar": flops}) for _, _, flops in rows]
        timings = [
            Timing(name, [seconds] * 8, 1, 1.0, work=each)
            for (name, seconds, _), each in zip(rows, work, strict=True)
        ]
        return Profile(kind="timeit", timings=Timings(timings))

    old, new = (
        timed(("noisy", 1, 100), ("edited", 1, 10)),
        timed(("noisy", 2, 100), ("edited", 1, 5)),
    )
    assert [row.name for row in diff(old, new).tables["timings"]] == ["edited", "noisy"]


def test_a_function_is_followed_into_another_file():
    old = counted(("/x.py", 1, "f", 100), ("/x.py", 2, "g", 50))
    new = counted(("/y.py", 1, "f", 90), ("/x.py", 1, "g", 50))
    assert flops_by_name(diff(old, new), "python_functions") == {"f": (100, 90), "g": (50, 50)}


def test_files_pair_by_folder_and_by_their_functions():
    def files(*pairs):
        return counted(*[(file, 1, function, 1) for file, function in pairs])

    old = files(("/1/a/u.py", "f"), ("/1/b/u.py", "f"), ("/1/p.py", "kappa"), ("/1/q.py", "q"))
    new = files(("/2/b/u.py", "f"), ("/2/a/u.py", "f"), ("/2/r.py", "kappa"), ("/2/s.py", "s"))
    expected = {"/1/a/u.py": "/2/a/u.py", "/1/b/u.py": "/2/b/u.py", "/1/p.py": "/2/r.py"}
    assert file_pairs(old, new) == expected


def test_what_spoils_a_comparison_is_said():
    row = "/x.py", 1, "f", 100
    old = counted(row, time_basis="native", exit_status=3)
    new = counted(row, time_basis="counting", gaps=[Gap("A child ran uncounted.", "")])
    caveats = " ".join(diff(old, new).caveats)
    assert all(words in caveats for words in ("status 3", "ran uncounted", "while counting"))


def test_timings_are_matched_by_name():
    def timed(**seconds):
        timings = [Timing(name, [each] * 8, 1, 1.0) for name, each in seconds.items()]
        return Profile(kind="timeit", timings=Timings(timings))

    rows = diff(timed(a=1.0, b=4.0), timed(b=2.0, c=0.5)).tables["timings"]
    assert [(row.name, row.old["seconds"], row.new["seconds"]) for row in rows] == [
        ("b", 4, 2),
        ("a", 1, None),
        ("c", None, 0.5),
    ]


def sampled(running, queued=0.0, ticks=1000):
    profile = counted(("/x.py", 1, "f", 100), seconds=running + queued)
    samples = [
        Sample(0, None, "native", False, None, running, ticks),
        Sample(0, None, "waiting", False, None, queued, 0, queued=True),
    ]
    profile.sampling = Sampling(running / ticks, samples)
    return profile


@pytest.mark.parametrize(
    ("new", "line", "total"),
    [
        (sampled(1.1, queued=3), "no difference", "no difference"),
        (sampled(0.9), "no difference", "no difference"),
        (sampled(2), "slower", "slower"),
        (sampled(0.5), "faster", "faster"),
        (sampled(2, ticks=4), "no difference", "slower"),
    ],
)
def test_a_change_in_time_must_stand_out_from_noise(new, line, total):
    changes = diff(sampled(1), new)
    (row,) = changes.tables["lines"]
    assert (row.verdict, changes.totals.verdict) == (line, total)
    assert row.time_ratio.low < row.time_ratio.value < row.time_ratio.high


def test_timings_keep_their_spread_and_their_findings():
    def timed(*samples):
        return Profile(kind="timeit", timings=Timings([Timing("a", [*samples] * 8, 1, 1.0)]))

    def verdict(new):
        return diff(timed(1.0), new).tables["timings"][0].verdict

    unstable = timed(1.0, 2.0, 2.0)
    assert [verdict(timed(1.1)), verdict(unstable)] == ["no difference"] * 2
    assert verdict(timed(1.5)) == "slower"
    crowded = timed(3.0)
    crowded.timings.candidates[0].queued_share = 0.65
    assert verdict(crowded) == "no difference"
    assert "waited for a CPU for 65%" in diff(timed(1.0), crowded).caveats[0]
    assert "varies" in diff(timed(1.0), unstable).caveats[0]


def test_a_librarys_functions_are_followed_into_a_build_of_another_name():
    def build(library, *functions):
        counts = [Count(None, n, Work({"f64/128": n + 1})) for n in range(len(functions))]
        named = [Function(name, library) for name in functions]
        return Profile(kind="run", engine="exact", counts=counts, functions=named)

    old = build("/libv1.so", "solve", "norm.isra.0", "libv1.so+0x1130")
    new = build("/libv2.so", "norm", "libv2.so+0x1280", "solve")
    expected = {"solve": (1, 3), "norm": (2, 1), "(unnamed code)": (3, 2)}
    assert flops_by_name(diff(old, new), "functions") == expected


@needs_exact_engine
def test_two_builds_of_a_program_are_compared_function_by_function(tmp_path):
    (tmp_path / "a.c").write_text(
        "volatile double x;\nint main(void) { for (int i = 0; i < N; i++) x += 1; }\n"
    )
    for size in (1000, 3000):
        program = compile_c(tmp_path / "a.c", tmp_path / f"build{size}", f"-DN={size}")
        run_flopline("run", "-o", tmp_path / f"{size}.flopline", "--", program, check=True)
    changes = diff(*(store.load(tmp_path / f"{size}.flopline") for size in (1000, 3000)))
    assert flops_by_name(changes, "functions")["main"] == (1000, 3000)


def run_diff(folder, old, new, *arguments):
    store.save(old, folder / "old.flopline")
    store.save(new, folder / "new.flopline")
    return run_flopline("diff", *arguments, "old.flopline", "new.flopline", cwd=folder)


@pytest.mark.parametrize(
    ("old", "new", "limit", "status"),
    [(1000, 1003, "0.3", 0), (1000, 1004, "0.3%", 1), (0, 1, "50", 1), (10, 9, "0", 0)],
)
def test_the_gate_on_flops(tmp_path, old, new, limit, status):
    profiles = [counted(("/x.py", 1, "f", flops)) for flops in (old, new)]
    done = run_diff(tmp_path, *profiles, "--fail-above", limit)
    assert done.returncode == status, done.stderr
    assert (f"from {old:,} to {new:,}" in done.stderr) == bool(status)


@pytest.mark.parametrize(
    ("new", "arguments", "words"),
    [
        (Profile(kind="run", seconds=1.0), ["--fail-above", "1"], "needs FLOPs in both"),
        (Profile(kind="machine"), [], "share no measurement"),
        (counted(), ["--fail-above", "nan"], "not a percentage"),
        (counted(), ["-o", "d.trace.json"], "one of .json, .html, .txt"),
    ],
)
def test_refusals_are_one_line(tmp_path, new, arguments, words):
    done = run_diff(tmp_path, counted(seconds=1.0), new, *arguments)
    assert done.returncode == 2
    (line,) = done.stderr.splitlines()
    assert words in line


def test_the_gate_cannot_pass_on_a_count_that_may_hide_growth(tmp_path):
    row = "a.py", 1, "f", 100
    whole, partial = counted(row), counted(row, gaps=[Gap("Some is missing.", "Count it.")])
    done = run_diff(tmp_path, whole, partial, "--fail-above", "1")
    assert done.returncode == 2 and "Some is missing." in done.stderr
    assert run_diff(tmp_path, partial, whole, "--fail-above", "1").returncode == 0


def test_profiles_from_two_commands_say_so():
    (caveat,) = diff(counted(seconds=1.0), Profile(kind="ops", seconds=2.0)).caveats
    assert "from `run` and `ops`" in caveat


def test_names_stay_text_in_every_form(tmp_path):
    name = "</script><b>\x1b[2J"
    profiles = [counted(("/x.py", 1, name, flops)) for flops in (200, 100)]
    done = run_diff(tmp_path, *profiles, "-o", "d.html", "-o", "d.json", "-o", "d.txt")
    assert "200 → 100 (-50.0%)" in done.stdout
    assert "\x1b" not in done.stdout
    assert (tmp_path / "d.txt").read_text() == done.stdout
    assert "&lt;/script&gt;&lt;b&gt;" in (tmp_path / "d.html").read_text()
    assert json.loads((tmp_path / "d.json").read_text())["python_functions"][0]["name"] == name


def chan_vese_diff(folder, command):
    printed = [
        run_flopline(
            *(command, "-o", f"{name}.flopline", ROOT / "examples" / f"{name}.py", 32, 10),
            cwd=folder,
            check=True,
        ).stdout
        for name in ("chan_vese", "chan_vese_fast")
    ]
    assert printed[0] == printed[1]
    profiles = ("chan_vese.flopline", "chan_vese_fast.flopline")
    run_flopline("diff", "-o", "d.json", *profiles, cwd=folder, check=True)
    return json.loads((folder / "d.json").read_text())


def test_the_faster_kappa_indexes_less(tmp_path):
    rows = chan_vese_diff(tmp_path, "ops")["operations"]
    (row,) = [row for row in rows if (row["function"], row["name"]) == ("kappa", "getitem")]
    assert (row["old"]["calls"], row["new"]["calls"]) == (16 * 10, 8 * 10)


@needs_exact_engine
def test_the_faster_kappa_does_the_same_arithmetic(tmp_path):
    rows = chan_vese_diff(tmp_path, "run")["python_functions"]
    (row,) = [row for row in rows if row["name"] == "kappa"]
    # NumPy itself spends a few FLOPs on each call.
    expected = pytest.approx(30 * 32 * 32 * 10, rel=0.005)
    assert (row["old"]["flops"], row["new"]["flops"]) == (expected, expected)
