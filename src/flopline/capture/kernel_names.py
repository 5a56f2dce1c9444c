"""Names the kernels whose symbols say nothing: those of torch.compile and of ONNX Runtime."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from flopline.instructions.elf import DAMAGE, open_elf
from flopline.instructions.virtual_methods import overriders
from flopline.profile.code import Function
from flopline.profile.model import Profile

_Names = Iterator[tuple[Function, str]]


def name_kernels(profile: Profile) -> None:
    """Call it once the profile has all its functions and sites."""
    names = dict((*_of_inductor(profile), *_of_onnx_runtime(profile)))
    if not names:
        return
    renamed = {old: replace(old, name=name) for old, name in names.items()}
    profile.functions[:] = [renamed.get(each, each) for each in profile.functions]
    for index, site in enumerate(profile.sites):
        if new := renamed.get(site.native):
            name = new.name if site.name == site.native.name else site.name
            profile.sites[index] = replace(site, native=new, name=name)


def _functions_of(profile: Profile) -> set[Function]:
    return {*profile.functions, *(site.native for site in profile.sites)}


_INDUCTOR_FILE = re.compile(r"/c[a-z2-7]{51}(\.main\.so|\.so|\.py)$")
_DEFINITION = re.compile(
    r"^(\w+) = async_compile\.cpp\w*\(.*?'''(.*?)'''", re.MULTILINE | re.DOTALL
)


def _of_inductor(profile: Profile) -> _Names:
    """Each is a library whose function is `kernel`. The module that calls it has its name."""
    kernels = [each for each in _functions_of(profile) if re.match(r"kernel\b", each.name)]
    kernels = [each for each in kernels if _INDUCTOR_FILE.search(each.library)]
    wrappers = {frame.file for frame in profile.frames} if kernels else set()
    sources = [
        found.groups()
        for file in sorted(filter(_INDUCTOR_FILE.search, wrappers))
        for found in _DEFINITION.finditer(_text(file))
    ]
    for kernel in kernels:
        text = _text(kernel.library.removesuffix(".so") + ".cpp")
        if name := next((name for name, source in sources if source in text), None):
            yield kernel, name + kernel.name.removeprefix("kernel")


def _text(path: str) -> str:
    with suppress(OSError):
        return Path(path).read_text(errors="replace")
    return ""


_ONNX_RUNTIME = re.compile(r"/(lib)?onnxruntime[^/]*\.so[^/]*$")
_OPERATOR, _COMPUTE = b"N11onnxruntime8OpKernelE", 2  # which follows the two destructors
_MOST_OPERATORS = 3


def _of_onnx_runtime(profile: Profile) -> _Names:
    """Its builds have no symbols. A function goes by the operators that samples saw call it."""
    computes: dict[Function, str] = {}
    for library in {each.library for each in _functions_of(profile)}:
        if _ONNX_RUNTIME.search(library):
            with suppress(*DAMAGE):
                computes |= _compute_methods(library)
    if not computes:
        return
    for function, name in computes.items():
        yield function, f"{name}::Compute+{function.name.rpartition('+')[2]}"
    operator_at: dict[int | None, str | None] = {None: None}
    for index, site in enumerate(profile.sites):
        operator_at[index] = computes.get(site.native) or operator_at[site.parent]
    callers: defaultdict[Function, Counter[str]] = defaultdict(Counter)
    for sample in profile.sampling.samples if profile.sampling else ():
        if sample.function is not None and (operator := operator_at[sample.site]):
            callers[profile.functions[sample.function]][operator] += sample.samples
    kernels = _computing(profile) - computes.keys()
    for function, seen in callers.items():
        file, plus, offset = function.name.rpartition("+")
        is_unnamed = file == os.path.basename(function.library)
        if is_unnamed and _ONNX_RUNTIME.search(function.library) and function in kernels:
            operators = [name for name, _ in seen.most_common()]
            yield function, f"{_joined(operators)} kernel{plus}{offset}"


def _computing(profile: Profile) -> set[Function]:
    """A thread pool's functions also run under operators, but belong to none."""
    if profile.counts:
        works = (each for each in profile.counts if each.work.flops or each.work.integer_operations)
        found = {each.function for each in works}
    else:
        samples = profile.sampling.samples if profile.sampling else []
        found = {each.function for each in samples if each.instructions}
    return {profile.functions[index] for index in found if index is not None}


def _compute_methods(library: str) -> dict[Function, str]:
    elf = open_elf(library)
    return {
        Function(f"{os.path.basename(library)}+{offset:#x}", library): _joined(
            sorted({re.sub(r"<.*", "", name).rpartition("::")[2] for name in classes})
        )
        for address, classes in (overriders(elf, _OPERATOR, _COMPUTE) if elf else {}).items()
        if elf and (offset := elf.offset_of(address)) is not None
    }


def _joined(names: list[str]) -> str:
    return "/".join(names[:_MOST_OPERATORS]) + "/…" * (len(names) > _MOST_OPERATORS)
