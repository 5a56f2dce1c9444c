"""The regions and PyTorch modules that work was done in."""

from msgspec import Struct


class Scope(Struct, frozen=True, array_like=True):
    """All that were open at one moment, outermost first."""

    regions: tuple[str, ...] = ()
    modules: tuple[str, ...] = ()  # keys of Profile.modules
    backward: bool = False  # the work is the backward pass of what those modules did


class Module(Struct):
    type: str
    parent: str | None  # the module that holds it
    calls: int = 0  # none for a container such as ModuleList


class ForwardTime(Struct, array_like=True):
    """How long threads were in just that scope, by a clock that each call of a module reads."""

    scope: int | None
    seconds: float
