"""What each x86-64 vector and floating-point mnemonic computes in one lane.

Mnemonics are matched in lower case, without the "v" of their VEX and EVEX forms.
"""

import re
from typing import NamedTuple


class Arithmetic(NamedTuple):
    precision: str | None  # None for integers
    per_lane: int  # operations
    lane_bits: int


_PRECISIONS = {"h": "f16", "s": "f32", "d": "f64"}
_FLOAT_BITS = {"h": 16, "s": 32, "d": 64}
_INTEGER_BITS = {"b": 8, "w": 16, "d": 32, "q": 64}

# Stems that a packed or scalar suffix such as "pd" follows, and their FLOPs per lane.
_FLOAT_STEMS = (
    (r"h?add|h?sub|addsub|mul|div|sqrt|min|max|range|(rcp|rsqrt)(14|28)?", 1),
    (r"fn?m(add|sub|addsub|subadd)(132|213|231)?", 2),
    (r"4fn?madd", 8),  # four fused multiply-adds in sequence
    (r"dp", 0),  # depends on the immediate
)

# A tile product is 16 x 16 lanes of 32 bits, each of which sums over 16 groups of elements.
_IRREGULAR = (
    (r"fc?mulc[ps]h", Arithmetic("f16", 6, 32)),  # a lane is one complex number
    (r"fc?maddc[ps]h", Arithmetic("f16", 8, 32)),
    (r"dpbf16ps", Arithmetic("bf16", 4, 32)),
    (r"tdpbf16ps", Arithmetic("bf16", 16 * 4, 32)),
    (r"tdpfp16ps|tcmm(im|rl)fp16ps", Arithmetic("f16", 16 * 4, 32)),
    (r"tdpb[su][su]d", Arithmetic(None, 16 * 8, 32)),
    (r"pdpb[su][su]ds?", Arithmetic(None, 8, 32)),
    (r"pdpw[su][su]ds?", Arithmetic(None, 4, 32)),
    (r"p4dpwssds?", Arithmetic(None, 16, 32)),
    (r"pmaddwd", Arithmetic(None, 3, 32)),
    (r"pmaddubsw", Arithmetic(None, 3, 16)),
    (r"pmadd52[hl]uq|pmacss?dq[hl]", Arithmetic(None, 2, 64)),
    (r"pmacss?[dw]d", Arithmetic(None, 2, 32)),
    (r"pmacss?ww", Arithmetic(None, 2, 16)),
    (r"pmadcss?wd", Arithmetic(None, 4, 32)),
    (r"psadbw", Arithmetic(None, 8, 64)),  # one operation for each absolute difference
    (r"(m|db)psadbw", Arithmetic(None, 4, 16)),
    (r"fi?(add|subr?|mul|divr?)p?|fsqrt", Arithmetic("f80", 1, 80)),
)
_INTEGER = r"p(h?add|h?sub|mul|min|max|abs|avg|sign)[a-z]*([bwdq])"

# What is known to count nothing. A mnemonic that is in no list is reported as unknown.
_NO_ARITHMETIC = "|".join(
    (
        # Moves and shuffles
        r"(mask)?mov.*|lddqu|broadcast.*|bcstne.*|blend.*|shuf.*|unpck.*|align[dq]|emms",
        r"insert.*|extr.*|gather.*|scatter.*|compress.*|expand.*|tile(load.*|stored|zero)",
        # Logic, compares and conversions
        r"(andn?|x?or|test)p[sd]|cmp[ps][hsd]|u?comis[hsd]|fpclass.*|cvt.*|k[a-z]+",
        # Rounding, and work on the exponent or the fraction alone
        r"(round|rndscale|reduce|frcz|getexp|getmant|scalef|fixupimm)[ps][hsd]",
        # Integer logic, shifts, compares and shuffles, permutations, and cryptography
        r"p(?!f|i2f).*|aes.*|sha.*|sm[34].*|gf2p8.*",
        # x87: the same kinds, and the microcoded functions, for which no FLOP count is defined
        r"f[ib]?ld.*|f[ib]?st(p|tp|pnce)?|fxch|fcmov.*|f[iu]?com.*|ftst|fxam|fabs|fchs|frndint",
        r"fscale|fxtract|fprem1?|fsin|fcos|fsincos|fpa?tan|f2xm1|fyl2x(p1)?",
    )
)

# Lanes whose size the last letter of the mnemonic does not give.
_LANE_BITS = (
    (r"palignr|punpck[hl]bw", 8),
    (r"punpck[hl]wd", 16),
    (r"punpck[hl]dq|movs[hl]dup", 32),
    (r"movddup", 64),
)


def arithmetic_of(mnemonic: str) -> Arithmetic | None:
    """None for a mnemonic whose arithmetic is not known."""
    if typed := re.fullmatch(r"(.+)[ps]([hsd])", mnemonic):
        for stem, per_lane in _FLOAT_STEMS:
            if re.fullmatch(stem, typed[1]):
                return Arithmetic(_PRECISIONS[typed[2]], per_lane, _FLOAT_BITS[typed[2]])
    if re.fullmatch(_INTEGER, mnemonic) and not mnemonic.startswith("pmultishift"):
        return Arithmetic(None, 1, _INTEGER_BITS[mnemonic[-1]])
    for pattern, arithmetic in _IRREGULAR:
        if re.fullmatch(pattern, mnemonic):
            return arithmetic
    if re.fullmatch(_NO_ARITHMETIC, mnemonic):
        return Arithmetic(None, 0, _moved_bits(mnemonic))
    return None


def _moved_bits(mnemonic: str) -> int:
    """The size of the elements that a mask selects in an instruction with no arithmetic."""
    for pattern, bits in _LANE_BITS:
        if re.fullmatch(pattern, mnemonic):
            return bits
    if sized := re.search(r"(8|16|32|64)(x[248])?$", mnemonic):
        return int(sized[1])
    if re.fullmatch(r"(perm.*p|[^p].*[ps])[hsd]", mnemonic):
        return _FLOAT_BITS[mnemonic[-1]]
    return _INTEGER_BITS.get(mnemonic[-1], 32)
