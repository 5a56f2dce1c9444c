"""ONNX Runtime. A run is one call from Python, and the library's own profiler divides it."""

import json
import os
import threading
import time
import weakref
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from math import prod
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from flopline.libraries.adapter import Adapter
from flopline.libraries.formulas import Formula, convolution_terms, formula_for, product_terms
from flopline.libraries.hooks import Call, Finisher, LibraryHooks, Listener, Part
from flopline.libraries.on_import import Callback

_RUNS = ("run", "run_with_iobinding", "run_with_ort_values", "run_with_ortvaluevector")
# The profiler keeps every event in memory and cannot be restarted, so it is ended after both.
_LEAST_RUNS, _LEAST_NANOSECONDS = 20, 3_000_000_000
_DTYPES = {"float": "float32", "double": "float64", "MLFloat16": "float16", "BFloat16": "bfloat16"}
_VIEWS = ("Flatten", "Identity", "Reshape", "Shape", "Size", "Squeeze", "Unsqueeze")
_PREFIX = "onnx-"


class _Run(NamedTuple):
    start: int  # by the wall clock, which the profiler uses
    end: int
    monotonic_start: int
    nanoseconds: int
    note: Any  # the listener's


@dataclass
class _Profiled:
    """A session whose profiler flopline has turned on."""

    listener: Listener
    prefix: Path  # of the file that the profiler writes when it, or the session, ends
    session: "weakref.ref[Any]"
    began: int  # the profiler's zero, by the wall clock
    pid: int = field(default_factory=os.getpid)
    # By thread.
    runs: defaultdict[int, list[_Run]] = field(default_factory=lambda: defaultdict(list))
    nanoseconds: int = 0
    running: list[None] = field(default_factory=list)  # one for each thread that is in a run
    ended: bool = False

    def end(self) -> None:
        if not self.ended and (session := self.session()) is not None:
            self.ended = True
            session.end_profiling()


class OnnxHooks(LibraryHooks):
    name = "onnxruntime"

    def install(self) -> dict[str, Callback]:
        self._profiled: list[_Profiled] = []
        self._by_session: weakref.WeakKeyDictionary[Any, _Profiled] = weakref.WeakKeyDictionary()
        return {"onnxruntime.capi._pybind_state": self._hook_sessions}

    def _hook_sessions(self, binding: ModuleType) -> None:
        import numpy

        self.array_types = (numpy.ndarray,)
        self.hook(binding.InferenceSession, "__init__", self._on_new_session)
        self.hook(binding.InferenceSession, "end_profiling", self._on_end_profiling)
        for name in _RUNS:
            self.hook(binding.InferenceSession, name, self._on_run)

    def _on_new_session(self, _: Any, args: Any, kwargs: Any) -> Finisher | None:
        """A session copies its options, so the program's own can be put back."""
        listener, (session, options, *_) = self.reporter.listener, args
        if not (listener and listener.scratch):
            return None
        own = options.enable_profiling, options.profile_file_prefix
        # `set_providers` makes a new session from the options of the old one.
        if own[0] and not own[1].startswith(f"{listener.scratch}/"):
            listener.remark("A model shows as `run`, since the program profiles it by itself.")
            return None
        prefix = listener.scratch / f"{_PREFIX}{os.urandom(8).hex()}"
        options.enable_profiling, options.profile_file_prefix = True, str(prefix)

        def made(result: Any) -> None:
            options.enable_profiling, options.profile_file_prefix = own
            if result is not NotImplemented:
                began = session.get_profiling_start_time_ns
                self._profiled.append(_Profiled(listener, prefix, weakref.ref(session), began))
                self._by_session[session] = self._profiled[-1]

        return made

    def _on_end_profiling(self, _: Any, args: Any, kwargs: Any) -> Finisher | None:
        """A program that has not asked for a profile gets no file's name."""
        if not (profiled := self._by_session.get(args[0])):
            return None
        profiled.ended = True
        return lambda _: ""

    def _on_run(self, function: Any, args: Any, kwargs: dict[str, Any]) -> Finisher | None:
        if not (self.reporter.listener and self.reporter.listener.timed):
            return None
        feeds = [value for each in args if isinstance(each, dict) for value in each.values()]
        call = Call(self, "run", function, args, kwargs, self.arrays_in(feeds))
        finish, profiled = self.reporter.begin(call), self._by_session.get(args[0])
        if not finish or not profiled or profiled.ended or profiled.pid != os.getpid():
            return finish
        profiled.running.append(None)
        return partial(self._ran, profiled, call, finish, time.time_ns())

    def _ran(
        self, profiled: _Profiled, call: Call, finish: Finisher, start: int, result: Any
    ) -> None:
        finish(result)
        profiled.running.pop()
        if result is not NotImplemented:
            run = _Run(start, time.time_ns(), call.start, call.host_nanoseconds, call.note)
            profiled.runs[threading.get_native_id()].append(run)
            profiled.nanoseconds += call.host_nanoseconds
        has_enough = sum(map(len, list(profiled.runs.values()))) >= _LEAST_RUNS
        if has_enough and profiled.nanoseconds >= _LEAST_NANOSECONDS and not profiled.running:
            profiled.end()
            profiled.listener.remark(
                "Only a model's first runs are divided among its operators. The rest are `run`."
            )

    def listen(self, wanted: bool) -> None:
        while self._profiled and not wanted:
            if (profiled := self._profiled.pop()).pid == os.getpid():
                profiled.end()
                _divide(profiled)


def _divide(profiled: _Profiled) -> None:
    parts: defaultdict[tuple[int, int], list[Part]] = defaultdict(list)
    threads = {thread: [run.start for run in runs] for thread, runs in profiled.runs.items()}
    for node in _nodes(profiled.prefix):
        thread, start = node["tid"], profiled.began + 1000 * (node["ts"] + node["dur"] // 2)
        if node["args"].get("provider") != "CPUExecutionProvider" or thread not in threads:
            profiled.listener.remark(
                "A model shows as `run`: only one that runs its operators in turn, on the default "
                "CPU provider, is divided among them."
            )
            return
        run, part = bisect_right(threads[thread], start) - 1, _part(node, profiled.began)
        if run >= 0 and start <= profiled.runs[thread][run].end:
            earlier = parts[thread, run]
            # A Loop or an If is written after the operators inside it, and stands for them.
            while earlier and earlier[-1].start + earlier[-1].nanoseconds > part.start + 1000:
                earlier.pop()
            earlier.append(part)
    for (thread, run), inside in parts.items():
        whole = profiled.runs[thread][run]
        shift = whole.monotonic_start - whole.start
        inside = [part._replace(start=part.start + shift) for part in inside]
        profiled.listener.divided(whole.note, whole.nanoseconds, inside)


def _nodes(prefix: Path) -> Iterator[Any]:
    """The file is a JSON array with an event on each line."""
    for path in prefix.parent.glob(f"{prefix.name}*"):
        with open(path, errors="replace") as lines:
            for line in lines:
                if '_kernel_time"' in line:
                    # A node's name is written without escapes, so it is cut out.
                    name, details = line.index('"name"'), line.rindex('"args"')
                    yield json.loads(line[:name] + line[details:].rstrip(",\n"))


def _part(node: Any, began: int) -> Part:
    details = node["args"]
    inputs, outputs = (
        [
            (_DTYPES.get(kind, kind), shape)
            for each in details.get(key, ())
            for kind, shape in each.items()
        ]
        for key in ("input_type_shape", "output_type_shape")
    )
    return Part(
        details["op_name"],
        tuple(f"{kind}[{','.join(map(str, shape))}]" for kind, shape in inputs[:6]),
        began + 1000 * node["ts"],
        1000 * node["dur"],
        _bytes_moved(details),
        _formula(details["op_name"], inputs, outputs[0][1]) if inputs and outputs else None,
    )


def _bytes_moved(details: Any) -> int:
    sizes = [int(details.get(f"{kind}_size", 0)) for kind in ("activation", "parameter", "output")]
    if details["op_name"] in _VIEWS:
        return 0
    return 2 * sizes[-1] if details["op_name"].startswith(("Gather", "Slice")) else sum(sizes)


def _formula(name: str, inputs: list[tuple[str, list[int]]], result: list[int]) -> Formula | None:
    """Weights that were packed ahead are not among the inputs."""
    (dtype, first), *others = inputs
    if name == "MatMul":
        return formula_for(product_terms(first, result), dtype)
    if name in ("Gemm", "FusedGemm"):  # whether or not the first is transposed
        return formula_for(prod(first) * result[-1], dtype)
    if name in ("Conv", "FusedConv") and others and len(others[0][1]) == len(first):
        return formula_for(convolution_terms(first, others[0][1], result, transposed=False), dtype)
    return None


class OnnxRuntime(Adapter):
    name = "ONNX Runtime"
    hooks = OnnxHooks
