"""Every library that flopline knows, in the order in which reports list them."""

from collections.abc import Iterable

from flopline.libraries.adapter import Adapter
from flopline.libraries.adapters.blis import BLIS
from flopline.libraries.adapters.cuda import CUDA
from flopline.libraries.adapters.cupy import CuPy
from flopline.libraries.adapters.jax import JAX
from flopline.libraries.adapters.jvm import ND4J, HotSpot
from flopline.libraries.adapters.mkl import MKL
from flopline.libraries.adapters.numba import Numba
from flopline.libraries.adapters.numpy import NumPy
from flopline.libraries.adapters.onednn import OneDNN
from flopline.libraries.adapters.onnx_runtime import OnnxRuntime
from flopline.libraries.adapters.openblas import OpenBLAS
from flopline.libraries.adapters.opencl import PyOpenCL
from flopline.libraries.adapters.pytorch import PyTorch
from flopline.libraries.adapters.scipy import SciPy
from flopline.libraries.adapters.system import (
    Glibc,
    GnuOpenMP,
    IntelOpenMP,
    LlvmOpenMP,
    ReferenceBLAS,
)
from flopline.libraries.adapters.tensorflow import TensorFlow
from flopline.profile.libraries import LoadedLibrary

ADAPTERS: tuple[Adapter, ...] = (
    BLIS(),
    Glibc(),
    HotSpot(),
    MKL(),
    ND4J(),
    Numba(),
    NumPy(),
    OneDNN(),
    OpenBLAS(),
    GnuOpenMP(),
    LlvmOpenMP(),
    IntelOpenMP(),
    PyTorch(),
    ReferenceBLAS(),
    TensorFlow(),
    SciPy(),
    CuPy(),
    JAX(),
    PyOpenCL(),
    CUDA(),
    OnnxRuntime(),
)

# By name, those that can be recognised among a process's files.
KNOWN = {adapter.name: adapter for adapter in ADAPTERS if adapter.files}


def jit_makers(libraries: Iterable[LoadedLibrary]) -> list[LoadedLibrary]:
    """The libraries that generate code while the program runs."""
    return [each for each in libraries if each.name in KNOWN and KNOWN[each.name].jit]
