"""A profile as Python code sees it, and the functions that give one at once."""

from typing import TYPE_CHECKING, Any

from flopline.analysis import Analysis
from flopline.capture.ceilings import machine_profile
from flopline.capture.isa_runs import examine_installed
from flopline.profile import store
from flopline.profile.model import Profile
from flopline.profile.store import AnyPath
from flopline.report import outputs, text
from flopline.report.contents import sections_of

if TYPE_CHECKING:
    import pandas


class Result:
    """A captured profile. It prints as the text report, and displays as HTML in a notebook."""

    def __init__(self, profile: Profile) -> None:
        self._profile = profile

    def summary(self) -> dict[str, Any]:
        """The JSON summary."""
        return Analysis(self._profile).summary

    def save(self, path: AnyPath) -> None:
        """Writes the form that the suffix picks, as `-o` does."""
        outputs.write(Analysis(self._profile), path)

    def to_pandas(self, table: str | None = None) -> "pandas.DataFrame":
        """One table of the summary, such as "functions"; by default the profile's main one."""
        from flopline.report.tables import frame_of, rows_of

        return frame_of(rows_of(Analysis(self._profile), table))

    def __repr__(self) -> str:
        return text.render(
            sections_of(Analysis(self._profile)), more="the summary has them"
        ).rstrip("\n")

    def _repr_html_(self) -> str:
        from flopline.report.html.page import fragment

        return fragment(sections_of(Analysis(self._profile)))


def load(path: AnyPath) -> Result:
    """Opens a stored profile. Nothing in it is executed."""
    return Result(store.load(path))


class Machine(Result):
    """This machine's ceilings. The attributes are keys of the summary's `machine`."""

    def __init__(self, profile: Profile) -> None:
        super().__init__(profile)
        facts = self.summary()["machine"]
        self.peak_flops: dict[str, dict[str, float]] = facts["peak_flops"]
        self.peak_flops_all_cores: dict[str, dict[str, float]] = facts["peak_flops_all_cores"]
        self.peak_integer_operations: float | None = facts["peak_integer_operations"]
        self.bandwidth: dict[str, float | None] = facts["bandwidth"]
        self.bandwidth_all_cores: dict[str, float | None] = facts["bandwidth_all_cores"]
        self.noisy: bool = facts["noisy"]


def machine(*, refresh: bool = False) -> Machine:
    """Measured peak FLOP/s and bandwidths; from the cache unless `refresh` is true."""
    return Machine(machine_profile(refresh=refresh))


def isa() -> Result:
    """The instruction sets that the installed numerical libraries hold, select and execute.

    Each runs a small probe in a process of its own, so nothing is imported into this one.
    """
    return Result(examine_installed())
