"""Turns the symbol names of C++ and Numba into what their authors wrote."""

import re
from collections.abc import Callable
from functools import cache

# Numba mangles as C++ does, with a serial number as the first ABI tag.
_NUMBA = re.compile(r"(?:cfunc\.|__g?ufunc__\.)*_ZN(\w+?)B\d+v(\d+)[BE]")


def demangle(name: str) -> str:
    if numba := _NUMBA.match(name):
        if "__numba_parfor_gufunc_" in numba[1]:  # the rest of that name is an address
            return f"<Numba parallel loop {numba[2]}>"
        return _python_name(numba[1]) or name
    return _cxx_demangler()(name) if name.startswith("_Z") else name


def _python_name(mangled: str) -> str:
    parts = []
    while length := re.match(r"\d+", mangled):
        end = length.end() + int(length[0])
        parts.append(mangled[length.end() : end])
        mangled = mangled[end:]
    return re.sub(r"_3c(\w+?)_3e", r"<\1>", ".".join(parts))


@cache
def _cxx_demangler() -> Callable[[str], str]:
    import ctypes

    try:
        runtime = ctypes.CDLL("libstdc++.so.6")
    except OSError:
        return str
    cxa_demangle, free = runtime["__cxa_demangle"], ctypes.CDLL(None)["free"]
    cxa_demangle.restype = ctypes.c_void_p
    free.argtypes = [ctypes.c_void_p]

    def demangled(name: str) -> str:
        text = cxa_demangle(name.encode(), None, None, None)
        if not text:
            return name
        name = ctypes.string_at(text).decode(errors="replace")
        free(text)
        return name

    return demangled
