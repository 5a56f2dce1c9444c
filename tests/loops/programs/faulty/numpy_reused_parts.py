import numpy as np

random, basis = np.random.default_rng(0), []
for _ in range(120):
    vector = random.random(400_000)
    overlaps = [each @ vector[:2000] for each in basis]
    basis.append(vector[:2000] / 2)  # expect: growing-state 16000 basis
