"""Remedies and switches on CPUs and library versions that this machine does not have."""

import pytest

from flopline.capture.isa_runs import plan
from flopline.libraries.registry import KNOWN
from flopline.libraries.survey import identify, settings_of
from flopline.profile.libraries import Libraries, LoadedLibrary

X86 = ["x87", "sse", "avx", "avx2", "avx512"]


def example(name, **fields):
    return LoadedLibrary(name, ["/lib/x.so"], **{"version": "2.4.0", "compiled": X86, **fields})


@pytest.mark.parametrize("widest", X86[1:])
def test_no_trial_asks_for_more_than_the_cpu_has(widest):
    trials = plan(map(example, KNOWN), Libraries(widest=widest), X86)[1:]
    assert {trial.asked for trial in trials} == set(X86[1 : X86.index(widest) + 1])


@pytest.mark.parametrize("version", ["1.26.4", "2.4.6"])
@pytest.mark.parametrize("name", sorted(KNOWN))
def test_each_choice_reads_back_as_its_own_limit(name, version):
    library = example(name, version=version)
    for asked, switches in KNOWN[name].choices(library).items():
        switch, value = next(iter(switches.items()))
        settings = settings_of([library], switch.environment(value, {}), [])
        limit = switch.limit(settings[switch.name], library)
        assert limit == asked or (limit is None and asked == "avx512")


@pytest.mark.parametrize(
    ("widest", "compiled", "core"),
    [("avx512", X86, "SkylakeX"), ("avx2", X86, "Haswell"), ("avx512", X86[:4], "Haswell")],
)
def test_a_failed_detection_gets_a_core_that_both_cpu_and_build_have(widest, compiled, core):
    library = example("OpenBLAS", selected="sse", compiled=compiled)
    remedy = KNOWN["OpenBLAS"].upgrade(library, Libraries(widest=widest))
    assert f"OPENBLAS_CORETYPE={core}," in remedy


def test_numpy_is_given_the_names_of_its_own_generation():
    old, new = (KNOWN["NumPy"].choices(example("NumPy", version=v)) for v in ("2.3.5", "2.4.0"))
    assert "AVX512F" in next(iter(old["avx2"].values())).split()
    assert "X86_V4" in next(iter(new["avx2"].values())).split()


@pytest.mark.parametrize(
    ("classifier", "selected", "better"),
    [
        ("linux-x86_64", "sse", "linux-x86_64-avx512"),
        ("linux-x86_64-onednn-avx2", "avx2", "linux-x86_64-onednn-avx512"),
    ],
)
def test_nd4j_builds(classifier, selected, better):
    jar = f"/home/u/.javacpp/cache/nd4j-native-1.0.0-M2.1-{classifier}.jar/org/nd4j"
    loaded = identify([f"{jar}/libnd4jcpu.so", f"{jar}/libjnind4jcpu.so", "/x/libmkl_rt.so.2"])
    (nd4j,) = [library for library in loaded if library.name == "ND4J"]
    KNOWN["ND4J"].read_files(nd4j)
    assert (nd4j.version, nd4j.selected) == ("1.0.0-M2.1", selected)
    libraries = Libraries(loaded, widest="avx512")
    replaced = "" if classifier == "linux-x86_64" else f", in place of {classifier}"
    assert KNOWN["ND4J"].upgrade(nd4j, libraries).endswith(f" {better}{replaced}.")
    assert "go to MKL" in KNOWN["ND4J"].explain(nd4j, libraries)


def test_where_java_options_come_from():
    jvm, command = [example("HotSpot")], ["java", "-XX:UseAVX=1"]
    assert settings_of(jvm, {"JAVA_TOOL_OPTIONS": "-XX:UseAVX=0"}, command) == {"-XX:UseAVX": "1"}
    assert settings_of(jvm, {"_JAVA_OPTIONS": "-ea -XX:UseAVX=2"}, command) == {"-XX:UseAVX": "2"}


def test_a_commented_assignment_is_no_switch():
    source = "# os.environ['OPENBLAS_CORETYPE'] = 'Nehalem'\n"
    assert settings_of([example("OpenBLAS")], {}, [], [source]) == {}


@pytest.mark.parametrize(
    ("version", "value", "limit"),
    [
        ("2.0", "Haswell", "avx2"),
        (None, "penryn", "sse"),
        ("2.0", "4", "avx"),
        ("0.9.0", "penryn", None),
    ],
)
def test_newer_blis_takes_names(version, value, limit):
    [switch] = KNOWN["BLIS"].switches
    assert switch.limit(value, example("BLIS", version=version)) == limit
