"""How long a one-second NumPy script waits for its report: wall time over its native wall time.

The script is sized to take a second here. A figure is the median over pairs of runs in turn. The
first run has an empty cache, so it also measures the ceilings and indexes the libraries' symbols.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from completeness import require_complete

SCRIPT = """
import sys
import numpy as np
rng = np.random.default_rng(0)
a, u = rng.random((700, 700)), rng.random((1000, 1000))
for step in range(int(sys.argv[1])):
    b = a @ a
    u[1:-1, 1:-1] = 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])
    s = np.exp(-u).sum() + np.fft.rfft2(u).real.max()
"""
PAIRS = 5


def main(folder):
    environment = {**os.environ, "OMP_NUM_THREADS": "1", "XDG_CACHE_HOME": str(folder)}
    (script := folder / "script.py").write_text(SCRIPT)

    def seconds(*words):
        start = time.perf_counter()
        command = [sys.executable, *map(str, words)]
        subprocess.run(command, env=environment, check=True, capture_output=True)
        return time.perf_counter() - start

    def ratio(steps):
        counted = seconds("-m", "flopline", "run", "-o", folder / "run.json", script, steps)
        require_complete(folder / "run.json")
        return counted / seconds(script, steps)

    start = seconds(script, 0)
    steps = round(20 * (1 - start) / (seconds(script, 20) - start))
    print(f"the first run on a machine: {ratio(steps):.2f}")
    print(f"later runs: {median(ratio(steps) for _ in range(PAIRS)):.2f} (target 2)")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
