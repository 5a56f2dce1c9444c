"""Runs other projects' test suites natively and under `flopline run`, and compares each outcome.

Usage: python benchmarks/transparency.py [SUITE...]

A name selects every suite that starts with it: `numpy`, `cpython-signal`, `quick`. By default all
but the quick and the whole ones run, which takes tens of minutes.
NumPy's tests need hypothesis, CPython's need
its `test` package, and `distilgpt2` needs transformers and downloads the model from Hugging Face.
Exits with 1 if any outcome differs, a suite cannot run, or a process left the engine for a reason
that is not in `EXCUSED`.
"""

import json
import re
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

from completeness import uncounted

REPORT, SUMMARY = "outcomes.xml", "summary.json"
# By suite: a pattern for what flopline says of a process that left the engine, and why it may.
_OF_SUBPROCESS = {
    r"\(sleep\) was still running": "a test leaves that child behind",
    "could not start in .*python": "a test kills that child while it is loading",
}
EXCUSED = {"cpython-subprocess": _OF_SUBPROCESS, "whole-cpython": _OF_SUBPROCESS}


def under_pytest(*modules, select=""):
    options = ["-q", "--assert=plain", "-p", "no:cacheprovider", "-m", "not slow", "-k", select]
    options.append("--continue-on-collection-errors")  # some modules need optional packages
    options.append(f"--rootdir={sysconfig.get_path('purelib')}")  # so that names hold their module
    return ["-m", "pytest", *options, f"--junit-xml={REPORT}", "--pyargs", *modules]


def under_regrtest(*words):
    return ["-m", "test", "--timeout=1800", f"--junit-xml={REPORT}", *words]


QUICK_CPYTHON = ("PosixTests", "WakeupFDTests", "RaiseSignalTest", "Callbacks", "SemaphoreTests")
SUITES = {
    "numpy-umath": under_pytest("numpy._core.tests.test_umath"),
    "numpy-ufunc": under_pytest("numpy._core.tests.test_ufunc"),
    "numpy-linalg": under_pytest("numpy.linalg"),
    "scipy-linalg": under_pytest("scipy.linalg"),
    "scipy-special": under_pytest("scipy.special"),
    "whole-numpy": under_pytest("numpy"),
    "whole-scipy": under_pytest("scipy"),
    "whole-cpython": under_regrtest("-j2"),
    "cpython-signal": under_regrtest("test_signal"),
    "cpython-threading": under_regrtest("test_threading"),
    "cpython-subprocess": under_regrtest("test_subprocess"),
    "cpython-ctypes": under_regrtest("test_ctypes"),
    "cpython-multiprocessing": under_regrtest("test_multiprocessing_fork"),
    "quick-numpy": under_pytest(
        "numpy._core.tests.test_umath", select="TestExp or TestLog or TestMaximum or TestPower"
    ),
    "quick-scipy": under_pytest("scipy.special.tests.test_erfinv", "scipy.linalg.tests.test_blas"),
    "quick-cpython": under_regrtest(
        *(f"--match={name}" for name in QUICK_CPYTHON),
        "test_signal",
        "test_ctypes",
        "test_threading",
    ),
}

TOKENS = 128
GPT2 = f"""
import hashlib, torch, transformers
model = transformers.AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2").eval()
with torch.no_grad():
    logits = model(torch.arange({TOKENS})[None]).logits
print(hashlib.sha256(logits.numpy().tobytes()).hexdigest())
"""


def run(arguments, folder, counting):
    """Gives the finished process and its seconds."""
    flopline = ["-m", "flopline", "run", "--engine", "exact", "-o", SUMMARY]
    start = time.perf_counter()
    done = subprocess.run(
        [sys.executable, *(flopline if counting else []), *arguments],
        cwd=folder,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
    )
    return done, time.perf_counter() - start


def outcomes(arguments, counting):
    """Each test's outcome and message, by name; the seconds; and what ran uncounted."""
    with tempfile.TemporaryDirectory() as folder:
        done, seconds = run(arguments, folder, counting)
        gaps = uncounted(Path(folder, SUMMARY)) if counting else []
        if not (report := Path(folder, REPORT)).exists():
            print(done.stdout[-2000:], done.stderr[-2000:], f"exit status {done.returncode}")
            return {}, seconds, gaps
        cases = ElementTree.parse(report).iter("testcase")
    found, seen = {}, Counter()
    for case in cases:
        name = ".".join(filter(None, (case.get("classname"), case.get("name"))))
        seen[name] += 1
        marks = [each for each in case if each.tag in ("failure", "error", "skipped")]
        outcome = (marks[0].tag, marks[0].get("message", "")) if marks else ("passed", "")
        found[name if seen[name] == 1 else f"{name} #{seen[name]}"] = outcome
    return found, seconds, gaps


def stayed_in_engine(name, gaps):
    unexcused = 0
    for gap in gaps:
        reasons = [why for words, why in EXCUSED.get(name, {}).items() if re.search(words, gap)]
        print(f"  {f'excused, since {reasons[0]}' if reasons else 'LEFT THE ENGINE'}: {gap}")
        unexcused += not reasons
    return not unexcused


def compare_suite(name):
    native, native_seconds, _ = outcomes(SUITES[name], counting=False)
    tally = Counter(outcome for outcome, _ in native.values())
    if not tally["passed"]:
        print(f"{name}: NOT COMPARED, because no test passes natively. Does this Python have it?")
        return False
    counted, counted_seconds, gaps = outcomes(SUITES[name], counting=True)
    absent = ("absent", "")
    pairs = {
        test: (native.get(test, absent), counted.get(test, absent)) for test in native | counted
    }
    differing = {test: pair for test, pair in pairs.items() if pair[0][0] != pair[1][0]}
    print(
        f"{name}: {len(native):,} tests ({', '.join(f'{n:,} {o}' for o, n in tally.items())}), "
        f"{len(differing):,} differ; "
        f"{native_seconds:.1f} s natively, {counted_seconds:.1f} s counted"
    )
    for test, (before, after) in list(differing.items())[:50]:
        print(f"  {test}: {before[0]} natively, {after[0]} counted. {after[1]:.200}")
    return stayed_in_engine(name, gaps) and not differing


def compare_distilgpt2():
    with tempfile.TemporaryDirectory() as folder:
        native, counted = (run(["-c", GPT2], folder, counting)[0] for counting in (False, True))
        if native.returncode or counted.returncode:
            print("distilgpt2 failed:", native.stderr[-2000:], counted.stderr[-2000:])
            return False
        flops = json.loads(Path(folder, SUMMARY).read_text())["totals"]["flops"]
        gaps = uncounted(Path(folder, SUMMARY))
    layers, width, vocabulary = 6, 768, 50257
    weights = layers * 12 * width**2 + vocabulary * width
    formula = 2 * TOKENS * weights + layers * 4 * TOKENS**2 * width
    same = native.stdout == counted.stdout
    print(
        f"distilgpt2: logits {'identical' if same else 'DIFFER'}; "
        f"{flops:,} FLOPs, {flops / formula:.3f} of the formula"
    )
    return stayed_in_engine("distilgpt2", gaps) and same and abs(flops / formula - 1) <= 0.1


def main(prefixes):
    names = [*SUITES, "distilgpt2"]
    for prefix in prefixes:
        if not any(name.startswith(prefix) for name in names):
            sys.exit(f"{__doc__}\nThere is no suite {prefix!r}. Choose from: {', '.join(names)}")
    chosen = tuple(prefixes) or ("numpy", "scipy", "cpython", "distilgpt2")
    sys.stdout.reconfigure(line_buffering=True)
    results = [
        compare_suite(name) if name in SUITES else compare_distilgpt2()
        for name in names
        if name.startswith(chosen)
    ]
    return not all(results)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
