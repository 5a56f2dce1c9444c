"""One 128 MB tensor is added to another in place, at a rate that the pass before sets.

Cause: bandwidth
Cure: none
"""

import time

import numpy as np
import torch

torch.set_num_threads(1)
total, gradient = torch.from_numpy(np.ones((2, 32_000_000), np.float32))

start = time.perf_counter()
for _ in range(44):
    total.add_(gradient, alpha=1 / total[-1].item())  # hot
print(f"{time.perf_counter() - start:.4f}")
