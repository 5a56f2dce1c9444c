"""Each statement's comment names its finding. Each runs for half a second."""

import time

import numpy as np
import scipy.fft


def a_while():
    end, step = time.thread_time() + 0.5, 0
    while time.thread_time() < end:
        yield (step := step + 1)


class Model:
    def __init__(self):
        self.matrix = np.eye(200) + 0.001

    def run(self, state):
        for _ in a_while():
            state = np.linalg.solve(self.matrix, state)  # repeated-work
        for _ in a_while():
            self.matrix[70, 71] += 1e-6
            state = np.linalg.solve(self.matrix, state)  # None


Model().run(np.ones(200))
prime, smooth = np.ones(10_007), np.ones(10_000)
table = np.arange(300_000, dtype=np.uint64)
single, swapped = np.ones(50_000, np.float32), np.ones((500, 200), ">f8")[::2]
for _ in a_while():
    swapped.sum() + single[0]  # None
for step in a_while():
    prime[0] = step
    scipy.fft.rfft(prime)  # slow-path
for step in a_while():
    smooth[0] = step
    scipy.fft.rfft(smooth)  # None
for step in a_while():
    np.searchsorted(table, step)  # slow-path
