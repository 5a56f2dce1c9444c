import argparse
import json
import os
import pty
import subprocess
import termios

import pytest
from core.made_profiles import SOLVER_FLOPS, solver
from support import FLOPLINE, run_flopline

from flopline.analysis import Analysis
from flopline.capture.target import Target
from flopline.cli.main import COMMANDS, main
from flopline.cli.options import add_target, target_from
from flopline.profile import cache, store
from flopline.report import text
from flopline.report.contents import sections_of


@pytest.mark.parametrize(
    ("words", "target"),
    [
        ("--all a.py -o x --all", Target("script", "a.py", ("-o", "x", "--all"))),
        ("a.py -- b", Target("script", "a.py", ("--", "b"))),
        ("-o x.txt -m pip -c y -- z", Target("module", "pip", ("-c", "y", "--", "z"))),
        ("-c pass -m x", Target("code", "pass", ("-m", "x"))),
        ("-o x.txt -- sh -c true -- y", Target("program", "sh", ("-c", "true", "--", "y"))),
    ],
)
def test_everything_after_the_target_is_the_targets(words, target, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    parser = argparse.ArgumentParser(allow_abbrev=False)
    add_target(parser)
    assert target_from(parser.parse_args(words.split())) == target


@pytest.mark.parametrize("command", [None, *COMMANDS])
def test_every_help_has_an_example(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([command, "--help"] if command else ["--help"])
    assert f"flopline {command or ''}" in capsys.readouterr().out.partition("example:")[2]


@pytest.mark.parametrize(
    "words", ["nonsense", "run", "run -m", "run --", "run --tag x a.py", "report --what"]
)
def test_a_usage_error_is_one_line(words, capsys):
    try:
        status = main(words.split())
    except SystemExit as end:
        status = end.code
    assert status == 2
    assert len(capsys.readouterr().err.splitlines()) == 1


@pytest.mark.parametrize("name", ["no/a.json", "a.xyz", "/proc/a.json", "x" * 300 + ".json"])
def test_a_bad_output_is_refused_before_the_target_starts(name, tmp_path, capsys):
    marker = tmp_path / "ran"
    assert main(["run", "-o", str(tmp_path / name), "--", "touch", str(marker)]) == 2
    assert name in capsys.readouterr().err
    assert not os.listdir(tmp_path)


def test_rank_and_tags_reach_the_output(tmp_path):
    options = ["--engine", "sample", "-o", tmp_path / "{x}-{rank}.json", "--tag", "size=a=b"]
    run_flopline("run", *options, "--", "true", env={"PMI_RANK": "3"}, check=True)
    assert json.loads((tmp_path / "{x}-3.json").read_text())["tags"] == {"size": "a=b"}


def test_report_shows_the_latest_of_a_bounded_cache(empty_cache, tmp_path, capsys):
    assert main(["report"]) == 2
    assert "no capture" in capsys.readouterr().err
    for scale in range(1, cache.KEPT + 6):
        cache.keep(solver(scale=scale))
    assert len(list(empty_cache.rglob("*.flopline"))) == cache.KEPT
    assert main(["report", "-o", str(tmp_path / "a.json")]) == 0
    flops = json.loads((tmp_path / "a.json").read_text())["totals"]["flops"]
    assert flops == (cache.KEPT + 5) * SOLVER_FLOPS


def test_a_home_that_cannot_be_written_costs_only_the_cache():
    home = {"HOME": "/proc/nobody", "XDG_CACHE_HOME": ""}
    done = run_flopline("run", "--engine", "sample", "--", "true", env=home, check=True)
    assert "flopline run" in done.stderr


def test_a_home_that_cannot_be_written_leaves_plotting_quiet(tmp_path):
    store.save(solver(), tmp_path / "a.flopline")
    unset = dict.fromkeys(("XDG_CACHE_HOME", "XDG_CONFIG_HOME", "MPLCONFIGDIR"), "")
    home = {"HOME": "/proc/nobody", **unset}
    done = run_flopline("report", "-o", "a.svg", "a.flopline", env=home, cwd=tmp_path, check=True)
    assert done.stderr == "" and "<svg" in (tmp_path / "a.svg").read_text()


def test_with_no_standard_error_a_refusal_stays_out_of_standard_output():
    done = run_flopline("report", "absent.flopline", preexec_fn=lambda: os.close(2))
    assert (done.returncode, done.stdout) == (2, "")


def test_a_form_that_does_not_apply_costs_no_other_output(tmp_path, capsys):
    profile = solver()
    profile.kind, profile.counts, profile.sampling = "machine", None, None
    store.save(profile, tmp_path / "m.flopline")
    outputs = ["-o", f"{tmp_path}/a.speedscope.json", "-o", f"{tmp_path}/a.json"]
    assert main(["report", *outputs, f"{tmp_path}/m.flopline"]) == 2
    assert "no stacks" in capsys.readouterr().err
    assert sorted(os.listdir(tmp_path)) == ["a.json", "m.flopline"]


@pytest.mark.parametrize(("extra", "coloured"), [({}, True), ({"NO_COLOR": "1"}, False)])
def test_a_terminal_gets_colour_and_its_full_width(extra, coloured, monkeypatch):
    monkeypatch.setattr(os, "environ", {"TERM": "xterm"} | extra)
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (40, 140))
    with open(terminal, "w", encoding="utf-8") as stream, open(screen, "rb", 0) as shown:
        text.show(
            [part for part in sections_of(Analysis(solver())) if part.title == "Lines"], stream
        )
        report = b""
        while b"time.sleep" not in report:
            report += shown.read(4096)
    assert (b"\x1b[" in report) == coloured and b"bound" in report


def test_a_full_disk_under_standard_output_is_one_line(tmp_path):
    store.save(solver(), tmp_path / "a.flopline")
    with open("/dev/full", "w") as full:
        command = [*FLOPLINE, "report", tmp_path / "a.flopline"]
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1)


def test_a_capture_that_misses_the_cache_says_that_an_earlier_one_is_there(empty_cache):
    cache.keep(solver())
    limit = ["prlimit", "--fsize=100"]
    command = [*limit, *FLOPLINE, "run", "--engine", "sample", "-c", "pass"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0 and "could not be cached" in done.stderr
    assert "could not be kept" in run_flopline("report", check=True).stderr
