import ctypes
import platform
import shutil
import subprocess
from pathlib import Path

import pytest
from support import ROOT, compile_c, needs_exact_engine

import flopline
from flopline.hardware.host import cpu_flags, describe_host
from flopline.hardware.kernels import KernelRun, best_kernels

KERNELS = ROOT / "native" / "kernels"


def build(folder, compiler):
    source = Path(__file__).parent / "programs" / "check_kernels.c"
    flags = ["-static", "-Wall", "-Wextra", "-Werror", f"-I{KERNELS}", *KERNELS.glob("*.c")]
    return compile_c(source, folder / "check", *flags, compiler=compiler)


def check(command, sve_bits=None):
    output = subprocess.run(command, capture_output=True, text=True, check=True)
    # Three arrays of 64 ones, of which the kernel covers half, twice, with a factor of 5.
    sums = {"read": 192, "triad": 192 + 32 * 5, "update": 192 + 3 * 32 * 10}
    names = set()
    for name, units, result in map(str.split, output.stdout.splitlines()):
        units = int(units) * (sve_bits // 128 if name.endswith("/sve") else 1)
        if name.startswith("int8"):  # each repeat adds a product of ones for every 2 operations
            assert float(result) == 3 * units / 2, name
        elif name in sums or name.startswith("f"):
            # A lane does 2 FLOPs in a repeat, and three repeats double its 1 three times.
            assert float(result) == sums.get(name, units / 2 * 8), name
        names.add(name)
    return names


def test_this_cpus_kernels_compute_what_they_claim(tmp_path):
    host = describe_host()
    names = check([build(tmp_path, "gcc"), *host.supported], host.sve_bits)
    assert {"f32/128", "f64/scalar", "triad"} <= names


def test_arms_kernels_compute_what_they_claim(tmp_path):
    if not shutil.which("qemu-aarch64"):
        pytest.skip("qemu-user is not installed")
    program = build(tmp_path, "aarch64-linux-gnu-gcc")
    features = ["neon", "asimdhp", "asimddp", "i8mm", "bf16", "sve", "svei8mm", "svebf16"]
    for bits in (128, 256, 384, 512, 2048):
        cpu = f"max,sve-default-vector-length={bits // 8}"
        names = check(["qemu-aarch64", "-cpu", cpu, program, *features], bits)
        assert {"f16/128", "f64/scalar", "f64/sve", "int8/sve", "bf16/128", "triad"} <= names
        assert {"cycle", "divide/f64/sve", "root/f32/128", "chased"} <= names


@pytest.mark.skipif(platform.machine() != "x86_64", reason="this CPU is not x86-64")
def test_the_choice_follows_the_cpu():
    def chosen(*sets, flags=()):
        return {name: each.set for name, each in best_kernels("arithmetic", sets, flags).items()}

    assert "f64/256" not in chosen("sse")
    assert chosen("sse", "avx")["f64/256"] == b"avx"
    assert chosen("sse", "avx", "avx2")["f64/scalar"] == b"avx2"
    assert "f64/512" in chosen("avx512") and "f16/512" not in chosen("avx512")


@needs_exact_engine
@pytest.mark.parametrize("table", ["arithmetic", "streams"])
def test_the_engine_counts_what_a_trial_claims(table):
    memory = ctypes.create_string_buffer(100_000)
    address = ctypes.addressof(memory) // 64 * 64 + 64
    for name, kernel in best_kernels(table, describe_host().supported, cpu_flags()).items():
        run = KernelRun(name, kernel, 0, working_set=24_000 * (table == "streams"))
        job = run.job(address)
        with flopline.count() as counted:
            kernel.run(job)
        totals = counted.profile.summary()["totals"]
        if table == "streams":
            assert totals["bytes"] == pytest.approx(run.units_per_call, rel=0.05), name
        else:
            precision, width = name.split("/")
            for split, key in (("by_precision", precision), ("by_width", width)):
                assert totals[split][key] == pytest.approx(run.units_per_call, rel=0.01), name


@needs_exact_engine
def test_the_engine_counts_what_a_product_claims():
    sets, flags = describe_host().supported, set(cpu_flags())
    if not best_kernels("products", sets, flags):
        pytest.skip("this CPU has no int8 dot products")
    for usable in (flags, flags - {"avx512_vnni"}, flags - {"avx512_vnni", "avx_vnni"}):
        for name, kernel in best_kernels("products", sets, usable).items():
            run, (precision, width) = KernelRun(name, kernel, 0), name.split("/")
            job = run.job(0)
            job.factor = 3
            with flopline.count() as counted:
                total = kernel.run(job)
            totals = counted.profile.summary()["totals"]
            done = totals["integer_operations"] if precision == "int8" else totals["flops"]
            assert done == pytest.approx(run.units_per_call, rel=0.01), name
            if precision == "int8" and platform.machine() == "aarch64":
                assert total == 9 * run.units_per_call / 2, name
            elif precision == "int8" and width != "tile":
                # 12 chains, in whose lanes each repeat adds four products of threes
                assert total == 12 * int(width) // 32 * job.repeats * 4 * 9, name
