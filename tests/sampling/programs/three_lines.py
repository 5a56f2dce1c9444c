"""Spends its time 70:20:10 on an interpreted line, a native call and a sleep. Prints the truth."""

import hashlib
import json
import sys
import time


def main(rounds, unit):
    spent, clock, used = [0.0, 0.0, 0.0], time.perf_counter, time.thread_time
    hashlib.pbkdf2_hmac("sha1", b"", b"", 1)  # OpenSSL sets itself up
    start = time.thread_time()
    hashlib.pbkdf2_hmac("sha1", b"", b"", 20_000)
    repeats = int(20_000 * 2 * unit / (time.thread_time() - start))
    for _ in range(rounds):
        start, end = clock(), used() + 7 * unit
        all(sum(range(999)) and used() < end for _ in iter(int, 1))  # interpreter
        first = clock()
        hashlib.pbkdf2_hmac("sha1", b"", b"", repeats)  # native
        second = clock()
        time.sleep(unit)  # waiting
        for index, seconds in enumerate((first - start, second - first, clock() - second)):
            spent[index] += seconds
    print(json.dumps(dict(zip(("interpreter", "native", "waiting"), spent, strict=True))))


main(int(sys.argv[1]), float(sys.argv[2]))
