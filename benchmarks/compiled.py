"""What lines inside compiled code add to the time to report, and native stacks to the run.

Usage: python benchmarks/compiled.py [lines] [stacks]

The other side of each ratio is flopline with that part taken out. The time to report is flopline's
own CPU time from the target's end to its own, at its best of several runs in turn. Stacks are
timed as in sampling.py: flopline shares one CPU with the target. Exits with 1 on a missed target.
"""

import compileall
import json
import sys
from pathlib import Path

from completeness import require_complete
from sampling import FOLDER, PYTHON, WORKLOADS, in_turns, output, ratio, show, slowdown

import flopline

ROOT = Path(__file__).parent.parent
DEBUG_BYTES = 500_000_000
# `flopline ARGUMENTS`, without the part that its first word names.
FLOPLINE = """
import sys, time
from flopline.capture.compiled.reader import CodeReader
from flopline.capture.sampling import results, sampler
from flopline.cli.main import main

def record(*arguments, real=results.record):
    global ended
    ended = time.process_time()
    real(*arguments)

def prepare(*arguments, real=sampler.Sampler.prepare, **options):
    real(*arguments, **{**options, "stacks": False})

results.record = record
if sys.argv[1] == "lines":
    CodeReader._is_own_library = CodeReader._is_own = CodeReader.code_of = lambda *_: None
if sys.argv[1] != "nothing":
    sampler.Sampler.prepare = prepare
main(sys.argv[2:])
print(time.process_time() - ended)
"""


def without(part, *arguments):
    return [PYTHON, "-c", FLOPLINE, part, "run", *arguments]


def time_to_report(part, target):
    path = Path(FOLDER.name, "summary.json")
    seconds = float(output(*without(part, "-o", path, *target)).split()[-1])
    require_complete(path)
    assert bool(json.loads(path.read_text())["compiled_lines"]) == (part == "nothing")
    return seconds


def ballast(folder):
    """Object files with nothing but the debug information of many types."""
    source, fields = folder / "types.c", "".join(f"long f{at};" for at in range(50))
    source.write_text("".join(f"struct s{at} {{ {fields} }};\n" for at in range(2000)))
    output("cc", "-c", "-g", "-fno-eliminate-unused-debug-types", source, "-o", folder / "types.o")
    sizes = output("size", "-A", folder / "types.o").split()
    return [folder / "types.o"] * (DEBUG_BYTES // int(sizes[sizes.index(".debug_info") + 1]) + 1)


def lines():
    print("Time to report with lines and stacks, over without (target: under 1.1)")
    folder, kernels = Path(FOLDER.name), ROOT / "tests/compiled/programs/kernels.c"
    build = ["cc", "-O3", "-g", "-march=native", kernels, "-lm", "-o"]
    output(*build, folder / "program")
    output(*build, folder / "small.so", "-shared", "-fPIC")
    output(*build, folder / "large.so", "-shared", "-fPIC", *ballast(folder))
    call = "import ctypes, numpy; words = (ctypes.c_char_p * 4)(b'', b'1000', b'99999', b'9999')\n"
    targets = {
        "Numba": [ROOT / "examples/numba_steps.py", "2"],
        "a C library under Python": [
            "-c",
            f"{call}ctypes.CDLL('{folder}/small.so').main(4, words)",
        ],
        "the same with 500 MB of debug information": [
            "-c",
            f"{call}ctypes.CDLL('{folder}/large.so').main(4, words)",
        ],
        "a C program": ["--", folder / "program", "1000", "99999", "9999"],
    }
    for name, target in targets.items():
        sides = (lambda p=part, t=target: time_to_report(p, t) for part in ("nothing", "lines"))
        yield show(name, ratio(*sides), 0, 1.1)


def stacks():
    print("Sampled time with stacks, over without, with no spare core (target: under 1.02)")
    for name in WORKLOADS:
        sides = (without(p, "--engine", "sample", *in_turns(name)) for p in ("stacks", "nothing"))
        yield show(name, slowdown(*sides), 0, 1.02)


if __name__ == "__main__":
    parts = {"lines": lines, "stacks": stacks}
    if unknown := set(sys.argv[1:]) - parts.keys():
        sys.exit(f"No part is named {unknown.pop()}; give `lines`, `stacks` or nothing.")
    compileall.compile_dir(Path(flopline.__file__).parent, quiet=1)
    met = [good for name in sys.argv[1:] or parts for good in parts[name]()]
    sys.exit(not all(met))
