"""What each AArch64 vector and floating-point mnemonic computes.

A lane is one element of an instruction's operand with the largest elements.
"""

import re
from functools import cache
from typing import NamedTuple


class Arithmetic(NamedTuple):
    floating: bool
    per_lane: int  # operations
    # A dot product does that for each narrow element in the lane.
    per_element: bool = False


_HALF = "[2bt]?"  # of a widening or narrowing instruction: upper, bottom or top

_ARITHMETIC = (
    (
        r"f(add[apv]?|subr?|abd|cadd|n?mul|mulx|tsmul|divr?|sqrt|(max|min)(nm)?[pv]?|recpe|rsqrte)",
        Arithmetic(True, 1),
    ),
    # Two `fcmla` make a complex multiply-add. A Newton step is one fused multiply-subtract.
    (
        rf"fn?m(add|sub|la|ls|ad|sb)|fcmla|ftmad|frecps|frsqrts|b?fml[as]l{_HALF}",
        Arithmetic(True, 2),
    ),
    (r"bfdot", Arithmetic(True, 2, per_element=True)),
    # A matrix product is two dot products for each lane.
    (r"b?fmmla", Arithmetic(True, 4, per_element=True)),
    (r"(s|u|us|su|c)dot", Arithmetic(False, 2, per_element=True)),
    (r"(s|u|us)mmla", Arithmetic(False, 4, per_element=True)),
    (
        "|".join(
            (
                rf"add[pv]?|subr?|neg|abs|adr|(sq)?cadd|r?(add|sub)hn{_HALF}|(ad|sb)cl[bt]",
                r"[su](add|sub)[lw](2|b|t|bt|tb)?|[su]addl?[pv]|[su](r?h|q)(add|subr?)",
                rf"sq(abs|neg)|suqadd|usqadd|[su](max|min)[pv]?|[su]abd(l{_HALF})?|[su]r?sra",
                rf"mul|([su]|sqr?d)mul(h|l{_HALF})|[su]divr?|u(recp|rsqrt)e",
                r"([su]q)?(inc|dec)[hwdp]",
            )
        ),
        Arithmetic(False, 1),
    ),
    (
        r"ml[as]|mad|msb|cmla|([su]|sqd)ml[as]l(2|b|t|bt)?|sqrd(ml[as]|cmla)h"
        rf"|[su]aba(l{_HALF})?|[su]adalp|[su]clamp",
        Arithmetic(False, 2),
    ),
)

# What is known to count nothing. A mnemonic that is in no list is reported as unknown.
_NO_ARITHMETIC = "|".join(
    (
        # Loads, stores, moves and shuffles
        r"(ld|st)(u?r|n?p|[1-4]r?|(nt|ff|nf)?[1-4](r[qo]?)?s?[bhwd])",
        r"f?mov|movi|mvni|[su]mov|movprfx|f?dup|dupm|f?cpy|insr?|ext|index|f?c?sel|splice|compact",
        r"(zip|uzp|trn)[12]|tb[lx]|rev(16|32|64|[bhwd])?|c?last[ab]|[su]unpk(hi|lo)|[su]xt[bhw]",
        # Logic, shifts and counts of bits
        r"(and|orr?|eor)v?|orn|bic|eon|eor(3|bt|tb)|bcax|xar|mvn|c?not|n?bsl([12]n)?|bi[tf]",
        rf"(asr|ls[lr])r?|asrd|s[lr]i|([su]q?)?r?sh(l[ru]?|r|(ll|ru?n){_HALF})",
        r"cl[sz]|cnt|rbit|b(dep|ext|grp)|hist(cnt|seg)|n?match|fabs|fneg",
        # Compares and conversions
        r"f?cmp?(eq|ne|g[et]|l[etos]|h[is]|uo|tst)|fac[gl][et]|fc?cmpe?",
        rf"b?fcvt([amnpz][su]|x|(l|n|xn)[2t]?)?|fjcvtzs|[su]cvtf|([su]q)?xtu?n{_HALF}|[su]xtl2?",
        # Rounding, and work on the exponent or the fraction alone
        r"frint([aimnpxz]|(32|64)[xz])|fscale|flogb|frecpx|fexpa|ftssel",
        # Cryptography
        rf"aes.*|sha[0-9].*|sm[34].*|rax1|pmul(l{_HALF})?",
    )
)


@cache
def arithmetic_of(mnemonic: str) -> Arithmetic | None:
    """None for a mnemonic whose arithmetic is not known."""
    for pattern, arithmetic in _ARITHMETIC:
        if re.fullmatch(pattern, mnemonic):
            return arithmetic
    return Arithmetic(False, 0) if re.fullmatch(_NO_ARITHMETIC, mnemonic) else None
