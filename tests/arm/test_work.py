"""The work of single AArch64 instructions, against the arithmetic in Arm's manual and objdump."""

import random
import struct

import pytest
from arm.binutils import assemble, disagreement, disassemble

from flopline.instructions.decoders import decoder_for
from flopline.profile.counts import Work

# At 256 bits: the text, its set and width, its precision or "int", and its operations.
ARITHMETIC = """
fadd d0, d1, d2                     | neon/scalar | f64  | 1
fmadd s0, s1, s2, s3                | neon/scalar | f32  | 2
fsqrt h0, h1                        | neon/scalar | f16  | 1
fmla d0, d1, v2.d[1]                | neon/scalar | f64  | 2
fmul v0.2s, v1.2s, v2.s[3]          | neon/64     | f32  | 2
fmla v0.8h, v1.8h, v2.8h            | neon/128    | f16  | 16
faddp d0, v1.2d                     | neon/128    | f64  | 1
faddp v0.4s, v1.4s, v2.4s           | neon/128    | f32  | 4
fmaxnmv h0, v1.8h                   | neon/128    | f16  | 7
frecps v0.2d, v1.2d, v2.2d          | neon/128    | f64  | 4
fcmla v0.4s, v1.4s, v2.4s, #90      | neon/128    | f32  | 8
fcadd v0.2d, v1.2d, v2.2d, #270     | neon/128    | f64  | 2
fmlal2 v0.4s, v1.4h, v2.h[1]        | neon/128    | f16  | 8
bfdot v0.2s, v1.4h, v2.2h[1]        | neon/64     | bf16 | 8
bfmlalt v0.4s, v1.8h, v2.8h         | neon/128    | bf16 | 8
bfmmla v0.4s, v1.8h, v2.8h          | neon/128    | bf16 | 32
fmla z0.d, p1/m, z1.d, z2.d         | sve/256     | f64  | 8
fmul z0.s, p0/m, z0.s, #2.0         | sve/256     | f32  | 8
fadda d0, p0, d0, z1.d              | sve/256     | f64  | 4
fcmla z0.h, p0/m, z1.h, z2.h, #0    | sve/256     | f16  | 32
fmlalb z0.s, z1.h, z2.h             | sve/256     | f16  | 16
fmmla z0.s, z1.s, z2.s              | sve/256     | f32  | 32
fmmla z0.d, z1.d, z2.d              | sve/256     | f64  | 16
bfmmla z0.s, z1.h, z2.h             | sve/256     | bf16 | 64
add d0, d1, d2                      | neon/scalar | int  | 1
sqsub v0.16b, v1.16b, v2.16b        | neon/128    | int  | 16
umull2 v0.4s, v1.8h, v2.8h          | neon/128    | int  | 4
addhn2 v0.16b, v1.8h, v2.8h         | neon/128    | int  | 8
smlal v0.2d, v1.2s, v2.s[0]         | neon/128    | int  | 4
uaddlv h0, v1.16b                   | neon/128    | int  | 15
uadalp v0.4s, v1.8h                 | neon/128    | int  | 8
sdot v0.4s, v1.16b, v2.4b[3]        | neon/128    | int  | 32
usmmla v0.4s, v1.16b, v2.16b        | neon/128    | int  | 64
udot z0.d, z1.h, z2.h               | sve/256     | int  | 32
cdot z0.s, z1.b, z2.b, #90          | sve/256     | int  | 64
mad z0.h, p0/m, z1.h, z2.h          | sve/256     | int  | 32
saddv d0, p0, z1.b                  | sve/256     | int  | 32
incd z0.d                           | sve/256     | int  | 4
fcmp d0, #0.0                       | neon/scalar | int  | 0
fcvtzs x0, d1                       | neon/scalar | int  | 0
mov v0.d[1], x1                     | neon/scalar | int  | 0
fneg v0.2d, v1.2d                   | neon/128    | int  | 0
pmull v0.1q, v1.1d, v2.1d           | neon/128    | int  | 0
fexpa z0.d, z1.d                    | sve/256     | int  | 0
fscale z0.s, p0/m, z0.s, z1.s       | sve/256     | int  | 0
whilelo p0.d, x0, x1                | sve/scalar  | int  | 0
incp x0, p0.b                       | sve/scalar  | int  | 0
"""
# At 256 bits: bytes loaded, bytes stored, and the lanes that the predicate governs.
ACCESSES = """
ldr b0, [x0]                            | 1  | 0  | 0
ldr d0, .                               | 8  | 0  | 0
stp q0, q1, [sp, #-32]!                 | 0  | 32 | 0
ld1 {v0.2d-v3.2d}, [x0], #64            | 64 | 0  | 0
st3 {v0.s-v2.s}[1], [x0]                | 0  | 12 | 0
ld2r {v0.4s, v1.4s}, [x0]               | 8  | 0  | 0
ldr z0, [x0]                            | 32 | 0  | 0
str p0, [x0]                            | 0  | 4  | 0
ld1sb z0.s, p0/z, [x0]                  | 8  | 0  | 8
ld3d {z0.d-z2.d}, p0/z, [x0]            | 96 | 0  | 4
st1w z0.d, p0, [x0, z1.d, lsl #2]       | 0  | 16 | 4
ld1rw z0.s, p0/z, [x0]                  | 4  | 0  | 0
ld1rqd z0.d, p0/z, [x0]                 | 16 | 0  | 0
"""


def rows(table):
    cells = [[cell.strip() for cell in row.split("|")] for row in table.strip().splitlines()]
    code = assemble("\n".join(row[0] for row in cells))
    return [(code[4 * at : 4 * at + 4], *row) for at, row in enumerate(cells)]


def test_arithmetic():
    for code, text, label, precision, number in rows(ARITHMETIC):
        expected = Work(instructions={label: 1})
        if precision == "int":
            expected.integer_operations = int(number)
        else:
            expected.flops[f"{precision}/{label.partition('/')[2]}"] = int(number)
        assert decoder_for("aarch64", 256).work_of(code) == expected, text


def test_bytes():
    decoder = decoder_for("aarch64", 256)
    for code, text, *expected in rows(ACCESSES):
        work = decoder.work_of(code)
        found = work.bytes - work.stored_bytes, work.stored_bytes, decoder.mask_lanes(code)
        assert found == tuple(map(int, expected)), text


def test_general_purpose_instructions_do_no_work():
    source = "ldp x0, x1, [x2]; cntd x0; addvl sp, sp, #1; prfd pldl1keep, p0, [x0]; dc zva, x0"
    code = assemble(
        f"{source}; cpyp [x0]!, [x1]!, x2!; cpym [x0]!, [x1]!, x2!; cpye [x0]!, [x1]!, x2!"
    )
    assert decoder_for("aarch64", 128).work_of(code) == Work()


def test_what_is_not_known_is_said_to_be():
    # SVE2.1's fdot and faddqv, FP8's fmlalb, and SME's fmopa
    for word in (0x64228020, 0x6490A020, 0x0EC2FC20, 0x80812000):
        work = decoder_for("aarch64", 256).work_of(struct.pack("<I", word))
        assert work == Work(unknown_instructions=1), hex(word)


def test_a_predicated_instruction_whose_lanes_were_not_counted_is_unknown():
    code = assemble("fadd z0.d, z1.d, z2.d; fadd z0.d, p0/m, z0.d, z1.d")
    work = decoder_for("aarch64", 256).unweighed_work(code)
    assert (work.flops, work.unknown_instructions) == ({"f64/256": 4}, 1)


def random_words(seed, count):
    """Most are of the groups that hold vector work, and often with the fixed fields of one form."""
    rng = random.Random(seed)
    groups = [(0, 0), (0x0E000000, 0x0E000000), (0x0E000000, 0x0C000000), (0x1E000000, 0x04000000)]
    groups += [(0xFE000000, 0x64000000), (0x9F200000, 0x0E200000), (0xFF200000, 0x1E200000)]
    return [rng.getrandbits(32) & ~mask | value for mask, value in rng.choices(groups, k=count)]


@pytest.mark.parametrize("bits", [128, 384, 2048])
def test_random_instructions_agree_with_objdump(bits):
    decoder, words = decoder_for("aarch64", bits), random_words(bits, 8000)
    computing = 0
    for number, (word, text) in enumerate(zip(words, disassemble(words), strict=True)):
        code = struct.pack("<I", word)
        work, lanes = decoder.work_of(code), decoder.mask_lanes(code)
        decoder.dataflow_of(code), decoder.listing(code, 0, str).role(0)  # neither may fail
        # Only what Capstone cannot name is unknown, or what belongs to SME.
        assert not (work.unknown_instructions and work.instructions), text
        if text[0] != ".inst" and not work.unknown_instructions:
            assert not disagreement(decoder, bits, word, 4 * number, *text), text
            computing += bool(work.flops)
        if lanes:
            one, beside = decoder.work_of_lane(code, lanes), decoder.work_beside_lanes(code)
            assert beside == Work(instructions=work.instructions), text
            assert {kind: lanes * each for kind, each in one.flops.items()} == work.flops, text
            assert lanes * one.bytes == work.bytes, text
            assert lanes * one.integer_operations == work.integer_operations, text
    assert computing > 500
