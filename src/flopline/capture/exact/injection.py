"""Puts the engine into statically linked programs, which have no dynamic linker to preload it.

The program is traced only through its exec. Before its first instruction the engine is copied in,
and it is let go. native/engine/static_programs.h has the engine's side.
"""

import ctypes
import mmap
import os
import shutil
import signal
import stat
import struct
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from flopline.capture import procfs
from flopline.capture.sampling import ptrace as tracing
from flopline.instructions.elf import Elf, open_elf

_PT_LOAD, _PT_INTERP, _SHT_RELA = 1, 3, 4
_TRACE_ME, _PEEK, _POKE, _TO_SYSCALL = 0, 1, 4, 24
_DETACH, _SET_OPTIONS, _SEIZE, _INTERRUPT = 17, 0x4200, 0x4206, 0x4207
_MARK_SYSCALLS, _STOP_AT_EXEC = 0x1, 0x10
_AT_SYSCALL, _AT_EXEC = signal.SIGTRAP | 0x80, signal.SIGTRAP | 4 << 8
_EXEC_PATIENCE = 1.0  # seconds; an exec that fails is never reported


class _Machine(NamedTuple):
    """Registers are places in `struct user_regs_struct`."""

    relative: int  # the kind of relocation that adds the base
    syscall: int  # the instruction
    mmap: int
    number: int
    arguments: tuple[int, ...]
    result: int
    entry: int  # where flopline_injected takes the program's entry point


_MACHINE = (
    _Machine(1027, 0xD4000001, 222, 8, (0, 1, 2, 3, 4, 5), 0, 19)
    if os.uname().machine == "aarch64"
    else _Machine(8, 0x050F, 9, 10, (14, 13, 12, 7, 9, 8), 10, 5)
)
_PC = tracing.PROGRAM_COUNTER

_ptrace = ctypes.CDLL(None, use_errno=True)["ptrace"]
_ptrace.argtypes = [ctypes.c_long, ctypes.c_long, ctypes.c_void_p, ctypes.c_void_p]
_ptrace.restype = ctypes.c_long


def is_static(program: str) -> bool:
    """Whether it, or the interpreter on its #! line, is static and gains no privileges."""
    path = shutil.which(program) or program
    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):
            return False
        with open(path, "rb") as file:
            line = file.readline(256)
        if line.startswith(b"#!"):
            status = os.stat(path := os.fsdecode(line[2:].split()[0]))
        if status.st_mode & (stat.S_ISUID | stat.S_ISGID):
            return False
    except (OSError, IndexError, ValueError):
        return False
    with suppress(OSError):
        os.getxattr(path, "security.capability")
        return False
    elf = open_elf(path)
    if not elf or elf.architecture != os.uname().machine:
        return False
    return all(segment.kind != _PT_INTERP for segment in elf.segments)


class Injector:
    """Use it from one thread, the one that waits for the target."""

    def __init__(self, engine: Path, records: Path) -> None:
        self._engine = str(engine)
        self._waiting = records.resolve() / "waiting"

    def open(self) -> None:
        self._waiting.mkdir()

    def close(self) -> None:
        """A program that outlives the target must not wait for an answer."""
        shutil.rmtree(self._waiting, ignore_errors=True)

    @staticmethod
    def trace_me() -> None:
        """For a static target, between fork and exec. `enter_target` must follow."""
        _ptrace(_TRACE_ME, 0, None, None)

    def enter_target(self, pid: int) -> None:
        if procfs.status(pid).get("TracerPid") == [str(os.getpid())] and _wait(pid, pid):
            _ptrace(_SET_OPTIONS, pid, None, _MARK_SYSCALLS)
            self._inject(pid)

    def serve(self, busy: int | None = None) -> None:
        """Answers the threads that are about to execute a static program, but for `busy`."""
        with suppress(OSError):
            for name in filter(str.isdecimal, os.listdir(self._waiting)):
                if int(name) != busy:
                    self._follow_exec(int(name), self._waiting / name)

    def _follow_exec(self, tid: int, request: Path) -> None:
        # In another namespace of process ids, that number would be some other thread's.
        traced = _has_open(tid, request) and not _ptrace(
            _SEIZE, tid, None, _MARK_SYSCALLS | _STOP_AT_EXEC
        )
        pid = int(procfs.status(tid).get("Tgid", [tid])[0])
        request.unlink(missing_ok=True)
        if not traced or not (stop := _wait(pid, tid, time.monotonic() + _EXEC_PATIENCE)):
            return
        if stop.si_status != _AT_EXEC:
            _ptrace(_DETACH, stop.si_pid, None, _signal_in(stop))
        elif _run_to_syscall(pid):  # the end of the exec
            self._inject(pid)

    def _inject(self, pid: int) -> None:
        """The process is stopped before its first instruction."""
        engine = open_elf(self._engine)
        start = engine and engine.symbol(b"flopline_injected")
        assert engine and start
        registers = tracing.new_registers()
        tracing.read_registers(pid, registers)
        size = max(section.address + section.size for section in engine.sections)
        if base := _allocate_in(pid, registers, size):
            with suppress(OSError), open(f"/proc/{pid}/mem", "wb", buffering=0) as memory:
                os.pwrite(memory.fileno(), _loaded_at(base, engine), base)
                registers[_MACHINE.entry], registers[_PC] = registers[_PC], base + start
        tracing.write_registers(pid, registers)
        if _ptrace(_DETACH, pid, None, None):  # it was killed meanwhile
            _wait(pid, pid)


def _has_open(tid: int, file: Path) -> bool:
    with suppress(OSError):
        descriptors = os.listdir(f"/proc/{tid}/fd")
        return any(procfs.link(tid, f"fd/{each}") == str(file) for each in descriptors)
    return False


def _wait(pid: int, tid: int, interrupt_at: float = float("inf")) -> os.waitid_result | None:
    """A traced thread's next stop; None if it died. An exec gives it the number of its process."""
    while True:
        for number in (tid, pid):
            event = tracing.peek(number, os.WEXITED | os.WSTOPPED)
            if event and event.si_code == os.CLD_TRAPPED:
                # After a thread's exec, ptrace refuses every request until the stop is taken.
                os.waitid(os.P_PID, number, os.WSTOPPED | os.WNOHANG | tracing.ANY_THREAD)
                return event
            if event and event.si_code != os.CLD_STOPPED:
                tracing.release_dead(pid, number)
                return None
        if time.monotonic() > interrupt_at and all(
            _ptrace(_INTERRUPT, number, None, None) for number in (tid, pid)
        ):
            return None
        if not procfs.state(pid):
            return None
        time.sleep(0.00005)


def _signal_in(stop: os.waitid_result) -> int:
    """A stop with no event number is a signal on its way, which must still arrive."""
    return 0 if stop.si_status >> 8 else stop.si_status


def _run_to_syscall(pid: int) -> bool:
    """Lets it run to the next start or end of a system call. False if it died first."""
    arriving = 0
    while True:
        _ptrace(_TO_SYSCALL, pid, None, arriving)
        stop = _wait(pid, pid)
        if not stop or stop.si_status == _AT_SYSCALL:
            return bool(stop)
        arriving = _signal_in(stop)


def _allocate_in(pid: int, registers: tracing.Registers, size: int) -> int | None:
    """Makes the process call mmap, by lending its first instruction's place to a system call."""
    call = type(registers)(*registers)
    access = mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC
    arguments = 0, size, access, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS, -1, 0
    call[_MACHINE.number] = _MACHINE.mmap
    for place, value in zip(_MACHINE.arguments, arguments, strict=True):
        call[place] = value
    original = _ptrace(_PEEK, pid, registers[_PC], None)
    if _ptrace(_POKE, pid, registers[_PC], _MACHINE.syscall):
        return None
    tracing.write_registers(pid, call)
    made = _run_to_syscall(pid) and _run_to_syscall(pid)
    tracing.read_registers(pid, call)
    _ptrace(_POKE, pid, registers[_PC], original)
    return int(call[_MACHINE.result]) if made and call[_MACHINE.result] > 0 else None


def _loaded_at(base: int, engine: Elf) -> bytearray:
    """The engine as a dynamic linker would lay it out. It needs no symbol from outside."""
    image = bytearray()
    for segment in engine.segments:
        if segment.kind == _PT_LOAD:
            image += bytes(segment.address - len(image)) + engine.view(segment.offset, segment.size)
    for table in engine.sections:
        rows = engine.view(table.offset, table.size) if table.kind == _SHT_RELA else b""
        for place, kind, addend in struct.iter_unpack("<QQq", rows):
            if kind == _MACHINE.relative:
                struct.pack_into("<Q", image, place, base + addend)
    return image
