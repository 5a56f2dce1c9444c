"""Runs the library at one path, then each of the others from that path, and deletes it."""

import _ctypes
import ctypes
import os
import shutil
import sys
from pathlib import Path

path, *others = sys.argv[1:]
for other in [None, *others]:
    if other:
        shutil.copy(other, path)
    library = ctypes.CDLL(path)
    library[Path(other or path).stem]()
    _ctypes.dlclose(library._handle)
    os.remove(path)
