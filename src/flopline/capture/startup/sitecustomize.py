"""Python imports this at start-up when `StartupHook` puts its folder on PYTHONPATH.

It may meet any Python that the target starts, so it asks for little and imports less.
"""

import os
import sys


def _start() -> None:
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [entry for entry in sys.path if entry != here]
    sys.path_importer_cache.pop(here, None)

    # The installation's own sitecustomize, which this one hides, still runs and keeps the name.
    ours = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ModuleNotFoundError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, ours)

    folder = os.environ.get("FLOPLINE_INSIDE")
    if not folder or not os.path.exists(os.path.join(folder, "request")):
        return
    import marshal

    with open(os.path.join(folder, "request"), "rb") as file:
        entry, settings, children, python_path, versions, hooks = marshal.load(file)
    if not children:
        del os.environ["FLOPLINE_INSIDE"], os.environ["PYTHONPATH"]
        if python_path is not None:
            os.environ["PYTHONPATH"] = python_path

    if sys.version_info[:2] not in versions or sys.implementation.name != "cpython":
        return

    from importlib.machinery import SourceFileLoader
    from pathlib import Path

    loan = type(sys)("flopline_loan")
    loan.__file__ = os.path.join(here, "loan.py")
    SourceFileLoader(loan.__name__, loan.__file__).exec_module(loan)
    name, _, function = entry.partition(":")
    if module := loan.lend(hooks, name):
        getattr(module, function)(Path(folder), settings)


_start()
