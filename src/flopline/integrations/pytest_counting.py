"""Counts tests, holds them to their markers, and prints the table of `--flopline`."""

from collections.abc import Generator
from dataclasses import dataclass
from numbers import Real
from typing import Any

import pytest

import flopline
from flopline import units
from flopline.analysis import Analysis
from flopline.analysis.attribution import Measures, source_at
from flopline.analysis.finding import gaps_of
from flopline.capture.exact import unavailable
from flopline.profile.lines import label_of
from flopline.report import text
from flopline.report.document import Cell, Number, Section, cell, printable, table_of

_MEASURED = pytest.StashKey[dict[str, Any]]()
_BLAMED_LINES = 3


@dataclass(frozen=True)
class _Limits:
    most: float | None
    least: float | None
    vector_share: float | None


class Counting:
    def __init__(self, every_test: bool) -> None:
        self._every_test = every_test
        self._measured: dict[str, dict[str, Any]] = {}

    # The innermost wrapper, so that other plugins' arithmetic stays out of the count.
    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, object, object]:
        __tracebackhide__ = True
        limits = _limits_of(item)
        if not limits and not self._every_test:
            return (yield)
        if reason := unavailable():
            outcome = yield
            if limits:
                pytest.skip(f"it passed, but its FLOPs cannot be counted here: {reason}")
            return outcome
        counted = False
        try:
            with flopline.count() as counter:
                counted = True
                outcome = yield
        finally:
            if counted:
                analysis = Analysis(counter.profile._profile)
                item.stash[_MEASURED] = _measured(analysis)
        if limits and (problems := _problems(analysis, limits)):
            __tracebackhide__ = False  # or pytest remarks that every frame is hidden
            pytest.fail("\n".join(map(printable, problems)), pytrace=False)
        return outcome

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, Any, Any]:
        report = yield
        if report.when == "call":
            # A report's attributes travel with it from an xdist worker.
            report.flopline = item.stash.get(_MEASURED, None)
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if measured := getattr(report, "flopline", None):
            self._measured[report.nodeid] = measured

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if not self._every_test:
            return
        terminalreporter.section("flopline")
        if reason := unavailable():
            terminalreporter.line(f"FLOPs cannot be counted here: {reason}")
            return
        tests = sorted(self._measured.items(), key=lambda test: (-test[1]["flops"], test[0]))
        section = Section("", 0, [table_of([_cells(*test) for test in tests])])
        longest = max(map(len, self._measured), default=0)
        terminalreporter.write(text.render([section], everything=True, width=text.WIDTH + longest))


def _limits_of(item: pytest.Item) -> _Limits | None:
    flops = _arguments(item, "flops", ("max", "min"), float("inf"), "max=2e9")
    vectorised = _arguments(item, "vectorised", ("min_share",), 1, "min_share=0.9")
    if not flops and not vectorised:
        return None
    return _Limits(flops.get("max"), flops.get("min"), vectorised.get("min_share"))


def _arguments(
    item: pytest.Item, name: str, keys: tuple[str, ...], largest: float, example: str
) -> dict[str, float]:
    if (mark := item.get_closest_marker(name)) is None:
        return {}
    given = {key: value for key, value in mark.kwargs.items() if value is not None}
    sound = all(
        isinstance(value, Real) and 0 <= float(value) <= largest for value in given.values()
    )
    if mark.args or not given or not sound or set(given) - set(keys):
        pytest.fail(
            f"the marker `{name}` needs {' or '.join(f'{key}=' for key in keys)} with a number "
            f"from 0 to {largest:g}, as in @pytest.mark.{name}({example})",
            pytrace=False,
        )
    return given


def _vector_flops(row: Measures) -> int:
    return (row.flops or 0) - (row.by_width or {}).get("scalar", 0)


def _problems(analysis: Analysis, limits: _Limits) -> list[str]:
    total = analysis.totals
    flops = total.flops or 0
    problems = [
        f"the count is incomplete: {gap.message} {gap.remedy}" for gap in gaps_of(analysis.profile)
    ]
    if limits.most is not None and flops > limits.most:
        problems.append(f"{flops:,} FLOPs is over the maximum of {limits.most:,.0f}")
        problems += _blame(analysis, scalar=False)
    if limits.least is not None and flops < limits.least:
        problems.append(f"{flops:,} FLOPs is under the minimum of {limits.least:,.0f}")
    if limits.vector_share and not flops:
        problems.append("the test executed no FLOPs, so none were vectorised")
    elif limits.vector_share and (share := _vector_flops(total) / flops) < limits.vector_share:
        problems.append(
            f"{share:.2%} of {flops:,} FLOPs were vectorised, under the minimum of "
            f"{limits.vector_share:.2%}; the scalar ones:"
        )
        problems += _blame(analysis, scalar=True)
    return problems


def _blame(analysis: Analysis, *, scalar: bool) -> list[str]:
    amounts = [((row.flops or 0) - scalar * _vector_flops(row), row) for row in analysis.lines]
    return [
        f"  {flops:,} at {label_of(row.file, row.line, analysis.file_names)}  "
        f"{source_at(analysis, row.file, row.line)}"
        for flops, row in sorted(amounts, key=lambda pair: -pair[0])[:_BLAMED_LINES]
        if flops
    ]


def _measured(analysis: Analysis) -> dict[str, Any]:
    total = analysis.totals
    return {
        "flops": total.flops or 0,
        "vectorised": _vector_flops(total) / total.flops if total.flops else None,
        "mostly": units.main_kind(total.kinds),
        "complete": not gaps_of(analysis.profile),
    }


def _cells(test: str, measured: dict[str, Any]) -> dict[str, Cell]:
    flops = measured["flops"]
    return {
        "FLOPs": Number("≥" * (not measured["complete"]) + units.count(flops), flops),
        "vectorised": cell(measured["vectorised"], units.share),
        "mostly": measured["mostly"],
        "test": test,
    }
