"""Commands that mostly wait are run one after another.

Cause: waiting
Cure: start all the commands before waiting for any
"""

import subprocess
import sys
import time

FIXED = sys.argv[1:] == ["fixed"]

start = time.perf_counter()
if FIXED:
    for child in [subprocess.Popen(["sleep", "0.1"]) for _ in range(6)]:
        child.wait()
else:
    for _ in range(6):
        subprocess.run(["sleep", "0.1"], check=True)  # hot
print(f"{time.perf_counter() - start:.4f}")
