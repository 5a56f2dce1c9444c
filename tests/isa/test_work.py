"""The work of single instructions, against the arithmetic in Intel's and AMD's manuals."""

import random
import re
import shutil
import subprocess

import pytest

iced = pytest.importorskip("iced_x86", reason="iced-x86 is installed only on x86-64")

from flopline.instructions.x86_work import (  # noqa: E402
    form_of,
    mask_lanes,
    work_of,
)

REGISTERS = {128: "xmm", 256: "ymm", 512: "zmm"}
TYPES = {"h": ("f16", 16), "s": ("f32", 32), "d": ("f64", 64)}


@pytest.fixture(scope="module")
def assemble(tmp_path_factory):
    """Each line's bytes, from binutils."""
    if not shutil.which("as"):
        pytest.skip("binutils is not installed")
    folder = tmp_path_factory.mktemp("as")

    def run(lines):
        records = (f".byte 2f-1f\n1: {line}\n2:\n" for line in lines)
        source = ".intel_syntax noprefix\n" + "".join(records)
        subprocess.run(["as", "-o", folder / "a.o"], input=source, text=True, check=True)
        subprocess.run(["objcopy", "-Obinary", "-j.text", folder / "a.o", folder / "a"], check=True)
        data, codes = (folder / "a").read_bytes(), []
        while data:
            codes.append(data[1 : 1 + data[0]])
            data = data[1 + data[0] :]
        return codes

    return run


def avx512_forms():
    """(text, precision, width, lanes, FLOPs per lane, bytes) of each AVX-512 arithmetic form."""
    orders = ("132", "213", "231")
    stems = [(stem, 1, 3, "hsd", "ps") for stem in ("add", "sub", "mul", "div", "min", "max")]
    stems += [("sqrt", 1, 2, "hsd", "ps"), ("rcp", 1, 2, "h", "ps"), ("rsqrt", 1, 2, "h", "ps")]
    stems += [
        ("rcp14", 1, 2, "sd", "ps"),
        ("rsqrt14", 1, 2, "sd", "ps"),
        ("range", 1, 4, "sd", "ps"),
    ]
    for order in orders:
        stems += [(f"f{op}{order}", 2, 3, "hsd", "ps") for op in ("madd", "msub", "nmadd", "nmsub")]
        stems += [(f"f{op}{order}", 2, 3, "hsd", "p") for op in ("maddsub", "msubadd")]
    forms = [
        (f"v{stem}{shape}{letter}", *TYPES[letter], flops, operands, shape)
        for stem, flops, operands, letters, shapes in stems
        for letter in letters
        for shape in shapes
    ]
    # A complex product is four multiplies and two adds, and two more adds to accumulate.
    for stem, flops in (("fmulc", 6), ("fcmulc", 6), ("fmaddc", 8), ("fcmaddc", 8)):
        forms += [(f"v{stem}{shape}h", "f16", 32, flops, 3, shape) for shape in "ps"]
    forms.append(("vdpbf16ps", "bf16", 32, 4, 3, "p"))

    for name, precision, bits, flops, operands, shape in forms:
        immediate = ", 1" * (operands == 4)
        if shape == "s":
            for source, size in (("xmm3", 0), ("[rax]", bits // 8)):
                text = f"{name} xmm1{{k1}}, xmm2, {source}{immediate}"
                yield text, precision, "scalar", 1, flops, size
            continue
        for width, register in REGISTERS.items():
            lanes = width // bits
            sources = {f"{register}3": 0, "[rax]": width // 8, f"[rax]{{1to{lanes}}}": bits // 8}
            for source, size in sources.items():
                second = f"{register}2, " * (operands > 2)
                text = f"{name} {register}1{{k1}}, {second}{source}{immediate}"
                yield text, precision, str(width), lanes, flops, size


def test_every_avx512_fp16_and_bf16_arithmetic_form(assemble):
    forms = list(avx512_forms())
    codes = assemble([form[0] for form in forms])
    for code, (text, precision, width, lanes, flops, size) in zip(codes, forms, strict=True):
        work = work_of(code)
        assert work.flops == {f"{precision}/{width}": lanes * flops}, text
        assert work.instructions == {f"avx512/{width}": 1}, text
        assert (work.bytes, work.stored_bytes, mask_lanes(code)) == (size, 0, lanes), text

    # The list above leaves out nothing that counts, but for the Xeon Phi's, which follow.
    tested = {iced.Decoder(64, code).decode().code for code in codes}
    counted = {code for code in every_code() if (form := form_of(code)) and form.flops_key}
    missed = [iced.OpCodeInfo(code) for code in counted - tested]
    evex = [info.instruction_string for info in missed if info.encoding == iced.EncodingKind.EVEX]
    assert [text for text in evex if not re.match(r"V4F|VRCP28|VRSQRT28", text)] == []


# text: set/width, FLOPs, integer operations, bytes loaded, bytes stored
CASES = {
    "fadd st(0), st(1)": ("x87/scalar", {"f80/scalar": 1}, 0, 0, 0),
    "fidivr dword ptr [rax]": ("x87/scalar", {"f80/scalar": 1}, 0, 4, 0),
    "fsqrt": ("x87/scalar", {"f80/scalar": 1}, 0, 0, 0),
    "fstp tbyte ptr [rax]": ("x87/scalar", {}, 0, 0, 10),
    "fyl2x": ("x87/scalar", {}, 0, 0, 0),
    "paddw mm0, [rax]": ("sse/scalar", {}, 4, 8, 0),
    "addsd xmm0, [rip+8]": ("sse/scalar", {"f64/scalar": 1}, 0, 8, 0),
    "addsd xmm0, [64]": ("sse/scalar", {"f64/scalar": 1}, 0, 8, 0),
    "mulps xmm0, [rax*8]": ("sse/128", {"f32/128": 4}, 0, 16, 0),
    "haddps xmm0, xmm1": ("sse/128", {"f32/128": 4}, 0, 0, 0),
    "addsubpd xmm0, xmm1": ("sse/128", {"f64/128": 2}, 0, 0, 0),
    "dpps xmm0, xmm1, 0xf1": ("sse/128", {"f32/128": 4 + 3}, 0, 0, 0),
    "dpps xmm0, xmm1, 0x71": ("sse/128", {"f32/128": 3 + 3}, 0, 0, 0),
    "dppd xmm0, [rax], 0xff": ("sse/128", {"f64/128": 2 + 1}, 0, 16, 0),
    "vdpps ymm0, ymm1, ymm2, 0xff": ("avx/256", {"f32/256": 14}, 0, 0, 0),
    "movsd [rax], xmm0": ("sse/scalar", {}, 0, 0, 8),
    "cmpsd xmm0, xmm1, 1": ("sse/scalar", {}, 0, 0, 0),
    "cvtsi2sd xmm0, rax": ("sse/scalar", {}, 0, 0, 0),
    "roundpd xmm0, xmm1, 1": ("sse/128", {}, 0, 0, 0),
    "maskmovdqu xmm0, xmm1": ("sse/128", {}, 0, 0, 16),
    "pminsd xmm0, xmm1": ("sse/128", {}, 4, 0, 0),
    "pmuludq xmm0, xmm1": ("sse/128", {}, 2, 0, 0),
    "vaddpd ymm0, ymm1, ymm2": ("avx/256", {"f64/256": 4}, 0, 0, 0),
    "vrsqrtss xmm0, xmm1, xmm2": ("avx/scalar", {"f32/scalar": 1}, 0, 0, 0),
    "vpaddd xmm0, xmm1, xmm2": ("avx/128", {}, 4, 0, 0),
    "vpaddd ymm0, ymm1, ymm2": ("avx2/256", {}, 8, 0, 0),
    "vpmaddwd ymm0, ymm1, ymm2": ("avx2/256", {}, 16 + 8, 0, 0),
    "vbroadcastsd ymm0, [rax]": ("avx/256", {}, 0, 8, 0),
    "vbroadcastsd ymm0, xmm1": ("avx2/256", {}, 0, 0, 0),
    "vcvtpd2ps xmm0, ymm1": ("avx/256", {}, 0, 0, 0),
    "vfmadd231sd xmm0, xmm1, xmm2": ("avx2/scalar", {"f64/scalar": 2}, 0, 0, 0),
    "vfnmsub132ps ymm0, ymm1, [rax]": ("avx2/256", {"f32/256": 16}, 0, 32, 0),
    "vfmaddpd ymm0, ymm1, ymm2, [rax]": ("avx/256", {"f64/256": 8}, 0, 32, 0),
    "vgatherdpd ymm0, [rax+xmm1*8], ymm2": ("avx2/256", {}, 0, 4 * 8, 0),
    "vgatherqps xmm0, [rax+ymm1*4], xmm2": ("avx2/256", {}, 0, 4 * 4, 0),
    "vpscatterdd [rax+zmm1*4]{k1}, zmm2": ("avx512/512", {}, 0, 0, 16 * 4),
    "vmovupd [rax]{k1}, zmm2": ("avx512/512", {}, 0, 0, 64),
    "vaddpd ymm16, ymm1, ymm2": ("avx512/256", {"f64/256": 4}, 0, 0, 0),
    "vaddpd zmm0, zmm1, zmm2, {rz-sae}": ("avx512/512", {"f64/512": 8}, 0, 0, 0),
    "vscalefpd zmm0, zmm1, zmm2": ("avx512/512", {}, 0, 0, 0),
    "vrcp28pd zmm0, zmm1": ("avx512/512", {"f64/512": 8}, 0, 0, 0),
    "vrsqrt28ss xmm0, xmm1, xmm2": ("avx512/scalar", {"f32/scalar": 1}, 0, 0, 0),
    "v4fmaddps zmm0, zmm4, [rax]": ("avx512/512", {"f32/512": 4 * 16 * 2}, 0, 16, 0),
    "v4fnmaddss xmm0, xmm4, [rax]": ("avx512/scalar", {"f32/scalar": 4 * 2}, 0, 16, 0),
    "vpdpbusd zmm0, zmm1, zmm2": ("avx512/512", {}, 64 * 2, 0, 0),
    "kortestw k1, k2": ("avx512/scalar", {}, 0, 0, 0),
    "tdpbf16ps tmm0, tmm1, tmm2": ("amx/tile", {"bf16/tile": 2 * 16 * 16 * 32}, 0, 0, 0),
    "tdpbssd tmm0, tmm1, tmm2": ("amx/tile", {}, 2 * 16 * 16 * 64, 0, 0),
    "tdpbsud tmm0, tmm1, tmm2": ("amx/tile", {}, 2 * 16 * 16 * 64, 0, 0),
    "tdpbusd tmm0, tmm1, tmm2": ("amx/tile", {}, 2 * 16 * 16 * 64, 0, 0),
    "tdpbuud tmm0, tmm1, tmm2": ("amx/tile", {}, 2 * 16 * 16 * 64, 0, 0),
    "tdpfp16ps tmm0, tmm1, tmm2": ("amx/tile", {"f16/tile": 2 * 16 * 16 * 32}, 0, 0, 0),
    # tcmmimfp16ps and tcmmrlfp16ps: two multiply-adds for each pair of complex numbers
    ".byte 0xc4,0xe2,0x69,0x6c,0xc1": ("amx/tile", {"f16/tile": 4 * 16 * 16 * 16}, 0, 0, 0),
    ".byte 0xc4,0xe2,0x68,0x6c,0xc1": ("amx/tile", {"f16/tile": 4 * 16 * 16 * 16}, 0, 0, 0),
    "tileloadd tmm0, [rax+rbx]": ("amx/tile", {}, 0, 1024, 0),
    "tilestored [rax+rbx], tmm0": ("amx/tile", {}, 0, 0, 1024),
    "rep movsb": (None, {}, 0, 1, 1),
    "movsd": (None, {}, 0, 4, 4),
    "rep stosq": (None, {}, 0, 0, 8),
    "repe cmpsw": (None, {}, 0, 4, 0),
    "imul rax, [rbx]": (None, {}, 0, 0, 0),
    "shlx rax, [rbx], rcx": (None, {}, 0, 0, 0),
    "prefetcht0 [rax]": (None, {}, 0, 0, 0),
    "stmxcsr [rax]": (None, {}, 0, 0, 0),
    "fnstcw [rax]": (None, {}, 0, 0, 0),
    "vzeroupper": (None, {}, 0, 0, 0),
}


def test_one_instruction_of_each_kind(assemble):
    for code, (text, expected) in zip(assemble(CASES), CASES.items(), strict=True):
        label, flops, integers, loaded, stored = expected
        work = work_of(code)
        assert work.instructions == ({label: 1} if label else {}), text
        assert (work.flops, work.integer_operations) == (flops, integers), text
        assert (work.bytes, work.stored_bytes) == (loaded + stored, stored), text
        assert work.unknown_instructions == 0, text


def test_a_run_is_the_sum_of_its_instructions(assemble):
    cases, generator = list(zip(assemble(CASES), CASES.values(), strict=True)), random.Random(1)
    for _ in range(200):
        run = generator.choices(cases, k=generator.randrange(12))
        work = work_of(b"".join(code for code, _ in run))
        assert sum(work.flops.values()) == sum(sum(case[1].values()) for _, case in run)
        assert work.bytes == sum(case[3] + case[4] for _, case in run)
        assert sum(work.instructions.values()) == sum(case[0] is not None for _, case in run)


def test_lanes_that_a_mask_governs(assemble):
    cases = {
        "vaddps zmm0, zmm1, zmm2": 0,
        "vmovdqu8 ymm0{k1}{z}, [rax]": 32,
        "vmovupd [rax]{k1}, zmm0": 8,
        "vcvtps2pd zmm0{k1}, [rax]": 8,
        "vcvtpd2ps ymm0{k1}, zmm1": 8,
        "vcvtne2ps2bf16 zmm0{k1}, zmm1, zmm2": 32,
        "vpmovzxbd zmm0{k1}, [rax]": 16,
        "vpmaddwd zmm0{k1}, zmm1, zmm2": 16,
        "vbroadcastsd zmm0{k1}, [rax]": 8,
        "vgatherqps ymm0{k1}, [rax+zmm1]": 8,
        "vpminsd zmm0{k1}, zmm1, zmm2": 16,
        "vpermt2ps zmm0{k1}, zmm1, zmm2": 16,
    }
    assert dict(zip(cases, map(mask_lanes, assemble(cases)), strict=True)) == cases


def every_code():
    for name, code in vars(iced.Code).items():
        info = iced.OpCodeInfo(code) if name.isupper() else None
        if info and info.is_instruction and info.mode64 and not info.decoder_option:
            yield code


def test_no_floating_point_arithmetic_is_unclassified():
    unknown, silent = set(), set()
    arithmetic = re.compile(r"add|sub|mul|div|sqrt|rcp|min|max|dp")
    for code in every_code():
        form = form_of(code)
        if form and form.operations is None:
            unknown.add(form.mnemonic)
        elif form and not form.operations and arithmetic.search(form.mnemonic):
            silent.add(form.mnemonic)
    # 3DNow!, Key Locker and the Xeon Phi's exponential are reported as unknown when they run.
    assert {
        name for name in unknown if not re.match("pf|pi2f|exp2|encodekey|loadiwkey", name)
    } == set()
    # Names that only look like arithmetic, carry-less products, and those with an immediate.
    lookalikes = r"kadd.|pclmulqdq|gf2p8mulb|pmultishiftqb|phminposuw|dpp[sd]|.*(nd|er|0|1)dp[sd]"
    lookalikes += r"|(and|blend|expand|round)p[sd]|fldpi|tileloadd(t1)?"
    assert {name for name in silent if not re.fullmatch(lookalikes, name)} == set()


def test_an_unknown_instruction_is_reported_and_its_neighbours_still_count(assemble):
    add, exponential = assemble(["addpd xmm0, xmm1", "vexp2pd zmm0, zmm1"])
    # AVX10.2's vaddbf16 zmm0, zmm1, [rax+rbx+0x580f66], and vminmaxpd with an immediate.
    newer = bytes.fromhex("62f5754858 8418660f5800"), bytes.fromhex("62f3f54852 c2 66")
    for unknown in (exponential, *newer):
        work = work_of(add + unknown + add)
        assert (work.flops, work.unknown_instructions) == ({"f64/128": 4}, 1)


def test_any_bytes_decode_without_an_error():
    generator = random.Random(2)
    for _ in range(3000):
        start = generator.choice([b"", b"\x62", b"\xc4", b"\xc5", b"\x0f", b"\xdd"])
        code = start + generator.randbytes(generator.randrange(14))
        work = work_of(code)
        assert 0 <= work.stored_bytes <= work.bytes
        assert 0 <= mask_lanes(code) <= 64
