"""Calls Python from C, and rewrites machine code in place."""

import ctypes
import mmap
import os

from spinning import spin

libc = ctypes.CDLL(None)
calls = 0


@ctypes.CFUNCTYPE(ctypes.c_int, ctypes.POINTER(ctypes.c_int), ctypes.POINTER(ctypes.c_int))
def compare(a, b):
    global calls
    calls += 1
    spin(100)
    return a[0] - b[0]


@ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)
def in_a_thread_of_cs_own(_):
    global calls
    calls += 1
    spin(100)


numbers = (ctypes.c_int * 50)(*[n * 17 % 50 for n in range(50)])
libc.qsort(numbers, len(numbers), ctypes.sizeof(ctypes.c_int), compare)
thread = ctypes.c_void_p()
libc.pthread_create(ctypes.byref(thread), None, in_a_thread_of_cs_own, None)
libc.pthread_join(thread, None)
print(calls, list(numbers))

page = mmap.mmap(-1, os.sysconf("SC_PAGE_SIZE"), prot=7)
address = ctypes.addressof(ctypes.c_char.from_buffer(page))
function = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)(address)
ADD, MULTIPLY, RETURN = b"\xf2\x0f\x58\xc0", b"\xf2\x0f\x59\xc0", b"\xc3"  # xmm0 with itself
if os.uname().machine == "aarch64":  # d0 with itself
    ADD, MULTIPLY, RETURN = map(bytes.fromhex, ("0028601e", "0008601e", "c0035fd6"))
clear_cache = ctypes.CDLL("libgcc_s.so.1")["__clear_cache"]
for code in (ADD, MULTIPLY, ADD * 3):
    page[: len(code + RETURN)] = code + RETURN
    clear_cache(ctypes.c_void_p(address), ctypes.c_void_p(address + 16))
    result = function(3.0)  # counted: rewritten
    print(result)
