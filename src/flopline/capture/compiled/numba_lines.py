"""Runs inside the target as it imports Numba, and gives the user's functions line tables.

Numba's own debug mode changes the code. This only tags LLVM's instructions with their lines.

A function that comes from a disk cache without lines stays as it is. Its recipe is put aside, and
after the run this file, as a script, compiles a twin of it that has lines.

The target may have any Python and need not have flopline, so nothing of flopline's is imported.
"""

import hashlib
import os
import pickle
import re
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

_Place = tuple[str, int]
_ARRAY_EXPRESSION = "__numba_array_expr"
# Functions that Numba writes for one statement of the user's.
_HELPERS = ("__numba_parfor_gufunc", _ARRAY_EXPRESSION, "__numba_stencil")
# One on a dependence in memory has a second line, which says of what kind that is.
_REMARK = re.compile(rb"^remark: .*\n(?:(?!remark: ).* dependence\b.*\n)?", re.MULTILINE)


class _Tables:
    """The debug records of one LLVM function."""

    def __init__(self, function: Any, name: str, place: _Place, producer: str) -> None:
        from llvmlite import ir

        module = self._module = function.module
        self._file = place[0]
        file = self._file_record(self._file)
        unit = {
            "language": ir.DIToken("DW_LANG_C_plus_plus"),
            "file": file,
            "producer": producer,
            "isOptimized": True,
            "emissionKind": ir.DIToken("LineTablesOnly"),
        }
        subprogram = {
            "name": name,
            "scope": file,
            "file": file,
            "line": place[1],
            "type": module.add_debug_info("DISubroutineType", {"types": module.add_metadata([])}),
            "isDefinition": True,
            "isOptimized": True,
            "unit": module.add_debug_info("DICompileUnit", unit, is_distinct=True),
        }
        self._scope = module.add_debug_info("DISubprogram", subprogram, is_distinct=True)
        function.set_metadata("dbg", self._scope)
        module.add_named_metadata("llvm.dbg.cu", subprogram["unit"])
        if "llvm.module.flags" not in module.namedmetadata:
            for flag, value in (("Dwarf Version", 4), ("Debug Info Version", 3)):
                word = ir.IntType(32)
                module.add_named_metadata("llvm.module.flags", [word(2), flag, word(value)])
        self._locations: dict[_Place, Any] = {}

    def _file_record(self, path: str) -> Any:
        """DWARF 4 has no field for a checksum, but an absolute path has no use for its folder."""
        record = {"directory": f"/md5/{checksum_of(path)}", "filename": path}
        return self._module.add_debug_info("DIFile", record)

    def location(self, place: _Place) -> Any:
        if place not in self._locations:
            scope = self._scope
            if place[0] != self._file:
                block = {"scope": scope, "file": self._file_record(place[0]), "discriminator": 0}
                scope = self._module.add_debug_info("DILexicalBlockFile", block)
            record = {"line": place[1], "column": 1, "scope": scope}
            self._locations[place] = self._module.add_debug_info("DILocation", record)
        return self._locations[place]

    def complete(self, function: Any) -> None:
        """LLVM refuses a call that has no location."""
        for instruction in _calls_in(function):
            if "dbg" not in instruction.metadata:
                instruction.set_metadata("dbg", self.location((self._file, 0)))


def checksum_of(path: str) -> str:
    with suppress(OSError), open(path, "rb") as file:
        return hashlib.md5(file.read(), usedforsecurity=False).hexdigest()
    return "0" * 32


def _calls_in(function: Any) -> Iterator[Any]:
    return (i for block in function.blocks for i in block.instructions if hasattr(i, "callee"))


class _Marker:
    """Takes the place of Numba's builder of debug information, for one function."""

    def __init__(self, hook: "_Hook", lowering: Any, name: str, home: _Place, helper: bool) -> None:
        self._hook, self._lowering, self._helper = hook, lowering, helper
        self.name, self.place = name, home
        self._home = home

    def mark_subprogram(self, function: Any, **_: object) -> None:
        flags, version = self._lowering.flags, sys.modules["numba"].__version__
        options = [name for name in ("fastmath", "boundscheck") if getattr(flags, name)]
        producer = " ".join(["Numba", version, f"error_model={flags.error_model}", *options])
        self._tables = _Tables(function, self.name, self._home, producer)
        function.flopline_tables = self._tables
        self._hook.producers[function.name] = producer

    def mark_location(self, builder: Any, _: int) -> None:
        """Library code that Numba has pasted in belongs to the user's line before it."""
        outside = self._home if self._helper else self.place
        # An array expression is compiled under the name of the user's file, but from line 1.
        made_up = _ARRAY_EXPRESSION in self._lowering.fndesc.qualname
        self.place = (None if made_up else self._hook.place_of(self._lowering.loc)) or outside
        builder.debug_metadata = self._tables.location(self.place)

    def mark_variable(self, *_: object, **__: object) -> None:
        pass

    def finalize(self) -> None:
        pass


class _Hook:
    def __init__(self, folder: str, libraries: list[str], included: list[str]) -> None:
        self._folder, self._libraries, self._included = folder, libraries, included
        self.own: dict[str, bool] = {}  # for each file that was compiled
        self._loaded = b""  # the object that came from a cache last
        self.producers: dict[str, str] = {}  # by the symbol of each function that has lines

    def install(self) -> None:
        from numba.core import caching, codegen, lowering

        library = codegen.JITCodeLibrary
        _after(lowering.BaseLower, "__init__", self._on_lowering)
        _after(library, "_set_compiled_object", self._on_cached_object)
        _after(caching.FunctionCache, "load_overload", self._on_cache_hit)
        add, optimise = library.add_ir_module, library._optimize_final_module

        def add_ir_module(library: Any, ir_module: Any) -> Any:
            with suppress(Exception):
                self._on_module(library, ir_module)
            return add(library, ir_module)

        def optimize_final_module(library: Any) -> Any:
            # The stream of errors is borrowed for this, which another thread would notice.
            if not hasattr(library, "flopline_lines") or threading.active_count() > 1:
                return optimise(library)
            with _remarks_into(f"{self._folder}/remarks-{os.getpid()}"):
                return optimise(library)

        library.add_ir_module, library._optimize_final_module = add_ir_module, optimize_final_module

    def is_library(self, path: str) -> bool:
        included = any(part in path for part in self._included)
        return not included and any(part in path for part in self._libraries)

    def place_of(self, loc: Any) -> _Place | None:
        """None unless it is in a file of the user's."""
        path = loc.filename
        if path not in self.own:
            self.own[path] = os.path.isfile(path) and not self.is_library(os.path.abspath(path))
        return (os.path.abspath(path), loc.line) if self.own[path] and loc.line else None

    def _on_lowering(self, _: None, lowering: Any, *__: object) -> None:
        from numba.core import codegen, debuginfo

        plain = isinstance(lowering.debuginfo, debuginfo.DummyDIBuilder)
        if not plain or not isinstance(lowering.library, codegen.JITCodeLibrary):
            return
        name = lowering.fndesc.qualname
        if any(helper in name for helper in _HELPERS):
            if statement := self._statement_being_lowered():
                lowering.debuginfo = _Marker(self, lowering, *statement, helper=True)
        elif home := self.place_of(lowering.func_ir.loc):
            lowering.debuginfo = _Marker(self, lowering, name, home, helper=False)

    def _statement_being_lowered(self) -> tuple[str, _Place] | None:
        frame: Any = sys._getframe()
        while frame and frame.f_code.co_name != "lower_block":
            frame = frame.f_back
        marker = frame and frame.f_locals["self"].debuginfo
        if not isinstance(marker, _Marker):
            return None
        statement = frame.f_locals["inst"]
        # A parallel loop that stands for a NumPy function has the call's place in its pattern.
        parts = [statement.loc, *getattr(statement, "patterns", ())]
        for part in parts:
            if isinstance(part, tuple):
                parts += part
            elif hasattr(part, "filename") and (place := self.place_of(part)):
                return marker.name, place
        return marker.name, marker.place

    def _on_module(self, library: Any, module: Any) -> None:
        """LLVM drops the lines of what it inlines into a function with none, as a ufunc's loop."""
        for function in list(module.functions):
            tables = getattr(function, "flopline_tables", None)
            if not tables and "dbg" not in function.metadata and "cpython" not in function.name:
                callees = (getattr(call.callee, "name", "") for call in _calls_in(function))
                if producer := next(filter(None, map(self.producers.get, callees)), None):
                    tables = _Tables(function, "wrapper", ("<numba>", 0), producer)
                    self.producers[function.name] = producer
            if tables:
                tables.complete(function)
                library.flopline_lines = True

    def _on_cached_object(self, _: None, library: Any, code: bytes) -> None:
        self._loaded = code

    def _on_cache_hit(self, result: Any, cache: Any, signature: Any, *_: object) -> None:
        from numba.core import dispatcher, serialize

        source = os.path.abspath(cache._py_func.__code__.co_filename)
        if result is None or self.is_library(source):
            return
        owner = sys._getframe(2).f_locals.get("self")
        # A cache that has been moved has the lines of the old place.
        if b".debug_line" in self._loaded and b"\0%b\0" % os.fsencode(source) in self._loaded:
            self.producers[result.fndesc.mangled_name] = "Numba"
        elif isinstance(owner, dispatcher.Dispatcher):
            paths = [path for path in sys.path if self.is_library(path + "/")]
            recipe = paths, self._libraries, self._included, serialize.dumps((owner, signature))
            with open(recipe_path(self._folder, result.fndesc.mangled_name), "wb") as file:
                file.write(os.fsencode(f"{sys.executable}\n{source!a}\n") + pickle.dumps(recipe))


def _after(kind: type, method: str, listener: Callable[..., None]) -> None:
    """The listener hears the result and the arguments. A failure of its own only costs lines."""
    original = getattr(kind, method)

    def listening(*arguments: object, **options: object) -> object:
        result = original(*arguments, **options)
        with suppress(Exception):
            listener(result, *arguments)
        return result

    setattr(kind, method, listening)


@contextmanager
def _remarks_into(path: str) -> Iterator[None]:
    """LLVM says why it does not vectorise a loop, but only on the stream of errors."""
    from llvmlite.binding import set_option

    try:
        errors, heard = os.dup(2), os.memfd_create("remarks")
    except OSError:
        yield
        return
    os.dup2(heard, 2)
    set_option("", "-pass-remarks-analysis=loop-vectorize")
    try:
        yield
    finally:
        set_option("", "-pass-remarks-analysis=^$")
        os.dup2(errors, 2)
        os.close(errors)
        with suppress(OSError), open(heard, "rb") as text:
            text.seek(0)
            said = text.read()
            if others := _REMARK.sub(b"", said):
                os.write(2, others)
            with open(path, "ab") as kept:
                kept.writelines(_REMARK.findall(said))


def recipe_path(folder: str, symbol: str) -> str:
    return f"{folder}/recipe-{hashlib.sha256(symbol.encode()).hexdigest()}"


def install(folder: str, libraries: list[str], included: list[str]) -> None:
    _Hook(folder, libraries, included).install()


def source_to_start(folder: str, libraries: list[str], included: list[str]) -> str:
    """What the engine has the target run. It leaves no name and no module behind."""
    start = (
        f"code = compile(open({__file__!a}, 'rb').read(), {__file__!a}, 'exec')\n"
        f"exec(code); install({folder!a}, {libraries!a}, {included!a})"
    )
    return f"try: exec({start!a}, {{'__name__': 'flopline'}})\nexcept Exception: pass"


def _compile_twin(recipe: str, folder: str) -> None:
    """Leaves its object files in `folder`. None of the user's modules can be imported."""
    with open(recipe, "rb") as file:
        file.readline(), file.readline()  # the Python, and the source file
        sys.path[:], libraries, included, function = pickle.load(file)
    from numba.core import codegen

    def keep(_: object, code: bytes) -> None:
        with open(f"{folder}/twin-{len(os.listdir(folder))}", "wb") as file:
            file.write(code)

    codegen.JITCodeLibrary._object_compiled_hook = staticmethod(keep)
    (hook := _Hook(folder, libraries, included)).install()
    dispatcher, signature = pickle.loads(function)
    dispatcher.compile(signature)
    with open(f"{folder}/sources", "wb") as sources:
        sources.write(b"\0".join(os.fsencode(path) for path, own in hook.own.items() if own))


if __name__ == "__main__":
    _compile_twin(*sys.argv[1:])
