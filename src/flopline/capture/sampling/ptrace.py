"""Native addresses from ptrace, where perf_event_open is forbidden.

A running thread is seized, stopped, read and let go at once. Between samples nothing traces the
target, so its signals and job control work as ever; and if flopline dies, the kernel lets it go.
"""

import ctypes
import errno
import os
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

from flopline.capture import procfs
from flopline.capture.sampling.process_tree import ProcessTree, WatchedProcess

_DETACH, _GET_REGISTERS, _SET_REGISTERS, _SEIZE, _INTERRUPT = 17, 0x4204, 0x4205, 0x4206, 0x4207
_POKE = 5
_STOP_AT_EXIT = 0x40
_GENERAL_REGISTERS = 1
ANY_THREAD = 0x40000000  # __WALL
_IS_X86 = os.uname().machine == "x86_64"
PROGRAM_COUNTER = 16 if _IS_X86 else 32
_RAX, _ORIG_RAX = 10, 15
_RESTART_UNLESS_HANDLED = 514  # ERESTARTNOHAND
_PATIENCE = 0.001  # seconds without news, before looking at what became of a thread

_ptrace = ctypes.CDLL(None, use_errno=True).ptrace
_ptrace.argtypes = [ctypes.c_long, ctypes.c_long, ctypes.c_void_p, ctypes.c_void_p]


Registers = ctypes.Array[ctypes.c_int64]
Change = Callable[[Registers], bool]


def new_registers() -> Registers:
    """The kernel's `struct user_regs_struct`."""
    return (ctypes.c_int64 * (27 if _IS_X86 else 34))()


def _transfer(request: int, tid: int, registers: Registers) -> bool:
    vector = (ctypes.c_uint64 * 2)(ctypes.addressof(registers), ctypes.sizeof(registers))
    return bool(_ptrace(request, tid, _GENERAL_REGISTERS, vector) == 0)


read_registers = partial(_transfer, _GET_REGISTERS)
write_registers = partial(_transfer, _SET_REGISTERS)


class PtraceReader:
    """Call `of` inside `reading`."""

    def __init__(self, meanwhile: Callable[[int], None] | None = None) -> None:
        """`meanwhile` is called with a thread that is slow to stop. One in vfork cannot stop before
        its child's exec, and that child may be waiting for us."""
        self._meanwhile = meanwhile
        self._registers = new_registers()
        self._allowed = self._refused = False
        # First threads that died in our hands. Nobody can reap one before the others have died.
        self._dead_leaders: set[int] = set()

    @property
    def forbidden(self) -> bool:
        return self._refused and not self._allowed

    @contextmanager
    def reading(self) -> Iterator[None]:
        for pid in list(self._dead_leaders):
            if peek(pid, os.WEXITED):
                self._dead_leaders.remove(pid)
                release_dead(pid, pid)
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD])
        try:
            yield
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def of(self, pid: int, tid: int, change: Change | None = None) -> int | None:
        """Its program counter. `change` may alter its registers, and says whether it did."""
        if _ptrace(_SEIZE, tid, None, _STOP_AT_EXIT) < 0:
            self._refused |= ctypes.get_errno() != errno.ESRCH
            return None
        self._allowed = True
        address = None
        # Letting go fails if the thread is killed meanwhile. It then stops again, or dies.
        while event := self._stop(pid, tid):
            if event.si_code != os.CLD_TRAPPED:
                release_dead(pid, event.si_pid)
                break
            address = self._read_registers(event.si_pid, change if event.si_pid == tid else None)
            # A stop with no event number is a signal on its way, which must still arrive.
            arriving = 0 if event.si_status >> 8 else event.si_status
            if _ptrace(_DETACH, event.si_pid, None, arriving) == 0:
                break
        return address

    def _stop(self, pid: int, tid: int) -> os.waitid_result | None:
        """Stops a seized thread, and waits for that or for its death.

        It cannot block in `waitid`: a thread that calls exec takes the number of its process,
        and nothing then wakes those who wait for either thread's old number.
        """
        while True:
            held = next((each for each in (tid, pid) if _interrupt(each)), None)
            if held is None:
                return None
            while not (event := peek(held, os.WEXITED | os.WSTOPPED)):
                if not signal.sigtimedwait([signal.SIGCHLD], _PATIENCE):
                    break
            if event:
                return event
            if held == pid and procfs.state(pid) == b"Z":
                self._dead_leaders.add(pid)
                return None
            if self._meanwhile:
                self._meanwhile(held)

    @staticmethod
    def poke(tid: int, address: int, word: int) -> bool:
        """For a `change`, while the thread is stopped."""
        return bool(_ptrace(_POKE, tid, address, word) == 0)

    def _read_registers(self, tid: int, change: Change | None) -> int | None:
        registers = self._registers
        if not read_registers(tid, registers):
            return None
        if _IS_X86 and registers[_ORIG_RAX] >= 0 and registers[_RAX] == -errno.EINTR:
            # It had just entered one of the few calls that a stop breaks off, such as epoll_wait.
            registers[_RAX] = -_RESTART_UNLESS_HANDLED
            write_registers(tid, registers)
        elif change and change(registers):
            write_registers(tid, registers)
        return int(registers[PROGRAM_COUNTER])


def _interrupt(tid: int) -> bool:
    """Whether we trace that thread."""
    return bool(_ptrace(_INTERRUPT, tid, None, None) == 0)


def peek(tid: int, events: int) -> os.waitid_result | None:
    with suppress(ChildProcessError):
        return os.waitid(os.P_PID, tid, events | os.WNOHANG | os.WNOWAIT | ANY_THREAD)
    return None


def release_dead(pid: int, tid: int) -> None:
    """Its parent learns of its death only once we have. Our own child's status is left to read."""
    if tid != pid or procfs.status(pid).get("PPid") != [str(os.getpid())]:
        os.waitpid(tid, ANY_THREAD)


_LOOK_EVERY = 0.02  # seconds
_START_UP = 2.0  # seconds within which a new program may yet load Python


class Tracer:
    draining = 0.0  # its samples are taken by the ticks, and are part of their cost
    faults = None  # they are counted, but not sampled

    def __init__(self, tree: ProcessTree) -> None:
        self._tree = tree
        self._looked = self._polled = time.monotonic()
        self._programs: dict[int, tuple[int, float]] = {}  # by pid: its stack, and since when
        self._addresses = PtraceReader()
        self.period: float | None = _LOOK_EVERY

    @property
    def forbidden(self) -> bool:
        return self._addresses.forbidden

    def poll(self, until: float = 0.0) -> None:
        """Reports the present, whatever moment is asked for."""
        now = time.monotonic()
        with self._addresses.reading():
            for process in self._tree.living.values():
                self._sample(process, now)
        self.period = None if self.forbidden else now - self._polled
        self._polled = now
        if now - self._looked > _LOOK_EVERY:
            self._looked = now
            self._tree.scan_proc()
            for process in self._tree.living.values():
                self._follow_program(process, now)

    def _sample(self, process: WatchedProcess, now: float) -> None:
        for thread in list(process.threads.values()):
            if thread.state() == b"R" and (address := self._addresses.of(process.pid, thread.tid)):
                if not process.space.find(address):
                    self._follow_program(process, now)
                    process.reload_mappings()
                self._tree.sampled(process.pid, thread.tid, address)

    def _follow_program(self, process: WatchedProcess, now: float) -> None:
        """Notices an exec by its new stack."""
        if not (stack := procfs.stack_start(process.pid)):
            return
        known, since = self._programs.setdefault(process.pid, (stack, now))
        if stack != known:
            self._programs[process.pid] = stack, (since := now)
            self._tree.executed(process.pid, procfs.link(process.pid, "exe"))
        if not process.is_python and now - since < _START_UP:
            process.reload_mappings()

    def aligned(self, time: float, pause: float) -> float:
        return time

    def close(self) -> None:
        """No thread is held between samples."""
