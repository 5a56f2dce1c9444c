"""Markdown reports, as an independent parser reads them."""

import random

import pytest
from markdown_it import MarkdownIt
from support import run_flopline

from flopline.report import text
from flopline.report.document import Number, Paragraph, Place, Section, Table
from flopline.report.markdown import render

PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
PIECES = [*"\\*_[]()<>&|~$#!-+=`. ", "a", "1", "<b>", "&lt;", "```", "@me", "http://x", "12. "]


def read(markdown):
    """The kinds of block, and the text of each."""
    tokens = PARSER.parse(markdown)
    inline = [child for token in tokens for child in token.children or ()]
    assert {child.type for child in inline} <= {"text", "code_inline"}
    texts = [
        "".join(child.content for child in token.children) if token.children else token.content
        for token in tokens
        if token.type in ("inline", "fence")
    ]
    return [token.tag for token in tokens if token.nesting >= 0 and token.tag], texts


def bare(text):
    return text.replace("`", "").replace(" ", "")


@pytest.mark.parametrize("seed", range(5))
def test_any_text_stays_text(seed):
    rng = random.Random(seed)
    for _ in range(200):
        text = "".join(rng.choices(PIECES, k=rng.randrange(1, 8))) + "z"
        table = Table([text, "time"], [[text, Number("<1%", 0)]])
        parts = [Paragraph(text), Paragraph(text, "code"), table]
        tags, texts = read(render([Section(text, 0, parts)]))
        assert " ".join(tags) == "h2 p code table thead tr th th tbody tr td td", text
        title, paragraph, code, column, _, entry, number = texts
        assert (code, entry.strip(), number) == (text + "\n", text.strip(), "<1%")
        assert bare(title) == bare(paragraph) == bare(column) == bare(text)


def test_nobody_is_mentioned_and_nothing_is_linked():
    warning = Paragraph("@team, see #12 or https://example.com", "warning", Place("a_b.py", 3))
    assert "> `a_b.py:3`: `@team,` see `#12` or `https://example.com`" in render(
        [Section("Findings", 0, [warning])]
    )


def test_run_show_and_diff_write_it(tmp_path):
    stored, *reports = (tmp_path / name for name in ("p.flopline", "run.md", "show.md", "diff.md"))
    (script := tmp_path / "nap.py").write_text("import time\ntime.sleep(0.3)\n")
    run_flopline("run", "--engine", "sample", "-o", stored, "-o", reports[0], script, check=True)
    run_flopline("show", "nap.py:2", stored, "-o", reports[1], check=True)
    run_flopline("diff", stored, stored, "-o", reports[2], check=True)
    run, show, diff = (report.read_text() for report in reports)
    assert "### `nap.py:2`: " in run and "```\ntime.sleep(0.3)\n```" in run
    assert "**Remedy:** " in run and "**Remedy:** " in show
    assert "table" in read(diff)[0]


def test_no_form_advises_a_flag_that_would_show_no_more():
    sections = [Section("Modules", 1, [Paragraph("… and 2 more (--all shows them)", "note")])]
    for draw in (text.render, render):
        assert "--all" in draw(sections)
        assert "(further down)" in draw(sections, everything=True)
    assert "(the summary has them)" in text.render(sections, more="the summary has them")
