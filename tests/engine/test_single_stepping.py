"""Counts against a second counter that shares nothing with flopline: ptrace and Capstone."""

import json
import os
import re
import signal
import subprocess
import sys

import capstone
from engine_support import PROGRAMS
from support import needs_x86
from tracer import RIP, Tracee, trace_me

from flopline.hardware.host import describe_host

SIMPLE = "add|sub|mul|div|sqrt|min|max|rcp|rsqrt|addsub|hadd|hsub"
VECTOR = re.compile(
    rf"v?(?:{SIMPLE}|(?P<fused>fn?m(?:add|sub)+\d*))(?P<packing>[sp])(?P<type>[sd])"
)
X87 = re.compile(r"fi?(add|sub|mul|div|sqrt)r?p?")
DECODER = capstone.Cs(capstone.CS_ARCH_X86, capstone.CS_MODE_64)


def flops_of(code):
    _, _, mnemonic, operands = next(DECODER.disasm_lite(code, 0, 1), (0, 0, "", ""))
    if not (match := VECTOR.fullmatch(mnemonic)):
        return int(bool(X87.fullmatch(mnemonic)))
    register_bytes = 32 if operands.startswith("ymm") else 16
    lanes = 1 if match["packing"] == "s" else register_bytes // (4 if match["type"] == "s" else 8)
    return lanes * (2 if match["fused"] else 1)


def step_through_marked_stretches(pid):
    tracee, known = Tracee(pid), {}
    while tracee.run_until(signal.SIGWINCH):
        flops = 0
        while tracee.step() == signal.SIGTRAP:
            if tracee.registers[RIP] not in known:
                known[tracee.registers[RIP]] = flops_of(tracee.code())
            flops += known[tracee.registers[RIP]]
        yield flops


@needs_x86
def test_fft_solve_and_exp():
    environment = {**os.environ, "OPENBLAS_NUM_THREADS": "1"}
    if "avx512" in describe_host().supported:  # this counter does not read mask registers
        names = "X86_V4 AVX512F AVX512CD AVX512_SKX AVX512_CLX AVX512_CNL AVX512_ICL AVX512_SPR"
        environment |= {"OPENBLAS_CORETYPE": "Haswell", "NPY_DISABLE_CPU_FEATURES": names}
    command = [sys.executable, PROGRAMS / "stepped.py"]
    with subprocess.Popen(
        command, env=environment, stdout=subprocess.PIPE, preexec_fn=trace_me
    ) as process:
        stepped = list(step_through_marked_stretches(process.pid))
        assert json.loads(process.stdout.read()) == stepped
    assert len(stepped) == 3 and min(stepped) > 48
