"""After each short pause, the main thread waits for a busy thread to give up the GIL.

Cause: gil
Cure: shorten the switch interval
"""

import sys
import threading
import time

FIXED = sys.argv[1:] == ["fixed"]
done = threading.Event()


def search():
    x = 0.3
    while not done.is_set():
        x = 3.9 * x * (1 - x)


if FIXED:
    sys.setswitchinterval(0.0002)
threading.Thread(target=search).start()

start = time.perf_counter()
for _ in range(110):
    time.sleep(0.0001)  # hot
done.set()
print(f"{time.perf_counter() - start:.4f}")
