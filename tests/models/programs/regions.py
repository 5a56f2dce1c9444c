"""Each product of two n by n matrices has 2 n^3 FLOPs, and a size of its own."""

import asyncio
import os
import threading
import time

import numpy as np

import flopline


def product(n):
    a = np.ones((n, n))
    a @ a


@flopline.region("decorated")
def recurse(depth):
    product(96)
    if depth:
        recurse(depth - 1)


@flopline.region("generator")
def batches():
    for _ in range(2):
        product(80)
        yield


@flopline.region("coroutine")
async def task():
    await asyncio.sleep(0)
    product(112)


def in_thread(function, *arguments):
    thread = threading.Thread(target=function, args=arguments)
    thread.start()
    thread.join()


product(512)
for _ in range(3):
    with flopline.region("outer"):
        product(128)
        with flopline.region("inner"):
            product(256)
with flopline.region("threads"):
    in_thread(product, 160)
    in_thread(flopline.region("own")(product), 192)
recurse(1)
for _ in batches():
    product(320)
asyncio.run(task())
with flopline.region("fork"):
    if not (child := os.fork()):
        product(144)
        os._exit(0)
    os.waitpid(child, 0)
time.sleep(0.6)
with flopline.region("sleep"):
    time.sleep(0.2)
