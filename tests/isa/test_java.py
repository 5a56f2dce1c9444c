"""A real JVM, launched and attached."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from support import compile_c, run_flopline, summary_from

pytestmark = pytest.mark.usefixtures("avx2")
PROGRAMS = Path(__file__).parent / "programs"
OPENBLAS = "/usr/lib/x86_64-linux-gnu/libopenblas.so.0"


@pytest.fixture(scope="module")
def java(tmp_path_factory):
    if not shutil.which("javac"):
        pytest.skip("no JDK is installed")
    classes = tmp_path_factory.mktemp("classes")
    subprocess.run(["javac", "-d", classes, *PROGRAMS.glob("*.java")], check=True)
    # -Xbatch compiles in the running thread, so that warming up does not depend on the load.
    return ["java", "-Xbatch", "-cp", classes]


def launched(command):
    return summary_from("isa", "--", *command, "Squares", 600)


def run(command):
    return summary_from("run", "--", *command, "Squares", 600)


def attached(command):
    with subprocess.Popen([*command, "Squares", "100000"], stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline() == b"warm\n"
            summary = summary_from("attach", "--duration", 1, process.pid)
            assert process.poll() is None
        finally:
            process.kill()
    return summary


def named(summary, name):
    return next(each for each in summary["isa"]["libraries"] if each["name"] == name)


@pytest.mark.parametrize("measure", [launched, attached])
def test_a_vectorised_loop_is_wide_by_default(java, measure):
    summary = measure(java)
    widths = summary["isa"]["widths"]
    assert summary["engine"] == "sample"
    assert widths.get("256", 0) + widths.get("512", 0) > 0.6
    assert "Squares." in named(summary, "HotSpot")["functions"][0]["name"]
    assert summary["findings"] == []
    states = summary["totals"]["by_state"]
    assert states["native"] > 0.1 * states["waiting"]  # the launcher's own thread only waits


@pytest.mark.parametrize("measure", [launched, run, attached])
def test_use_avx_0_runs_sse(java, measure):
    summary = measure([*java, "-XX:UseAVX=0"])
    assert summary["isa"]["executed"]["sse"] > 0.6
    assert named(summary, "HotSpot")["selected"] == "sse"
    (finding,) = summary["findings"]
    assert (finding["id"], finding["evidence"]["switch"]) == ("isa-restricted", "-XX:UseAVX")


@pytest.mark.skipif(not os.path.exists(OPENBLAS), reason="Debian's OpenBLAS is not installed")
def test_a_blas_behind_jni_in_the_place_of_nd4j(java, tmp_path):
    folder = tmp_path / ".javacpp/cache/nd4j-native-1.0.0-M2.1-linux-x86_64.jar/org/nd4j"
    folder.mkdir(parents=True)
    native = compile_c(
        PROGRAMS / "jni_gemm.c", folder / "libnd4jcpu.so", "-shared", "-fPIC", OPENBLAS
    )
    switches = {"OPENBLAS_CORETYPE": "Haswell", "OPENBLAS_NUM_THREADS": "1"}
    saved = tmp_path / "nd4j.flopline"
    summary = summary_from("isa", "-o", saved, "--", *java, "Native", native, env=switches)

    blas, nd4j = named(summary, "OpenBLAS"), named(summary, "ND4J")
    assert (blas["kernel"], blas["functions"][0]["name"]) == ("Haswell", "dgemm_kernel_HASWELL")
    assert (nd4j["version"], nd4j["selected"], nd4j["compiled"]) == ("1.0.0-M2.1", "sse", ["sse"])
    (remedy,) = [each["remedy"] for each in summary["findings"] if "ND4J" in each["message"]]
    widest = "avx512" if "avx512vl" in Path("/proc/cpuinfo").read_text() else "avx2"
    assert f"nd4j-native:1.0.0-M2.1 with the Maven classifier linux-x86_64-{widest}." in remedy
    report = " ".join(run_flopline("report", saved, check=True).stdout.split())
    assert '"Binary level"' in report and "Matrix products go to OpenBLAS" in report
