"""Each step of decoding streams 307 MB of weights, and needs the token of the step before.

Cause: bandwidth
Cure: none
"""

import time

import numpy as np
from threadpoolctl import threadpool_limits

threadpool_limits(1)
weights = np.full((75_000, 1024), 0.001, np.float32)
logits = np.ones(75_000, np.float32)
token = 0

start = time.perf_counter()
for position in range(40):
    hidden = weights[token] + position
    np.matmul(weights, hidden, out=logits)  # hot
    token = logits.argmax()
print(f"{time.perf_counter() - start:.4f}")
