import random
from statistics import median

import pytest
from support import needs_exact_engine, needs_perf, needs_x86

from flopline.instructions.decoders import decoder_for
from flopline.profile.bursts import footprint
from flopline.profile.lines import user_lines


@pytest.mark.parametrize("arrays", [1, 3])
@pytest.mark.parametrize("size", [10**4, 10**8])
def test_random_addresses_give_the_size_of_their_arrays(arrays, size):
    rng = random.Random(arrays * size)
    starts = [2**40 + 20 * size * each for each in range(arrays)]
    estimates = [
        footprint(rng.choice(starts) + rng.randrange(size) for _ in range(60)) for _ in range(50)
    ]
    assert median(estimates) == pytest.approx(arrays * size, rel=0.2)
    assert all(0.5 < each / (arrays * size) < 2 for each in estimates)


def test_too_few_addresses_give_none():
    assert footprint([8, 16, 24, 2**46, 2**47, 2**47 + 8]) is None


@needs_x86
@pytest.mark.parametrize(
    ("code", "address"),
    [
        ("c5fd1044c820", 1000 + 8 * 3000 + 32),  # vmovupd ymm0, [rax + rcx*8 + 32]
        ("f2410f5847f8", 15000 - 8),  # addsd xmm0, [r15 - 8]
        ("4883c020 7402 0f1000", 1000),  # add rax, 32; je; movups xmm0, [rax]
        ("0f100424 0f1003", 2000),  # movups xmm0, [rsp]; movups xmm0, [rbx]
        ("8b03 0f1000", None),  # mov eax, [rbx]; movups xmm0, [rax]
        ("c3 0f1000", None),  # ret; movups xmm0, [rax]
    ],
)
def test_the_next_operands_address(code, address):
    next_address = decoder_for("x86_64").next_address
    assert next_address(bytes.fromhex(code), range(1000, 16000, 1000)) == address


@needs_exact_engine
@needs_perf
def test_lines_on_small_and_large_arrays_are_told_apart(flopline_without):
    code = (
        "import numpy as np, time\n"
        "small, large, clock = np.ones((3, 10_000)), np.ones((3, 4_000_000)), time.thread_time\n"
        "end = clock() + 0.8\n"
        "while clock() < end: np.add(*small)\n"
        "while clock() < end + 0.8: np.add(*large)\n"
    )
    _, _, profile = flopline_without("", "run", "-c", code)
    line_of = user_lines(profile)
    found = {line_of[each.stack][1]: each.footprint for each in profile.sampling.samples}
    for line, size in ((4, 240_000), (5, 96_000_000)):
        assert size / 8 < found[line] < 8 * size
