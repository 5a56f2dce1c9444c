"""Calls `work` for 50 rounds from each kind of place, and prints what `count()` makes of them.

Usage: every_caller.py LIBRARY masks|tiles launched|counted
"""

import ctypes
import json
import os
import sys
import threading
import timeit
from contextlib import nullcontext

library = ctypes.CDLL(sys.argv[1])


def work():
    if sys.argv[2] == "masks":
        library.use_masks(50)
    else:
        library.shape_tiles(4, 8, 16)
        library.use_tiles(30)
        library.shape_tiles(16, 3, 5)
        library.use_tiles(20)
        library.use_half_tiles(10)


def under_library():
    timeit.timeit(work, number=1)


def in_thread():
    thread = threading.Thread(target=under_library)
    thread.start()
    thread.join()


def in_generator():
    list(under_library() for _ in range(1))  # noqa: C400


def in_child():
    if not os.fork():
        under_library()
        os._exit(0)
    os.wait()


if sys.argv[3] == "counted":
    from flopline import count
else:
    count = nullcontext

for caller in (work, under_library, in_thread, in_generator, in_child):
    with count() as counted:
        caller()
    if counted and caller is not in_child:
        rows = counted.profile.summary()["functions"]
        print(json.dumps([row for row in rows if row["name"].startswith("use_")]))
