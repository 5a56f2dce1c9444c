"""Turns a profile's facts into tables and findings. `Analysis` leads to every one of them."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any

from flopline.analysis import (
    attribution,
    bounds,
    call_tree,
    compiled_lines,
    library_use,
    operation_costs,
    precision,
    roofline,
    scopes,
    selection,
    speedups,
    summary,
    switches,
    thread_time,
    vectorisation,
)
from flopline.analysis.diagnosis import ledger
from flopline.analysis.diagnosis.wasted_work import find_wasted_work
from flopline.analysis.finding import Finding, find_uncounted
from flopline.analysis.findings.doubtful_timings import find_doubtful_timings
from flopline.analysis.findings.imbalance import find_imbalance
from flopline.analysis.findings.oversubscribed import find_oversubscription
from flopline.analysis.findings.recompiling import find_recompiling
from flopline.analysis.findings.slow_instructions import (
    find_denormals,
    find_narrow_vectors,
    find_products_without_blas,
    find_restricted_sets,
)
from flopline.analysis.findings.slower_than_cpu import find_slower_than_cpu
from flopline.profile.compiled import Site, own_sites
from flopline.profile.lines import file_names, set_up_stacks, user_lines

if TYPE_CHECKING:
    from flopline.analysis.attribution import FunctionRow, LineRow, Measures
    from flopline.analysis.bounds import Point
    from flopline.analysis.call_tree import Call, PythonFunctionRow
    from flopline.analysis.compiled_lines import CompiledLineRow
    from flopline.analysis.diagnosis.causes import Diagnosis
    from flopline.analysis.library_use import Use
    from flopline.analysis.loops.loop_analysis import LoopRow
    from flopline.analysis.operation_costs import Group
    from flopline.analysis.roofline import Roofline
    from flopline.analysis.selection import Selection
    from flopline.analysis.speedups import TimingRow
    from flopline.analysis.switches import Restriction
    from flopline.profile.code import Function
    from flopline.profile.counts import InstructionKind
    from flopline.profile.libraries import LoadedLibrary
    from flopline.profile.lines import FileNames, Location
    from flopline.profile.model import Profile
    from flopline.profile.samples import Sample


class Analysis:
    """Works out each table when it is first asked for. Change neither them nor the profile."""

    def __init__(self, profile: Profile) -> None:
        self.profile = profile

    # Time

    @cached_property
    def samples(self) -> list[Sample]:
        return thread_time.samples_of(self)

    @cached_property
    def working_wall_seconds(self) -> float | None:
        return thread_time.working_wall_seconds(self.profile)

    @cached_property
    def recorded_by_stack(self) -> dict[int | None, list[Sample]]:
        return thread_time.recorded_by_stack(self.profile)

    @cached_property
    def python_threads(self) -> dict[int, float]:
        return thread_time.python_threads(self)

    @cached_property
    def queued_share(self) -> float | None:
        return thread_time.queued_share(self.profile)

    @cached_property
    def has_asynchronous_work(self) -> bool:
        return thread_time.has_asynchronous_work(self.profile)

    # Where the work was done

    @cached_property
    def stack_lines(self) -> dict[int | None, Location]:
        return user_lines(self.profile)

    @cached_property
    def file_names(self) -> FileNames:
        return file_names(self.profile)

    @cached_property
    def source_lines(self) -> dict[str, list[str]]:
        return attribution.source_lines(self.profile)

    @cached_property
    def totals(self) -> Measures:
        return attribution.totals(self)

    @cached_property
    def lines(self) -> list[LineRow]:
        return attribution.lines(self)

    @cached_property
    def functions(self) -> list[FunctionRow]:
        return attribution.functions(self)

    @cached_property
    def regions(self) -> list[scopes.RegionRow]:
        return scopes.regions(self)

    @cached_property
    def modules(self) -> list[scopes.ModuleRow]:
        return scopes.modules(self)

    @cached_property
    def python_functions(self) -> list[PythonFunctionRow]:
        return call_tree.python_functions(self)

    @cached_property
    def call_tree(self) -> list[Call]:
        return call_tree.call_tree(self)

    @cached_property
    def has_java_stacks(self) -> bool:
        """Those are of JNI calls, so Java's own code runs under none."""
        return any(frame.file.endswith(".java") for frame in self.profile.frames)

    @cached_property
    def set_up_stacks(self) -> set[int]:
        return set_up_stacks(self.profile)

    @cached_property
    def whole(self) -> Selection:
        return selection.whole(self)

    @cached_property
    def steady(self) -> Selection:
        return selection.steady(self)

    # Inside compiled code

    @cached_property
    def own_sites(self) -> dict[int | None, Site | None]:
        return own_sites(self.profile.sites)

    @cached_property
    def compiled_lines(self) -> list[CompiledLineRow]:
        return compiled_lines.compiled_lines(self)

    @cached_property
    def hot_loops(self) -> list[vectorisation.HotLoop]:
        return vectorisation.hot_loops(self)

    # The roofline

    @cached_property
    def statement_points(self) -> list[tuple[Diagnosis, Point]]:
        return bounds.statement_points(self)

    @cached_property
    def line_points(self) -> dict[Location, Point]:
        return bounds.line_points(self)

    @cached_property
    def function_points(self) -> dict[tuple[str | None, str | None], Point]:
        return bounds.function_points(self)

    @cached_property
    def main_points(self) -> list[Point]:
        return [point for _, point in self.statement_points]

    @cached_property
    def program_point(self) -> Point | None:
        return bounds.program_point(self)

    @cached_property
    def roofline(self) -> Roofline | None:
        return roofline.roofline(self)

    # Libraries and instruction sets

    @cached_property
    def function_owners(self) -> tuple[list[LoadedLibrary], list[int | None]]:
        return library_use.function_owners(self.profile)

    @cached_property
    def library_uses(self) -> list[Use]:
        return library_use.uses(self)

    @cached_property
    def hot_library_uses(self) -> list[Use]:
        return library_use.hot_uses(self)

    @cached_property
    def fallback_products(self) -> dict[Function, Selection]:
        return library_use.fallback_products(self)

    @cached_property
    def products_without_blas(self) -> list[Finding]:
        return find_products_without_blas(self)

    @cached_property
    def restrictions(self) -> list[Restriction]:
        return switches.restrictions(self)

    @cached_property
    def executed_by_library(self) -> dict[str, dict[InstructionKind, float]]:
        return switches.executed_by_library(self)

    # `timeit`, `ops` and `watch`

    @cached_property
    def timing_rows(self) -> list[TimingRow]:
        return speedups.timing_rows(self.profile)

    @cached_property
    def operations_by_line(self) -> dict[Location, Group]:
        return operation_costs.by_line(self.profile)

    @cached_property
    def operations_by_shape(self) -> list[Group]:
        return operation_costs.singly(self)

    @cached_property
    def loop_rows(self) -> list[LoopRow]:
        from flopline.analysis.loops.loop_analysis import loop_rows  # it needs NumPy

        return loop_rows(self.profile)

    # Conclusions

    @cached_property
    def statements(self) -> list[ledger.Statement]:
        return ledger.statements(self)

    @cached_property
    def diagnoses(self) -> list[Diagnosis]:
        return ledger.diagnoses(self)

    @cached_property
    def lower_precision(self) -> precision.LowerPrecision | None:
        return precision.lower_precision(self)

    @cached_property
    def findings(self) -> list[Finding]:
        """First those that say that the profile itself is incomplete."""
        found = [
            *find_uncounted(self),
            *find_denormals(self),
            *find_doubtful_timings(self),
            *find_restricted_sets(self),
            *find_narrow_vectors(self),
            *self.products_without_blas,
            *find_wasted_work(self),
            *find_oversubscription(self),
            *find_imbalance(self),
            *find_recompiling(self),
            *find_slower_than_cpu(self),
        ]
        if self.profile.loops is not None:
            from flopline.analysis.loops.loop_analysis import loop_findings

            found += loop_findings(self.profile)
        return found

    @cached_property
    def summary(self) -> dict[str, Any]:
        return summary.summary_of(self)
