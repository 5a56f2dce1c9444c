"""Training waits for a data set whose every item comes from slow storage.

Cause: waiting
Cure: load in two workers
"""

import sys
import time

import torch

FIXED = sys.argv[1:] == ["fixed"]
torch.set_num_threads(1)


class Remote(torch.utils.data.Dataset):
    def __len__(self):
        return 480

    def __getitem__(self, index):
        time.sleep(0.0015)  # hot
        return torch.full((128,), float(index))


layer = torch.nn.Linear(128, 16)
loader = torch.utils.data.DataLoader(Remote(), batch_size=16, num_workers=2 if FIXED else 0)

start = time.perf_counter()
for batch in loader:
    layer(batch).mean().backward()
print(f"{time.perf_counter() - start:.4f}")
