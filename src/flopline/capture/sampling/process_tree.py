"""The target's processes as they come and go. Each tick joins their stacks to their addresses."""

import errno
import os
import time
from collections import Counter
from contextlib import suppress

from flopline.capture import procfs
from flopline.capture.mpi import rank_in
from flopline.capture.sampling.address_space import (
    AddressSpace,
    JitObjects,
    Mapping,
    mappings_of,
    read_memory,
)
from flopline.capture.sampling.blocking import Blocked, Gil
from flopline.capture.sampling.compilers import CompilerWatch
from flopline.capture.sampling.footprints import RegisterSamples
from flopline.capture.sampling.python_stacks import FrameReader, runtime_in
from flopline.capture.sampling.threads import (
    UNSEEN,
    Place,
    StackByMapping,
    Thread,
    ThreadState,
    Wait,
)
from flopline.capture.user_code import UserCode
from flopline.instructions.classify import REACH
from flopline.profile.builder import Builder
from flopline.profile.code import Frame, awaits_work
from flopline.profile.lines import frames_called

_ATTEMPTS = 4  # to read a stack that keeps changing
_REFUSALS = errno.EPERM, errno.EACCES, errno.ENOSYS

# The Python stack that some CPU time went to, and how much.
Charge = tuple[int | None, float]


class WatchedProcess:
    def __init__(self, pid: int, started: float, builder: Builder, user_code: UserCode) -> None:
        self.pid = pid
        self.started = started
        self.ended: float | None = None
        self.command: list[str] = []
        self.rank: int | None = None
        self.root = ""  # where its files are seen from here
        self.inner_pid = pid
        self.threads: dict[int, Thread] = {}
        self.past_threads: list[Thread] = []
        self.libraries: set[str] = set()
        self.interpreters: set[str] = set()  # those of `libraries` that are CPython
        self.unknown_python: str | None = None
        self.unreadable: int | None = None  # the error with which its memory is refused
        self.code: dict[int, tuple[bytes, int]] = {}  # around addresses that are in no file
        self.jit_objects = JitObjects(pid)
        self.register_samples = RegisterSamples(pid)
        self.compilers = CompilerWatch(builder.profile)
        self._code_copies: dict[bytes, bytes] = {}
        self._builder = builder
        self._user_code = user_code
        self._folder = "/"
        self._own_calls: dict[int | None, bool] = {}
        self._outer_ids: dict[int, int] = {}
        self.replace_program()

    def replace_program(self) -> None:
        self.space = AddressSpace()
        self._unexamined: list[Mapping] = []
        self._reader: FrameReader | None = None
        self._gil: Gil | None = None
        self._states: dict[int, Thread] = {}  # by the address of their Python thread state
        self._callers: list[Thread] = []  # the threads that had Python frames at this tick
        self._entered_from: StackByMapping = {}  # where each library was last seen called
        self._frames: dict[tuple[str, int, str, int, str], Frame] = {}
        self._described = False
        self._launches_java = False
        self.jit_objects.replace_program()
        for thread in self.threads.values():
            thread.walk = None

    @property
    def reader(self) -> FrameReader | None:
        return self._reader

    @property
    def is_python(self) -> bool:
        return self._reader is not None

    @property
    def _has_stacks(self) -> bool:
        return self.is_python and not self.unreadable

    def add_mapping(self, mapping: Mapping) -> None:
        self.space.add(mapping)
        if mapping.on_disk:
            self.libraries.add(mapping.path)
            self._unexamined.append(mapping)
            self.jit_objects.notice(mapping)
            self._launches_java |= mapping.path.endswith("/libjli.so")

    @property
    def _main_tid(self) -> int:
        """Java's launcher runs `main` on a second thread, and its first only waits for that."""
        others = (tid for tid in self.threads if tid != self.pid and self._launches_java)
        return next(others, self.pid)

    def reload_mappings(self) -> None:
        for mapping in mappings_of(self.pid):
            if self.space.find(mapping.start) != mapping:
                self.add_mapping(mapping)

    def thread(self, tid: int) -> Thread:
        if tid not in self.threads:
            self.threads[tid] = Thread(self.pid, tid)
        return self.threads[tid]

    def drop_last_samples(self, tid: int) -> None:
        """A Python thread that has ended is no library's worker. Ticks stand for all its time."""
        thread = self.threads.get(tid)
        if thread and thread.walk and tid != self.pid and thread not in self._callers:
            thread.fresh.clear()

    def end_thread(self, tid: int) -> None:
        if thread := self.threads.pop(tid, None):
            thread.close()
            self.past_threads.append(thread)
            self._callers = [each for each in self._callers if each is not thread]

    def keep_code(self, address: int, mapping: Mapping) -> None:
        """Copies code that is in no file, and its name, since they go when the process does."""
        self.jit_objects.catch_up(self.root)
        aligned = address - address % REACH
        start, end = max(aligned - REACH, mapping.start), min(aligned + 2 * REACH, mapping.end)
        with suppress(OSError, ValueError):
            code = read_memory(self.pid, start, end - start)
            self.code[address] = self._code_copies.setdefault(code, code), address - start

    def examine(self) -> None:
        """Catches up with a new program and new libraries."""
        if not self._described and (command := procfs.command(self.pid)):
            self._described = True
            self.command = command
            self.rank = rank_in(procfs.environment(self.pid))
            self._folder = procfs.link(self.pid, "cwd") or "/"
            self.inner_pid = procfs.inner_id(self.pid)
            self.root = "" if procfs.shares_namespace(self.pid, "mnt") else f"/proc/{self.pid}/root"
        while self._unexamined:
            mapping = self._unexamined.pop()
            if not self._reader and (runtime := runtime_in(mapping, self.root)):
                self.interpreters.add(mapping.path)
                if runtime.layout is None:
                    self.unknown_python = mapping.path
                else:
                    self._reader = FrameReader(
                        self.pid, runtime.address, runtime.layout, self._push
                    )
                    self._gil = Gil(self.pid, runtime.address)

    def _push(self, stack: int | None, file: str, line: int, function: str, first: int) -> int:
        key = file, line, function, first, self._folder
        if key not in self._frames:
            self._frames[key] = self._user_code.frame(*key)
        return self._builder.stack(stack, self._frames[key])

    def read_stacks(self) -> None:
        if not self._reader or self.unreadable:
            return
        try:
            states = self._reader.threads()
        except ValueError:
            return  # the list was changing; the stacks of the last tick stand
        except OSError as error:
            self.unreadable = error.errno if error.errno in _REFUSALS else None
            states = []
        callers: dict[int, Thread] = {}
        self._states = {}
        for inner_id, state in states:
            if thread := self._thread_of(inner_id):
                self._states[state] = thread
            if thread and thread.tid not in callers and self._read(self._reader, thread, state):
                callers[thread.tid] = thread
        self._callers = list(callers.values())
        for thread in self._callers:
            futex = thread.blocked.futex
            if futex and self._gil and self._gil.has(futex, self._states):
                thread.blocked = Blocked("gil")

    def threads_at_work(self) -> tuple[int, int]:
        """How many run, and how many more are blocked in the middle of the user's work."""
        if not self._has_stacks:
            return int(any(thread.fresh for thread in self.threads.values())), 0
        running = sum(each.running or each.blocked.doing == "gil" for each in self._callers)
        return running, sum(map(self._is_blocked_in_work, self._callers))

    def _is_blocked_in_work(self, thread: Thread) -> bool:
        if thread.running or thread.blocked.doing == "gil":
            return False
        if thread.stack not in self._own_calls:
            called = frames_called(self._builder.profile, thread.stack)
            self._own_calls[thread.stack] = called is not None and not awaits_work(called)
        return self._own_calls[thread.stack]

    def note_waits(self, running: int, blocked: int) -> None:
        """Takes the sums of `threads_at_work` over all processes."""
        main = self.threads.get(self.pid)
        main_runs = bool(main and main.walk and main.running)
        stopped = [thread for thread in self._callers if not thread.running]
        for_gil = sum(thread.blocked.doing == "gil" for thread in stopped)
        holder = self._states.get(self._gil.holder() or 0) if self._gil and for_gil else None
        alike = Counter(thread.stack for thread in stopped if thread.blocked.doing != "gil")
        for thread in stopped:
            if thread.blocked.doing == "gil":
                held_at = holder.stack if holder and holder is not thread else None
                thread.wait = Wait(held_at, for_gil)
                continue
            others = blocked
            if self._is_blocked_in_work(thread):
                # Of two threads that both sleep, neither waits for the other.
                others = blocked - 1 if thread.blocked.doing == "lock" else 0
            thread.wait = Wait(None, alike[thread.stack], running + others, main_runs)

    def charge_if_blocked(self, elapsed: float) -> None:
        """For a program without Python stacks, whose main thread's time is the run's."""
        if not self._has_stacks and (main := self.threads.get(self._main_tid)):
            main.look_if_blocked()
            if not main.running:
                main.charge_blocked(
                    main.jni.stack if main.jni and main.jni.active else None, elapsed
                )

    def _thread_of(self, inner_id: int) -> Thread | None:
        """One that began since the last tick has not been announced yet, and may not last."""
        tid = self._outer_id(inner_id)
        is_there = tid in self.threads or os.path.exists(f"/proc/{self.pid}/task/{tid}")
        return self.thread(tid) if is_there else None

    def _outer_id(self, inner_id: int) -> int:
        if self.inner_pid == self.pid:
            return inner_id
        if self._outer_ids.get(inner_id) not in self.threads:
            self._outer_ids = {procfs.inner_id(tid): tid for tid in self.threads}
        return self._outer_ids.get(inner_id, 0)

    @staticmethod
    def _read(reader: FrameReader, thread: Thread, state: int) -> bool:
        """Whether the thread has Python frames."""
        if thread.walk and thread.still_asleep():
            return True
        for _ in range(_ATTEMPTS):
            try:
                thread.walk = reader.walk(state, thread.walk, woken=not thread.running)
                break
            except (ValueError, OSError):
                continue
        if thread.walk:
            thread.read_scheduler()
        return thread.walk is not None

    def settle(
        self, now: float, elapsed: float, period: float | None, late: float = 0.0
    ) -> list[Charge]:
        """Charges the time since the last tick, which came `late` seconds after it was due.

        A sample stands for `period` of CPU time.
        """
        charges = []
        for thread in self.threads.values():
            thread.sampled_now = len(thread.fresh)
        visited = {mapping for thread in self._callers for _, mapping in thread.fresh}
        for thread in self._callers:
            self.compilers.see(thread.tid, thread.stack)
            if thread.running:
                thread.last_ran = now
                self._offer_registers(thread, thread.stack)
                # Code in no file, such as all of it under the exact engine, tells no library.
                if thread.fresh and (mapping := thread.fresh[-1][1]) and mapping.on_disk:
                    self._entered_from[mapping] = thread.stack
            if used := thread.charge_tick(elapsed, late, None if period is None else now - period):
                charges.append((thread.stack, used))
        # With neither stacks nor addresses, all that can be seen is that it runs.
        blind = period is None and not self._has_stacks
        if blind and (main := self.threads.get(self._main_tid)) and main.state() == b"R":
            main.charge_unseen(elapsed)
            charges.append((None, elapsed))
        threads = self.threads.values()
        if busy := [
            each for each in threads if each.fresh or (each.kernel.huge_bytes and not each.walk)
        ]:
            served, running_callers = self._served()
            # A call that ended since the last tick was served by some of these samples.
            earlier = {each: self._entered_from.get(each, served) for each in visited}
            for thread in busy:
                worker = thread.tid != self._main_tid
                seen = (
                    ThreadState(served, UNSEEN, True, running_callers)
                    if worker
                    else ThreadState(None, UNSEEN)
                )
                stacks = earlier if worker else {}
                if call := thread.jni:
                    stacks = {m: call.stack if m == call.code else None for _, m in thread.fresh}
                    seen = ThreadState(call.stack, UNSEEN) if call.active else seen
                self._offer_registers(thread, seen.stack)
                used = thread.charge_samples(seen, period or elapsed, stacks)
                charges.append((seen.stack, used))
        return charges

    def _offer_registers(self, thread: Thread, stack: int | None) -> None:
        if thread.fresh and thread.registers:
            self.register_samples.offer(stack, thread.fresh[-1], thread.registers)

    def _served(self) -> tuple[int | None, tuple[tuple[int | None, Place], ...]]:
        """The stack of the Python thread that ran last, and the running ones if several are."""
        if not self._callers:
            return None, ()
        latest = max(self._callers, key=lambda thread: thread.last_ran)
        running = [(each.stack, each.place or UNSEEN) for each in self._callers if each.running]
        return latest.stack, tuple(running) if len(running) > 1 else ()


class ProcessTree:
    """Sources of addresses report here. Processes of flopline's own are ignored."""

    def __init__(self, builder: Builder, user_code: UserCode, *, keep_code: bool) -> None:
        self.everyone: list[WatchedProcess] = []  # the first is the one that was asked for
        self.living: dict[int, WatchedProcess] = {}
        self._leaving: list[tuple[WatchedProcess, int, float]] = []
        self._builder = builder
        self._user_code = user_code
        self._keep_code = keep_code

    def add(self, pid: int, started: float) -> WatchedProcess:
        process = self.living[pid] = WatchedProcess(pid, started, self._builder, self._user_code)
        process.thread(pid)
        self.everyone.append(process)
        return process

    def forked(self, parent_pid: int, pid: int, tid: int, when: float) -> None:
        if pid != tid and pid in self.living:
            self.living[pid].thread(tid)
        elif pid == tid and pid not in self.living and (parent := self.living.get(parent_pid)):
            child = self.add(pid, when)
            child.command = parent.command
            for mapping in parent.space.mappings:
                child.add_mapping(mapping)

    def exited(self, pid: int, tid: int, when: float) -> None:
        """The thread stays until `reap`, so that its last samples are charged."""
        if process := self.living.get(pid):
            self._leaving.append((process, tid, when))
            process.drop_last_samples(tid)

    def executed(self, pid: int, name: str) -> None:
        if process := self.living.get(pid):
            # When another thread calls exec, the first one exits and the caller takes its number.
            self._leaving = [each for each in self._leaving if each[:2] != (process, pid)]
            process.replace_program()
            process.thread(pid)
            process.command = [name]

    def sampled(
        self, pid: int, tid: int, address: int, registers: bytes = b"", when: float | None = None
    ) -> None:
        """`when` is given by a source whose samples leave out the kernel."""
        if process := self.living.get(pid):
            mapping = process.space.find(address)
            thread = process.thread(tid)
            thread.place, thread.registers = (address, mapping), registers
            thread.sampled_at = when
            thread.fresh.append(thread.place)
            if self._keep_code and mapping and not mapping.on_disk and address not in process.code:
                process.keep_code(address, mapping)

    def faulted(self, pid: int, tid: int, address: int, when: float, huge_bytes: int) -> None:
        """The thread's last sampled fault, and what all its new ones mapped beyond small pages."""
        if (process := self.living.get(pid)) and (thread := process.threads.get(tid)):
            thread.kernel.huge_bytes += huge_bytes
            if when > thread.kernel.faulted_at:
                thread.kernel.faulted_at = when
                thread.fault_place = address, process.space.find(address)

    def note_waits(self, elapsed: float) -> None:
        """Call it at each tick, once the stacks are read and the samples are in."""
        at_work = [process.threads_at_work() for process in self.living.values()]
        running, blocked = (sum(each[index] for each in at_work) for index in (0, 1))
        for process in self.living.values():
            process.note_waits(running, blocked)
        if len(self.living) == 1:  # or else it may be a launcher, which only waits for the rest
            self.everyone[0].charge_if_blocked(elapsed)

    def reap(self) -> None:
        for process, tid, when in self._leaving:
            process.end_thread(tid)
            if not process.threads and process.ended is None:
                del self.living[process.pid]
                process.ended = when
                process.replace_program()  # frees what only ticks need
        self._leaving.clear()

    def scan_proc(self) -> None:
        """Finds threads and children in /proc, for when nothing announces them."""
        now = time.monotonic()
        pending = list(self.living.values())
        for process in pending:
            tids = procfs.threads(process.pid)
            for tid in tids:
                process.thread(tid)
            gone = process.threads.keys() - tids
            if tids == [process.pid] and process.threads[process.pid].state() == b"Z":
                gone.add(process.pid)
            for tid in gone:
                self.exited(process.pid, tid, now)
            for pid in procfs.children(process.pid, tids):
                if pid not in self.living and pid != os.getpid() and procfs.command(pid):
                    pending.append(child := self.add(pid, now))
                    child.reload_mappings()

    def close(self) -> None:
        for process in self.living.values():
            for tid in list(process.threads):
                process.end_thread(tid)
