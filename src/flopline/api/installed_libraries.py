"""`flopline.isa()`."""

from flopline.api.result import Result
from flopline.capture.isa_runs import examine_installed


def isa() -> Result:
    """The instruction sets that the installed numerical libraries hold, select and execute.

    Each runs a small probe in a process of its own, so nothing is imported into this one.
    """
    return Result(examine_installed())
