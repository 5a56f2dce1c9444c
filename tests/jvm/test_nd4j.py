"""The ND4J example, on its build for any x86-64 CPU. Maven fetches about 130 MB for it, once."""

import os
import platform
import shutil
import subprocess

import pytest
from support import ROOT, summary_from

from flopline.capture.sampling.java import no_agent

JAVA = ["java", "-cp", "target/classes:target/dependency/*", "Products"]
SOURCE = "src/main/java/Products.java"


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    if platform.machine() != "x86_64":
        pytest.skip("the example asks for ND4J's build for x86-64")
    if not shutil.which("mvn"):
        pytest.skip("Maven is not installed")
    if cause := no_agent(JAVA, os.environ):
        pytest.skip(f"this is a JVM {cause}")
    folder = tmp_path_factory.mktemp("nd4j") / "project"
    shutil.copytree(ROOT / "examples/nd4j", folder, ignore=shutil.ignore_patterns("target"))
    command = ["mvn", "-q", "-B", "compile", "dependency:copy-dependencies"]
    quick = {
        **os.environ,
        "MAVEN_OPTS": f"{os.environ.get('MAVEN_OPTS', '')} -XX:TieredStopAtLevel=1",
    }
    try:
        done = subprocess.run(
            command, cwd=folder, env=quick, capture_output=True, text=True, timeout=150
        )
    except subprocess.TimeoutExpired:
        pytest.skip("Maven did not fetch ND4J's artifacts in time")
    if done.returncode and ("Could not transfer" in done.stdout or "resolve" in done.stdout):
        pytest.skip(f"Maven cannot fetch the artifacts: {done.stdout.splitlines()[0]}")
    assert done.returncode == 0, done.stdout
    return folder


def summary_of(project, command, *arguments):
    java = [JAVA[0], f"-Dorg.bytedeco.javacpp.cachedir={project}/unpacked", *JAVA[1:]]
    return summary_from(command, "--", *java, *arguments, cwd=project, env={"OMP_NUM_THREADS": "2"})


def test_each_method_has_its_flops_and_isa_names_the_build(project):
    """One test, so that parallel workers do not each build the project."""
    size, rounds = 600, 4
    summary = summary_of(project, "run", size, rounds)
    own = [row for row in summary["python_functions"] if row["file"] == str(project / SOURCE)]
    flops = {row["name"]: row["flops"] for row in own}
    assert flops["Products.multiply"] == pytest.approx(rounds * 2 * size**3, rel=0.01)
    assert flops["Products.blend"] == pytest.approx(rounds * 20 * 2 * size**2, rel=0.01)
    assert not summary["complete"]

    libraries = {
        row["name"]: row for row in summary_of(project, "isa", size, 10)["isa"]["libraries"]
    }
    nd4j, blas, jit = (libraries[name] for name in ("ND4J", "OpenBLAS", "HotSpot"))
    assert (nd4j["version"], nd4j["kernel"]) == ("1.0.0-M2.1", "linux-x86_64")
    assert nd4j["executed"]["sse"] > 0.9 and blas["kernel"] and blas["share"]
    assert any("Products.smooth" in each["name"] for each in jit["functions"])
