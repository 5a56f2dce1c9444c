"""The HTML report in a real Chromium."""

import math
import shutil

import pytest
from core.made_profiles import HOSTILE, hostile, large, solver, timed

from flopline.analysis import Analysis
from flopline.api.results import Result
from flopline.cli.main import main
from flopline.profile import store

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect
WHY = "Where the time goes, and why"
PATIENCE = 60_000  # milliseconds


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    expect.set_options(timeout=PATIENCE)
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium, timeout=PATIENCE)


@pytest.fixture
def view(browser, tmp_path):
    """Opens a profile or a file. The test fails if the page errs or loads anything else."""
    context, faults = browser.new_context(offline=True), []
    context.set_default_timeout(PATIENCE)

    def open_page(subject):
        path = tmp_path / "report.html"
        if subject != path:
            Result(subject).save(path)
        page = context.new_page()
        page.on("console", lambda message: faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda asked: asked.url == path.as_uri() or faults.append(asked.url))
        page.goto(path.as_uri())
        return page

    yield open_page
    context.close()
    assert faults == []


def section(page, title):
    return page.locator("section", has=page.get_by_role("heading", name=title, exact=True))


def test_it_opens_on_the_verdict_and_annotates_the_source(view):
    page = view(solver())
    assert page.locator("h2").all_inner_texts()[:6] == [
        "Summary",
        WHY,
        "Notes",
        "Source",
        "Roofline",
        "Flame graph",
    ]
    expect(page.locator(".headline").first).to_be_in_viewport()
    margin = page.locator("#source tr", has_text="c = a @ b").locator("td, th").all_inner_texts()
    assert list(map(str.strip, margin[:5])) == [
        "40.0 G",
        "1.00 s",
        "f64 256-bit",
        "arithmetic",
        "5",
    ]
    targets = page.eval_on_selector_all(
        "a[href]", "links => links.map(a => !!document.querySelector(a.getAttribute('href')))"
    )
    assert len(targets) > 20 and all(targets)


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_a_ledger_is_a_stacked_bar_beside_its_statement(scheme, view):
    page = view(timed("f(a,\n  b)\n", (1, "waiting", 1), (2, "interpreter", 3)))
    page.emulate_media(color_scheme=scheme)
    for place in (page.locator(".item"), page.locator("#source tr", has_text="f(a,")):
        bar = place.get_by_role("img", name="interpreter 75% ±1%, waiting 25% ±1%")
        pieces = bar.locator("i").all()
        first, second = (piece.bounding_box() for piece in pieces)
        assert first["width"] / second["width"] == pytest.approx(3, rel=0.03)
        assert first["y"] == second["y"] and first["height"] > 0
        colour = "node => getComputedStyle(node).backgroundColor"
        assert pieces[0].evaluate(colour) != pieces[1].evaluate(colour)


def test_roofline_marks_lie_where_they_should_and_lead_to_their_lines(view):
    page = view(solver())
    marks = {line: page.locator(f'.chart a[aria-label^="app.py:{line}:"]') for line in (5, 6, 7)}
    boxes = {line: mark.locator(".mark").bounding_box() for line, mark in marks.items()}
    x = {line: box["x"] + box["width"] / 2 for line, box in boxes.items()}
    # Intensities of 2, 1 and 1/12, on a logarithmic axis.
    assert (x[7] - x[6]) / (x[5] - x[7]) == pytest.approx(math.log2(12), rel=0.03)
    marks[6].focus()
    expect(page.locator("#roofline .readout")).to_contain_text("bound: memory")
    page.keyboard.press("Enter")
    expect(page.locator(":focus")).to_contain_text("d = a + b")
    expect(page.locator(":focus")).to_be_in_viewport()
    page.get_by_role("checkbox", name="memory").uncheck()
    expect(marks[6]).to_be_hidden()


def test_the_flame_graph_weighs_zooms_and_follows_the_keys(view):
    page = view(solver())
    frames = page.locator(".frames")

    def share(label):
        frame = frames.get_by_role("button", name=label).first
        return frame.bounding_box()["width"] / frames.bounding_box()["width"]

    assert share("step (app.py:5)") == pytest.approx(40 / 49.02, abs=0.01)
    frames.locator('[tabindex="0"]').focus()
    for key in ("ArrowDown", "ArrowDown", "ArrowRight", "Enter"):
        page.keyboard.press(key)
    assert share("solve (linalg.py:400)") == pytest.approx(1, abs=0.01)
    assert share("dgemm_kernel") == pytest.approx(1, abs=0.01)
    page.keyboard.press("Escape")
    assert share("step (app.py:7)") == pytest.approx(8 / 49.02, abs=0.01)
    page.get_by_role("radio", name="by time").check()
    assert share("(waiting)") == pytest.approx(1 / 4, abs=0.01)


def test_tables_sort_by_value_from_the_keyboard(view):
    lines = section(view(solver()), "Lines")

    def sorted_by(name):
        lines.get_by_role("button", name=name, exact=True).press("Enter")
        return [text.removeprefix("app.py:") for text in lines.locator(".place").all_inner_texts()]

    assert sorted_by("FLOP/B") == ["5", "7", "(elsewhere)", "6", "11", "12"]
    assert sorted_by("FLOP/B") == ["11", "6", "(elsewhere)", "7", "5", "12"]  # unknown stays last
    assert sorted_by("line") == ["(elsewhere)", "5", "6", "7", "11", "12"]


def test_themes_follow_the_system_and_the_switch(view):
    page = view(solver())
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(22, 24, 29)")
    page.get_by_role("button", name="Switch theme").press("Space")
    expect(page.locator("body")).to_have_css("background-color", "rgb(255, 255, 255)")


def test_hostile_text_stays_text(view):
    page = view(hostile())
    assert page.locator("img").count() == 0 and page.locator("script").count() == 2
    tail = HOSTILE[HOSTILE.index("</script>") :]
    for title in ("Summary", WHY, "Findings", "Source", "Flame graph", "Lines", "Native functions"):
        assert tail in section(page, title).inner_text()


def test_a_diff_is_a_page_too(view, tmp_path):
    paths = [str(tmp_path / name) for name in ("old.flopline", "new.flopline")]
    store.save(solver(), paths[0])
    store.save(solver(scale=2), paths[1])
    assert main(["diff", *paths, "-o", str(tmp_path / "report.html")]) == 0
    assert "40.0 G → 80.0 G" in section(view(tmp_path / "report.html"), "Lines").inner_text()


def test_a_large_profile_makes_a_small_page(tmp_path):
    Result(large(20_000)).save(tmp_path / "report.html")
    assert (tmp_path / "report.html").stat().st_size < 5_000_000


def test_a_long_table_opens_on_request(view):
    lines = section(view(large(200)), "Lines")
    assert lines.locator("tbody tr:visible").count() == 15
    lines.locator(".more").click()
    assert lines.locator("tbody tr:visible").count() == len(Analysis(large(200)).lines)
