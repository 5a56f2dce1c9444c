"""What flopline needs of msgspec inside a program whose environment does not have flopline.

msgspec is compiled for one version of Python, and the program may use a release of its own. There,
the data model is only filled in and written out, which dataclasses can do.
"""

import dataclasses
import math
from base64 import b64encode
from json import dumps
from types import SimpleNamespace
from typing import Any, ClassVar

replace = dataclasses.replace
# Only reading a profile uses this module of msgspec, but annotations name its classes.
inspect = SimpleNamespace(Field=Any, Type=Any)


def field(*, name: str | None = None, **default: Any) -> Any:
    return dataclasses.field(metadata={"key": name}, **default)


class Meta:
    """Constraints are checked where a profile is read."""

    def __init__(self, **constraints: object) -> None: ...


class Struct:
    _array_like: ClassVar[bool]
    _omit_defaults: ClassVar[bool]

    def __init_subclass__(
        cls, array_like: bool = False, omit_defaults: bool = False, **options: bool
    ) -> None:
        for name, default in list(vars(cls).items()):
            if isinstance(default, list | dict | set) and not name.startswith("__"):
                setattr(cls, name, field(default_factory=type(default)))
        cls._array_like, cls._omit_defaults = array_like, omit_defaults
        dataclasses.dataclass(cls, **options)


def astuple(struct: Any) -> tuple[Any, ...]:
    return tuple(getattr(struct, each.name) for each in dataclasses.fields(struct))


def _is_default(value: object, field: dataclasses.Field[Any]) -> bool:
    return value is field.default or (type(value) is field.default_factory and not value)


def to_builtins(value: Any) -> Any:
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, bytes):
        return b64encode(value).decode()
    if isinstance(value, dict):
        return {key: to_builtins(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [to_builtins(entry) for entry in value]
    if isinstance(value, Struct) and value._array_like:
        return to_builtins(astuple(value))
    if dataclasses.is_dataclass(value):
        omits = getattr(value, "_omit_defaults", False)
        return {
            each.metadata.get("key") or each.name: to_builtins(entry)
            for each, entry in zip(dataclasses.fields(value), astuple(value), strict=True)
            if not (omits and _is_default(entry, each))
        }
    return value


def _encode(value: object) -> bytes:
    return dumps(to_builtins(value), ensure_ascii=False, separators=(",", ":")).encode()


json = SimpleNamespace(encode=_encode)
