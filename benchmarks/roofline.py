"""Profiles programs whose bounds are known, and shows how near each line comes to its roof.

Usage: python benchmarks/roofline.py      Run it on a quiet machine, with Numba installed.
Targets: each line has the bound that its comment names, the large add is bound by DRAM, no line
or native function lies more than 5% above its roof, and NumPy's lattice step is told to fuse.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from completeness import require_complete

ROOT = Path(__file__).resolve().parent.parent
KNOWN = ROOT / "benchmarks" / "four_bounds.py"
LATTICE = ROOT / "examples" / "lattice_boltzmann.py"


def flopline(*arguments: object) -> None:
    command = [sys.executable, "-m", "flopline", *map(str, arguments)]
    subprocess.run(command, check=True, capture_output=True)


def profile(program: Path, folder: str) -> tuple[list[dict], float]:
    """The program's own lines, each with its text, and the highest point's share of its roof."""
    flopline("run", "-o", output := Path(folder, "run.json"), program)
    require_complete(output)
    summary, source = json.loads(output.read_text()), program.read_text().splitlines()
    rows = [*summary["lines"], *summary["functions"], summary["totals"]]
    own = [row for row in summary["lines"] if row["file"] == str(program)]
    lines = [{**row, "text": source[row["line"] - 1].strip()} for row in own]
    return lines, max(row.get("ceiling_fraction") or 0 for row in rows)


def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        os.environ["FLOPLINE_CEILINGS"] = machine = f"{folder}/machine.flopline"
        flopline("machine", "--refresh", "-o", machine)
        (known, first), (lattice, second) = profile(KNOWN, folder), profile(LATTICE, folder)

    missed = max(first, second) > 1.05
    for row in known:
        code, _, expected = row["text"].partition("  # ")
        if expected:
            wrong = str(row["bound"]) != expected or row["memory_level"] not in (None, "DRAM")
            missed |= wrong
            share = f"{row['ceiling_fraction']:.0%}" if row["ceiling_fraction"] else "-"
            bound = f"{row['bound']} {row['memory_level'] or ''}"
            print(f"{code:<40}{bound:<14}{share:>5} of its roof" + "  MISSED" * wrong)
    print(f"highest point: {max(first, second):.0%} of its roof")

    [fused] = [row for row in lattice if row["text"] == "step(f, out)"]
    end = LATTICE.read_text().splitlines().index("def fused_step():")
    for measure in ("flops", "bytes", "seconds"):
        total = sum(row[measure] or 0 for row in lattice if row["line"] < end)
        print(f"lattice Boltzmann, NumPy over Numba, {measure}: {total / fused[measure]:.2f}")
    busiest = max((row for row in lattice if row["line"] < end), key=lambda row: row["bytes"])
    print(f"advice for its busiest NumPy line: {busiest['advice']}")
    return int(missed or not (busiest["advice"] or "").startswith("Fuse"))


if __name__ == "__main__":
    sys.exit(main())
