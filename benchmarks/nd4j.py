"""What counting costs ND4J: its time under `flopline run`, over its native time.

`run` counts the JVM's native libraries, and `--engine exact` the whole JVM. A workload's figure is
of CPU time: the median over turns of a native and a counted process, once both are warm. The whole
example's is of wall time from start to exit, and the median of three pairs. Libraries get one
thread. It needs Maven.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from completeness import uncounted
from turns import take_turns

TARGET = 1.3  # for `mmul`, and for the example
JAVA = ["java", "-cp", "target/classes:target/dependency/*"]
ENVIRONMENT = {**os.environ, "OMP_NUM_THREADS": "1", "FLOPLINE_CEILINGS": "cached"}
SUMMARY = Path("summary.json")


def counted(engine, command):
    return [
        sys.executable,
        "-m",
        "flopline",
        "run",
        "--engine",
        engine,
        "-o",
        SUMMARY,
        "--",
        *command,
    ]


def checked_summary():
    if reasons := [each for each in uncounted(SUMMARY) if not each.startswith("Java code was")]:
        sys.exit(f"There is no figure, because the count is incomplete. {' '.join(reasons)}")
    return json.loads(SUMMARY.read_text())


def workload(engine, name):
    command = [*JAVA, "Nd4jTurns", name]
    turns = take_turns([command, counted(engine, command)], 15, ENVIRONMENT)
    checked_summary()
    return median(other / native for native, other in turns)


def example(engine):
    command, ratios = [*JAVA, "Products"], []
    for _ in range(3):
        start = time.monotonic()
        subprocess.run(command, env=ENVIRONMENT, capture_output=True, check=True)
        native = time.monotonic() - start
        subprocess.run(counted(engine, command), env=ENVIRONMENT, capture_output=True, check=True)
        ratios.append(checked_summary()["totals"]["seconds"] / native)
    return median(ratios)


def main(engines):
    here = Path(__file__).absolute().parent
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(shutil.copytree(here.parent / "examples/nd4j", Path(folder, "nd4j")))
        shutil.copy(here / "Nd4jTurns.java", "src/main/java")
        subprocess.run(["mvn", "-q", "-B", "compile", "dependency:copy-dependencies"], check=True)
        print(f"{'':14}" + "".join(f"{engine:>8}" for engine in engines))
        figures = {}
        for name in ("mmul", "elementwise", "small_calls", "example"):
            row = {
                each: example(each) if name == "example" else workload(each, name)
                for each in engines
            }
            print(f"{name:14}" + "".join(f"{ratio:8.2f}" for ratio in row.values()), flush=True)
            figures[name] = row.get("auto", 0)
    return max(figures["mmul"], figures["example"]) > TARGET


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:] or ["auto", "exact"]))
