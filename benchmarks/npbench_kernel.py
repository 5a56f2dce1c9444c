"""Runs one NumPy kernel of NPBench at size S: `python npbench_kernel.py CHECKOUT NAME [turns]`.

It runs ten times, as under NPBench's own driver, or once in each turn. Each run has fresh inputs.
"""

import json
import sys
from copy import deepcopy
from importlib import import_module
from pathlib import Path

REPETITIONS = 10


def load(checkout, name):
    """The kernel, and its arguments."""
    sys.path.insert(0, checkout)
    info = json.loads(Path(checkout, "bench_info", f"{name}.json").read_text())["benchmark"]
    module = f"npbench/benchmarks/{info['relative_path']}/{info['module_name']}".replace("/", ".")
    values = dict(info["parameters"]["S"])
    if start := info.get("init"):
        initialise = getattr(import_module(module), start["func_name"])
        made, names = initialise(*map(values.get, start["input_args"])), start["output_args"]
        values.update(zip(names, made if len(names) > 1 else [made], strict=True))
    kernel = getattr(import_module(f"{module}_numpy"), info["func_name"])
    return kernel, [values[each] for each in info["input_args"]]


if __name__ == "__main__":
    kernel, given = load(*sys.argv[1:3])
    arguments = []

    def renew():
        arguments[:] = deepcopy(given)

    if "turns" in sys.argv:
        from turns import serve_turns

        serve_turns(lambda: kernel(*arguments), before_each=renew)
    else:
        for _ in range(REPETITIONS):
            renew()
            kernel(*arguments)
