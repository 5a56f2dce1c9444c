"""Adam makes several small calls for each of 300 small parameters.

Cause: call-overhead interpreter
Cure: pass fused=True
"""

import sys
import time

import torch

FIXED = sys.argv[1:] == ["fixed"]
torch.set_num_threads(1)
parameters = [torch.nn.Parameter(torch.randn(16, 16)) for _ in range(300)]
for parameter in parameters:
    parameter.grad = torch.randn(16, 16)
optimiser = torch.optim.Adam(parameters, fused=FIXED)
optimiser.step()

start = time.perf_counter()
for _ in range(45):
    optimiser.step()  # hot
print(f"{time.perf_counter() - start:.4f}")
