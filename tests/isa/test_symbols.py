"""Function names, against what the compiler was given and what binutils reads."""

import os
import random
import subprocess
import sys

import pytest
from support import compile_c

from flopline.instructions import symbols
from flopline.instructions.symbols import PerfMap, demangle, function_at

SOURCE = """
int exported(int x) { return x * 3 + 1; }
int __exported(int x) __attribute__((alias("exported")));
__attribute__((noinline)) static int hidden(volatile int *x) { return *x * *x + *x; }
int caller(int x) { return hidden(&x); }
int mangled(int x) __asm__("_ZN5space4workEid");
int mangled(int x) { return x - 7; }
"""


@pytest.fixture
def library(tmp_path):
    """Its path, and each function's offset and size from `nm`."""
    (tmp_path / "a.c").write_text(SOURCE)
    flags = ("-shared", "-fPIC", "-O1", "-fno-toplevel-reorder", "-Wl,--build-id=0xabcdef01")
    path = compile_c(tmp_path / "a.c", tmp_path / "liba.so", *flags)
    rows = map(str.split, subprocess.check_output(["nm", "-S", path], text=True).splitlines())
    return path, {row[3]: (int(row[0], 16), int(row[1], 16)) for row in rows if len(row) == 4}


def names_over(path, extent):
    start, size = extent
    return {function_at(str(path), offset).name for offset in range(start, start + size)}


def test_every_byte_of_a_function_has_its_name(library):
    path, extents = library
    for name in ("exported", "hidden", "caller"):
        assert names_over(path, extents[name]) == {name}
    assert names_over(path, extents["_ZN5space4workEid"]) == {"space::work(int, double)"}


def test_stripped_code_goes_by_its_offset_and_not_by_its_neighbour(library):
    path, extents = library
    subprocess.run(["strip", path], check=True)
    assert names_over(path, extents["exported"]) == {"exported"}
    assert names_over(path, extents["hidden"]) == {f"liba.so+{extents['hidden'][0]:#x}"}


def test_assembly_with_no_size_and_no_unwind_record_reaches_to_the_next_function(tmp_path):
    """As OpenBLAS's kernels are on Arm."""
    kernel = ".type {0}, %function\n{0}: .fill 6000\n".format
    (tmp_path / "a.s").write_text(f".text\n.globl shown\n{kernel('shown')}{kernel('unlisted')}")
    (tmp_path / "a.c").write_text(SOURCE)
    flags = tmp_path / "a.c", "-shared", "-fPIC", "-Wl,-z,noexecstack"
    path = compile_c(tmp_path / "a.s", tmp_path / "liba.so", *flags)
    rows = map(str.split, subprocess.check_output(["nm", path], text=True).splitlines())
    starts = {row[2]: int(row[0], 16) for row in rows if len(row) == 3}
    for name in ("shown", "unlisted"):
        assert names_over(path, (starts[name], 6000)) == {name}
    assert names_over(path, (starts["hidden"], 1)) == {"hidden"}
    subprocess.run(["strip", path, "-o", stripped := tmp_path / "libb.so"], check=True)
    assert "shown" not in names_over(stripped, (starts["unlisted"], 6000))


def test_a_separate_debug_file_names_stripped_code(library, tmp_path, monkeypatch):
    path, extents = library
    (folder := tmp_path / ".build-id/ab").mkdir(parents=True)
    subprocess.run(["objcopy", "--only-keep-debug", path, folder / "cdef01.debug"], check=True)
    subprocess.run(["strip", path], check=True)
    monkeypatch.setenv("FLOPLINE_DEBUG_PATH", str(tmp_path))
    assert names_over(path, extents["hidden"]) == {"hidden"}


def test_a_cached_order_gives_the_same_names(library, empty_cache, monkeypatch):
    path, extents = library
    monkeypatch.setattr(symbols, "_WORTH_CACHING", 0)
    for _ in ("cold", "warm"):
        symbols._library.cache_clear()
        assert names_over(path, extents["hidden"]) == {"hidden"}
        assert len(list((empty_cache / "functions").iterdir())) == 1


def test_missing_and_damaged_files_are_not_errors(library, tmp_path):
    path, extents = library
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "empty").touch()
    for odd in (tmp_path / "absent", tmp_path / "pipe", tmp_path / "empty", tmp_path / "a.c"):
        assert function_at(str(odd), 0x1234).name == f"{odd.name}+0x1000"
    generator, whole = random.Random(3), path.read_bytes()
    for number in range(150):
        data = bytearray(whole if number % 3 else whole[: generator.randrange(len(whole))])
        for _ in range(30):
            at = generator.choice([generator.randrange(700), -generator.randrange(3000)])
            data[at % len(data)] = generator.randrange(256)
        (damaged := tmp_path / f"damaged{number}").write_bytes(data)
        assert function_at(str(damaged), extents["hidden"][0]).library == str(damaged)


def test_perf_map(tmp_path):
    lines = "1000 10 stale\n0x1000 0x20 void A.f(int[])\nnonsense\n2000 8 _ZN1a1bEv\n3000"
    (tmp_path / "perf-7.map").write_text(lines)
    found = PerfMap(7, str(tmp_path))
    assert found.function_at(0x101F).name == "void A.f(int[])"
    assert (found.function_at(0x2000).name, found.function_at(0x2000).library) == (
        "a::b()",
        "[jit]",
    )
    assert [found.function_at(address) for address in (0xFFF, 0x1020, 0x3000)] == [None] * 3
    assert PerfMap(8, str(tmp_path)).function_at(0x1000) is None


def test_numba_names():
    pytest.importorskip("numba")
    code = (
        "from numba.core import itanium_mangler as m, types as t;"
        "print(m.mangle('pkg.mod.outer.<locals>.step2', [t.float64[:]], abi_tags=['c8tJ'], uid=17))"
    )
    mangled = subprocess.check_output([sys.executable, "-c", code], text=True).strip()
    assert demangle(mangled) == "pkg.mod.outer.<locals>.step2"


def test_a_name_that_is_not_mangled_stays():
    assert [demangle(name) for name in ("i", "_Zbad", "dgemm_")] == ["i", "_Zbad", "dgemm_"]
