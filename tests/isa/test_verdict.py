"""The sentences that open `flopline isa`, on CPUs that this machine may not have."""

import pytest

from flopline.analysis import Analysis
from flopline.analysis.library_use import Selection, Use
from flopline.analysis.switches import against_the_cpu, leading_labels, vectors_on_offer
from flopline.instructions.sets import Mix
from flopline.profile.hardware import Ceilings, Host, Limits
from flopline.profile.libraries import Libraries, LoadedLibrary, Trial
from flopline.profile.model import Profile
from flopline.report.sections.isa_tables import trial_sections


def test_avx_and_avx2_of_one_width_lead_together():
    mix = Mix.from_keys({"sse/128": 35, "sse/scalar": 20, "avx/256": 20, "avx2/256": 25})
    assert leading_labels(mix) == [("avx", "256"), ("avx2", "256")]
    assert leading_labels(Mix.from_keys({"avx/256": 1000, "avx2/256": 1})) == [("avx", "256")]
    assert leading_labels(Mix()) == []


@pytest.mark.parametrize(
    ("amounts", "newest", "ending"),
    [
        ({"avx/256": 1}, "avx2", "full width of this CPU, which has no AVX-512"),
        ({"sse/128": 8, "avx/256": 2}, "avx2", "AVX2 has 256-bit vectors, which do 20%"),
        ({"avx2/scalar": 1}, "avx2", "AVX2 has 256-bit vectors, which are not used"),
        ({"avx2/256": 1}, "avx512", "supports AVX-512, which is not used"),
        ({"avx2/256": 9, "avx512/512": 1}, "avx512", "supports AVX-512, which does 10%"),
        ({"avx512/256": 1}, "avx512", "AVX-512 has 512-bit vectors, which are not used"),
        ({"avx512/512": 1}, "avx512", "full width of this CPU"),
        ({"amx/tile": 1}, "avx512", "no newer vector set"),
        ({"sse/128": 1}, "sse", "no newer vector set"),
        ({"neon/128": 1}, "neon", "full width of this CPU"),
        ({"neon/scalar": 1}, "neon", "NEON has 128-bit vectors, which are not used"),
        ({"neon/128": 1}, "sve/128", "full width of this CPU"),
        ({"neon/128": 1}, "sve/256", "supports SVE, which is not used"),
        ({"sve/256": 1}, "sve/256", "full width of this CPU"),
    ],
)
def test_what_ran_against_what_the_cpu_has(amounts, newest, ending):
    newest, _, bits = newest.partition("/")
    host = Host("a CPU", "any", [newest], 1, sve_bits=int(bits) if bits else None)
    assert against_the_cpu(Mix.from_keys(amounts), host).endswith(ending)


@pytest.mark.parametrize(("peak", "offered"), [(20, ("neon", "128")), (80, ("sve", "512"))])
def test_sve_is_on_offer_only_where_it_was_measured_to_be_faster(peak, offered):
    rates = {"L1": 1.0}
    limits = Limits(1, {"f64": {"scalar": 10, "128": 20, "512": peak}}, rates, rates, rates)
    profile = Profile(kind="run", host=Host("a CPU", "aarch64", ["neon", "sve"], 1, sve_bits=512))
    assert vectors_on_offer(profile) == ("neon", "128")
    profile.ceilings = Ceilings(limits, limits)
    assert vectors_on_offer(profile) == offered


def test_an_extension_module_goes_by_its_package():
    file = "_generator.cpython-311-x86_64-linux-gnu.so"
    library = LoadedLibrary(file, [f"/v/lib/python3.11/site-packages/numpy/random/{file}"])
    assert Use(library, Selection(Profile(kind="isa"))).name == "numpy (_generator)"


@pytest.mark.parametrize(
    ("label", "seconds", "words"),
    [
        ("sse/128", [1.0, 1.0, 1.0], "at SSE the program is 2.00× faster: set CORE=Old"),
        ("sse/128", [6.0, 6.0, 6.0], "clearly faster. With BLAS held to SSE it is 3.00× slower."),
        ("sse/128", [6.0, 6.0, 1.0], "clearly faster."),
        ("avx2/256", [6.0, 6.0, 6.0], "clearly faster."),
    ],
)
def test_try_names_a_clear_gain_or_loss(label, seconds, words):
    plain = Trial(None, None, {}, [2.0] * 3, {"BLAS": {"avx2/256": 1.0}})
    switched = Trial("BLAS", "sse", {"CORE": "Old"}, seconds, {"BLAS": {label: 1.0}})
    profile = Profile(kind="isa", libraries=Libraries(trials=[plain, switched]))
    assert trial_sections(Analysis(profile))[0].parts[0].text.endswith(words)
