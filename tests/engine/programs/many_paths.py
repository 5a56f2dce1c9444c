"""Calls down random paths of its own functions and a library's, and prints each line's FLOPs."""

import json
import random
import sys
from collections import Counter

KINDS, CALLS = 12, 6000
STEP = """def step(path, x):
    x = x * 0.5 + 1.0
    return STEPS[path[0]](path[1:], x) if path else x
"""
# As torch.compile writes them: it is no library's file, and yet not the user's.
GENERATED = STEP.replace("step", "inner") + "def step(path, x): return inner(path, x * 0.5 + 1.0)"

STEPS, FLOPS = [], []
for kind in range(KINDS):
    file = f"/own/step_{kind}.py" if kind < int(sys.argv[1]) else f"/site-packages/step_{kind}.py"
    generated = kind == KINDS - 1
    names = {"STEPS": STEPS}
    code = (GENERATED, f"/tmp/ab/c{'a' * 51}.py") if generated else (STEP, file)
    exec(compile(*code, "exec"), names)
    STEPS.append(names["step"])
    FLOPS.append(4 if generated else 2)

chance, expected = random.Random(0), Counter()
paths = [[0, *(chance.randrange(KINDS) for _ in range(7))] for _ in range(CALLS)]
for path in paths:
    STEPS[0](path[1:], 1.0)
    for kind in path:
        if kind < int(sys.argv[1]):
            owner, line = kind, 2
        expected[f"/own/step_{owner}.py:{line}"] += FLOPS[kind]
        line = 3


def late():
    return helper(1.5)


def helper(x):
    return x * x


late()
print(json.dumps(expected))
