"""Describes this machine from a few small files, cheaply enough for every command."""

import os
from pathlib import Path

from flopline.profile.hardware import Host

# The flags that a set needs. Linux leaves out those whose registers it does not save.
_FLAGS = {
    "x87": {"fpu"},
    "sse": {"sse2"},
    "avx": {"avx"},
    "avx2": {"avx2", "fma"},
    "avx512": {"avx512f"},
    "amx": {"amx_tile"},
    "neon": {"asimd"},
    "sve": {"sve"},
}

# Arm's flags, by the entry of the auxiliary vector and the bit: see Linux's <asm/hwcap.h>.
_HWCAP, _HWCAP2 = 16, 26
_ARM_FLAGS = {
    _HWCAP: {"asimd": 1, "asimdhp": 10, "asimddp": 20, "sve": 22},
    _HWCAP2: {"svei8mm": 9, "svebf16": 12, "i8mm": 13, "bf16": 14},
}
_PR_SVE_GET_VL = 51

# Arm CPUs report only an implementer and a part number.
_ARM_NAMES = {
    ("0x41", "0xd08"): "Arm Cortex-A72",
    ("0x41", "0xd0b"): "Arm Cortex-A76",
    ("0x41", "0xd0c"): "Arm Neoverse N1",
    ("0x41", "0xd40"): "Arm Neoverse V1",
    ("0x41", "0xd49"): "Arm Neoverse N2",
    ("0x41", "0xd4f"): "Arm Neoverse V2",
    ("0x46", "0x001"): "Fujitsu A64FX",
}


def describe_host() -> Host:
    flags = cpu_flags()
    return Host(
        cpu=_cpu_name(cpu_fields()),
        architecture=os.uname().machine,
        supported=[name for name, needed in _FLAGS.items() if needed <= flags],
        allowed_cpus=len(os.sched_getaffinity(0)),
        cpu_quota=cpu_quota(),
        sve_bits=sve_bits() if "sve" in flags else None,
        page_bytes=os.sysconf("SC_PAGE_SIZE"),
    )


def cpu_fields(root: Path = Path("/")) -> dict[str, str]:
    """The first processor's entry in /proc/cpuinfo; reading them all is slow on a large machine."""
    fields = {}
    with open(root / "proc/cpuinfo") as lines:
        for line in lines:
            name, colon, value = line.partition(":")
            if not colon:
                break
            fields[name.strip()] = " ".join(value.split())
    return fields


def cpu_flags() -> set[str]:
    """As /proc/cpuinfo names them. Under an emulator, that file can be of another machine."""
    if os.uname().machine != "aarch64":
        return set(cpu_fields().get("flags", "").split())
    import ctypes

    entry = ctypes.CDLL(None).getauxval
    entry.argtypes, entry.restype = [ctypes.c_ulong], ctypes.c_ulong
    return {
        flag for key, bits in _ARM_FLAGS.items() for flag in bits if entry(key) >> bits[flag] & 1
    }


def sve_bits() -> int | None:
    """The length of this thread's SVE vectors, which a child inherits. None without SVE."""
    if "sve" not in cpu_flags():
        return None
    import ctypes

    return 8 * int(ctypes.CDLL(None).prctl(_PR_SVE_GET_VL, 0, 0, 0, 0) & 0xFFFF)


def _cpu_name(fields: dict[str, str]) -> str:
    part = (fields.get("CPU implementer", ""), fields.get("CPU part", ""))
    if all(part):
        return _ARM_NAMES.get(part, "Arm CPU {}:{}".format(*part))
    return fields.get("model name", "unknown CPU")


def cpu_quota(root: Path = Path("/")) -> float | None:
    """The CPUs' worth of time allowed by the tightest of this process's cgroups."""
    quotas = []
    for folder in cgroup_folders("cpu", root):
        words = read_words(folder / "cpu.max") or (
            read_words(folder / "cpu.cfs_quota_us") + read_words(folder / "cpu.cfs_period_us")
        )
        if len(words) == 2 and words[0].isdigit():  # otherwise "max" or "-1"
            quotas.append(int(words[0]) / int(words[1]))
    return min(quotas, default=None)


def cgroup_folders(controller: str, root: Path = Path("/")) -> list[Path]:
    """This process's cgroup and those above it, in either version of the interface."""
    folders = []
    for entry in read_words(root / "proc/self/cgroup"):
        controllers, _, path = entry.partition(":")[2].partition(":")
        if path and (not controllers or controller in controllers.split(",")):
            group = Path(path.lstrip("/"))
            mount = root / "sys/fs/cgroup" / controllers
            folders += [mount / each for each in (group, *group.parents)]
    return folders


def read_words(path: Path) -> list[str]:
    """The words of a small system file; none if this kernel or container lacks it."""
    try:
        return path.read_text().split()
    except OSError:
        return []
