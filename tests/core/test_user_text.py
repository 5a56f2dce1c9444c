"""Source lines, file names and symbols stay text, and are quoted as they were when they ran."""

import csv
import json
import os
import xml.etree.ElementTree as xml
from functools import partial
from pathlib import Path

import msgspec
import pytest
from core.made_profiles import HOSTILE, hostile
from support import run_flopline

import flopline
from flopline.analysis import Analysis
from flopline.api.results import Result
from flopline.capture.user_code import UserCode, keep_sources
from flopline.profile import store
from flopline.profile.builder import Builder
from flopline.profile.model import Process, Profile
from flopline.report import outputs
from flopline.report.contents import plots_of
from flopline.report.pictures import picture

NAMES = ("name", "application", "applications", "platform", "platforms", "problem", "command")


def test_text_spells_out_escapes_and_keeps_markup(tmp_path):
    outputs.write(Analysis(hostile()), tmp_path / "a.txt", everything=True)
    report = (tmp_path / "a.txt").read_text()
    assert all(line.isprintable() for line in report.split("\n"))
    assert "[/bold]" in report and r"\x1b[2J" in report


def test_json_keeps_the_text_exactly(tmp_path):
    for suffix in ("json", "speedscope.json", "trace.json"):
        Result(hostile()).save(tmp_path / f"a.{suffix}")
        assert "\x1b" not in (tmp_path / f"a.{suffix}").read_text()
    assert json.loads((tmp_path / "a.json").read_text())["functions"][0]["name"] == HOSTILE


@pytest.mark.parametrize("has_lines", [True, False])
def test_no_csv_cell_is_a_formula(has_lines, tmp_path):
    profile = hostile()
    if not has_lines:
        profile.frames, profile.stacks, profile.sampling = [], [], None
        for count in profile.counts:
            count.stack = None
    Result(profile).save(tmp_path / "a.csv")
    with open(tmp_path / "a.csv", newline="") as file:
        cells = [cell for row in csv.reader(file) for cell in row]
    assert any(cell.startswith("'=") for cell in cells)
    assert not any(cell.startswith(("=", "+", "-", "@")) or "\x1b" in cell for cell in cells)


@pytest.mark.parametrize("with_roofs", [True, False])
def test_plots_are_well_formed_and_hold_no_script(with_roofs, tmp_path):
    profile = hostile()
    profile.ceilings = profile.ceilings if with_roofs else None
    Result(profile).save(tmp_path / "a.svg")
    picture = xml.parse(tmp_path / "a.svg").getroot()
    assert not [node for node in picture.iter() if node.tag.endswith(("script", "img"))]
    assert "$^$" in "".join(picture.itertext())


def test_a_path_that_is_not_utf8_reaches_every_form(tmp_path):
    profile = hostile(os.fsdecode(b"/caf\xe9.py"))
    for suffix in outputs.SUFFIXES:
        Result(profile).save(tmp_path / f"a{suffix}")
    assert r"caf\udce9.py:5" in repr(flopline.load(tmp_path / "a.flopline"))


def test_a_script_that_rewrites_itself_is_quoted_as_it_ran(tmp_path):
    script = tmp_path / "данные 数" / "é.py"
    script.parent.mkdir()
    script.write_bytes(
        b"# coding: latin-1\n\x0c\nimport time\n"
        b"open(__file__, 'w').write('CHANGED\\n'.lower() * 9)\n"
        b"time.sleep(0.5)  # d\xe9j\xe0\n"
    )
    saved = tmp_path / "a.flopline"
    first = run_flopline("run", "--engine", "sample", "-o", saved, script, check=True).stderr
    script.unlink()
    for report in (first, run_flopline("report", saved, check=True).stdout):
        assert "é.py:5" in report and "# déjà" in report and "changed" not in report
    ascii_only = run_flopline("report", saved, env={"PYTHONIOENCODING": "ascii"}, check=True)
    assert "time.sleep(0.5)" in ascii_only.stdout


def captured(*stacks, **facts):
    """A profile of stacks of (file, line, function, first line), with its sources kept."""
    profile = Profile(kind="run", **facts)
    builder, tops = Builder(profile), []
    for frames in stacks:
        stack = None
        for frame in frames:
            stack = builder.stack(stack, UserCode().frame(*frame, "/"))
        tops.append(stack)
    keep_sources(profile)
    return profile, [profile.frames[profile.stacks[top].frame].user for top in tops]


def test_a_module_edited_during_the_run_is_not_misquoted(tmp_path):
    path = tmp_path / "model.py"
    path.write_text("# a new first line\ndef step():\n    pass\n")
    assert str(path) in captured([(str(path), 3, "step", 2)])[0].sources
    profile, _ = captured([(str(path), 2, "step", 1)])
    assert not profile.sources and "has changed" in profile.notes[0]


@pytest.mark.parametrize("file", ["/a\0b.py", "/a\ud800.py", "/" + "a" * 5000])
def test_a_name_that_no_file_can_have_has_no_source(file):
    assert captured([(file, 1, "f", 1)])[0].sources == {}


def test_generated_code_is_charged_to_its_caller():
    script, command = ("/gone.py", 1, "<module>", 1), ("<string>", 3, "<module>", 1)
    method, own = ("<string>", 3, "__create_fn__.<locals>.__init__", 2), ("<string>", 2, "f", 1)
    assert captured([script, method], [command, own])[1] == [False, True]
    sources = {"<string>": "def f():\n    pass\nf()"}
    stacks = [command], [command, own], [command, method], [command, command]
    assert captured(*stacks, sources=sources)[1] == [True, True, False, False]
    helper = Process(2, ["python", "-c", "from multiprocessing.spawn import spawn_main"])
    assert captured([command], processes=[helper])[1] == [False]


@pytest.mark.parametrize(
    ("file", "own"),
    [
        ("/any/cache/tk/ctkd6el2qjnarpb473wdcr3r7uietuqea6kfi63nrjwmfrqo2tqa.py", False),
        ("/tmp/tmpq1/_remote_module_non_scriptable.py", False),
        ("<generated code>", False),
        ("/home/me/ml/convolution.py", True),
    ],
)
def test_a_module_that_a_library_wrote_is_not_the_users(file, own):
    assert (file in UserCode()) == own


@pytest.mark.parametrize("kind", ["ops", "p3", "timeit", "watch"])
def test_names_stay_text_in_other_kinds_of_profile(kind, tmp_path):
    def renamed(value, key=None):
        if isinstance(value, dict):
            return {name: renamed(entry, name) for name, entry in value.items()}
        if isinstance(value, list):
            return [renamed(entry, key) for entry in value]
        named = isinstance(value, str) and (key in NAMES or value.endswith(".py"))
        return HOSTILE.replace("/", "") + value.replace("/", "") if named else value

    stored = store.load(Path(__file__).with_name("stored") / f"{kind}.flopline")
    profile = msgspec.convert(renamed(msgspec.to_builtins(stored)), Profile)
    for suffix in ("txt", "html", "csv"):
        outputs.write(Analysis(profile), tmp_path / f"a.{suffix}", everything=True)
        content = (tmp_path / f"a.{suffix}").read_text()
        assert "onerror" in content and "\x1b" not in content
    assert "<img src=x" not in (tmp_path / "a.html").read_text()
    for plot in plots_of(Analysis(profile)):
        xml.fromstring(
            picture(partial(plot.draw, Analysis(profile)), "svg")
        )  # ill-formed with an escape
