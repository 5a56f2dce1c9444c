"""AArch64 code through binutils, and a second reckoning of its work from objdump's text.

That shares no table and no decoder with flopline. It goes by an instruction's result, where
flopline goes by its operands.
"""

import re
import shutil
import struct
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

import pytest

PREFIX = "aarch64-linux-gnu-"
FEATURES = "armv9-a+fp16fml+bf16+i8mm+f32mm+f64mm+sve2-bitperm+crypto+sme+mops"


def _run(tool, *arguments, **options):
    if not shutil.which(PREFIX + tool):
        pytest.skip("binutils for AArch64 is not installed")
    return subprocess.check_output([PREFIX + tool, *arguments], text=True, **options)


def assemble(source):
    with tempfile.TemporaryDirectory() as folder:
        _run("as", f"-march={FEATURES}", "-o", "a.o", input=source + "\n", cwd=folder)
        _run("objcopy", "-Obinary", "-j.text", "a.o", "a", cwd=folder)
        return Path(folder, "a").read_bytes()


def disassemble(words):
    """The mnemonic and the operands of each, with word n at address 4n. Unknown ones are .inst."""
    with tempfile.NamedTemporaryFile() as file:
        file.write(struct.pack(f"<{len(words)}I", *words))
        file.flush()
        text = _run("objdump", "-Dz", "-bbinary", "-maarch64", "--no-show-raw-insn", file.name)
    rows = re.findall(r"^ +[0-9a-f]+:\t(\S+)\t?(.*?)\s*(?://.*)?$", text, re.MULTILINE)
    assert len(rows) == len(words)
    return rows


def _each(flops, names):
    return dict.fromkeys(names.split(), flops)


# For each element of the result.
FLOPS = (
    _each(1, "fadd fsub fsubr fmul fnmul fmulx fdiv fdivr fsqrt fabd fcadd ftsmul frecpe frsqrte")
    | _each(1, "faddp fmax fmin fmaxnm fminnm fmaxp fminp fmaxnmp fminnmp")
    | _each(2, "fmadd fmsub fnmadd fnmsub fmla fmls fnmla fnmls fmad fmsb fnmad fnmsb fcmla")
    | _each(2, "frecps frsqrts ftmad")
    | _each(4, "bfdot fmmla")
    | _each(8, "bfmmla")
)
WIDENING = _each(2, "fmlal fmlal2 fmlalb fmlalt fmlsl fmlsl2 fmlslb fmlslt bfmlalb bfmlalt")
REDUCING = {"faddv", "fadda", "fmaxv", "fminv", "fmaxnmv", "fminnmv"}
SIZES = {"b": 1, "h": 2, "s": 4, "w": 4, "d": 8, "q": 16}


class Reckoned(NamedTuple):
    precision: str | None = None
    flops: int = 0
    loaded: int = 0
    stored: int = 0
    element: int = 0  # the bytes of a lane, if those figures shrink with the predicate


def reckon(mnemonic, operands, bits):
    """With every lane active. `bits` is the length of an SVE vector."""
    first = re.match(r"\{?([bhsdqvzp])\d+(?:\.(\d*)([bhsdq]))?\b", operands)
    if not first:
        return Reckoned()
    if mnemonic.startswith(("ld", "st")):
        moved, element = _moved(mnemonic, operands, first, bits)
        return Reckoned(
            None, 0, moved * (mnemonic[0] == "l"), moved * (mnemonic[0] == "s"), element
        )
    if mnemonic not in FLOPS and mnemonic not in WIDENING and mnemonic not in REDUCING:
        return Reckoned()
    size = SIZES[first[3] or first[1]]
    lanes = bits // 8 // size if "z" in operands else int(first[2] or 1)
    if mnemonic in REDUCING and "z" not in operands:
        lanes = int(re.search(r"\.(\d+)", operands)[1]) - 1
    if mnemonic == "fmmla" and size == 8:
        lanes = bits // 256 * 4
    narrow = "f16" if mnemonic in WIDENING else f"f{8 * size}"
    flops = lanes * (FLOPS.get(mnemonic) or WIDENING.get(mnemonic, 1))
    precision = "bf16" if mnemonic.startswith("bf") else narrow
    return Reckoned(precision if flops else None, flops, element=size * (" p" in operands))


def _moved(mnemonic, operands, first, bits):
    kind, count, letter = first.groups()
    if not letter:
        one = {"z": bits // 8, "p": bits // 64}.get(kind) or SIZES[kind]
        return one * (2 if mnemonic.endswith("p") else 1), 0
    structure = int(re.search(r"\d", mnemonic)[0])
    if kind == "z":
        if mnemonic.startswith("ld1r"):
            return {"q": 16, "o": 32}.get(mnemonic[4], SIZES[mnemonic[-1]]), 0
        return structure * SIZES[mnemonic[-1]] * bits // 8 // SIZES[letter], SIZES[letter]
    if not count or mnemonic.endswith("r"):
        return structure * SIZES[letter], 0
    numbers = [int(each) for each in re.findall(r"v(\d+)", operands)]
    vectors = (numbers[-1] - numbers[0]) % 32 + 1
    return vectors * int(count) * SIZES[letter], 0


def disagreement(decoder, bits, word, address, mnemonic, operands):
    """What flopline has wrong about an instruction that objdump knows; None if nothing."""
    code = struct.pack("<I", word)
    work, expected = decoder.work_of(code), reckon(mnemonic, operands, bits)
    flops = {key.partition("/")[0]: number for key, number in work.flops.items()}
    if flops != ({expected.precision: expected.flops} if expected.flops else {}):
        return f"FLOPs {flops}"
    if (work.bytes - work.stored_bytes, work.stored_bytes) != (expected.loaded, expected.stored):
        return f"bytes {work.bytes}"
    lanes = decoder.mask_lanes(code)
    if (flops or work.bytes) and lanes != (expected.element and bits // 8 // expected.element):
        return f"lanes {lanes}"
    jumps = re.fullmatch(r"b|bc?\..+|cbn?z|tbn?z", mnemonic)
    target = next(decoder.decode(code, 0)).target
    if (None if target is None else (address + target) % 2**64) != (
        int(operands.rpartition(" ")[2], 16) if jumps else None
    ):
        return f"target {target}"
    if mnemonic.startswith(("ld", "st")) and work.bytes:
        offset = re.search(r"\[\w+, #(-?\d+)\]", operands)
        if offset and decoder.dataflow_of(code).displacement != int(offset[1]):
            return "displacement"
    return None
