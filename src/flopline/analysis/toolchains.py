"""What a compiler was, and what to tell it. No advice names a flag that the binary records."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from flopline.profile.compiled import Routine


class Language(StrEnum):
    NUMBA = "Numba"
    CYTHON = "Cython"
    FORTRAN = "Fortran"
    RUST = "Rust"
    C = "C"  # and C++


@dataclass(frozen=True)
class Toolchain:
    language: Language
    compiler: str  # with its version
    flags: tuple[str, ...]  # none, unless it recorded them

    def has(self, *flags: str) -> bool:
        return any(flag in self.flags for flag in flags)

    @property
    def is_gcc(self) -> bool:
        return self.compiler.startswith(("GNU ", "GCC"))

    @property
    def level(self) -> str | None:
        """The -O flag that stands."""
        levels = [flag for flag in self.flags if re.fullmatch(r"-O\w*", flag)]
        return levels[-1] if levels else "-O0" if self.is_gcc and self.flags else None

    @property
    def is_for_its_machine(self) -> bool:
        """gcc records -march=native as the CPU's name, features and cache sizes."""
        return any(re.match("-march=native|--param.l1-cache-size", flag) for flag in self.flags)

    @property
    def has_vector_maths(self) -> bool:
        """On AArch64, whose ABI gcc records, that takes glibc 2.39. Systems with gcc 14 have it."""
        version = re.search(r" (\d+)\.", self.compiler)
        return self.is_gcc and not (self.has("-mabi=lp64") and version and int(version[1]) < 14)

    @property
    def reorders_sums(self) -> bool:
        return self.has("fastmath", "-ffast-math", "-Ofast", "-fassociative-math")

    @property
    def flag_for_lines(self) -> str:
        if self.language is Language.RUST:
            return "`-C debuginfo=1` (in Cargo, `debug = 1`)"
        return "`-g`"


def toolchain_of(routine: Routine) -> Toolchain:
    producer = routine.producer.removeprefix("Cython, ")
    language = Language.CYTHON if producer != routine.producer else Language.C
    signs = {Language.NUMBA: "Numba", Language.RUST: "rustc", Language.FORTRAN: "Fortran|flang"}
    language = next((each for each, sign in signs.items() if re.search(sign, producer)), language)
    compiler, *flags = re.split(r" (?=[-/]|error_model=|fastmath|boundscheck)", producer)
    return Toolchain(language, compiler, tuple(flag for flag in flags if flag[:1] != "/"))


_WIDE = "-mprefer-vector-width=512"
_SUMS = {
    Language.NUMBA: "Pass `fastmath=True`, so that the sum may be reordered",
    Language.RUST: "Keep several partial sums, over `chunks_exact`",
    Language.FORTRAN: "Put `!$omp simd reduction(+:...)` before the loop",
    Language.CYTHON: "Compile with `-ffast-math`, so that the sum may be reordered",
    Language.C: "Put `#pragma omp simd reduction(+:...)` before the loop",
}
_CHECKS = {
    Language.CYTHON: "Set `@cython.boundscheck(False)`, if the indices are known to be in range.",
    Language.RUST: "Use iterators, or slice the arrays to one length before the loop.",
}
_NEIGHBOURS = "Make the innermost loop walk neighbouring elements"
_CONTIGUOUS = {
    Language.NUMBA: "; pass contiguous arrays, declared as `[::1]` in any signature",
    Language.CYTHON: ", and declare the memoryviews contiguous, as `[::1]`",
    Language.FORTRAN: ", and give the dummy arrays the `contiguous` attribute",
}


class Case(NamedTuple):
    """What the advice on one loop depends on."""

    tools: Toolchain
    source: str  # of its file
    calls: list[str]
    scalar: bool  # it has no vector version
    offers_512: bool  # compilers use such vectors only when told to
    written: bool = True  # as a loop, not as an array statement or a call such as `accumulate`


def remedy_for(obstacle: str, case: Case) -> str | None:
    tools = case.tools
    language, numba = tools.language, tools.language is Language.NUMBA
    match obstacle:
        case "not-optimised" | "vectoriser-off":
            off = [
                flag
                for flag in tools.flags
                if re.fullmatch(r"-fno-(tree-)?(loop-)?vectorize", flag)
            ]
            return f"Build without `{off[0]}`." if off else "Build with `-O3`."
        case "ordered-sum" if not tools.reorders_sums:
            by_directive = language in (Language.C, Language.FORTRAN)
            simd = by_directive and not tools.has("-fopenmp", "-fopenmp-simd")
            advice = f"{_SUMS[language]}{', with `-fopenmp-simd`' * simd}"
            spell_out = "Write the sum as a loop. " * (by_directive and not case.written)
            return f"{spell_out}{advice}; results round differently."
        case "zero-check" if numba:
            return 'Pass `error_model="numpy"`; dividing by zero then gives inf, not an exception.'
        case "zero-check" if language is Language.CYTHON:
            return "Set `@cython.cdivision(True)`; dividing by zero then raises no exception."
        case "exits" | "zero-check":
            checking = [
                f for f in tools.flags if re.match("boundscheck|-fcheck=|-fbounds|-fsanitize=", f)
            ]
            if checking:
                return f"Turn `{checking[0]}` off, once the indices are known to be in range."
            if language in _CHECKS and not re.search(r"boundscheck\W+False", case.source):
                return _CHECKS[language]
            return "Make the test before or after the loop, not inside it."
        case "call":
            return _for_calls(tools, case.calls)
        case "wraparound" if language is Language.CYTHON:
            return "Set `@cython.wraparound(False)`, if no index is negative."
        case "wraparound":
            return (
                "Index with the loop's own counter from 0, over slices, or with unsigned integers."
            )
        case "sum-in-memory":
            return "Keep the running value in a local variable, and store it after the loop."
        case "unknown-stride":
            return f"{_NEIGHBOURS}{_CONTIGUOUS.get(language, '')}."
        case "stride":
            return f"{_NEIGHBOURS}, or give each field an array."
        case "indirect":
            return "Store the data in the order that it is read: gathers may be slower than this."
        case "overlap":
            return "Write to an array that does not overlap those that the loop reads."
        case "few-trips":
            return "Make the long loop the innermost one."
        case "older-cpu" if numba:
            return "Unset NUMBA_CPU_NAME, NUMBA_CPU_FEATURES and NUMBA_ENABLE_AVX."
        case "preferred-width" if numba:
            # Numba then keeps this CPU's features, and drops LLVM's tuning for it.
            return "Set NUMBA_CPU_NAME=x86-64, which lets LLVM use 512-bit vectors."
        case "preferred-width" if language is Language.RUST:
            return "Build with `-C target-feature=-prefer-256-bit`."
        case "older-cpu" if language is Language.RUST:
            return "Build with `-C target-cpu=native`."
        case "older-cpu" | "preferred-width":
            wanted = {
                "-O3": case.scalar and tools.level is None,
                "-march=native": not tools.is_for_its_machine,
                _WIDE: case.offers_512 and not tools.has(_WIDE),
            }
            flags = " ".join(flag for flag, lacking in wanted.items() if lacking)
            return f"Build with `{flags}`." if flags else None
    return None


def joined(remedies: Iterable[str]) -> str:
    """The flags of those that only name flags go into one last sentence."""
    others, flags = [], list[str]()
    for remedy in dict.fromkeys(remedies):
        if plain := re.fullmatch(r"Build with `([^`]+)`\.", remedy):
            flags.append(plain[1])
        else:
            others.append(remedy)
    return " ".join(others + [f"Build with `{' '.join(flags)}`."] * bool(flags))


def multiplies_complex(calls: list[str]) -> bool:
    """Whether they are all the compiler's helpers for complex products and quotients."""
    return bool(calls) and all(re.fullmatch(r"__(mul|div)[sdx]c3", call) for call in calls)


def _only_asks_for_errors(calls: list[str]) -> bool:
    """Cython does so after a `cdef` function that may raise an exception."""
    others = (call for call in calls if not call.startswith("PyGILState_"))
    return {bool(re.search("Err_?Occurred", call)) for call in others} == {True}


def _is_maths(calls: list[str]) -> bool:
    return all(re.fullmatch(r"(exp|log|pow|sin|cos|sincos)f?", call) for call in calls)


def removes_calls(tools: Toolchain, calls: list[str]) -> str | None:
    """The flag or declaration after which the compiler can vectorise a loop with those calls."""
    if tools.language is Language.CYTHON and _only_asks_for_errors(calls):
        return "Declare the `cdef` functions that it calls `noexcept`."
    if tools.language in (Language.NUMBA, Language.RUST):
        return None
    if tools.has_vector_maths and _is_maths(calls) and not tools.has("-ffast-math", "-Ofast"):
        return "Build with `-ffast-math`, for glibc's vector maths; results round differently."
    if tools.reorders_sums:
        return None
    if set(calls) <= {"sqrt", "sqrtf"} and not tools.has("-fno-math-errno"):
        return "Build with `-fno-math-errno`, so that `sqrt` need not be a call."
    if multiplies_complex(calls):
        flag = "-fcx-limited-range" if tools.is_gcc else "-ffast-math"
        return f"Build with `{flag}`, if no complex number here is huge, infinite or NaN."
    return None


def _for_calls(tools: Toolchain, calls: list[str]) -> str:
    if remedy := removes_calls(tools, calls):
        return remedy
    if _is_maths(calls):
        return "Call it less, or on whole arrays in a library that has vector versions of it."
    if tools.language is Language.CYTHON and any("Py" in call for call in calls):
        return "Give the loop's variables C types, so that it makes no calls to Python."
    return "Move the call out of the loop, or let it be inlined."
