"""flopline: is my code really using the hardware, and if not, why?"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from flopline.api.counting import count
    from flopline.api.ops_block import ops
    from flopline.api.profiling import profile
    from flopline.api.regions import region
    from flopline.api.results import isa, load, machine
    from flopline.api.timed import compare, timeit
    from flopline.api.watched_iterable import watch

__all__ = [
    "compare",
    "count",
    "isa",
    "load",
    "machine",
    "ops",
    "profile",
    "region",
    "timeit",
    "watch",
]

# Each function is imported on first use, so that `import flopline` costs a program nothing.
_HOMES = {
    "compare": "timed",
    "count": "counting",
    "isa": "results",
    "load": "results",
    "machine": "results",
    "ops": "ops_block",
    "profile": "profiling",
    "region": "regions",
    "timeit": "timed",
    "watch": "watched_iterable",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'flopline' has no attribute {name!r}")
    return getattr(import_module(f"flopline.api.{_HOMES[name]}"), name)


def load_ipython_extension(shell: object) -> None:
    """IPython calls this for `%load_ext flopline`."""
    import_module("flopline.integrations.notebook").register(shell)


def __dir__() -> list[str]:
    return list(__all__)
