"""ptrace, for tests that look at a program from outside."""

import ctypes
import os
import signal
from collections import defaultdict

_TRACE_ME, _PEEK, _POKE, _CONTINUE, _STEP, _GET_REGISTERS, _SET_REGISTERS = 0, 1, 4, 7, 9, 12, 13
_SET_OPTIONS, _FOLLOW_FORKS_AND_THREADS, _ANY_THREAD = 0x4200, 0x1E, 0x40000000
_NAMES = "R15 R14 R13 R12 RBP RBX R11 R10 R9 R8 RAX RCX RDX RSI RDI - RIP - - RSP"
RAX, RCX, RIP = 10, 11, 16
_ptrace = ctypes.CDLL(None).ptrace
_ptrace.argtypes = [ctypes.c_long, ctypes.c_long, ctypes.c_void_p, ctypes.c_void_p]
_ptrace.restype = ctypes.c_uint64


def trace_me():
    _ptrace(_TRACE_ME, 0, None, None)


class Tracee:
    def __init__(self, pid):
        self.pid = pid
        self.registers = (ctypes.c_uint64 * 27)()
        assert self._wait() == signal.SIGTRAP

    def _wait(self):
        """The signal that stopped it; None once it has ended, which is left for Popen to see."""
        event = os.waitid(os.P_PID, self.pid, os.WEXITED | os.WSTOPPED | os.WNOWAIT)
        if event.si_code != os.CLD_TRAPPED:
            return None
        os.waitpid(self.pid, 0)
        _ptrace(_GET_REGISTERS, self.pid, None, self.registers)
        return event.si_status

    def run_until(self, wanted):
        passed = 0
        while passed is not None and passed != wanted:
            _ptrace(_CONTINUE, self.pid, None, passed)
            passed = self._wait()
        return passed is not None

    def step(self):
        _ptrace(_STEP, self.pid, None, None)
        return self._wait()

    def code(self):
        return _read(self.pid, self.registers[RIP], 16)


def _read(tid, address, size):
    words = (_ptrace(_PEEK, tid, address + at, None) for at in range(0, size, 8))
    return b"".join(word.to_bytes(8, "little") for word in words)


def stand_in_for_missing_instructions(pid):
    """Lets AVX-512 and AMX code run on any CPU, in a process that leads its own group.

    Each instruction that the CPU lacks stops its thread. The tracer keeps the mask registers and
    the tile configuration, which the engine reads, and skips the arithmetic.
    """
    Tracee(pid)
    _ptrace(_SET_OPTIONS, pid, None, _FOLLOW_FORKS_AND_THREADS)
    _ptrace(_CONTINUE, pid, None, 0)
    states = defaultdict(dict)
    while True:
        event = os.waitid(os.P_PGID, pid, os.WEXITED | os.WSTOPPED | os.WNOWAIT | _ANY_THREAD)
        if event.si_pid == pid and event.si_code != os.CLD_TRAPPED:
            return
        os.waitpid(tid := event.si_pid, _ANY_THREAD)
        if event.si_code == os.CLD_TRAPPED:
            number = event.si_status & 0xFF
            if number == signal.SIGILL:
                _emulate(tid, states[tid])
            ours = number in (signal.SIGILL, signal.SIGTRAP, signal.SIGSTOP)
            _ptrace(_CONTINUE, tid, None, 0 if ours else number)


def _emulate(tid, state):
    from iced_x86 import Decoder, Mnemonic, Register, RegisterExt

    registers = (ctypes.c_uint64 * 27)()
    _ptrace(_GET_REGISTERS, tid, None, registers)
    places = {getattr(Register, name, None): at for at, name in enumerate(_NAMES.split())}
    code = Decoder(64, _read(tid, registers[RIP], 16), ip=registers[RIP]).decode()
    assert not code.is_invalid
    to, source = map(RegisterExt.full_register, (code.op0_register, code.op1_register))
    if code.mnemonic in (Mnemonic.KMOVW, Mnemonic.KMOVD, Mnemonic.KMOVQ):
        if to in places:
            registers[places[to]] = state[source]
        else:
            state[to] = registers[places[source]]
    elif code.mnemonic in (Mnemonic.LDTILECFG, Mnemonic.STTILECFG):
        address = registers[places[code.memory_base]] + code.memory_displacement
        if code.mnemonic == Mnemonic.LDTILECFG:
            state["tiles"] = _read(tid, address, 64)
        for at in range(0, 64, 8) if code.mnemonic == Mnemonic.STTILECFG else ():
            _ptrace(_POKE, tid, address + at, int.from_bytes(state["tiles"][at : at + 8], "little"))
    registers[RIP] += code.len
    _ptrace(_SET_REGISTERS, tid, None, registers)
