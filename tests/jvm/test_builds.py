"""What `isa` makes of ND4J's other builds, which are too large to fetch for a test."""

from flopline.analysis.library_use import function_owners
from flopline.analysis.switches import outcomes
from flopline.capture.isa_runs import plan
from flopline.libraries.registry import KNOWN
from flopline.libraries.survey import identify
from flopline.profile.code import JIT, Function
from flopline.profile.libraries import Libraries, Trial
from flopline.profile.model import Profile

IN_A_FAT_JAR = "/u/.javacpp/cache/app.jar/org/nd4j/bindings/linux-x86_64-onednn-avx2/libnd4jcpu.so"


def test_the_build_is_known_in_any_jar_and_its_siblings_are_tried():
    nd4j, onednn = identify([IN_A_FAT_JAR])
    KNOWN["ND4J"].read_files(nd4j)
    assert (nd4j.kernel, nd4j.version, onednn.name) == ("linux-x86_64-onednn-avx2", None, "oneDNN")
    trials = plan([nd4j], Libraries(widest="avx512"), ["sse", "avx", "avx2", "avx512"])[1:]
    endings = [each.environment["_JAVA_OPTIONS"].rpartition("=")[2] for each in trials]
    assert endings == ["-onednn", "-onednn-avx2", "-onednn-avx512"]


def test_a_build_took_effect_if_it_was_loaded_whatever_it_ran():
    sampled = {"ND4J": {"avx/256": 1.0}}
    trials = [
        Trial("ND4J", "avx512", {}, [1.0], sampled, loaded=name) for name in ("avx512", "avx2")
    ]
    assert [each.took_effect for each in outcomes(trials)] == [True, False]


def test_unnamed_code_is_onednns_only_if_the_jvm_named_its_own():
    def owners(*names):
        loaded = identify([IN_A_FAT_JAR, "/jdk/lib/server/libjvm.so"])
        profile = Profile(kind="isa", libraries=Libraries(loaded))
        profile.functions = [Function(name, JIT) for name in names]
        libraries, indices = function_owners(profile)
        return [libraries[index].name for index in indices]

    java = ("void a.b.Products.smooth(double[])", "(discarded Java code)")
    assert owners(*java, "[jit]+0x7f00") == ["HotSpot", "HotSpot", "oneDNN"]
    assert owners("[jit]+0x7f00") == ["[jit]"]
