"""Checks modules and regions on real models. It needs `transformers`, and downloads two models.

counts    distilgpt2, MiniLM and ResNet-18 (with random weights), forward and backward: the whole
          against FlopCounterMode, and each linear or convolution layer against its formula
overhead  a counted distilgpt2 training step with modules and a region, over one without
report    flopline's time and memory after five such steps, and to show their stored profile

Times are CPU seconds on one thread. For the overhead, the two sides take turns.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from statistics import median

import psutil
from completeness import require_complete
from turns import take_turns

ENVIRONMENT = {**os.environ, "OMP_NUM_THREADS": "1", "FLOPLINE_CEILINGS": "cached"}
BATCH, LENGTH = 2, 128


def build(name):
    """The model, and a function that gives its loss."""
    import torch
    import transformers

    torch.manual_seed(0)
    words = torch.randint(20000, (BATCH, LENGTH))
    if name == "distilgpt2":
        model = transformers.AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")
        return model.train(), lambda: model(words, labels=words).loss
    if name == "MiniLM":
        model = transformers.AutoModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
        return model.train(), lambda: model(words).pooler_output.sum()
    sizes = {"depths": [2] * 4, "hidden_sizes": [64, 128, 256, 512], "num_labels": 1000}
    settings = transformers.ResNetConfig(layer_type="basic", **sizes)
    model = transformers.ResNetForImageClassification(settings)
    images = torch.randn(BATCH, 3, 224, 224)
    return model.train(), lambda: model(images).logits.sum()


def one_pass(name):
    import flopline

    _, loss = build(name)
    with flopline.region("step"):
        loss().backward()


def expected(name):
    """Prints forward and backward FLOPs: FlopCounterMode's in all, and each layer's formula."""
    from torch.utils.flop_counter import FlopCounterMode

    model, loss = build(name)
    formulas = {}

    def note(path):
        def hook(module, inputs, output):
            weight, channels = module.weight, output.shape[1 if output.dim() == 4 else -1]
            forward = 2 * output.numel() * weight.numel() // channels
            formulas[path] = forward, forward * (1 + inputs[0].requires_grad)

        return hook

    for path, module in model.named_modules(prefix=type(model).__name__):
        if type(module).__name__ in ("Linear", "Conv1D", "Conv2d"):
            module.register_forward_hook(note(path))
    with FlopCounterMode(display=False) as counter:
        result = loss()
        forward = counter.get_total_flops()
        result.backward()
    print(
        json.dumps(
            {"formulas": formulas, "counter": [forward, counter.get_total_flops() - forward]}
        )
    )


def training(labelled, steps=None):
    """With no `steps`, it takes turns."""
    import torch

    import flopline
    from flopline.capture.scopes import in_target

    if labelled == "no":
        os.remove(in_target.words_file(in_target.current().folder, os.getpid()))
        in_target.join_launcher = lambda: None
        in_target.end()
    model, loss = build("distilgpt2")
    optimiser = torch.optim.AdamW(model.parameters())

    def step():
        started = time.process_time()
        with flopline.region("step"):
            loss().backward()
            optimiser.step()
            optimiser.zero_grad()
        return time.process_time() - started

    for _ in range(int(steps or 2)):
        step()
    while not steps:
        print(step(), flush=True)
        if not sys.stdin.readline():
            return


def under_flopline(output, *arguments, options=()):
    run = [sys.executable, "-m", "flopline", "run", "--engine", "exact", "-o", output, *options]
    return [*run, __file__, "--inside", *arguments]


def within(title, value, target):
    print(f"{title}: {value:.3g} (target: {target:g})")
    return value <= target


def counts(folder):
    results = []
    for name in ("distilgpt2", "MiniLM", "ResNet-18"):
        options = {"env": ENVIRONMENT, "capture_output": True, "check": True}
        output = folder / "counts.json"
        subprocess.run(
            under_flopline(output, "one_pass", name, options=["--only", "step"]), **options
        )
        require_complete(output)
        native = subprocess.run([sys.executable, __file__, "--inside", "expected", name], **options)
        results.append(compare(name, json.loads(output.read_text()), json.loads(native.stdout)))
    return all(results)


def compare(name, summary, wanted):
    rows = {row["name"]: row for row in summary["modules"]}
    root, passes = summary["modules"][0]["name"], ("flops", "backward_flops")
    print(f"{name}: {len(rows)} modules")
    worst = 0.0
    for at, key in enumerate(passes):
        ours, theirs = rows[root][key], wanted["counter"][at]
        print(f"  {key}: {ours:,} against FlopCounterMode's {theirs:,}: {ours / theirs:.4f}")
        own = Counter({path: row[key] for path, row in rows.items()})
        for row in rows.values():
            own[row["parent"]] -= row[key]
        by_type, formulas = Counter(), {path: each[at] for path, each in wanted["formulas"].items()}
        for path, row in rows.items():
            by_type[row["type"]] += own[path] - formulas.get(path, 0)
        by_type["for the products in attention"] = sum(formulas.values()) - theirs
        largest = sorted(by_type, key=lambda kind: -abs(by_type[kind]))[:5]
        print(
            "    the difference:",
            ", ".join(f"{by_type[kind] / 1e6:+,.0f} M {kind}" for kind in largest),
        )
        ratios = {path: rows[path][key] / each[at] for path, each in wanted["formulas"].items()}
        whole = sum(rows[path][key] for path in ratios) / sum(
            e[at] for e in wanted["formulas"].values()
        )
        low, high = min(ratios, key=ratios.get), max(ratios, key=ratios.get)
        print(f"    {len(ratios)} layers over their formulas: {whole:.4f} in all")
        print(f"      from {ratios[low]:.3f} ({low})\n      to {ratios[high]:.3f} ({high})")
        worst = max(worst, abs(whole - 1))
    return within("  the layers' largest difference from their formulas", worst, 0.1)


def overhead(folder):
    outputs = {labelled: folder / f"{labelled}.json" for labelled in ("no", "yes")}
    commands = [under_flopline(output, "training", each) for each, output in outputs.items()]
    times = take_turns(commands, 15, ENVIRONMENT, freeze=True)
    for labelled, output in outputs.items():
        require_complete(output)
        assert bool(json.loads(output.read_text())["modules"]) == (labelled == "yes")
    print(f"overhead: a counted step takes {median(plain for plain, _ in times):.2f} s")
    return within("  with modules and regions, over that", median(b / a for a, b in times), 1.03)


def cost(command):
    """The launcher's CPU seconds after any target has ended, and its largest memory in MB."""
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = psutil.Popen(command, env=ENVIRONMENT, **quiet)
    at_the_end = megabytes = 0.0
    while process.status() != psutil.STATUS_ZOMBIE:
        times = process.cpu_times()
        if "run" in command and times.children_user < 0.5:  # the target's is added at its end
            at_the_end = times.user + times.system
        for line in Path(f"/proc/{process.pid}/status").read_text().splitlines():
            megabytes = int(line.split()[1]) / 1000 if line.startswith("VmHWM") else megabytes
        time.sleep(0.02)
    seconds = sum(process.cpu_times()[:2]) - at_the_end
    if process.wait():
        sys.exit(f"{command} failed")
    return seconds, megabytes


def report(folder):
    output, stored, results = folder / "report.json", folder / "report.flopline", []
    plain, _ = cost(under_flopline(output, "training", "no", "5"))
    print(f"report: {plain:.2f} s after a run without modules")
    commands = {
        "after the run": under_flopline(output, "training", "yes", "5", options=["-o", stored]),
        "of the stored profile": [sys.executable, "-m", "flopline", "report", stored],
    }
    for title, command in commands.items():
        seconds, megabytes = cost(command)
        results += [within(f"  {title}, seconds", seconds, 3), within("    MB", megabytes, 500)]
    require_complete(output)
    return all(results)


CHECKS = {"counts": counts, "overhead": overhead, "report": report}

if __name__ == "__main__":
    if sys.argv[1:2] == ["--inside"]:
        globals()[sys.argv[2]](*sys.argv[3:])
        sys.exit()
    if set(sys.argv[1:]) - set(CHECKS):
        sys.exit(__doc__)
    sys.stdout.reconfigure(line_buffering=True)
    with tempfile.TemporaryDirectory() as scratch:
        results = [CHECKS[name](Path(scratch)) for name in sys.argv[1:] or CHECKS]
    sys.exit(not all(results))
