"""Calls Python from C under a storm of signals, so that some land while a frame is half built."""

import faulthandler
import random
import signal
import sys

if sys.argv[1] == "faulthandler":  # gives the handlers an alternate stack
    faulthandler.enable()
elif sys.argv[1] == "blocked":
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGSEGV, signal.SIGBUS])
else:
    signal.signal(signal.SIGSEGV, signal.SIG_IGN)
due = []


def scale(x):
    y = x * 1.5  # counted: scale
    if due:
        signal.setitimer(signal.ITIMER_REAL, due.pop())
    return repr(y)


signal.signal(signal.SIGALRM, lambda *_: due.append(random.uniform(1e-6, 3e-5)))
signal.raise_signal(signal.SIGALRM)
print(sum(map(len, map(scale, map(float, range(300_000))))))
signal.setitimer(signal.ITIMER_REAL, 0)
print(sorted(signal.pthread_sigmask(signal.SIG_BLOCK, [])), signal.getsignal(signal.SIGSEGV))
