"""`flopline.count()` beside forks, other threads' blocks and signals, each in a fresh process."""

import subprocess
import sys

import pytest
from support import compile_c

PRELUDE = """
import ctypes, multiprocessing, os, random, signal, threading, time
import flopline

def add_up(n, x=1.5):
    for _ in range(n):
        x = x + 1.0

def block(n):
    with flopline.count() as counted:
        add_up(n)
    return counted
"""


def printed_by(program):
    command = [sys.executable, "-c", PRELUDE + program]
    done = subprocess.run(command, capture_output=True, text=True, timeout=240)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_a_child_forked_between_blocks_counts_its_own():
    program = """
block(5)
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(pool.apply(eval, ["__import__('__main__').block(1000).flops"]), block(7).flops)
"""
    assert printed_by(program) == "1000 7"


@pytest.mark.parametrize(
    "work", ["pass", "pool.apply(add_up, [10**6])", "pool.close(); pool.join()"]
)
def test_a_pool_from_before_the_block_is_reported_if_it_works(work):
    program = f"""
with multiprocessing.get_context("fork").Pool(1) as pool:
    pool.apply(add_up, [1])
    worker = multiprocessing.active_children()[0].pid
    while ") S " not in open(f"/proc/{{worker}}/stat").read():
        pass
    with flopline.count() as counted:
        {work}
print(counted.profile.summary()["complete"])
"""
    assert printed_by(program) == str(work == "pass")


def test_timeit_keeps_its_count_beside_a_busy_child_and_says_so():
    """A pool would not do: its threads poll, and add up times for as long as they wait."""
    program = """
here, there = multiprocessing.Pipe()
def serve():
    while True:
        there.send(add_up(there.recv()))
multiprocessing.get_context("fork").Process(target=serve, daemon=True).start()
timed = flopline.timeit(lambda: (add_up(5000), here.send(10**6), here.recv()))
print(5000 <= timed.flops < 5100, "child process" in str(timed.profile))
"""
    assert printed_by(program) == "True True"


@pytest.mark.parametrize("deleted", [False, True], ids=["kept", "deleted once loaded"])
def test_a_library_rebuilt_between_blocks_runs_its_new_code(tmp_path, deleted):
    for version in (1, 2, 3):
        source = tmp_path / "source.c"
        source.write_text(f"int f(void) {{ return {version}; }}")
        compile_c(source, tmp_path / f"{version}.so", "-shared", "-fPIC")
    program = f"""
import _ctypes, shutil
os.chdir({str(tmp_path)!r})
block(1).flops
for version in (1, 2, 3):
    library = ctypes.CDLL(shutil.copy(f"{{version}}.so", "./library.so"))
    os.utime("library.so", (version, version))
    {deleted} and os.remove("library.so")
    with flopline.count():
        print(library.f())
    _ctypes.dlclose(library._handle)
"""
    assert printed_by(program).split() == ["1", "2", "3"]


def test_threads_whose_blocks_overlap_and_who_read_them_meanwhile():
    program = """
found = []
threads = [
    threading.Thread(target=lambda: found.extend([block(1000).flops for _ in range(200)]))
    for _ in range(2)
]
for thread in threads: thread.start()
for thread in threads: thread.join()
print(len(found), min(found) >= 1000)
"""
    assert printed_by(program) == "400 True"


def test_ctrl_c_at_any_moment_spoils_no_later_block():
    program = """
block(1).flops
random.seed(0)
signal.signal(signal.SIGALRM, signal.default_int_handler)
found = set()
for _ in range(100):
    try:
        signal.setitimer(signal.ITIMER_REAL, random.uniform(0.001, 0.005))
        while signal.getitimer(signal.ITIMER_REAL)[0]:
            block(10)
    except KeyboardInterrupt:
        pass
    found.add(block(1000).flops)
print(found)
"""
    assert printed_by(program) == "{1000}"


def test_blocks_in_a_handler_that_interrupts_other_blocks():
    program = """
block(1).flops
found = []
signal.signal(signal.SIGALRM, lambda *_: found.append(block(7)))
for wanted in range(1, 200):
    signal.setitimer(signal.ITIMER_REAL, wanted * 1e-5)
    while len(found) < wanted:
        block(100)
print({counted.flops for counted in found})
"""
    assert printed_by(program) == "{7}"


def test_a_block_that_starts_while_a_sleeper_from_the_last_one_runs_a_handler():
    program = """
libc = ctypes.CDLL(None)
libc.signal(signal.SIGHUP, libc.sleep)  # for one second, which is this signal's number
reader, writer = os.pipe()
sleeper = threading.Thread(target=lambda: print(os.read(reader, 1)))
with flopline.count():
    sleeper.start()
    time.sleep(0.2)
signal.pthread_kill(sleeper.ident, signal.SIGHUP)
time.sleep(0.2)
with flopline.count() as counted:
    os.write(writer, b"x")
    sleeper.join()
print(counted.profile.summary()["complete"])
"""
    assert printed_by(program) == "b'x'\nTrue"
