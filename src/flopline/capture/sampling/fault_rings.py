"""Where page faults happen, and how large their pages are, from the kernel's software event.

A thread can take a million faults a second. So only some are sampled, into rings of their own that
overwrite themselves, and a tick reads them in bulk. /proc has their exact number.
"""

import mmap
from collections import Counter

from flopline.capture import perf
from flopline.capture.sampling.kernel_time import FAULT_PERIOD
from flopline.capture.sampling.process_tree import ProcessTree
from flopline.capture.sampling.ring_buffers import CpuRings, Ring

_MINOR_FAULTS = 5  # unlike the event of all faults, it comes once the page is there
_FIELDS = 0b111 | 1 << 22  # address, thread, time; the size of the page, from Linux 5.11
_WORDS, _RECORD_BYTES = 5, 40
_RING_BYTES = max(1 << 14, mmap.PAGESIZE)
_MOST_READ = (_RING_BYTES // _RECORD_BYTES - 8) * _RECORD_BYTES  # the kernel writes on meanwhile


class FaultRings:
    """Raises OSError, with nothing left open, if the system has no such event or no room."""

    def __init__(self, tree: ProcessTree, flags: perf.Flag, targets: list[tuple[int, int]]) -> None:
        """Each target is a thread and a CPU."""
        self._tree = tree
        self._tails: Counter[Ring] = Counter()
        self._rings = CpuRings(lambda descriptor: Ring(descriptor, _RING_BYTES, overwrites=True))
        self._rings.add((_open(flags, thread, cpu), cpu) for thread, cpu in targets)

    def poll(self) -> None:
        for ring in self._rings:
            head = ring.unread().stop
            if size := min(head - self._tails[ring], _MOST_READ):
                self._tails[ring] = head
                self._report(memoryview(ring.read(head - size, size)).cast("Q").tolist())

    def _report(self, words: list[int]) -> None:
        threads, sizes = words[2::_WORDS], words[4::_WORDS]
        huge: Counter[int] = Counter()
        if max(sizes, default=0) > mmap.PAGESIZE:
            for (thread, size), number in Counter(zip(threads, sizes, strict=False)).items():
                huge[thread] += FAULT_PERIOD * number * max(size - mmap.PAGESIZE, 0)
        for thread, last in dict(zip(threads, range(0, len(words), _WORDS), strict=False)).items():
            tid, pid = divmod(thread, 1 << 32)
            self._tree.faulted(pid, tid, words[last + 1], words[last + 3] * 1e-9, huge[thread])

    def close(self) -> None:
        self._rings.close()


def _open(flags: perf.Flag, thread: int, cpu: int) -> int:
    return perf.open_event(
        perf.SOFTWARE,
        _MINOR_FAULTS,
        flags,
        thread=thread,
        cpu=cpu,
        period=FAULT_PERIOD,
        sample_type=_FIELDS,
    )
