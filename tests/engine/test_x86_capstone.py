"""The decoder of free-threaded Pythons, against iced-x86."""

import random
import sys
from importlib import import_module
from itertools import product
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from flopline import instructions
from flopline.instructions.elf import open_elf

iced = pytest.importorskip("iced_x86")
PARTS = ("library", "work", "dataflow", "flow", "listing")
REGISTERS = ["RAX", "RCX", "RDX", "RBX", "RSP", "RBP", "RSI", "RDI"]
REGISTERS += [f"R{n}" for n in range(8, 16)] + [f"ZMM{n}" for n in range(32)]


def load():
    parts = {part: import_module(f"flopline.instructions.x86_{part}") for part in PARTS}
    return SimpleNamespace(**parts)


@pytest.fixture(scope="module")
def both():
    """flopline's x86 modules, and a second copy that is loaded as a free-threaded Python would."""
    usual = load()
    import_module("capstone")  # which needs the true flags
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "abiflags", "t")
        for part in PARTS:
            patch.delitem(sys.modules, f"flopline.instructions.x86_{part}")
            patch.delattr(instructions, f"x86_{part}")
        stand_in = load()
    assert usual.library.Decoder is iced.Decoder is not stand_in.library.Decoder
    return usual, stand_in


def openings():
    """All that can stand before an opcode's byte."""
    maps = b"", b"\x0f", b"\x0f\x38", b"\x0f\x3a"
    yield from map(b"".join, product([b"", b"\x66", b"\xf2", b"\xf3"], [b"", b"\x48"], maps))
    for prefix, wide, table, length in product(range(4), (0, 1), (1, 2, 3), range(3)):
        fields = wide << 7 | 0x78 | prefix
        if length < 2:
            yield bytes([0xC4, 0xE0 | table, fields | length << 2])
            yield bytes([0x8F, 0xE7 + table, fields | length << 2])
        for broadcast, mask in product((0, 0x10), (0, 1)):
            yield bytes([0x62, 0xF0 | table, fields | 4, length << 5 | broadcast | 8 | mask])


def every_form():
    forms = {}
    operands = [bytes([0xC2 | field << 3]) for field in range(8)]
    operands += [bytes([0x44 | field << 3, 0x98]) for field in range(8)]
    for opening, opcode in product(openings(), range(256)):
        # These opcodes go on in the field that otherwise names a register.
        is_group = opcode in (0x71, 0x72, 0x73, 0xC6, 0xC7) or len(opening) < 3
        for operand in operands if is_group else operands[::8]:
            code = opening + bytes([opcode]) + operand + b"\x31\x71" + bytes(8)
            if (each := iced.Decoder(64, code).decode()).code:
                key = each.code, each.memory_base, each.is_broadcast, each.has_op_mask
                forms.setdefault(key, code[: each.len])
    return list(forms.values())


def test_every_form_counts_the_same_or_is_unknown(both):
    usual, stand_in = (each.work for each in both)
    same, wrong = 0, {}
    for code in every_form():
        if stand_in.work_of(code).unknown_instructions:
            continue
        ours, theirs = (
            (each.work_of(code), each.mask_lanes(code), each.broadcast_bytes(code))
            for each in (stand_in, usual)
        )
        same += ours == theirs
        if ours != theirs:
            wrong[str(iced.Decoder(64, code).decode())] = ours, theirs
    assert not wrong
    assert same > 10_000


@pytest.fixture(scope="module")
def real_code():
    """Some of each kind of instruction in NumPy, whose loops are built for every set."""
    elf = open_elf(str(next(Path(np.__file__).parent.glob("*core/_multiarray_umath*.so"))))
    text = max(elf.code_sections, key=lambda section: section.size)
    code, kinds = bytes(elf.view(text.offset, text.size)), {}
    for each in iced.Decoder(64, code):
        kinds.setdefault((each.code, not each.memory_base, each.has_op_mask), []).append(each.ip)
    rng = random.Random(0)
    starts = [start for kind in kinds.values() for start in rng.choices(kind, k=2)]
    found = (iced.Decoder(64, code[start : start + 15], ip=start).decode() for start in starts)
    newer = {iced.CpuidFeature.AVX512_FP16}
    return [code[x.ip : x.next_ip] for x in found if x.code and not newer & {*x.cpuid_features()}]


def described(side, code):
    """With registers by name, since each decoder has its own numbers."""
    names = {getattr(side.library.Register, name): name for name in REGISTERS}
    role = side.listing.X86Listing(code, 0, None).role(0)

    def plain(name, value):
        if name in ("adds_variable", "divisor", "tested"):
            return names.get(value)
        if name == "address":
            return value and (*map(names.get, value[:2]), value.scale)
        if name == "steps":
            return {names.get(key): step for key, step in value.items()}
        if name == "form":
            return value and (value.label, value.flops_key, value.operations)
        if isinstance(value, tuple | frozenset):
            return {names.get(each, each if each < 0 else None) for each in value} - {None}
        return value

    fields = role._asdict() | role.flow._asdict()
    del fields["flow"], fields["text"]
    return {name: plain(name, value) for name, value in fields.items()} | {
        "work": side.work.work_of(code),
        "decoded": list(side.flow.decode(code, 0)),
        "operand": side.flow.first_operand(code),
        "repeats": side.flow.repeats(code),
    }


def test_real_instructions_play_the_same_part_in_a_loop(both, real_code):
    wrong = {}
    for code in real_code:
        if str(iced.Decoder(64, code).decode()) in ("cdq", "cqo", "vzeroupper", "xchg ax,ax"):
            continue  # they differ on registers that these leave as they were
        theirs, ours = (described(side, code) for side in both)
        if differing := {k: (ours[k], theirs[k]) for k in ours if ours[k] != theirs[k]}:
            wrong[str(iced.Decoder(64, code).decode())] = differing
    assert not wrong
    assert len(real_code) > 1000


def test_a_newer_instruction_is_unknown_and_those_after_it_count(both):
    dot_product, add = bytes.fromhex("62f26e48524801"), bytes.fromhex("62f1ed4858cb")
    work = both[1].work.work_of(dot_product + add)  # vdpbf16ps, then vaddpd on eight lanes
    assert (work.unknown_instructions, work.flops) == (1, {"f64/512": 8})
    listing = both[1].listing.X86Listing(dot_product + add, 0, None)
    assert listing.addresses == [0, len(dot_product)]
    assert [listing.text(0), listing.text(1)[:6]] == ["(unknown instruction)", "vaddpd"]
