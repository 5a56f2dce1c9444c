"""The kinds of chart. Each back end has classes of the same names, which `plot` constructs."""

from importlib import import_module
from types import ModuleType

from flopline.profile.store import AnyPath

__all__ = ["BoxPlot", "CascadePlot", "NavChart", "Plot"]

_NAMES = ("matplotlib", "pgfplots")


class Plot:
    def __init__(self, backend: str) -> None:
        self.backend = backend

    def get_backend(self) -> str:
        return self.backend

    def save(self, filename: AnyPath) -> None:
        raise NotImplementedError("only a back end's chart can be saved")


class CascadePlot(Plot):
    """What `plot.cascade` returns."""


class NavChart(Plot):
    """What `plot.navchart` returns."""


class BoxPlot(Plot):
    """What `plot.boxplot` returns."""


def __getattr__(name: str) -> ModuleType:
    if name not in _NAMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return import_module(f"{__name__}.{name}")
