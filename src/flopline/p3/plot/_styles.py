"""Containers for the options of charts. Charts read them and never change them."""

from typing import Any


class Legend:
    """Keywords for Matplotlib's `legend`. With pgfplots, a platform legend takes `nrows`."""

    def __init__(self, **kwargs: Any) -> None:
        self.kwargs = kwargs


class ApplicationStyle:
    """`colors` is a colormap, its name or a list; `markers` is a list or a tuple."""

    def __init__(self, colors: Any = None, markers: Any = None, **kwargs: Any) -> None:
        from matplotlib import colormaps

        from flopline.report.portability_charts import MARKERS

        self.colors = colormaps["tab10"] if colors is None else colors
        self.markers = MARKERS if markers is None else markers
        self.kwargs = kwargs


class PlatformStyle:
    """`colors` is a colormap, its name or a list."""

    def __init__(self, colors: Any = None, **kwargs: Any) -> None:
        from matplotlib import colormaps

        self.colors = colormaps["RdBu"] if colors is None else colors
        self.kwargs = kwargs
