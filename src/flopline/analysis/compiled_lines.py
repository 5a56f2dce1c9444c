"""Charges counts and samples to the source lines inside compiled code."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from typing import TYPE_CHECKING

from flopline.analysis.attribution import LineRow, split
from flopline.analysis.thread_time import by_thread, is_engines, usable_cpus
from flopline.profile.code import Function
from flopline.profile.compiled import Piece
from flopline.profile.counts import Count
from flopline.profile.samples import Sample

if TYPE_CHECKING:
    from flopline.analysis import Analysis


@dataclass
class CompiledLineRow(LineRow):
    """Its time includes the libraries that it called. Its counts are of its own instructions."""

    function: Function  # the native one, which may have inlined this line
    source_function: str
    piece: Piece | None  # that has most of it


def compiled_lines(analysis: Analysis, *, by_function: bool = True) -> list[CompiledLineRow]:
    """Sorted by FLOPs and then by seconds, largest first.

    A line that was inlined into several functions has a row for each, if `by_function`.
    """
    profile, own = analysis.profile, analysis.own_sites
    counts = [count for count in profile.counts or [] if count.site is not None]
    samples = [sample for sample in analysis.samples if own[sample.site]]

    def line_of(record: Count | Sample) -> tuple[object, ...] | None:
        site = own[record.site]
        return (site.file, site.line, by_function and (site.native, site.name)) if site else None

    rows = []
    for its_counts, its_samples in split(counts, samples, line_of).values():
        weights: Counter[int | None] = Counter()
        for count in its_counts:
            weights[count.site] += sum(count.work.instructions.values())
        main = max(its_samples, key=lambda each: each.seconds, default=None)
        if site := own[main.site if main else weights.most_common(1)[0][0]]:
            rows.append(CompiledLineRow(site.file, site.line, site.native, site.name, site.piece))
            rows[-1].add_counts(profile, its_counts)
            rows[-1].add_samples(analysis, its_samples, wall=True)
            _add_workers(analysis, rows[-1], its_samples)
    return sorted(rows, key=lambda row: (row.flops or 0, row.seconds or 0), reverse=True)


def _add_workers(analysis: Analysis, row: CompiledLineRow, samples: list[Sample]) -> None:
    """A line takes as long as its threads need, though the calling thread may wait elsewhere."""
    if not row.cpu_seconds or not (workers := [each for each in samples if each.worker]):
        return
    threads = min(row.threads or len(by_thread(samples)), usable_cpus(analysis.profile))
    if (shared := row.cpu_seconds / max(threads, 1)) > (row.seconds or 0):
        row.seconds = row.working_seconds = shared
        row.samples += sum(each.samples for each in workers)
        if row.engine_seconds is not None:
            engines = sum(each.seconds for each in samples if is_engines(analysis.profile, each))
            row.engine_seconds = shared * engines / row.cpu_seconds
