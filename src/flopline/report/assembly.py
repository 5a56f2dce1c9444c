"""A native function's source and assembly together, with each block's count and its samples."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby

from flopline import units
from flopline.analysis import Analysis
from flopline.analysis.attribution import source_at
from flopline.profile.compiled import Instruction, Piece, Routine
from flopline.profile.lines import Location, label_of
from flopline.report.document import Cell, Number, Paragraph, Table

_SHORT = 120  # instructions; a longer function is shown only where it is known to have run
_MOST = 400
LEGEND = (
    "A block's count stands at its first instruction. It is exact, and known where the block has "
    "vector or floating-point work. A sample may fall an instruction or two late."
)


@dataclass(frozen=True)
class Row:
    """An instruction, the line that the next ones come from, or a stretch that is left out."""

    text: str
    instruction: Instruction | None = None
    source: Location | None = None
    count: int | None = None


def rows_of(analysis: Analysis, routine: Routine, piece: Piece | None = None) -> list[Row]:
    """With a `piece`, only its loops."""
    blocks = _blocks(routine)
    return list(_rows(analysis, blocks, _shown(routine, blocks, piece)))


def _blocks(routine: Routine) -> list[list[Instruction]]:
    blocks: list[list[Instruction]] = []
    for each in routine.instructions:
        if each.starts_block or not blocks:
            blocks.append([])
        blocks[-1].append(each)
    return blocks


def _shown(routine: Routine, blocks: list[list[Instruction]], piece: Piece | None) -> set[int]:
    """The offsets of the blocks."""
    loops = [
        range(loop.start, loop.end)
        for loop in routine.loops
        if (loop.trips or loop.samples) and (loop.piece == piece if piece else loop.innermost)
    ]

    def in_loop(block: list[Instruction]) -> bool:
        return block[0].executions != 0 and any(block[0].offset in loop for loop in loops)

    def weight(block: list[Instruction]) -> tuple[int, int]:
        return sum(each.samples for each in block), block[0].executions or 0

    if piece and loops:
        blocks = list(filter(in_loop, blocks))
    elif len(routine.instructions) > _SHORT:
        blocks = [block for block in blocks if in_loop(block) or any(weight(block))]
    shown, room = set(), _MOST
    for block in sorted(blocks, key=weight, reverse=True):
        if room > 0:
            shown.add(block[0].offset)
            room -= len(block)
    return shown


def _rows(analysis: Analysis, blocks: list[list[Instruction]], shown: set[int]) -> Iterator[Row]:
    for is_shown, stretch in groupby(blocks, lambda block: block[0].offset in shown):
        instructions = [each for block in stretch for each in block]
        if not is_shown:
            yield Row(f"… {units.count(len(instructions))} more")
            continue
        for source, run in groupby(instructions, lambda each: (each.file, each.line)):
            if source[0]:
                text = units.shortened(source_at(analysis, *source), 200)
                yield Row(f"{label_of(*source, analysis.file_names)}  {text}", source=source)
            for each in run:
                yield Row(each.text, each, count=each.executions if each.starts_block else None)


def assembly_parts(
    analysis: Analysis, routine: Routine, piece: Piece | None = None
) -> list[Paragraph | Table]:
    cells: list[list[Cell]] = []
    for row in rows_of(analysis, routine, piece):
        each = row.instruction
        samples = each.samples if each else 0
        cells.append(
            [
                Number("" if row.count is None else f"{row.count:,}", row.count),
                Number(f"{samples:,}" if samples else "", samples or None),
                f"+{each.offset:#x}" if each else "",
                "  " * bool(each) + row.text,
            ]
        )
    name = analysis.profile.functions[routine.function].name
    heading = units.shortened(name, 120) + f", at {routine.address:#x}" * bool(routine.address)
    table = Table(["count", "samples", "offset", "source"], cells, len(cells), in_order=True)
    return [Paragraph(heading, "heading"), table]
