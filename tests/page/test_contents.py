"""What makes a report easy to explore, as far as it needs no browser: in the terminal too."""

import re
from html import unescape
from itertools import pairwise

import pytest
from core.made_profiles import large, timed
from core.test_stored import STORED
from msgspec.structs import replace
from page.profiles import APP, add_line, emptied, namesakes, piled

from flopline import units
from flopline.analysis import Analysis
from flopline.analysis.changes import diff
from flopline.api.results import Result
from flopline.cli.main import main
from flopline.profile import store
from flopline.profile.code import Frame, Function
from flopline.profile.lines import file_names, label_of
from flopline.profile.model import Profile
from flopline.report import markdown, text
from flopline.report.close_up import close_up_sections
from flopline.report.contents import sections_of
from flopline.report.diff_sections import ranked_pairs, sections_of_diff
from flopline.report.document import Name, Paragraph, Place, Section
from flopline.report.html.keys import key_of
from flopline.report.html.page import page
from flopline.report.plots import roofline_plot
from flopline.report.plots.bars import OPERATIONS


def words(sections, **options):
    return " ".join(text.render(sections, **options).split())


def test_a_large_profile_makes_a_small_page(tmp_path):
    Result(large(20_000)).save(tmp_path / "report.html")
    assert (tmp_path / "report.html").stat().st_size < 5_000_000


def test_a_file_gets_as_much_of_its_path_as_tells_it_apart():
    own = {"/a/x/u.py": "a/x/u.py", "/b/x/u.py": "b/x/u.py", "/b/y/u.py": "y/u.py"}
    own |= {"/y/v.py": "/y/v.py", "/c/y/v.py": "c/y/v.py", "/a/w.py": "w.py"}
    installed = {"/lib/torch/w.py": "torch/w.py", "/lib/torch/z.py": "z.py"}
    frames = [Frame(file, 1, "f", 1, file in own) for file in own | installed]
    names = file_names(Profile(kind="run", frames=frames))
    assert {file: label_of(file, None, names) for file in own | installed} == own | installed


def test_the_terminal_tells_files_of_one_name_apart():
    analysis = Analysis(namesakes())
    report = words(sections_of(analysis), everything=True)
    assert set(re.findall(r"\S*utils\.py:3", report)) == {"models/utils.py:3", "data/utils.py:3"}
    assert "data = a + b" in words(close_up_sections(analysis, "data/utils.py:3"))


def test_keys_are_safe_in_a_url_and_distinct():
    subjects = [Place("/a b.py", 1), Place("/a_b.py", 1), Place("/" + "x" * 99, 1)]
    subjects += [Place("/" + "x" * 99, 2), Name("f"), Name("f", "a.so"), Name("f", "\udcff.so")]
    keys = {key_of(each) for each in subjects}
    assert len(keys) == len(subjects) and all(re.fullmatch(r"[\w./:~-]+", key) for key in keys)


def test_show_and_the_picture_give_a_statement_its_one_time_or_say_why_it_has_no_mark():
    analysis = Analysis(piled())
    legend = [each.get_text() for each in roofline_plot.draw(analysis).axes[0].get_legend().texts]
    assert "app.py:41, 1.00 s" in legend[0]
    assert "No mark on the roofline: a rate needs" in words(
        close_up_sections(analysis, "app.py:47")
    )


def test_a_diff_pairs_edited_lines_and_leads_with_the_largest_change():
    rows = [(line, "native", 1) for line in (1, 2, 3)]
    old = timed("dx = a[i]\ndy = a[j]\nprint(dx)\n", *rows[::2], (2, "native", 3))
    new = timed("dy = a[1:]\nsleep(1)\ndx = a[:1]\n", (1, "native", 0.1), (2, "native", 0.5))
    changes = diff(old, new)
    pairs = [
        (pair.old and pair.old.line, pair.new and pair.new.line) for pair in ranked_pairs(changes)
    ]
    assert pairs[0] == (2, 1) and (None, 2) in pairs and (3, None) in pairs
    assert "app.py:2 → app.py:1: 3.00 s → 100 ms | - dy = a[j] | + dy = a[1:]" in words(
        sections_of_diff(changes)
    )


def test_ops_says_where_each_operation_is_called_and_its_axis_is_legible():
    analysis = Analysis(store.load(STORED / "ops.flopline"))
    assert re.search(r"matmul numpy 40 [^:]*product.py:5", words(sections_of(analysis)))
    assert "add product.py:6 40" in words(sections_of(analysis), everything=True)
    figure = OPERATIONS.draw(analysis)
    figure.draw_without_rendering()
    boxes = [label.get_window_extent() for label in figure.axes[0].get_xticklabels()]
    assert len(boxes) > 2 and all(left.x1 + 5 < right.x0 for left, right in pairwise(boxes))


def test_a_wide_matrix_of_efficiencies_is_split_to_fit(tmp_path, capsys):
    pytest.importorskip("pandas")
    rows = [f"application-{a},cpu{p},{1 + (a == p)}" for a in range(8) for p in range(12)]
    (tmp_path / "a.csv").write_text("\n".join(["application,platform,fom", *rows]))
    assert main(["p3", "--all", str(tmp_path / "a.csv")]) == 0
    report = capsys.readouterr().out
    assert max(map(len, report.splitlines())) <= 80
    assert re.search(r"application-3 +0.923 +cpu3 \(0.500\)", report)  # 12 / (11 + 2)
    matrix = report.partition("Efficiencies")[2]
    assert (matrix.count("0.500"), matrix.count("1.000")) == (8, 88)


def test_a_function_is_explained_though_its_causes_outlast_its_cpu_time():
    analysis = Analysis(piled())
    for row in analysis.diagnoses:
        for work in row.work:
            work.cpu_seconds /= 3
    report = words(close_up_sections(analysis, "DOUBLE_add"))
    assert "bandwidth: 800 ms, 100%" in report and "Of these 800 ms, 267 ms are its own" in report
    assert "its own" not in words(close_up_sections(Analysis(piled()), "DOUBLE_add"))


def test_a_diagnosis_with_less_time_than_the_tables_says_why():
    analysis = Analysis(piled())
    assert "The tables" not in words(close_up_sections(analysis, "app.py:42"))
    next(row for row in analysis.lines if row.line == 42).seconds = 2.0
    assert "The tables give it 2.00 s" in words(close_up_sections(analysis, "app.py:42"))
    report = words(sections_of(analysis), everything=True)
    assert re.findall(r"(\S+): [^:;]*; (\S+ s) with all its waits", report) == [
        ("app.py:42", "2.00 s")
    ]


def test_a_math_function_is_no_cause_on_a_line_where_the_counts_do_not_have_it():
    profile = emptied({APP: "y = exp(x)\nz = y + y\n"})
    add_line(profile, APP, 1, "__svml_exp8_ha", 10**9, 1, 1000)
    add_line(profile, APP, 2, "__svml_exp8_ha", 0, 0.5, 500)
    profile.functions = [Function("__svml_exp8_ha", "/lib/python3/site-packages/numpy/umath.so")]
    causes = {row.line: [each.id for each in row.causes] for row in Analysis(profile).diagnoses}
    assert causes == {1: ["math-function"], 2: ["unexplained"]}


def test_a_diff_tells_functions_of_one_name_apart():
    profile = namesakes()
    profile.frames = [replace(frame, function="smooth") for frame in profile.frames]
    report = words(sections_of_diff(diff(profile, profile)))
    assert "smooth in models/utils.py" in report and "smooth in data/utils.py" in report


def test_quoted_code_keeps_its_own_backticks():
    code = "t.query('`a b` > 1')"
    sections = [
        Section("Time", 0, [Paragraph(f"{units.quoted(code)} beats {units.quoted('f()')}")])
    ]
    assert f"<code>{code}</code> beats <code>f()</code>" in unescape(page("t", sections))
    assert f"`` {code} `` beats `f()`" in markdown.render(sections)


def test_a_line_that_calls_a_compiled_loop_is_not_said_to_have_no_flops():
    analysis = Analysis(piled())
    next(row for row in analysis.diagnoses if row.line == 42).called_from = APP, 48, 48
    assert "its FLOPs are in compiled loops" in words(close_up_sections(analysis, "app.py:48"))
