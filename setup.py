"""Builds the C parts. Each folder under native/ becomes one file in flopline/_native/."""

import hashlib
import os
import platform
import sys
import sysconfig
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

CAPSTONE = "capstone>=5,<6"
DEPENDENCIES = [
    f"{CAPSTONE}; platform_machine == 'aarch64'",
    "jinja2>=3.1",
    "markupsafe>=2",
    "matplotlib>=3.10",
    "msgspec>=0.18",
    "numpy>=1.26",
    "platformdirs>=4",
    "psutil>=5.9",
    "rich>=13",
]
# iced-x86 has no free-threaded build, and no marker tells such a Python from another.
X86_DECODER = CAPSTONE if sysconfig.get_config_var("Py_GIL_DISABLED") else "iced-x86>=1.21"
DEPENDENCIES.append(f"{X86_DECODER}; platform_machine == 'x86_64'")

MACHINE = platform.machine()
# The engine's back ends, each in a folder of that name, with the flags that it needs.
BACK_ENDS = {
    "x86_64": ["-fcf-protection=none"],
    "aarch64": ["-mbranch-protection=none", "-mno-outline-atomics"],
}
OTHERS = BACK_ENDS.keys() - {MACHINE}

WARNINGS = ["-Wall", "-Wextra"] + (["-Werror"] if os.environ.get("FLOPLINE_WERROR") else [])

# The engine runs between two instructions of the target, so it must leave the vector
# registers alone and must not call into libc, whose locks the target may hold.
ENGINE_FLAGS = [
    "-ffreestanding",
    "-flto",
    "-fno-stack-protector",
    "-fno-strict-aliasing",
    "-fno-tree-loop-distribute-patterns",
    "-fvisibility=hidden",
    "-mgeneral-regs-only",
    "-U_FORTIFY_SOURCE",
    *BACK_ENDS.get(MACHINE, []),
]

ENGINE_LINK_FLAGS = [
    # With -flto, code is generated when linking.
    *ENGINE_FLAGS,
    *WARNINGS,
    "-O2",
    # The compiler may add calls to these late, so the engine's own must survive -flto.
    "-Wl,-u,memcpy,-u,memset,-z,defs",
    "-nostdlib",
    # It starts before every other library, so that their constructors are counted too.
    "-Wl,-z,initfirst,-z,now",
]


def part(name, folder, compile_flags=(), link_flags=()):
    root = Path("native", folder)
    return Extension(
        f"flopline._native.{name}",
        sources=sorted(
            str(path) for path in root.rglob("*.[cS]") if path.parent.name not in OTHERS
        ),
        depends=sorted(str(path) for path in Path("native").rglob("*.h")),
        include_dirs=[str(root)],
        extra_compile_args=["-std=gnu11", "-O2", *WARNINGS, *compile_flags],
        extra_link_args=list(link_flags),
    )


def parts():
    if sys.platform != "linux":
        return []
    found = [
        part("libkernels", "kernels", link_flags=["-pthread"]),
        part("liballocations", "allocations", link_flags=["-ldl"]),
        part("numpy_hooks", "numpy_hooks"),
    ]
    if MACHINE in BACK_ENDS:
        sources = b"".join(map(Path.read_bytes, sorted(Path("native/engine").rglob("*.[chS]"))))
        flags = [*ENGINE_FLAGS, f"-DSOURCES=0x{hashlib.sha256(sources).hexdigest()[:16]}"]
        found.append(part("libengine", "engine", flags, ENGINE_LINK_FLAGS))
        found.append(part("libjvmagent", "jvm", ["-D_GNU_SOURCE"], ["-ldl", "-pthread"]))
    wanted = os.environ.get("FLOPLINE_BUILD_ONLY", "")
    return [each for each in found if wanted in each.name]


class BuildNative(build_ext):
    """Parts named lib* are plain shared libraries, which any program or Python can load."""

    def get_ext_filename(self, fullname):
        if fullname.rpartition(".")[2].startswith("lib"):
            return os.path.join(*fullname.split(".")) + ".so"
        return super().get_ext_filename(fullname)

    def build_extensions(self):
        self.compiler.src_extensions.append(".S")
        # Some Pythons record their own folder as a search path, which a wheel must not carry.
        self.compiler.linker_so = [word for word in self.compiler.linker_so if "rpath" not in word]
        super().build_extensions()


setup(install_requires=DEPENDENCIES, ext_modules=parts(), cmdclass={"build_ext": BuildNative})
