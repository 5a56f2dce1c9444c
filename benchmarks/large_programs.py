"""What large programs cost under `flopline run`, and how much of that comes after they have ended.

paths       call_paths.py: the whole run and reopening its profile, over native; ten times the paths
estimators  scikit-learn's checks of its first 12 regressors
linalg      the tests of scipy.linalg
training    20 training steps of distilgpt2, which needs transformers and downloads the model
nd4j        `flopline isa` on examples/nd4j, which needs Maven; with an empty cache, then again

Times are CPU seconds, with one thread for the libraries, so that a busy host changes them little.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import psutil
from completeness import require_complete

CALL_PATHS = str(Path(__file__).with_name("call_paths.py"))
ESTIMATORS = """
import contextlib, sklearn.utils, sklearn.utils.estimator_checks as checks
for _, regressor in sklearn.utils.all_estimators("regressor")[:12]:
    with contextlib.suppress(TypeError):  # its constructor has arguments
        checks.check_estimator(regressor(), on_fail=None)
"""
TRAINING = """
import torch, transformers
model = transformers.AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2").train()
optimiser = torch.optim.AdamW(model.parameters())
for _ in range(20):
    tokens = torch.randint(50_000, (2, 64))
    model(tokens, labels=tokens).loss.backward()
    optimiser.step()
    optimiser.zero_grad()
"""
LINALG = ["-m", "pytest", "-q", "-p", "no:cacheprovider", "-m", "not slow", "--pyargs"]
FLOPLINE = ["-m", "flopline"]
RUN = [*FLOPLINE, "run", "--engine", "exact", "-o", "run.json", "-o", "run.flopline"]


class Cost(NamedTuple):
    seconds: float
    afterwards: float  # the seconds that came after its child had ended
    megabytes: float  # of its largest process


def cost(arguments, folder, **variables):
    environment = {**os.environ, "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", **variables}
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = psutil.Popen([sys.executable, *arguments], cwd=folder, env=environment, **quiet)
    own_at_the_end = 0.0
    while process.status() != psutil.STATUS_ZOMBIE:
        times = process.cpu_times()
        if times.children_user < 0.5:  # the target's time is added when it has ended
            own_at_the_end = times.user + times.system
        time.sleep(0.02)
    times = process.cpu_times()
    _, status, usage = os.wait4(process.pid, 0)
    process.wait()
    if os.waitstatus_to_exitcode(status) not in (0, 1):  # some of a suite's tests may fail
        sys.exit(f"{arguments} failed")
    afterwards = times.user + times.system - own_at_the_end
    return Cost(usage.ru_utime + usage.ru_stime, afterwards, usage.ru_maxrss / 1000)


def counted(arguments, folder):
    Path(folder, "run.json").unlink(missing_ok=True)
    result = cost([*RUN, *arguments], folder)
    require_complete(Path(folder, "run.json"))
    return result


def within(title, value, target):
    print(f"{title}: {value:.3g} (target: {target:g})")
    return value <= target


def paths(folder):
    native, usual, reopening = (
        min(measure(arguments, folder) for _ in range(3))
        for measure, arguments in (
            (cost, [CALL_PATHS, "100000"]),
            (counted, [CALL_PATHS, "100000"]),
            (cost, [*FLOPLINE, "report", "run.flopline"]),
        )
    )
    tenfold = counted([CALL_PATHS, "1000000"], folder)
    print(f"paths: {native.seconds:.2f} s natively, {usual.afterwards:.2f} s after a counted run")
    return all(
        [
            within("  the whole run over native", usual.seconds / native.seconds, 10),
            within("  megabytes", usual.megabytes, 300),
            within("  reopening over native", reopening.seconds / native.seconds, 3),
            within("  ten times the paths, time", tenfold.seconds / usual.seconds, 10),
            within("  ten times the paths, memory", tenfold.megabytes / usual.megabytes, 10),
        ]
    )


def report_share(name, arguments, folder):
    seconds, afterwards, megabytes = counted(arguments, folder)
    run = seconds - afterwards
    print(f"{name}: counted to its end in {run:.0f} s and {megabytes:.0f} MB")
    return within("  the work afterwards, over that", afterwards / run, 0.1)


def nd4j(folder):
    project = shutil.copytree(Path(__file__).parents[1] / "examples/nd4j", Path(folder, "nd4j"))
    subprocess.run(
        ["mvn", "-q", "-B", "compile", "dependency:copy-dependencies"], cwd=project, check=True
    )
    java = ["java", "-cp", "target/classes:target/dependency/*", "Products", "1500", "100"]
    results = []
    for which in ("the first time", "again"):
        seconds, afterwards, _ = cost(
            [*FLOPLINE, "isa", "--", *java], project, XDG_CACHE_HOME=folder
        )
        title = f"nd4j, {which}: the work afterwards, over a run of {seconds - afterwards:.0f} s"
        results.append(within(title, afterwards / (seconds - afterwards), 0.1))
    return all(results)


CHECKS = {
    "paths": paths,
    "estimators": lambda folder: report_share("estimators", ["-c", ESTIMATORS], folder),
    "linalg": lambda folder: report_share("linalg", [*LINALG, "scipy.linalg"], folder),
    "training": lambda folder: report_share("training", ["-c", TRAINING], folder),
    "nd4j": nd4j,
}

if __name__ == "__main__":
    if set(sys.argv[1:]) - set(CHECKS):
        sys.exit(__doc__)
    sys.stdout.reconfigure(line_buffering=True)
    with tempfile.TemporaryDirectory() as scratch:
        results = [CHECKS[name](scratch) for name in sys.argv[1:] or CHECKS]
    sys.exit(not all(results))
