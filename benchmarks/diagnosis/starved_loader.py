"""Training waits for a data set whose every item comes from slow storage.

Cause: waiting
Cure: fetch each batch in one request
"""

import sys
import time

import torch

FIXED = sys.argv[1:] == ["fixed"]
torch.set_num_threads(1)


class Remote(torch.utils.data.Dataset):
    def __len__(self):
        return 368

    def __getitem__(self, index):
        time.sleep(0.0015)  # hot
        return torch.full((128,), float(index))


class Batched(Remote):
    def __getitems__(self, indices):
        time.sleep(0.0015)
        return [torch.full((128,), float(index)) for index in indices]


layer = torch.nn.Linear(128, 16)
layer(torch.ones(128)).mean().backward()
loader = torch.utils.data.DataLoader(Batched() if FIXED else Remote(), batch_size=16)

start = time.perf_counter()
for batch in loader:
    layer(batch).mean().backward()
print(f"{time.perf_counter() - start:.4f}")
