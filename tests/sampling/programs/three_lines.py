"""Spends its time 70:20:10 on an interpreted line, a native call and a sleep. Prints the truth."""

import hashlib
import json
import sys
import time
from functools import partial


def repeats_for(seconds, work, trial):
    """Measured beforehand: a thread that reads its CPU clock tends to be preempted in that call."""
    work(1)  # OpenSSL sets itself up
    start = time.thread_time()
    work(trial)
    return int(trial * seconds / (time.thread_time() - start))


def main(rounds, unit):
    spent, clock = [0.0, 0.0, 0.0], time.perf_counter
    sums = repeats_for(7 * unit, lambda count: all(sum(range(999)) for _ in range(count)), 2_000)
    repeats = repeats_for(2 * unit, partial(hashlib.pbkdf2_hmac, "sha1", b"", b""), 20_000)
    for _ in range(rounds):
        start = clock()
        all(sum(range(999)) for _ in range(sums))  # interpreter
        first = clock()
        hashlib.pbkdf2_hmac("sha1", b"", b"", repeats)  # native
        second = clock()
        time.sleep(unit)  # waiting
        for index, seconds in enumerate((first - start, second - first, clock() - second)):
            spent[index] += seconds
    print(json.dumps(dict(zip(("interpreter", "native", "waiting"), spent, strict=True))))


main(int(sys.argv[1]), float(sys.argv[2]))
