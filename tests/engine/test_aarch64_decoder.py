"""The AArch64 engine's decoder against Capstone, over real libraries and random words."""

import random
import re
import struct
import subprocess
from collections import namedtuple
from pathlib import Path

import pytest
from engine_support import ARM_LIBRARIES, ARM_ROOT, ENGINE_SOURCE, build, needs_arm_root, qemu_user

from flopline.instructions.decoders import decoder_for
from flopline.instructions.elf import open_elf

capstone = pytest.importorskip("capstone")

Answer = namedtuple(
    "Answer", "flow form registers distance counted group lanes computes base index shift"
)
NEXT, SYSCALL, TRAP, REFUSED, UNKNOWN, NEW_BLOCK = 0, 8, 10, 11, 12, 13
FLOWS = {
    r"b|bc?\.(al|nv)": {1},
    r"bc?\.\w+|[ct]bn?z": {2, 3},
    r"bl": {4},
    r"br(a[ab]z?)?": {5},
    r"blr(a[ab]z?)?": {6},
    r"ret(a[ab])?": {7},
    r"svc": {SYSCALL},
    r"udf|brk|hlt|hvc|smc|dcps\d|tcancel": {TRAP},
    r"smstart": {REFUSED},
    r"eret(a[ab])?|drps|(ld|st)64b\w*": {UNKNOWN},
}
FORMS = {r"adrp?": 1, r"lda?x[rp][bh]?": 3, r"stl?x[rp][bh]?": 4, r"movprfx": 5}
CAPSTONE = capstone.Cs(capstone.CS_ARCH_ARM64, capstone.CS_MODE_ARM)


@pytest.fixture(scope="module")
def decode_all(tmp_path_factory):
    sources = [ENGINE_SOURCE / "aarch64" / name for name in ("decode.c", "classify.c")]
    flags = [f"-I{ENGINE_SOURCE}", "-fsanitize=undefined", "-fsanitize-undefined-trap-on-error"]
    folder = tmp_path_factory.mktemp("decoder")
    program = build("aarch64/decode_words.c", folder, *sources, *flags, machine="aarch64")

    def run(words):
        stream = struct.pack(f"<{len(words)}I", *words)
        done = subprocess.run(
            [*qemu_user(), program], input=stream, capture_output=True, check=True
        )
        return map(Answer._make, struct.iter_unpack("11q", done.stdout))

    return run


def look_up(table, mnemonic, default):
    return next((value for key, value in table.items() if re.fullmatch(key, mnemonic)), default)


def compare_address(operands, answer):
    address = re.search(r"\[(x\d+|sp)(?:, [xw](\d+|zr)(?:, \w+(?: #(\d))?)?)?", operands)
    if not address:
        assert answer.base < 0
        return
    assert answer.base == (31 if address[1] == "sp" else int(address[1][1:]))
    assert answer.index in ((31, -1) if address[2] in (None, "zr") else (int(address[2]),))
    assert answer.index in (31, -1) or answer.shift == int(address[3] or 0)


def compare(code, mnemonic, operands, answer, known):
    if mnemonic not in known:
        known[mnemonic] = look_up(FLOWS, mnemonic, {NEXT, NEW_BLOCK}), look_up(FORMS, mnemonic, 0)
    flows, form = known[mnemonic]
    if answer.flow == REFUSED:
        assert code[3] & 0x9E == 0x80 or "smstart" in mnemonic or "svcr" in operands
        return
    assert answer.flow in flows
    if answer.flow == TRAP or answer.flow == UNKNOWN:
        return
    literal = re.fullmatch(r"ldr|ldrsw|prfm", mnemonic) and "[" not in operands
    assert answer.form == (2 if literal else 0 if operands.startswith("z") and form == 1 else form)
    if answer.flow in (1, 2, 3, 4) or answer.form in (1, 2):
        assert (answer.distance - int(operands.rpartition("#")[2], 0)) % 2**64 == 0
    for number in re.findall(r"\b[xw](\d+)\b", operands):
        assert answer.registers >> int(number) & 1 or mnemonic == "psel"  # W12 to W15 only
    if re.match(r"p\d", operands) and not re.fullmatch(r"str|ptest|wrffr", mnemonic):
        assert answer.flow == NEW_BLOCK
    compare_address(operands, answer)
    if re.search(r"\b[bhsdqvzp]\d+\b", operands):
        assert answer.counted
    if answer.counted:
        compare_work(code, operands, answer)


def compare_work(code, operands, answer):
    decoder = decoder_for("aarch64", 256)
    if lanes := decoder.mask_lanes(code):
        predicate = int(re.search(r"\bp(\d)\b", operands)[1])
        assert (answer.lanes, answer.group // 4) == (lanes, predicate)
    assert answer.computes or not decoder.work_of(code).flops


def check(words, decode_all):
    """Gives how many of them are instructions."""
    words, known, wrong, valid = sorted(words), {}, {}, 0
    for word, answer in zip(words, decode_all(words), strict=True):
        code = word.to_bytes(4, "little")
        for _, _, mnemonic, operands in CAPSTONE.disasm_lite(code, 0):
            valid += 1
            try:
                compare(code, mnemonic, operands, answer, known)
            except AssertionError:
                wrong[mnemonic] = f"{word:08x} {mnemonic} {operands}: {answer}"
    assert not wrong, "\n".join(wrong.values())
    return valid


def words_in(paths):
    words = set()
    for path in paths:
        elf = open_elf(str(path))
        for section in elf.code_sections:
            words.update(elf.view(section.offset, section.size // 4 * 4).cast("I"))
    return words


def test_the_c_library(decode_all):
    libraries = [Path(ARM_LIBRARIES, name) for name in ("libc.so.6", "libm.so.6")]
    assert check(words_in(libraries), decode_all) > 80_000


def test_random_words(decode_all):
    """Half of them are SVE."""
    generator = random.Random(0)
    words = {generator.getrandbits(32) for _ in range(40_000)}
    words |= {word & ~0x1E000000 | 0x04000000 for word in words}
    assert check(words, decode_all) > 30_000


@needs_arm_root
def test_numpy_and_openblas(decode_all):
    libraries = list(Path(ARM_ROOT, "usr/lib/python3/dist-packages").glob("numpy*/**/*.so*"))
    assert any("openblas" in path.name for path in libraries)
    assert check(words_in(libraries), decode_all) > 300_000
