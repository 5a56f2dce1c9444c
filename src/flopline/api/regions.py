"""`flopline.region()`."""

import inspect
import sys
from collections.abc import Callable
from functools import cache, wraps
from typing import Any, TypeVar, cast

from flopline.capture.scopes import in_target
from flopline.errors import FloplineError

Function = TypeVar("Function", bound=Callable[..., Any])

_join_launcher = cache(in_target.join_launcher)


def _is_being_traced() -> bool:
    """By torch.compile, whose graph a region would otherwise break."""
    compiler = sys.modules.get("torch.compiler")
    return hasattr(compiler, "is_dynamo_compiling") and bool(
        compiler and compiler.is_dynamo_compiling()
    )


class Region:
    """It may be entered any number of times, also by several threads at once."""

    def __init__(self, name: str) -> None:
        self._key = in_target.REGION, name

    def __enter__(self) -> None:
        if _is_being_traced():
            return
        _join_launcher()
        if journal := in_target.current():
            journal.enter(self._key)

    def __exit__(self, *_: object) -> None:
        if not _is_being_traced() and (journal := in_target.current()):
            journal.leave(self._key)

    def __call__(self, function: Function) -> Function:
        def call(*arguments: object, **keywords: object) -> object:
            with self:
                return function(*arguments, **keywords)

        async def wait(*arguments: object, **keywords: object) -> object:
            with self:
                return await function(*arguments, **keywords)

        def generate(*arguments: object, **keywords: object) -> Any:
            steps = function(*arguments, **keywords)
            resume, sent = steps.send, None
            while True:  # its consumer's work is not the generator's
                try:
                    with self:
                        item = resume(sent)
                except StopIteration as end:
                    return end.value
                try:
                    resume, sent = steps.send, (yield item)
                except BaseException as error:
                    resume, sent = steps.throw, error

        if inspect.isgeneratorfunction(function):
            return cast(Function, wraps(function)(generate))
        wrapper = wait if inspect.iscoroutinefunction(function) else call
        return cast(Function, wraps(function)(wrapper))


def region(name: str) -> Region:
    """Names a part of a program, as a `with` block or a decorator.

    The report has a row for each name, and `flopline run --only NAME` leaves out all else.
    Outside flopline it does nothing.
    """
    if not isinstance(name, str) or not name:
        raise FloplineError(f'a region needs a name, as in flopline.region("step"), not {name!r}')
    return Region(name)
