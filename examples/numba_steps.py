"""One Numba kernel, and the three changes that take it from slow to the hardware's limit.

Usage: numba_steps.py [STEP [REPEATS]]
STEP is 0 to 3. Each sums how many standard deviations the spectra lie from their mean.
"""

import sys
import time

import numba
import numpy as np


@numba.njit
def by_columns(spectra, mean, variance):
    total = 0.0
    for j in range(spectra.shape[1]):
        for i in range(spectra.shape[0]):
            total += abs(spectra[i, j] - mean[j]) / np.sqrt(variance[j])
    return total


@numba.njit
def by_rows(spectra, mean, variance):
    total = 0.0
    for i in range(spectra.shape[0]):
        for j in range(spectra.shape[1]):
            total += abs(spectra[i, j] - mean[j]) / np.sqrt(variance[j])
    return total


@numba.njit(error_model="numpy", fastmath=True)
def in_vectors(spectra, mean, variance):
    total = 0.0
    for i in range(spectra.shape[0]):
        for j in range(spectra.shape[1]):
            total += abs(spectra[i, j] - mean[j]) / np.sqrt(variance[j])
    return total


@numba.njit(error_model="numpy", fastmath=True)
def by_weights(spectra, mean, variance):
    weight, total = 1 / np.sqrt(variance), 0.0
    for i in range(spectra.shape[0]):
        for j in range(spectra.shape[1]):
            total += abs(spectra[i, j] - mean[j]) * weight[j]
    return total


STEPS = (by_columns, by_rows, in_vectors, by_weights)


def main(step=0, repeats=None):
    spectra = np.random.default_rng(0).normal(size=(4096, 512))
    arguments = spectra, spectra.mean(axis=0), spectra.var(axis=0)
    kernel, repeats = STEPS[step], repeats or (60, 120, 500, 1200)[step]
    expected = spectra.size * np.sqrt(2 / np.pi)  # of a normal distribution
    assert np.isclose(kernel(*arguments), expected, rtol=0.01)
    start = time.perf_counter()
    for _ in range(repeats):
        kernel(*arguments)
    print(f"{kernel.__name__}: {(time.perf_counter() - start) / repeats * 1e3:.3f} ms a call")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
