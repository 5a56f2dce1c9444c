"""`call_paths.py N` takes N random paths through 40 functions, nearly all of them new."""

import random
import sys

FUNCTIONS, DEPTH = 40, 7
FILE = "/generated/steps.py"
FLOPS_PER_PATH = 2 * DEPTH
STEP = """
def step_{}(path, x):
    x = x * 0.75 + 2.0
    return STEPS[path[0]](path[1:], x) if path else x
STEPS.append(step_{})
"""

if __name__ == "__main__":
    steps = []
    source = "".join(STEP.format(number, number) for number in range(FUNCTIONS))
    exec(compile(source, FILE, "exec"), {"STEPS": steps})
    chance = random.Random(0)
    for _ in range(int(sys.argv[1])):
        result = steps[0](chance.sample(range(1, FUNCTIONS), DEPTH - 1), 1.0)
    print(result)
