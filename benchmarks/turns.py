"""Runs processes in short turns, so that a shared host's swings in speed fall on all alike.

Each process prints a time and then waits for a line on its standard input, again and again.
"""

import os
import signal
import subprocess
import sys
import time
import timeit
from contextlib import ExitStack


def take_turns(commands, turns, environment=None, *, freeze=False):
    """For each turn, every process's time. What each printed on starting is left out.

    `freeze` stops all of a command's processes between its turns, a profiler's too.
    """
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}

    def send(process, number):
        if freeze:
            os.killpg(process.pid, number)

    def one_turn(process):
        send(process, signal.SIGCONT)
        process.stdin.write(b"\n")
        seconds = float(process.stdout.readline())
        send(process, signal.SIGSTOP)
        return seconds

    with ExitStack() as stack:
        processes = []
        for command in commands:
            process = subprocess.Popen(command, 0, env=environment, process_group=0, **pipes)
            processes.append(stack.enter_context(process))
            stack.callback(send, process, signal.SIGCONT)
            process.stdout.readline()
        return [[one_turn(process) for process in processes] for _ in range(turns)]


def serve_turns(one_slice, *, before_each=None, wall=False):
    """The other side: prints the CPU or wall seconds of a slice in each turn."""
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])  # the cores of a VM differ in speed
    timer = timeit.Timer(one_slice, "gc.enable()", time.perf_counter if wall else time.process_time)
    print("ready", flush=True)
    for _ in sys.stdin:
        if before_each:
            before_each()
        print(timer.timeit(1), flush=True)
