"""Charges counts and samples to the source lines inside compiled code."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from typing import TYPE_CHECKING

from flopline.analysis.attribution import LineRow, split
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


def compiled_lines(analysis: Analysis) -> list[CompiledLineRow]:
    """Sorted by FLOPs and then by seconds, largest first."""
    profile, own = analysis.profile, analysis.own_sites
    counts = [count for count in profile.counts or [] if count.site is not None]
    samples = [sample for sample in analysis.samples if own[sample.site]]

    def line_of(record: Count | Sample) -> tuple[str | None, int | None, Function, str] | None:
        site = own[record.site]
        return (site.file, site.line, site.native, site.name) if site else None

    rows = []
    for key, (its_counts, its_samples) in split(counts, samples, line_of).items():
        weights: Counter[int | None] = Counter()
        for count in its_counts:
            weights[count.site] += sum(count.work.instructions.values())
        if key:
            main = max(its_samples, key=lambda each: each.seconds, default=None)
            site = own[main.site if main else weights.most_common(1)[0][0]]
            rows.append(row := CompiledLineRow(*key, site.piece if site else None))
            row.add_counts(profile, its_counts)
            row.add_samples(analysis, its_samples, wall=True)
            if workers_only := row.cpu_seconds and not row.seconds:
                row.seconds = row.working_seconds = workers_only / max(row.threads, 1)
    return sorted(rows, key=lambda row: (row.flops or 0, row.seconds or 0), reverse=True)
