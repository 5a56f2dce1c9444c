"""What the diagnosis reads from AArch64 code: chains, the shapes of loops, and native stacks."""

import shutil
import struct
import subprocess
from functools import cache
from pathlib import Path

import pytest
from arm.binutils import PREFIX, assemble
from support import compile_c

from flopline.capture.compiled.code import listing_of
from flopline.capture.compiled.jit_objects import spot_in
from flopline.capture.compiled.native_stacks import Unwinder
from flopline.capture.exact.burst_reader import Traces
from flopline.capture.sampling.address_space import AddressSpace, Mapping
from flopline.capture.sampling.stack_rings import StackCopy
from flopline.hardware.host import sve_bits
from flopline.instructions.decoders import decoder_for
from flopline.instructions.elf import open_elf
from flopline.instructions.loop_shape import shape_of
from flopline.instructions.symbols import CodeFile
from flopline.profile.compiled import Piece

PROGRAMS = Path(__file__).parent / "programs"
DECODER = decoder_for("aarch64", 256)


@pytest.mark.parametrize(
    ("first", "second", "waits"),
    [
        ("fadd d0, d1, d2", "fmla v0.2d, v3.2d, v4.2d", True),
        ("fadd d0, d1, d2", "fmul v0.2d, v3.2d, v4.2d", False),
        ("fadd d0, d1, d2", "ld1 {v0.d}[1], [x1]", True),
        ("fadd d0, d1, d2", "ld1 {v0.2d}, [x1]", False),
        ("fadd d0, d1, d2", "fsqrt z0.d, p0/m, z1.d", True),
        ("fadd d0, d1, d2", "fcvtn2 v0.4s, v1.2d", True),
        ("fadd d0, d1, d2", "zip2 v0.4s, v1.4s, v2.4s", False),
        ("fadd d0, d1, d2", "trn2 v0.4s, v1.4s, v2.4s", False),
        ("fadd d0, d1, d2", "add x1, x0, x0", False),
        ("fcmp d0, d1", "fcsel d2, d3, d4, gt", True),
        ("fcmp d0, d1", "fadd d2, d0, d0", False),
        ("whilelo p1.d, x0, x1", "ld1d z0.d, p1/z, [x2]", True),
        ("ldp x0, x1, [x2]", "str w1, [x3]", True),
        ("stp x0, x1, [x2]", "add x3, x0, x1", False),
        ("stxr w0, x1, [x2]", "cbnz w0, .", True),
        ("ldadd x0, x1, [x2]", "add x3, x0, #1", False),
        ("mov x0, #1", "movk x0, #1, lsl #16", True),
    ],
)
def test_what_waits_for_what(first, second, waits):
    code = assemble(f"{first}; {second}")
    before, after = DECODER.dataflow_of(code[:4]), DECODER.dataflow_of(code[4:])
    assert bool(set(before.results) & set(after.sources)) == waits


@pytest.mark.parametrize(
    ("source", "address"),
    [
        ("ldr q0, [x1, #32]", 2000 + 32),
        ("ldr d0, [x1, x2, lsl #3]", 2000 + 8 * 3000),
        ("ldr d0, [x1], #8", 2000),
        ("st2d {z0.d, z1.d}, p0, [x0, #-2, mul vl]", 1000 - 64),
        ("ld1b z0.s, p0/z, [x0, #1, mul vl]", 1000 + 8),
        ("add x0, x0, #16; b.eq .; ldr q0, [sp]; ldr q0, [x0]", 1000),
        ("ldr x0, [x0]; ldr q0, [x0]", None),
        ("ret; ldr q0, [x0]", None),
    ],
)
def test_the_next_operands_address(source, address):
    assert DECODER.next_address(assemble(source), range(1000, 32000, 1000)) == address


def burst_of(source, address_at, trips=200):
    """Of a loop whose first instruction is its only access."""
    code = assemble(f"0: {source}; subs x9, x9, #1; b.ne 0b")
    pcs = [*range(0, len(code), 4)] * trips
    addresses = [0 if pc else address_at(4 * step // len(code)) for step, pc in enumerate(pcs)]
    traces = Traces(DECODER)
    traces.add_burst(None, pcs, addresses, False, lambda pc: (code[pc : pc + 4], 0, None))
    (trace,) = traces.values()
    return trace


def test_a_burst_of_a_sum_has_a_chain_of_additions():
    trace = burst_of("ldr d1, [x0], #8; fadd d0, d0, d1", lambda trip: 2**20 + 8 * trip)
    assert (trace.iterations, trace.loads, trace.accessed_bytes) == (200, 200, 1600)
    assert (trace.arithmetic, trace.read_lines) == ({"f64/scalar": 200}, 25)
    assert trace.chain == {"load": 1, "add": 200}


def test_a_pointer_that_a_load_advances_does_not_wait_for_the_data():
    trace = burst_of("ld1 {v1.2d}, [x0], x1", lambda trip: 2**20 + 4096 * trip)
    assert (trace.stride, trace.stride_size) == (4096, 16)
    assert trace.chain == {"integer": 199, "load": 1}


def test_a_pointer_that_is_loaded_does():
    trace = burst_of("ldr x0, [x0, #8]", lambda trip: 2**20 + 64 * (trip * trip * 7919 % 100_003))
    assert trace.chain == {"miss": 200}


@pytest.fixture(scope="module")
def listing_in(tmp_path_factory):
    @cache
    def library(flags):
        output, options = tmp_path_factory.mktemp("loops") / "a.so", ("-shared", "-fPIC")
        source = PROGRAMS / "loops.c"
        return str(compile_c(source, output, *options, *flags.split(), compiler=f"{PREFIX}gcc"))

    def listing(function, flags):
        elf = open_elf(path := library(flags))
        extent, _ = spot_in(CodeFile(path, path), elf.offset_of(elf.symbol(function.encode())))
        return listing_of(extent)

    return listing


def shape(listing):
    (loop,) = listing.flow.loops()
    return shape_of(listing, loop, Piece("f", None, None, None, 0, True))


BITS = sve_bits() or 128
SCALAR, SVE = "-fno-tree-vectorize", "-O3 -march=armv8.2-a+sve"


@pytest.mark.parametrize(
    ("function", "flags", "expected"),
    [
        ("scale", SCALAR, {"kind": "neon/scalar", "unrolling": 1, "traits": []}),
        ("scale", "-O3", {"kind": "neon/128", "lanes": 2, "unrolling": 1, "traits": []}),
        ("scale", SVE, {"kind": f"sve/{BITS}", "lanes": BITS // 64, "unrolling": 1, "traits": []}),
        ("dot", SCALAR, {"traits": ["ordered-sum"]}),
        ("dot", SVE, {"traits": ["ordered-sum"]}),
        ("smooth", SCALAR, {"traits": ["recurrence"]}),
        ("gather", SCALAR, {"traits": ["indirect"], "gathers": 0}),
        ("gather", SVE, {"gathers": 1}),
        ("fifths", SCALAR, {"stride": 40, "traits": []}),
        ("column", SCALAR, {"stride": None, "traits": ["unknown-stride"]}),
        ("aliased", SCALAR, {"traits": ["ordered-sum", "sum-in-memory"]}),
        ("checked", SCALAR, {"traits": ["zero-check"]}),
        ("bounded", SCALAR, {"traits": ["exits"]}),
        ("waves", SCALAR, {"calls": ["sin"]}),
        ("waves", "-fno-plt", {"calls": ["sin"]}),
    ],
)
def test_the_shape_of_a_compiled_loop(listing_in, function, flags, expected):
    found = shape(listing_in(function, flags))
    assert {name: getattr(found, name) for name in expected} == expected


def test_a_pair_of_vectors_is_a_loop_unrolled_twice():
    source = "0: ldp q0, q1, [x0]; fadd v0.2d, v2.2d, v0.2d; fadd v1.2d, v2.2d, v1.2d"
    listing = DECODER.listing(assemble(f"{source}; stp q0, q1, [x0], #32; cbnz x1, 0b"), 64, str)
    assert shape(listing).unrolling == 2
    assert [listing.text(0), listing.text(4)] == ["ldp q0, q1, [x0]", "cbnz x1, +0x0"]


def test_counted_instructions_are_found_after_a_linker_has_changed_them():
    listing = DECODER.listing(assemble("adrp x0, .; ldr d0, [x0]; nop; fadd d0, d0, d0"), 0, str)
    ran = assemble("ldr d0, [x0, #64]; fadd d0, d0, d0")
    assert listing.parts_of(1, ran) == [(1, ran[:4]), (3, ran[4:])]


def test_instructions_under_one_predicate_are_told_from_those_under_another():
    code = assemble("; ".join(f"fadd z0.d, p{each}/m, z0.d, z1.d" for each in (0, 1, 0)))
    assert DECODER.listing(code, 0, str).parts_of(0, 2 * code[:4]) == [(0, code[:4]), (2, code[:4])]


@pytest.mark.parametrize("protection", ["none", "pac-ret+b-key"])
def test_a_stack_is_unwound(tmp_path, protection):
    if not shutil.which("qemu-aarch64"):
        pytest.skip("qemu-user is not installed")
    flags = "-static", "-Wl,--eh-frame-hdr", f"-mbranch-protection={protection}"
    path = str(compile_c(PROGRAMS / "stack.c", tmp_path / "a", *flags, compiler=f"{PREFIX}gcc"))
    (text,) = (each for each in open_elf(path).segments if each.kind == 1 and not each.offset)
    space = AddressSpace()
    space.add(Mapping(text.address, text.address + text.size, 0, path))

    def spot_at(place):
        return spot_in(CodeFile(path, path), place[1].offset_of(place[0]))

    for how, innermost in (("leaf", ["inner"]), ("bare", ["inner"]), ("inner", [])):
        taken = subprocess.check_output(["qemu-aarch64", "-cpu", "max", path, how])
        frame, link, stack, address = struct.unpack_from("<4Q", taken)
        copy = StackCopy(None, space, None, False, frame, stack, address, taken[32:], link)
        names = [extent.function.name for extent, _ in Unwinder(spot_at).callers(copy)]
        assert names[: len(innermost) + 2] == [*innermost, "outer", "main"], how
        assert names[-1] == "_start", how
