"""Every matrix product has 64 rows. What it prints would show a change in PyTorch's behaviour."""

import traceback

import torch
from torch import nn
from torch.profiler import record_function
from torch.utils.checkpoint import checkpoint

import flopline

torch.manual_seed(0)


class Product(torch.autograd.Function):
    @staticmethod
    def forward(context, x, weight):
        context.weight = weight
        return x @ weight

    @staticmethod
    def backward(context, gradient):
        return gradient @ context.weight.T, None  # custom backward


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(256, 256, bias=False) for _ in range(2))
        self.again = nn.Linear(256, 128, bias=False)
        self.weight, self.fixed = nn.Parameter(torch.ones(128, 512)), torch.ones(512, 192)

    def forward(self, x):
        for layer in self.layers:
            x = layer(x)  # layers
        x = checkpoint(self.again, x, use_reentrant=True)
        x = x @ self.weight  # plain product
        return Product.apply(x, self.fixed)


class Pair(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(256, 64, bias=False), nn.Linear(64, 320, bias=False)

    def encode(self, x):
        return self.second(self.first(x))


net, x = Net(), torch.randn(64, 256)
for _ in range(2):
    with record_function("forward"):
        loss = net(x).sum()
    with record_function("backward"):
        loss.backward()  # backward
print(loss.item(), net.weight.grad.sum().item())

pair = Pair()
with torch.no_grad():
    pair.encode(x)
    for _ in range(3):
        nn.Identity()(x)

try:
    pair.first(x.T)
except RuntimeError:
    print(traceback.format_exc())

graphs = []


def backend(graph, _):
    graphs.append(str(graph.graph))
    return graph.forward


class Broken(nn.Module):
    def __init__(self):
        super().__init__()
        self.act = nn.ReLU()
        self.act.register_forward_hook(lambda *_: torch._dynamo.graph_break())

    def forward(self, x):
        with record_function("compiled"), flopline.region("traced"):
            x = x.neg()
        return self.act(x).neg()

    def __call__(self, x):
        return super().__call__(x)


torch.compile(Broken(), backend=backend)(x)
print(graphs, sorted(torch._dynamo.utils.counters["frames"].items()))
