import torch
import triton
import triton.language as tl


@triton.jit
def double(values, size: tl.constexpr):
    places = values + tl.arange(0, size)
    tl.store(places, 2 * tl.load(places))


# PyTorch does not show this upload to a dispatch mode.
x = torch.tensor([1.0] * 1024, device="cuda")
for _ in range(5):
    double[(1,)](x, 1024)
assert x[0].item() == 32
