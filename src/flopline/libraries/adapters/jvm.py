"""HotSpot, the JVM of OpenJDK, and ND4J, the array library that runs on it."""

import re
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from flopline.instructions.sets import rank, title
from flopline.libraries.adapter import Adapter, Choices, Switch, by_table
from flopline.libraries.adapters.openblas import OpenBLAS
from flopline.profile.libraries import Libraries, LoadedLibrary

_LEVELS = {"0": "sse", "1": "avx", "2": "avx2", "3": "avx512"}
_KERNELS = {f"useavx={level}": name for level, name in _LEVELS.items()}
# The last one overrides the others, and the command line too.
_CARRIERS = ("JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "_JAVA_OPTIONS")
_USE_AVX = Switch("-XX:UseAVX", by_table(_LEVELS), _CARRIERS)
_VECTOR_SIZE = Switch("-XX:MaxVectorSize", by_table({}), _CARRIERS)


def _home(library: LoadedLibrary) -> Path:
    return Path(library.files[0]).parent.parent.parent


class HotSpot(Adapter):
    name = "HotSpot"
    files = r"/libjvm\.so$"
    jit = True
    functions = r"\S+ [\w$./]+\.[\w$<>]+\(|Interpreter$|StubRoutines|\(discarded Java"
    names_all_code = True
    kernels = _KERNELS
    switches = (_USE_AVX, _VECTOR_SIZE)
    asked_by_command = True
    widen = "HotSpot vectorises counted loops over arrays with no calls or branches in them."

    def read_files(self, library: LoadedLibrary) -> None:
        with suppress(OSError):
            release = (_home(library) / "release").read_text(errors="replace")
            if version := re.search(r'^JAVA_VERSION="(.+)"', release, re.MULTILINE):
                library.version = version[1]

    def ask(self, library: LoadedLibrary, settings: Mapping[str, str]) -> None:
        given = [f"{name}={value}" for name, value in settings.items() if name.startswith("-XX:")]
        command = [str(_home(library) / "bin/java"), *given, "-XX:+PrintFlagsFinal", "-version"]
        flags = subprocess.run(command, capture_output=True, text=True, timeout=60).stdout
        if level := re.search(r"\bUseAVX\s+:?= (\d)", flags):
            self.choose(library, f"UseAVX={level[1]}")

    def choices(self, library: LoadedLibrary) -> Choices:
        choices = {name: {_USE_AVX: level} for level, name in _LEVELS.items()}
        choices["avx512"][_VECTOR_SIZE] = "64"  # some CPUs get 32 bytes otherwise
        return choices


_PLATFORM = "linux-x86_64"
# JavaCPP unpacks a library under the name of its jar, into a folder named after its classifier.
_VERSION = re.compile(rf"nd4j-native-([^/]+?)-{_PLATFORM}[^/]*\.jar/")
_CLASSIFIER = re.compile(rf".*({_PLATFORM}(?:-onednn)?(?:-avx2|-avx512)?)(?:\.jar)?/")


def _set_of(classifier: str) -> str:
    named = re.search(r"avx(2|512)", classifier)
    return named[0] if named else "sse"


def _in_place_of(library: LoadedLibrary) -> str:
    """Among several builds JavaCPP has a fixed order, in which only the plain one always loses."""
    return f", in place of {library.kernel}" if library.kernel not in (None, _PLATFORM) else ""


# JavaCPP takes the build with this ending, or failing that the plain one.
_EXTENSION = Switch(
    "-Dorg.bytedeco.javacpp.platform.extension", lambda value, _: _set_of(value), _CARRIERS
)


class ND4J(Adapter):
    """Its native library comes in one build for each instruction set."""

    name = "ND4J"
    files = r"/lib(jni)?nd4jcpu\.so$"
    dispatches = False
    switches = (_EXTENSION,)
    thread_switch = "OMP_NUM_THREADS"

    def read_files(self, library: LoadedLibrary) -> None:
        if version := _VERSION.search(library.files[0]):
            library.version = version[1]
        if classifier := _CLASSIFIER.match(library.files[0]):
            library.kernel, library.selected = classifier[1], _set_of(classifier[1])

    def choices(self, library: LoadedLibrary) -> Choices:
        onednn = "-onednn" if "onednn" in (library.kernel or "") else ""
        builds = {name: {_EXTENSION: f"{onednn}-{name}"} for name in ("avx2", "avx512")}
        return {"sse": {_EXTENSION: onednn or "-plain"}, **builds}

    def upgrade(self, library: LoadedLibrary, libraries: Libraries) -> str | None:
        if libraries.widest not in ("avx2", "avx512"):
            return None
        onednn = "-onednn" if "onednn" in (library.kernel or "") else ""
        version = f":{library.version}" if library.version else ""
        return (
            f"Add org.nd4j:nd4j-native{version} with the Maven classifier "
            f"{_PLATFORM}{onednn}-{libraries.widest}{_in_place_of(library)}."
        )

    def explain(self, library: LoadedLibrary, libraries: Libraries) -> str | None:
        blas = " and ".join(sorted({each.name for each in libraries.loaded if each.role == "blas"}))
        built = title(library.selected) if library.selected in ("avx2", "avx512") else "generic"
        words = [
            'In ND4J\'s log, "Binary level" is what its library was compiled for'
            + (f" ({built}: {library.kernel})" if library.kernel else "")
            + ' and "optimization level" is what the CPU reports. Neither says what ran.',
            f"Matrix products go to {blas or 'a separate BLAS'}, which chooses its own kernels.",
        ]
        pairs = [(OpenBLAS(), each) for each in libraries.loaded if each.name == OpenBLAS.name]
        for adapter, each in [*pairs, (self, library)]:
            behind = each.selected and rank(each.selected) < rank(libraries.widest or "")
            held = any(switch.name in libraries.settings for switch in adapter.switches)
            if behind and not held and (remedy := adapter.upgrade(each, libraries)):
                words.append(f"{each.name} is at {title(each.selected or '')}. {remedy}")
        if not any(each.name == "oneDNN" for each in libraries.loaded):
            words.append("oneDNN is not loaded.")
            # The builds with oneDNN as a separate classifier began with the milestones.
            if "-M" in (library.version or "") and "onednn" not in (library.kernel or ""):
                level = f"-{libraries.widest}" if libraries.widest in ("avx2", "avx512") else ""
                classifier = f"{_PLATFORM}-onednn{level}{_in_place_of(library)}"
                words.append(f"It comes with the Maven classifier {classifier}.")
        return " ".join(words)
