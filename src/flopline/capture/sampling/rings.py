"""Native addresses from the kernel's software clock, which needs no signals and no counters."""

import errno
import math
import mmap
import os
import struct
from bisect import bisect_right
from collections.abc import Iterable
from contextlib import suppress
from operator import itemgetter
from time import monotonic_ns, thread_time

from flopline.capture import perf
from flopline.capture.mpi import rank_in
from flopline.capture.perf import Flag
from flopline.capture.sampling.address_space import mapping
from flopline.capture.sampling.fault_rings import FaultRings
from flopline.capture.sampling.process_tree import ProcessTree
from flopline.capture.sampling.ring_buffers import CpuRings, Ring
from flopline.capture.sampling.stack_rings import StackRings

_PERIOD = 2_236_000  # nanoseconds; far from round, so as not to keep step with a timed loop
_JITTER = 100_000
_FLAGS = Flag.INHERIT | Flag.MMAP | Flag.COMM | Flag.TASK | Flag.SAMPLE_ID_ALL | Flag.USE_CLOCK_ID
_ADDRESS_THREAD_TIME = 0b111  # so every other kind of record ends with its time
_USER_REGISTERS = 1 << 12
# The general ones without the stack pointer, as `Decoder.next_address` takes them.
_REGISTERS = 2**31 - 1 if os.uname().machine == "aarch64" else 0xFF007F
_SAMPLE_TIME_AT, _REGISTERS_AT = 24, 40
_RING_BYTES = 1 << 16
_MOST_FAULT_EVENTS = 256  # each takes a descriptor, of which a process usually may have 1024

_MMAP, _LOST, _COMM, _EXIT, _FORK, _SAMPLE = 1, 2, 3, 4, 7, 9
_BY_EXEC = 1 << 13
_HEADER = struct.Struct("=IHH")
_SAMPLE_BODY = struct.Struct("=8xQII")
_TASK_BODY = struct.Struct("=8xIII")
_MMAP_BODY = struct.Struct("=8xI4xQQQ")
_COMM_BODY = struct.Struct("=8xI4x")
_TIME = struct.Struct("=Q")

_Record = tuple[int, int, int, bytes]  # time, kind, flags, contents


class _Ring(Ring):
    def __init__(self, descriptor: int) -> None:
        try:
            super().__init__(descriptor, max(_RING_BYTES, mmap.PAGESIZE))
        except PermissionError:  # the ranks of a job share one user's allowance of locked memory
            super().__init__(descriptor, mmap.PAGESIZE)

    def drain(self, records: list[_Record]) -> None:
        if not (unread := self.unread()):
            return
        data = self.read(unread.start, len(unread))
        self.free_up_to(unread.stop)
        at = 0
        while at < len(data):
            kind, flags, size = _HEADER.unpack_from(data, at)
            time_at = _SAMPLE_TIME_AT if kind == _SAMPLE else size - _TIME.size
            (time,) = _TIME.unpack_from(data, at + time_at)
            records.append((time, kind, flags, data[at : at + size]))
            at += size


class OrderedRecords:
    """Merges the rings. A record that comes while they are being drained waits for the next turn.

    An earlier one that it depends on, such as its process's fork, may have just missed this turn.
    """

    def __init__(self) -> None:
        self._held: list[_Record] = []

    def take(self, rings: Iterable[_Ring], until: float = math.inf) -> list[_Record]:
        records = self._held
        horizon = max(min(monotonic_ns(), until * 1e9), records[-1][0] if records else 0)
        for ring in rings:
            ring.drain(records)
        records.sort(key=itemgetter(0))
        settled = bisect_right(records, horizon, key=itemgetter(0))
        self._held = records[settled:]
        return records[:settled]


class Rings:
    """Samples `threads` and all that they start or, with none, the programs that we start next."""

    period: float | None = _PERIOD * 1e-9

    def __init__(
        self, tree: ProcessTree, threads: list[int] | None, *, registers: bool, stacks: bool = False
    ) -> None:
        self._tree = tree
        self._with_registers = registers
        self._rings = CpuRings(_Ring)
        self._targets: list[tuple[int, int]] = []  # each thread and CPU that has an event
        self.faults: FaultRings | None = None
        self.stacks: StackRings | None = None
        self._latest = 0.0
        self._steady = False  # the thread did not stop between its last two samples
        self.draining = 0.0  # CPU seconds in `poll`
        self._records = OrderedRecords()
        flags = _FLAGS if threads else _FLAGS | perf.IN_CHILDREN
        self._anchors = [perf.anchor(perf.SOFTWARE, perf.CPU_CLOCK)]  # empty once closed
        try:
            for thread in threads or [0]:
                # The kernel lets an inherited event have a buffer only if it is tied to one CPU.
                for cpu in range(os.sysconf("SC_NPROCESSORS_CONF")):
                    self._open(flags, thread, cpu)
            if not self._targets:
                raise OSError(errno.ENODEV, os.strerror(errno.ENODEV))
        except OSError:
            self.close()
            raise
        if len(self._targets) <= _MOST_FAULT_EVENTS:
            inherited = (Flag.INHERIT if threads else perf.IN_CHILDREN) | Flag.USE_CLOCK_ID
            with suppress(OSError):  # /proc still counts them
                self.faults = FaultRings(tree, inherited, self._targets)
            # With a flopline for each rank, their large rings would leave none for the others.
            if stacks and rank_in(os.environ) is None:
                with suppress(OSError):
                    self.stacks = StackRings(tree, inherited, self._targets)

    def _open(self, flags: Flag, thread: int, cpu: int) -> None:
        try:
            descriptor = perf.open_event(
                perf.SOFTWARE,
                perf.CPU_CLOCK,
                flags,
                thread=thread,
                cpu=cpu,
                period=_PERIOD,
                sample_type=_ADDRESS_THREAD_TIME | _USER_REGISTERS * self._with_registers,
                registers=_REGISTERS * self._with_registers,
            )
        except OSError as error:
            if error.errno in (errno.ENODEV, errno.ESRCH):  # an offline CPU; a thread that ended
                return
            raise
        self._targets.append((thread, cpu))
        self._rings.add([(descriptor, cpu)])

    def poll(self, until: float = math.inf) -> None:
        """Reports what happened up to that moment."""
        start = thread_time()
        for time, kind, flags, data in self._records.take(self._rings, until):
            if kind == _SAMPLE:
                address, pid, tid = _SAMPLE_BODY.unpack_from(data)
                self._tree.sampled(pid, tid, address, data[_REGISTERS_AT:], time * 1e-9)
                if pid == tid or not self._latest:
                    self._steady = abs(time - self._latest * 1e9 - _PERIOD) < _JITTER
                    self._latest = time * 1e-9
            else:
                self._announce(time * 1e-9, kind, flags, data)
        if self.faults:
            self.faults.poll()
        if self.stacks:
            self.stacks.poll()
        self.draining += thread_time() - start

    def _announce(self, time: float, kind: int, flags: int, data: bytes) -> None:
        tree = self._tree
        if kind == _MMAP:
            pid, start, size, offset = _MMAP_BODY.unpack_from(data)
            if process := tree.living.get(pid):
                name = data[_MMAP_BODY.size :].partition(b"\0")[0]
                process.add_mapping(mapping(start, start + size, offset, name))
        elif kind == _COMM and flags & _BY_EXEC:
            name = data[_COMM_BODY.size :].partition(b"\0")[0]
            (pid,) = _COMM_BODY.unpack_from(data)
            tree.executed(pid, os.fsdecode(name))
        elif kind == _FORK:
            pid, parent, tid = _TASK_BODY.unpack_from(data)
            tree.forked(parent, pid, tid, time)
        elif kind == _EXIT:
            pid, _, tid = _TASK_BODY.unpack_from(data)
            tree.exited(pid, tid, time)
        elif kind == _LOST:
            tree.scan_proc()
            for process in tree.living.values():
                process.reload_mappings()

    def aligned(self, time: float, pause: float) -> float:
        """The moment near `time` when a busy thread is next sampled, and its stack is best read.

        Its clock stopped for `pause`. A thread that keeps stopping by itself cannot be foreseen,
        and aiming at it would bias the times of short lines.
        """
        if not self._steady:
            return time
        period, latest = _PERIOD * 1e-9, self._latest + pause
        return latest + round((time - latest) / period) * period

    def close(self) -> None:
        if self.faults:
            self.faults.close()
        if self.stacks:
            self.stacks.close()
        self._rings.close()
        while self._anchors:
            os.close(self._anchors.pop())
