"""The DWARF reader, against binutils' addr2line."""

import random
import re
import subprocess

import pytest
from compiled.kernels import built

from flopline.instructions.debug.files import has_lines, separate_file
from flopline.instructions.debug.units import DebugInfo
from flopline.instructions.elf import DAMAGE, Elf, open_elf


def addresses_of(program, name):
    listed = subprocess.check_output(["nm", "-S", program], text=True)
    start, size = re.search(rf"^(\w+) (\w+) [TtW] \w*{name}\w*$", listed, re.MULTILINE).groups()
    return list(range(int(start, 16), int(start, 16) + int(size, 16)))


def read(elf, addresses):
    """For each address, the file and line of every inlined call, innermost first."""
    frames = DebugInfo(elf).unit_at(addresses[0]).frames(addresses)
    return [[(f.file.path.rpartition("/")[2], f.line) for f in reversed(each)] for each in frames]


def by_addr2line(program, addresses):
    command = ["addr2line", "-ais", "-e", program, *map(hex, addresses)]
    answers = re.split(r"^0x\w+\n", subprocess.check_output(command, text=True), flags=re.MULTILINE)
    places = (re.findall(r"^(.*):(\d+|\?)", each, re.MULTILINE) for each in answers[1:])
    return [[(file, int(line.replace("?", "0"))) for file, line in each] for each in places]


@pytest.mark.parametrize(
    ("compiler", "source", "function", "flags"),
    [
        ("gcc", "kernels.c", "update", "-gdwarf-4"),
        ("gcc", "kernels.c", "update", "-gdwarf-5 -O3 -gz"),
        ("gcc", "kernels.c", "update", "-g -ffunction-sections"),
        ("gcc", "kernels.c", "update", "-g -flto"),
        ("g++", "kernels.cpp", "energy", "-g"),
        ("gfortran", "kernels.f90", "update", "-g -fno-inline"),
        ("clang", "kernels.c", "update", "-gdwarf-4"),
    ],
)
def test_lines_and_inlined_calls_are_those_of_addr2line(
    compiler, source, function, flags, tmp_path
):
    program = built(source, tmp_path, *flags.split(), compiler=compiler)
    addresses = addresses_of(program, function)
    found, expected = read(open_elf(str(program)), addresses), by_addr2line(program, addresses)
    assert len({each[0] for each in expected}) > 2
    # For DWARF 5, some versions of addr2line name the unit's own file in place of a header.
    assert [[line for _, line in each] for each in found] == [
        [line for _, line in each] for each in expected
    ]
    assert {each[-1][0] for each in found} == {source}


@pytest.mark.parametrize("method", ["zlib-gnu", "zstd"])
def test_other_compressions_give_the_same_lines(method, tmp_path):
    program, packed = built("kernels.c", tmp_path, "-g"), tmp_path / "packed"
    command = ["objcopy", f"--compress-debug-sections={method}", program, packed]
    if subprocess.run(command).returncode:
        pytest.skip(f"this objcopy has no {method}")
    addresses = addresses_of(program, "update")
    assert read(open_elf(str(packed)), addresses) == by_addr2line(program, addresses)


@pytest.mark.parametrize("build_id", ["sha1", "none"])
def test_a_debug_link_is_followed_only_to_the_file_of_that_build(build_id, tmp_path):
    program = built("kernels.c", tmp_path, "-g", f"-Wl,--build-id={build_id}")
    addresses, debug = addresses_of(program, "update"), tmp_path / "kernels.debug"
    expected, stripped = by_addr2line(program, addresses), str(tmp_path / "stripped")
    subprocess.run(["objcopy", "--only-keep-debug", program, debug], check=True)
    subprocess.run(["objcopy", "-S", f"--add-gnu-debuglink={debug}", program, stripped], check=True)
    assert not has_lines(open_elf(stripped))
    assert read(separate_file(open_elf(stripped), stripped), addresses) == expected

    built("kernels.c", tmp_path, "-g", "-O1", f"-Wl,--build-id={build_id}").replace(debug)
    assert separate_file(open_elf(stripped), stripped) is None


@pytest.mark.parametrize("version", [4, 5])
def test_damage_raises_only_what_callers_catch(version, tmp_path):
    program = built("kernels.c", tmp_path, f"-gdwarf-{version}")
    addresses, whole = addresses_of(program, "update")[::8], program.read_bytes()
    sections = [each for name, each in Elf(whole).named_sections.items() if "debug" in name]
    choose, refused = random.Random(version), 0
    for _ in range(120):
        data, section = bytearray(whole), choose.choice(sections)
        for _ in range(4):
            data[section.offset + choose.randrange(section.size)] = choose.randrange(256)
        try:
            if unit := DebugInfo(Elf(bytes(data))).unit_at(addresses[0]):
                unit.frames(addresses)
        except DAMAGE:
            refused += 1
    assert refused > 10
