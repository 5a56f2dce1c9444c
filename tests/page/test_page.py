"""The HTML report in Chromium and in Firefox. It is one module, so that each starts only once."""

import base64
import gzip
import json
import math
import os
import re
import subprocess
import sys
from itertools import combinations

import pytest
from core.made_profiles import HOSTILE, hostile, large, solver, timed
from core.test_stored import STORED
from page.browsers import NARROW, READY, WIDE, middle
from page.profiles import APP, LONG_NAME, add_line, emptied, namesakes, piled
from support import needs_exact_engine

from flopline.api.results import Result
from flopline.cli.main import main
from flopline.profile import store

WHY = "#where-the-time-goes-and-why"
LIGHT, DARK = "rgb(255, 255, 255)", "rgb(22, 24, 29)"
PAPER = "getComputedStyle(document.body).backgroundColor"


@pytest.fixture(scope="module")
def pile(tmp_path_factory):
    Result(piled()).save(path := tmp_path_factory.mktemp("page") / "pile.html")
    return path


def at(line):
    return f'[data-at~="app.py:{line}"]'


def frame(label):
    return f'.frames [aria-label^="{label}"]'


def width_of(page, label):
    return page.box(frame(label))["width"] / page.box(".frames")["width"]


def explained(page):
    return page.text("#explanation h3")


def picked_in(page):
    return set(page.js("$$('main .picked').map((each) => each.closest('section').id)"))


class TestSelection:
    def test_it_opens_on_the_verdict_with_the_top_line_explained_beside_it(self, view):
        page = view(solver())
        assert page.texts("h2")[:6] == [
            *("Summary", "Where the time goes, and why", "Notes"),
            *("Source", "Roofline", "Flame graph"),
        ]
        assert page.is_in_sight(".headline") and page.is_in_sight("#explanation details[open]")
        assert explained(page) == page.text(".item a")
        assert page.box("#explanation")["left"] >= page.box("main")["right"]
        row = page.texts(f"#source {at(5)} > *")
        assert row == ["5", "c = a @ b", "1.00 s", "40.0 G", "f64 256-bit", "arithmetic"]

    def test_a_choice_anywhere_is_picked_out_everywhere(self, view, pile):
        page = view(pile)
        places = {WHY: ".code", "#source": ".text", "#assembly": ".text", "#roofline": "rect"}
        places |= {"#flame-graph": "", "#lines": ".number"}
        for line, (section, part) in zip([43, 42] * 3, places.items(), strict=True):
            page.click(f"{section} {at(line)} {part}")
            assert explained(page) == f"app.py:{line}", section
            assert picked_in(page) == {each[1:] for each in places}
            assert page.js(f"$$('.picked').every((each) => each.matches('{at(line)}'))")
            assert f"#at=app.py:{line}" in page.js("location.hash")
            page.click(".reset")

    def test_a_function_picks_out_its_frames_its_assembly_and_its_callers(self, view, pile):
        page = view(pile)
        page.click("#native-functions tbody .number")
        assert explained(page) == "DOUBLE_add"
        assert picked_in(page) == {"assembly", "flame-graph", "native-functions"}
        assert page.texts("#source .related th") == [str(line) for line in range(41, 47)]

    def test_every_line_of_a_statement_is_picked_out(self, view):
        page = view(timed("x\nf(a,\n  b)\n", (1, "native", 9), (2, "waiting", 1), (3, "native", 3)))
        page.click(f"#source {at(3)} .text")
        assert page.texts("#source .picked th") == ["2", "3"]
        assert page.texts("#explanation h3") == ["app.py:3", "app.py:2"]

    def test_a_chosen_row_keeps_its_colour_under_the_pointer(self, view, pile):
        page = view(pile)
        page.click(f"#lines {at(44)} .number")
        clicked, other = (
            page.js(f"getComputedStyle($('{place} {at(44)}')).backgroundColor")
            for place in ("#lines", "#source")
        )
        assert clicked == other

    def test_a_link_centres_its_line_each_time(self, view, pile):
        page = view(pile)
        for link, section, line in [(f"#lines {at(46)} a", "#source", 46)] * 2 + [
            (f"#source {at(43)} .text a", "#assembly", 43)
        ]:
            page.js("$$('.listing').forEach((each) => (each.scrollTop = 0))")
            page.click(link)
            assert page.is_in_sight(f"{section} {at(line)}")
            assert middle(page.box(f"{section} {at(line)}"))[1] == pytest.approx(420, abs=30)

    def test_a_line_has_one_time(self, view, pile):
        page = view(pile, at="#at=app.py:41&weight=time")
        page.focus(f".frames {at(41)}")
        for place in (WHY, "#source", "#lines"):
            assert "1.00 s" in page.text(f"{place} {at(41)}")
        for place in ("#roofline .readout", "#flame-graph .readout", "#explanation"):
            assert "1.00 s" in page.text(place)
        assert "while it computes, which is 80% of that time" in page.text("#explanation")

    def test_files_of_one_name_are_told_apart(self, view):
        page, names = view(namesakes()), ["models/utils.py:3", "data/utils.py:3"]
        for place in (".item a", "#lines .place", ".chart .label"):
            assert sorted(page.texts(place)) == sorted(names)
        page.click('#lines [data-at^="data"] a')
        assert page.texts("#source .picked .text") == ["data = a + b"]


class TestHistory:
    def test_back_and_a_link_restore_the_choice(self, view, pile):
        page = view(pile)
        for line in (44, 45):
            page.click(f"#lines {at(line)} a")
        url = page.js("location.hash")
        page.back()
        page.until("$('#explanation h3').textContent === 'app.py:44'")
        assert page.texts("#source .picked th") == ["44"]
        view(pile, at=url)
        assert explained(page) == "app.py:45" and page.is_in_sight(f"#source {at(45)}")

    def test_controls_charts_and_theme_survive_leaving_and_reloading(self, view, pile):
        page = view(pile)
        other = LIGHT if page.js(PAPER) == DARK else DARK
        for control in ("[value=time]", frame("<module> (app.py:48)"), "#theme", "[name=close-up]"):
            page.click(control)
        page.click("#lines th button")
        marks = page.js("$('.chart').innerHTML").count("<path")

        def check():
            page.until(f"$('main') && {READY}")
            assert page.js("$('[value=time]').checked && $('[name=close-up]').checked")
            assert width_of(page, "memcpy") == pytest.approx(1, abs=0.01)  # it has no FLOPs
            assert (page.js(PAPER), explained(page)) == (other, "app.py:48")
            assert page.js("$('#lines th').ariaSort") == "ascending"
            assert page.js("$('.chart').innerHTML").count("<path") == marks

        page.reload()
        check()
        (away := pile.with_name("away.html")).write_text("<!doctype html><meta charset=utf-8>")
        page.go(away.as_uri())
        page.back()
        check()

    def test_files_with_a_diagnosis_or_the_choice_are_open_after_a_reload(self, view):
        profile = emptied({f"/{name}.py": "x = a + b\n" for name in "abcde"})
        for file, seconds in zip(profile.sources, (3, 2, 1, 0.02, 0.01), strict=True):
            add_line(profile, file, 1, "DOUBLE_add", 1000, seconds, round(1000 * seconds))
        page, folds = view(profile), "$$('#source details').map((each) => each.open)"
        assert page.js(folds) == [True, True, True, False, False]
        page.click('#lines [data-at="e.py:1"] a')
        page.reload()
        page.until(f"$('main') && {READY}")
        assert page.js(folds) == [True, True, True, False, True]

    def test_a_url_that_names_nothing_here_does_no_harm(self, view, pile):
        page = view(pile, at='#at=no"such&in=theme&zoom=length&weight=x&sort.lines.1=99')
        assert width_of(page, "all") == pytest.approx(1) and not picked_in(page)
        assert "Choose a line" in page.text("#explanation")


class TestRoofline:
    def test_marks_and_stalks_lie_where_they_should(self, view):
        page = view(solver())
        x = {line: middle(page.box(f".chart {at(line)} .mark"))[0] for line in (5, 6, 7)}
        # Intensities of 2, 1/12 and 1, on a logarithmic axis.
        assert (x[7] - x[6]) / (x[5] - x[7]) == pytest.approx(math.log2(12), rel=0.05)
        # Lines 5 and 7 reach 40 and 16 of the same 48 GFLOP/s.
        lengths = [page.js(f"$('.chart {at(line)} .stalk').getBBox().height") for line in (5, 7)]
        assert lengths[1] / lengths[0] == pytest.approx(math.log(3) / math.log(1.2), rel=0.01)
        page.click('[name="hide.memory"]')
        assert page.js(f"$$('.chart {at(6)}').length") == 0

    @pytest.mark.parametrize("size", [WIDE, NARROW], ids=["wide", "narrow"])
    def test_each_mark_of_a_pile_has_a_legible_label_that_chooses_it(self, view, pile, size):
        page = view(pile, size)
        assert sorted(page.texts(".chart .label")) == [f"line {line}" for line in range(41, 47)]
        assert len(page.texts(".roof-label")) == 6  # four bandwidths and two peaks
        boxes = "$$('{}').map((each) => each.getBoundingClientRect().toJSON())"
        assert (
            min(each["height"] for each in page.js(boxes.format(".axis, .roof-label, .label text")))
            >= 11
        )
        for a, b in combinations(page.js(boxes.format(".label rect")), 2):
            beside = a["right"] <= b["left"] or b["right"] <= a["left"]
            assert beside or a["bottom"] <= b["top"] or b["bottom"] <= a["top"]
        for line, part in [(42, "rect"), (45, "rect"), (44, ".mark"), (45, ".mark")]:
            page.click(f".chart {at(line)} {part}", touch=size == NARROW)
            page.until(f"$('#explanation h3').textContent === 'app.py:{line}'")

    def test_a_line_without_a_mark_has_a_reason(self, view, pile):
        page = view(pile)
        reasons = {47: "a rate needs 10 samples, and it has 4", 48: "no floating-point work"}
        for line, reason in reasons.items():
            assert reason in page.text(f"#roofline p{at(line)}")
        for line, reason in (reasons | {49: "under 2% of the run"}).items():
            page.click(f"#source {at(line)} .text")
            assert reason in page.text("#explanation")


class TestFlameGraph:
    def test_it_weighs_and_follows_the_keys(self, view):
        page = view(solver())
        assert width_of(page, "step (app.py:5)") == pytest.approx(40 / 49.02, abs=0.01)
        page.focus('.frames [tabindex="0"]')
        page.keys("ArrowDown", "ArrowDown", "ArrowRight", "Enter")
        assert width_of(page, "solve (linalg.py:400)") == pytest.approx(1, abs=0.01)
        page.focus("#theme")
        page.keys("Escape")
        assert width_of(page, "step (app.py:7)") == pytest.approx(8 / 49.02, abs=0.01)
        assert explained(page) == "app.py:7"
        page.click("[value=time]")
        assert width_of(page, "(waiting)") == pytest.approx(1 / 4, abs=0.01)

    @pytest.mark.parametrize("size", [WIDE, NARROW], ids=["wide", "narrow"])
    def test_a_frame_with_a_long_name_zooms_and_the_button_resets(self, view, pile, size):
        page = view(pile, size)
        before = width_of(page, "at::native")
        page.click(frame("at::native"), touch=size == NARROW)
        page.until("location.hash.includes('zoom')")
        assert width_of(page, "at::native") == pytest.approx(1, abs=0.01)
        assert explained(page) == LONG_NAME
        page.click(".reset")
        assert width_of(page, "at::native") == before < 0.2

    def test_a_search_finds_a_frame_that_is_too_narrow_to_draw(self, view, pile):
        page = view(pile)
        assert not page.texts(frame("rare_function"))
        page.click("[name=find]")
        page.keys(*"RARE")
        assert page.text("#flame-graph .readout").startswith("1 found")
        page.keys("Enter")
        assert page.is_in_sight(".frames .found") and explained(page) == "rare_function"

    def test_a_link_to_a_function_without_a_frame_stays_in_its_table(self, view):
        profile = piled()
        add_line(profile, APP, 50, "tiny", 1, 1e-6, 1)
        page = view(profile)
        page.click('#native-functions a[href^="#at=tiny"]')
        assert explained(page) == "tiny" and "in=native-functions" in page.js("location.hash")

    def test_a_table_leads_to_a_frame_under_the_weight_that_has_it(self, view, pile):
        page = view(pile)
        page.click('#native-functions a[href^="#at=memcpy"]')
        assert page.js("$('[value=time]').checked") and page.is_in_sight(frame("memcpy"))


class TestTables:
    def test_they_sort_by_value_from_the_keyboard(self, view):
        page = view(solver())

        def sorted_by(name):
            page.focus(f"#lines th:nth-child({page.texts('#lines th').index(name) + 1}) button")
            page.keys("Enter")
            return [text.removeprefix("app.py:") for text in page.texts("#lines .place")]

        assert sorted_by("FLOP/B") == ["5", "7", "(elsewhere)", "6", "11", "12"]
        assert sorted_by("FLOP/B") == ["11", "6", "(elsewhere)", "7", "5", "12"]  # unknown last
        assert sorted_by("line") == ["(elsewhere)", "5", "6", "7", "11", "12"]

    def test_the_last_row_of_a_long_one_can_be_found(self, view):
        page = view(large(400))
        *_, other, last = page.texts("#lines .place")
        row = f'#lines [data-at="{last}"]'
        assert page.js(f"$('{row}').checkVisibility()")  # so the browser's own search has it
        page.click("#lines input")
        page.keys(*other)
        assert page.texts("#lines tbody tr:not([hidden]) .place") == [other]
        page.js(f"location.hash = '#at={last}&in=lines&find.lines.1={other}'")
        page.until(f"!$('{row}').hidden")
        assert page.is_in_sight(f"{row} a")
        key = page.js("$('#source details details [data-at]').dataset.at")  # in a folded file
        page.js(f"location.hash = '#at={key}&in=source'")
        page.until("document.activeElement.closest('#source')")
        assert page.is_in_sight(f'#source [data-at="{key}"]')

    def test_a_ledger_is_a_stacked_bar_beside_its_statement(self, view):
        page = view(timed("f(a,\n  b)\n", (1, "waiting", 1), (2, "interpreter", 3)))
        for place in (".item", "#source", "#explanation"):
            bar = f'{place} [aria-label="interpreter 75% ±1%, waiting 25% ±1%"]'
            first, second = (page.box(f"{bar} :nth-child({number})") for number in (1, 2))
            assert first["width"] / second["width"] == pytest.approx(3, rel=0.03)
            colours = page.js(
                f"$$('{bar} i').map((each) => getComputedStyle(each).backgroundColor)"
            )
            assert first["y"] == second["y"] and first["height"] > 0 and len(set(colours)) == 2


class TestAccess:
    def test_a_tap_on_a_phone_shows_source_and_reason(self, view, pile):
        page = view(pile, NARROW)
        assert not page.js("$('#explanation').checkVisibility()")
        page.click(f"#source {at(44)} .text", touch=True)
        page.until("$('#explanation').checkVisibility()")
        assert page.text("#explanation .code").startswith("v44 = a + b")
        assert page.text("#explanation summary").startswith("bandwidth")
        for part in (f"#source {at(44)} .text", "#explanation .code", "#explanation details p"):
            assert page.is_in_sight(part) and page.box(part)["right"] <= NARROW[0]
        page.click(".close", touch=True)
        page.until("!$('#explanation').checkVisibility()")
        cut = "$('#lines .cut').scrollWidth > $('#lines .cut').clientWidth"
        assert page.js(cut)
        page.click("#lines .cut", touch=True)
        page.until(f"!({cut})")

    def test_the_keyboard_walks_the_source_and_reaches_the_explanation(self, view, pile):
        page = view(pile)
        page.focus(f"#lines {at(44)} a")
        page.keys("Enter", "ArrowDown", "Enter")
        assert explained(page) == "app.py:45"
        page.keys("e", "Tab")
        assert page.js("$('#explanation').contains(document.activeElement)")
        page.keys("e", "Tab")
        assert page.js("document.activeElement.closest('section').id") == "assembly"
        page.focus(f".chart {at(42)}")
        page.keys("Enter")
        assert explained(page) == "app.py:42"

    def test_the_theme_follows_the_system_and_the_switch(self, view, pile):
        page = view(pile)
        is_dark = page.js("matchMedia('(prefers-color-scheme: dark)').matches")
        assert page.js(PAPER) == (DARK if is_dark else LIGHT)
        page.click(f"#source {at(44)} .text")
        page.focus("#theme")
        page.keys("Enter")
        page.back()
        page.until("!location.hash.includes('at=')")
        assert page.js(PAPER) == (LIGHT if is_dark else DARK)

    def test_hostile_text_stays_text(self, view):
        page, tail = view(hostile()), HOSTILE[HOSTILE.index("</script>") :]
        for place in ("#summary", WHY, "#findings", "#source", "#lines", "#explanation"):
            assert tail in page.text(place)
        page.click("#native-functions a")
        assert tail in explained(page) and tail in page.text(".frames")
        assert not page.texts("img") and len(page.texts("script:not([type*='/'])")) == 1


def check_whole(page):
    """What holds for every page, on a phone."""
    assert page.js("document.documentElement.scrollWidth") <= NARROW[0]
    for place in ("h1, h2", "nav a"):
        assert len(set(page.texts(place))) == len(page.texts(place))
    assert not [
        text for text in page.texts("h2, p:not(.code), td:not(.code, .text)") if "`" in text
    ]
    assert page.js("$$('nav a').every((link) => $(link.hash))")
    if page.texts("#explanation"):
        keys = page.js("$$('[data-at]').flatMap((each) => each.dataset.at.split(' '))")
        explanations = json.loads(gzip.decompress(base64.b64decode(page.text("aside script"))))
        assert all(re.search("<p|<table", explanations[key]["html"]) for key in keys)


class TestKinds:
    @pytest.mark.parametrize("kind", ["run", "attach", "isa", "ops", "watch"])
    def test_a_stored_profile_can_be_explored(self, view, kind):
        page = view(store.load(STORED / f"{kind}.flopline"), NARROW)
        check_whole(page)
        name = page.text("main .place a")
        page.click("main .place a", touch=True)
        page.until("$('#explanation').checkVisibility()")
        assert explained(page) == name and page.texts("#explanation .body p")

    def test_timeit_says_each_thing_once(self, view):
        page = view(store.load(STORED / "timeit.flopline"), NARROW)
        check_whole(page)
        assert page.text("h1").count("timeit") == 1
        assert page.box("#time-per-call img")["width"] >= 600

    def test_an_operation_has_its_lines(self, view):
        page = view(store.load(STORED / "ops.flopline"))
        page.click('#operations a[href="#at=add"]')
        line, calls, time, *_ = page.texts('#explanation tr[data-at="product.py:6"] td')
        assert (line, calls) == ("product.py:6", "40") and time in page.text("#operations .picked")
        page.click("#explanation .place a")
        assert "c = a + b" in page.text("#source .picked") and page.is_in_sight("#source .picked")

    def test_merged_ranks(self, view, tmp_path):
        paths = [str(tmp_path / f"{rank}.flopline") for rank in range(2)]
        for rank, path in enumerate(paths):
            store.save(solver(rank=rank, scale=1 + rank), path)
        assert main(["report", *paths, "-o", str(tmp_path / "a.html")]) == 0
        page = view(tmp_path / "a.html", NARROW, "#at=app.py:5")
        check_whole(page)
        assert len(page.texts("#ranks tbody tr")) == 2 and "120 GFLOP" in page.text("#explanation")

    @needs_exact_engine
    def test_a_notebook(self, view, notebook):
        page = view(notebook / "cell.html", NARROW)
        check_whole(page)
        page.click('#lines tr[data-at*="_:2~"] a')
        assert (explained(page), page.text("#explanation .code")) == ("<In[2]>:2", "b = a + a")
        assert page.texts("#source .picked :is(.text, .flops)") == ["b = a + a", "4.10 k"]
        page = view(notebook / "output.html")
        assert "b = a + a" in page.texts("td") and not page.texts("script, a")

    def test_a_diff_has_both_sources_with_the_largest_gain_first(self, view, tmp_path):
        source = "a = load()\nb = a[rows]\nc = b.sum()\n"
        old = timed(source, (1, "native", 1), (2, "native", 3), (3, "native", 1))
        source = "import x\nlog(1)\n" + source.replace("rows", "1:")
        new = timed(source, (2, "native", 0.5), (3, "native", 1), (5, "native", 1.01))
        paths = [str(tmp_path / name) for name in ("old.flopline", "new.flopline")]
        store.save(old, paths[0])
        store.save(new, paths[1])
        assert main(["diff", *paths, "-o", str(tmp_path / "a.html")]) == 0
        page, first = view(tmp_path / "a.html"), "#lines tbody tr"
        assert page.texts("#lines .side code")[:3] == ["b = a[rows]", "b = a[1:]", "log(1)"]
        assert (page.text("del"), page.text("ins")) == ("rows", "1:")
        old, new = (page.box(f"{first} > :nth-child({number})") for number in (1, 2))
        assert old["y"] == new["y"] and old["right"] <= new["left"] + 1
        for text in ("log(1)", "a[rows]"):  # the largest loss, and then the largest gain
            page.click("#lines th.number button")
            assert text in page.text(first)
        page.click(first)
        assert "at=app.py:4" in page.js("location.hash") and "rows" in page.text(".picked")
        check_whole(view(tmp_path / "a.html", NARROW))

    def test_p3_names_the_limit_and_has_a_matrix(self, view, portability):
        page = view(portability, NARROW)
        check_whole(page)
        assert "harmonic mean" in page.text("#performance-portability")
        limits = page.texts("[id^=problem] td:nth-child(3)")
        assert limits == [f"cpu{number} ({1 / (2 + number):.3f})" for number in range(8)]
        assert len(page.texts("[id^=efficiencies] tbody tr")) == 12
        assert view(portability).box("[id^=efficiencies] table")["right"] <= WIDE[0]


NOTEBOOK = """
from pathlib import Path
from IPython import InteractiveShell
shell = InteractiveShell.instance()
shell.display_formatter.active_types = ["text/html"]
shell.display_pub.publish = lambda data, **_: Path("output.html").write_text(
    "<!doctype html><meta charset=utf-8>" + data["text/html"]
)
set_up = "%load_ext flopline\\nimport numpy\\na = numpy.ones(4096)"
for cell in set_up, "%%flopline -o cell.html\\nb = a + a":
    shell.run_cell(cell, store_history=True).raise_error()
"""


@pytest.fixture(scope="module")
def notebook(tmp_path_factory):
    pytest.importorskip("IPython")
    folder = tmp_path_factory.mktemp("notebook")
    environment = os.environ | {"IPYTHONDIR": str(folder)}
    subprocess.run([sys.executable, "-c", NOTEBOOK], cwd=folder, env=environment, check=True)
    return folder


@pytest.fixture(scope="module")
def portability(tmp_path_factory):
    """8 applications on 12 platforms. Application N is slow only on platform N."""
    folder = tmp_path_factory.mktemp("p3")
    rows = [
        f"app {a} with a long name,cpu{p},{2 + a if a == p else 1}"
        for a in range(8)
        for p in range(12)
    ]
    (folder / "a.csv").write_text("\n".join(["application,platform,fom", *rows]))
    assert main(["p3", str(folder / "a.csv"), "-o", str(folder / "a.html")]) == 0
    return folder / "a.html"
