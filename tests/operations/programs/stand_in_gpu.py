"""Prints the summary of some operations on the stand-in for CUPTI, with and without hooks."""

import ctypes
import json
import sys
import threading
from functools import partial
from types import SimpleNamespace

import flopline
from flopline.capture.operations.tracer import OperationTracer
from flopline.libraries.adapters.cuda import GpuHooks
from flopline.libraries.hooks import Call

gpu = ctypes.CDLL(sys.argv[1])
library = SimpleNamespace(
    kernel=lambda: gpu.launch(2, 500),
    captured=lambda: gpu.launch(0, 0),
    blocked=lambda: gpu.launch_into_full_queue(2_000_000_000),
    nothing=int,
)


class Hooks(GpuHooks):
    name = "library"

    def begin(self, name, *invocation):
        return self.reporter.begin(Call(self, name, *invocation, [], "cuda:1"))

    def synchronize(self, device):
        gpu.synchronise()


with flopline.ops() as block:
    hooks = Hooks(library, OperationTracer.running._hooks._reporter)
    for name in vars(library):
        hooks.hook(library, name, partial(hooks.begin, name))
    for _ in range(3000):
        library.kernel()
    library.captured(), library.blocked(), library.nothing()
    gpu.launch(3, 700)  # unhooked
    gpu.move(4096, 900)  # moves
    gpu.synchronise()  # waits
    thread = threading.Thread(target=gpu.launch, args=(1, 300))
    thread.start()
    thread.join()
print(json.dumps(block.profile.summary() | {"report": repr(block)}))
