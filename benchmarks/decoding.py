"""Times decoding and naming as many blocks as a PyTorch run has, against importing PyTorch.

Usage: python benchmarks/decoding.py
Target: with a warm cache, under a fifth of the import. Each figure is the least CPU time of three
fresh processes.
"""

import marshal
import os
import random
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

from iced_x86 import Decoder, FlowControl

from flopline.instructions.elf import open_elf
from flopline.instructions.x86_work import form_of

# A training step with its import runs 22,000 blocks in 8,600 functions; 7,000 have distinct bytes.
BLOCKS, BLOCKS_PER_FUNCTION = 22_000, 3
TIMED = """
import marshal, sys, time
import msgspec, platformdirs  # the launcher has these already
blocks = marshal.load(open(sys.argv[2], "rb"))
start = time.process_time()
{}
print(time.process_time() - start)
"""
DECODE = """
from flopline.instructions.x86_work import work_of
for _, code in blocks[::3]: work_of(code)
"""
NAME = """
from flopline.instructions.symbols import function_at
for offset, _ in blocks: function_at(sys.argv[1], offset)
"""


def blocks_of(library: str) -> list[tuple[int, bytes]]:
    """The vector instructions of basic blocks, from functions taken at random."""
    elf, generator = open_elf(library), random.Random(0)
    assert elf is not None
    text = max(elf.code_sections, key=lambda section: section.size)
    blocks: dict[int, bytes] = {}
    while len(blocks) < BLOCKS:
        function = elf.unwind_range(elf.address_of(text.offset + generator.randrange(text.size)))
        start = elf.offset_of(function.start)
        block, most = b"", len(blocks) + BLOCKS_PER_FUNCTION
        for instruction in Decoder(
            64, elf.data[start : start + min(len(function), 3000)], ip=start
        ):
            if form_of(instruction.code):
                block += elf.data[instruction.ip : instruction.next_ip]
            if instruction.flow_control != FlowControl.NEXT and block and len(blocks) < most:
                blocks[instruction.ip], block = block, b""
    return sorted(blocks.items())


def main() -> None:
    torch = find_spec("torch")
    if torch is None or torch.origin is None:
        sys.exit("this benchmark needs PyTorch")
    library = str(Path(torch.origin).with_name("lib") / "libtorch_cpu.so")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "blocks").write_bytes(marshal.dumps(blocks_of(library)))

        def seconds(code: str, *caches: str) -> float:
            command = [sys.executable, "-c", TIMED.format(code), library, f"{folder}/blocks"]
            environments = ({**os.environ, "XDG_CACHE_HOME": f"{folder}/{c}"} for c in caches)
            return min(float(subprocess.check_output(command, env=each)) for each in environments)

        importing = seconds("import torch", *"aaa")
        print(f"{'import torch':26}{importing:6.2f} s")
        for title, code, caches in (
            ("decode", DECODE, "aaa"),
            ("name, cold cache", NAME, "abc"),
            ("name, warm cache", NAME, "aaa"),
            ("decode and name, warm", DECODE + NAME, "aaa"),
        ):
            spent = seconds(code, *caches)
            print(f"{title:26}{spent:6.2f} s  {spent / importing:5.2f} of the import")


if __name__ == "__main__":
    main()
