from collections import deque

import numpy as np


def collect():
    """Its list has no name that could be found."""
    kept = []
    while True:
        kept.append((yield))


sink, recent = collect(), deque(maxlen=20)
next(sink)
for step in range(600):
    cycle, row = [], np.full(10_000, step, float)  # expect: leak 80000
    cycle.append(cycle)  # garbage and a bounded queue from the same line must not excuse it
    recent.append(row)
    sink.send(row)
