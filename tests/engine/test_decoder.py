"""The engine's decoder, under ASan and UBSan, against iced-x86."""

import os
import random
import re
import subprocess

import pytest
from engine_support import ENGINE_SOURCE, PROGRAMS
from support import compile_c

iced = pytest.importorskip("iced_x86")

NEXT, TRAP, SEGMENT, UNKNOWN = 0, 10, 11, 12
FLOWS = {
    iced.FlowControl.UNCONDITIONAL_BRANCH: {1},
    iced.FlowControl.CONDITIONAL_BRANCH: {2, 3},
    iced.FlowControl.CALL: {4, 8, NEXT, TRAP},  # with syscall, vmcall and the like
    iced.FlowControl.INDIRECT_BRANCH: {5},
    iced.FlowControl.INDIRECT_CALL: {6},
    iced.FlowControl.RETURN: {7, TRAP, NEXT},  # with the privileged returns
    iced.FlowControl.XBEGIN_XABORT_XEND: {9, NEXT},
}
BITS = iced.RflagsBits
ALL_BUT_CARRY = BITS.OF | BITS.SF | BITS.ZF | BITS.AF | BITS.PF


@pytest.fixture(scope="module")
def decode_all(tmp_path_factory):
    sources = [ENGINE_SOURCE / "x86_64" / name for name in ("decode.c", "classify.c")]
    flags = [f"-I{ENGINE_SOURCE}", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
    output = tmp_path_factory.mktemp("decoder") / "decode"
    program = compile_c(PROGRAMS / "decode_stream.c", output, *sources, *flags)

    def run(codes):
        stream = b"".join(code.ljust(32, b"\x90") for code in codes)
        # Older ASan runtimes do not start under every address-space randomisation.
        command = ["setarch", "-R", program]
        environment = {**os.environ, "ASAN_OPTIONS": "detect_leaks=0"}
        done = subprocess.run(command, input=stream, capture_output=True, env=environment)
        assert done.returncode == 0, done.stderr
        return [done.stdout[at : at + 11] for at in range(0, len(done.stdout), 11)]

    return run


def moves_its_lanes(instruction):
    moves = r"vmov[aud](?!dup)|vp?(gather|scatter|expand|compress)(?!pf)|vcvt(?!ne2)"
    in_memory = instruction.memory_base and not instruction.is_broadcast
    return in_memory and re.match(moves, str(instruction))


def written_registers(instruction):
    reading = iced.OpAccess.READ, iced.OpAccess.COND_READ
    used = iced.InstructionInfoFactory().info(instruction).used_registers()
    return {iced.RegisterExt.full_register(u.register) for u in used if u.access not in reading}


def compare(code, answer):
    """False if iced finds no instruction there, or the engine would refuse it."""
    from flopline.instructions.x86_work import mask_lanes, work_of

    length, flow, rip_relative, flag_use, counted, lanes, ignores_flags, *rest = answer
    repeats, computes, may_write_rcx, may_write_r11 = rest
    expected = iced.Decoder(64, code).decode()
    if expected.is_invalid or flow in (SEGMENT, UNKNOWN):
        return False
    where = f"{code[: expected.len].hex()}: {expected}"
    if flow == TRAP:
        assert (
            expected.is_privileged
            or expected.flow_control != iced.FlowControl.NEXT
            or expected.mnemonic in (iced.Mnemonic.GETSEC, iced.Mnemonic.GETSECQ)
        ), where
        return True
    assert length == expected.len, where
    assert flow in FLOWS.get(expected.flow_control, {NEXT}), where
    assert rip_relative == expected.is_ip_rel_memory_operand, where
    if flag_use or ignores_flags:
        assert not expected.rflags_read & (ALL_BUT_CARRY | BITS.CF), where
    if flag_use:
        overwritten = ALL_BUT_CARRY | (BITS.CF if flag_use == 2 else 0)
        assert expected.rflags_modified & overwritten == overwritten, where
    written = written_registers(expected)
    assert may_write_rcx or iced.Register.RCX not in written, where
    assert may_write_r11 or iced.Register.R11 not in written, where
    work = work_of(code[:length])
    if (work.flops or work.bytes or work.instructions) and not expected.is_privileged:
        assert counted or repeats, where
    assert computes or not work.flops, where
    if lanes or work.flops or work.integer_operations or moves_its_lanes(expected):
        assert lanes == mask_lanes(code[:length]), where
    return True


def random_code(rng):
    prefixes = bytes(rng.choices(b"\x66\xf2\xf3\x67\x2e\x64\xf0", k=rng.choice([0, 0, 0, 1, 1, 2])))
    rex = bytes([rng.randrange(0x40, 0x50)]) * rng.randrange(2)
    vvvv = rng.choice([0x78, rng.randrange(16) << 3])  # most forms need this field unused
    fields = rng.getrandbits(8) & 0x83 | vvvv
    start = rng.choice(
        [
            prefixes + rex + rng.choice([b"", b"", b"\x0f", b"\x0f", b"\x0f\x38", b"\x0f\x3a"]),
            bytes([0xC5, fields | rng.choice([0, 4])]),
            bytes([0xC4, rng.getrandbits(3) << 5 | rng.randint(1, 3), fields | rng.choice([0, 4])]),
            bytes([0x8F, 0xE0 | rng.randint(8, 10), fields & 0xFC]),
            bytes([0x62, 0xF0 | rng.choice([1, 2, 3, 5, 6]), fields | 4, rng.getrandbits(7) | 8]),
        ]
    )
    return start + rng.randbytes(14)


def test_random_instructions(decode_all):
    rng = random.Random(1)
    codes = [random_code(rng) for _ in range(200_000)]
    assert sum(map(compare, codes, decode_all(codes))) > 30_000  # the rest are invalid


def test_every_masked_form(decode_all):
    codes = [
        bytes([0x62, 0xF0 | table, wide << 7 | 0x7C | prefix, length << 5 | 9, opcode, *operand])
        for table in (1, 2, 3, 5, 6)
        for opcode in range(256)
        for prefix in range(4)
        for wide in range(2)
        for length in range(3)
        for operand in ([0xD1, 0], [0x14, 0x08, 0])  # a register; memory with an index
    ]
    assert sum(map(compare, codes, decode_all(codes))) > 3000


def test_any_bytes_are_decoded_without_a_fault(decode_all):
    rng = random.Random(2)
    codes = [bytes([0x66]) * rng.randrange(17) + rng.randbytes(16) for _ in range(50_000)]
    assert all(answer[0] >= 1 for answer in decode_all(codes))


@pytest.mark.parametrize("library", ["libc.so", "libm.so", "openblas", "_multiarray_umath"])
def test_every_form_in_real_libraries(library, decode_all):
    import numpy  # noqa: F401
    import psutil
    from elftools.elf.elffile import ELFFile

    paths = [each.path for each in psutil.Process().memory_maps() if library in each.path]
    if not paths:
        pytest.skip(f"this NumPy does not load {library}")
    with open(paths[0], "rb") as file:
        text = ELFFile(file).get_section_by_name(".text").data()
    forms = {}
    for each in iced.Decoder(64, text):
        forms.setdefault((each.code, each.len, each.op_mask), text[each.ip : each.ip + each.len])
    codes = list(forms.values())
    assert sum(map(compare, codes, decode_all(codes))) > 0.9 * len(codes) > 300
