import time

from flopline.capture.sampling.rings import OrderedRecords


class Ring:
    def __init__(self, *drains):
        self._drains = iter(drains)

    def drain(self, records):
        records += next(self._drains)()


def test_a_record_does_not_overtake_one_that_came_just_after_its_ring_was_drained():
    late = []

    def fork_and_exec():
        now = time.monotonic_ns()
        late.append((now + 1, "fork"))
        return [(now + 2, "exec")]

    records, rings = OrderedRecords(), [Ring(list, lambda: late), Ring(fork_and_exec, list)]
    assert [kind for _ in range(2) for _, kind in records.take(rings)] == ["fork", "exec"]
