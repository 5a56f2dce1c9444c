import numpy as np

random, rows = np.random.default_rng(0), []
for _ in range(150):
    vector = random.random(1_000_000)
    rows.append(vector[:500] / 2)  # expect: growing-state 4000 rows
    total = np.stack(rows).sum()
