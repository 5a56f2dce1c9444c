"""Turns the steps of a burst into evidence: loops, chains, branches and patterns of access."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from itertools import compress, count, pairwise
from operator import sub
from statistics import median_low

from flopline.instructions.dataflow import Dataflow
from flopline.instructions.decoders import Decoder
from flopline.profile.bursts import Link, Trace, footprint

_LOOPING = 3  # executions in one burst
_LINE = 64
_FAR = 512  # bytes; no loop is unrolled to cover as long a step
_NEAR = 1 << 18  # bytes behind an access, within which its lines are still in L2
_STEADY = 0.9  # a single stream meets about as many new lines in each half of a burst
_CHAIN_STEPS = 1200
_MOST_BRANCHES = 1500
_HISTORIES = (0, 3, 10)  # lengths, in branches
_NEXT_COUNTER = (0, 0, 1, 2), (1, 2, 3, 3)  # of two bits, if the branch is not taken and if it is
_MOST_ADDRESSES = _MOST_LOOPS = 64
# Typical cycles. They only pick the longest chain, whose links are then priced by measurement.
_CYCLES: dict[Link, int] = {
    "integer": 1, "integer_multiply": 3, "integer_divide": 14, "load": 5, "miss": 40,
    "forwarding": 5, "shuffle": 3, "add": 3, "multiply": 4, "divide": 13, "root": 18,
}  # fmt: skip

_Chain = tuple[int, int, tuple[Link, ...], "_Chain | None"]  # cycles, pc, links, the one before


class Traces(dict[tuple[int | None, int, int | None], Trace]):
    """By stack, function and site."""

    def __init__(self, decoder: Decoder) -> None:
        super().__init__()
        self._dataflow_of = decoder.dataflow_of
        # The lines walked in order in each stack's last burst.
        self._last_lines: dict[int | None, set[int]] = {}

    def add_burst(
        self,
        stack: int | None,
        pcs: Sequence[int],
        addresses: Sequence[int],
        met_denormal: bool,
        describe: Callable[[int], tuple[bytes, int, int | None]],
    ) -> None:
        """`describe` gives an instruction's bytes, and the indices of its function and site."""
        executions = Counter(pcs)
        traces: dict[int, Trace] = {}
        flows: dict[int, Dataflow] = {}
        for pc, times in executions.items():
            code, function, site = describe(pc)
            key = stack, function, site
            trace = traces[pc] = self.get(key) or self.setdefault(key, Trace(*key))
            trace.instructions += times
            if times >= _LOOPING:  # most of what runs once is not worth decoding
                _add_executions(trace, flows.setdefault(pc, self._dataflow_of(code)), times)
        for trace in {id(each): each for each in traces.values()}.values():
            trace.bursts += 1
            trace.bursts_with_denormals += met_denormal
        if flows:
            burst = _Burst(pcs, addresses, executions, flows, traces)
            burst.add_loops()
            burst.add_branches()
            burst.add_chain(missing=burst.add_accesses(self._last_lines.setdefault(stack, set())))


def _add_executions(trace: Trace, flow: Dataflow, times: int) -> None:
    trace.looping += times
    trace.vector_instructions += times * flow.vector
    trace.loads += times * flow.loads
    trace.stores += times * flow.stores
    trace.accessed_bytes += times * flow.size * (flow.loads + flow.stores)
    trace.branches += times * flow.branches
    trace.conversions += times * flow.converts
    trace.gathers += times * flow.gathers
    trace.integer_divisions += times * (flow.link == "integer_divide")
    if kind := flow.flop_kind:
        tables = {"divide": trace.divisions, "root": trace.roots}
        table = tables.get(flow.link or "", trace.arithmetic)
        table[kind] = table.get(kind, 0) + times


class _Burst:
    """`flows` has the instructions that loop, and `traces` the Trace that each pc adds to."""

    def __init__(
        self,
        pcs: Sequence[int],
        addresses: Sequence[int],
        executions: Counter[int],
        flows: dict[int, Dataflow],
        traces: dict[int, Trace],
    ) -> None:
        self.pcs, self.addresses, self.executions = pcs, addresses, executions
        self.flows, self.traces = flows, traces
        leaving = {pc for pc, flow in flows.items() if flow.jumps or flow.calls or flow.branches}
        # Each transfer of control, with its target. Loops over all steps are left to built-ins.
        self.edges = list(compress(pairwise(pcs), map(leaving.__contains__, pcs)))

    def add_loops(self) -> None:
        back_edges: Counter[int] = Counter()
        for (pc, target), times in Counter(self.edges).items():
            flow, here, there = self.flows[pc], self.traces[pc], self.traces[target]
            within = here.function == there.function
            if flow.jumps and within and target <= pc:
                back_edges[target] += times
            elif (flow.calls or flow.jumps) and not within:
                there.calls += times
        seen = set()
        for head, returns in back_edges.most_common():
            if id(trace := self.traces[head]) not in seen:
                seen.add(id(trace))
                trace.iterations += self.executions[head]
                trace.entries += max(self.executions[head] - returns, 1)
                if len(trace.loops) < _MOST_LOOPS:
                    trace.loops.append(head)

    def add_branches(self) -> None:
        """Each branch is given the history length that suits it best, as in a TAGE predictor.

        A burst is too short to train a real one, so a history's first outcome is not held against
        it, and the rate of the others stands for all.
        """
        flows = self.flows
        branching = {pc: pc + flow.length for pc, flow in flows.items() if flow.branches}
        outcomes = [(pc, target != branching[pc]) for pc, target in self.edges if pc in branching][
            :_MOST_BRANCHES
        ]
        doubtful = {pc for pc, _ in set(outcomes) & {(pc, not taken) for pc, taken in outcomes}}
        rates = dict.fromkeys(doubtful, 0.5)
        outcomes = [each for each in outcomes if each[0] in doubtful]
        for length in _HISTORIES:
            history, mask = 0, (1 << length) - 1
            counters: dict[tuple[int, int], int] = {}
            tried, missed = dict.fromkeys(doubtful, 0), dict.fromkeys(doubtful, 0)
            for pc, taken in outcomes:
                counter = counters.get(key := (pc, history))
                if counter is None:
                    counters[key] = 1 + taken
                else:
                    tried[pc] += 1
                    missed[pc] += taken != (counter >= 2)
                    counters[key] = _NEXT_COUNTER[taken][counter]
                history = (history << 1 | taken) & mask
            for pc, times in tried.items():
                if times >= (8 if length else 1):
                    rates[pc] = min(rates[pc], missed[pc] / times)
        for pc, rate in rates.items():
            if not self._has_a_period([taken for each, taken in outcomes if each == pc]):
                self.traces[pc].mispredictions += rate * self.executions[pc]

    @staticmethod
    def _has_a_period(outcomes: list[bool]) -> bool:
        """As the exit of a loop with a fixed number of trips has, which a CPU learns."""
        rare = outcomes.count(True) * 2 < len(outcomes)
        places = [at for at, taken in enumerate(outcomes) if taken == rare]
        return len(set(map(sub, places[1:], places))) <= 1

    def add_accesses(self, last_lines: set[int]) -> set[int]:
        """Gives the instructions that load scattered lines, and renews `last_lines`."""
        sizes = {pc: flow.size for pc, flow in self.flows.items() if flow.size}
        displacements = {pc: self.flows[pc].displacement for pc in sizes}
        walks: dict[int, list[int]] = {pc: [] for pc in sizes}
        # For each line: the steps at which it was accessed first and last, and the bytes that were
        # accessed in it. And the lines that each instruction fetched.
        first_at: dict[int, int] = {}
        last_at: dict[int, int] = {}
        used: dict[int, int] = {}
        fetched: defaultdict[int, list[int]] = defaultdict(list)
        steps_taken = zip(count(), self.pcs, self.addresses)
        for when, pc, base in compress(steps_taken, map(sizes.__contains__, self.pcs)):
            walks[pc].append(address := base + displacements[pc])
            if (line := address // _LINE) in used:
                used[line] += sizes[pc]
            else:
                used[line], first_at[line] = sizes[pc], when
                fetched[pc].append(line)
            last_at[line] = when
        stores = (walk for pc, walk in walks.items() if self.flows[pc].stores)
        written = {address // _LINE for walk in stores for address in walk}
        scattered: set[int] = set()
        in_order: dict[int, Trace] = {}
        strided: defaultdict[int, list[int]] = defaultdict(list)  # instructions, by their stride
        for pc, lines in fetched.items():
            trace, walk = self.traces[pc], walks[pc]
            if len(lines) < 2:
                continue
            steps = list(map(sub, walk[1:], walk))
            ((stride, times),) = Counter(steps).most_common(1)
            regular, far = 2 * times > len(steps), median_low(map(abs, steps)) >= _FAR
            sparse = median_low(map(used.__getitem__, lines)) < _LINE // 2
            apart = far and 2 * sum(n + 1 in used or n - 1 in used for n in lines) <= len(lines)
            if regular and stride and (sparse or apart):
                strided[abs(stride)].append(pc)
            elif far and not regular and (sparse or apart):
                _add_scattered(trace, lines)
                scattered.update(lines)
            else:
                in_order |= dict.fromkeys(lines, trace)
        for stride, alike in strided.items():
            copies = _unrolling(stride, [walks[pc][0] for pc in alike])
            for pc in alike:
                walk, new_lines = walks[pc], len(fetched[pc])
                _add_strided(self.traces[pc], stride, copies, sizes[pc], walk, new_lines)
        _add_in_order(in_order, written, first_at, last_at, last_lines)
        last_lines.clear()
        last_lines.update(in_order)
        # A second load from such a line, as of a node's link after its value, waits for it too.
        return {
            pc
            for pc, walk in walks.items()
            if scattered and 2 * sum(each // _LINE in scattered for each in walk) > len(walk)
        }

    def add_chain(self, missing: set[int]) -> None:
        """The longest chain through some of the steps, scaled to all of them."""
        start = max(len(self.pcs) - _CHAIN_STEPS, 0) // 2
        end = min(start + _CHAIN_STEPS, len(self.pcs))
        nothing: _Chain = (0, 0, (), None)
        registers: dict[int, _Chain] = {}
        memory: dict[int, _Chain] = {}
        longest = nothing
        for pc, address in zip(self.pcs[start:end], self.addresses[start:end], strict=True):
            if not (flow := self.flows.get(pc)):
                registers.clear()
                continue
            before = nothing
            for register in flow.sources:
                if (chain := registers.get(register, nothing))[0] > before[0]:
                    before = chain
            cycles = before[0]
            links: tuple[Link, ...] = ()
            if flow.loads:
                load: Link = "miss" if pc in missing else "load"
                for register in flow.address_sources:
                    if (chain := registers.get(register, nothing))[0] + _CYCLES[load] > cycles:
                        before, links, cycles = chain, (load,), chain[0] + _CYCLES[load]
                stored = flow.size and memory.get(address + flow.displacement)
                if stored and stored[0] + _CYCLES["forwarding"] > cycles:
                    before, links = stored, ("forwarding",)
                    cycles = stored[0] + _CYCLES["forwarding"]
            if flow.link:
                links += (flow.link,)
                cycles += _CYCLES[flow.link]
            chain = (cycles, pc, links, before) if links else before
            if flow.advances:
                base = registers.get(flow.advances, nothing)
                registers[flow.advances] = base[0] + _CYCLES["integer"], pc, ("integer",), base
            for register in flow.results:
                registers[register] = chain
            if flow.stores and flow.size:
                memory[address + flow.displacement] = chain
            if cycles > longest[0]:
                longest = chain
        scale = len(self.pcs) / (end - start)
        last: _Chain | None = longest
        while last:
            for link in last[2]:
                table = self.traces[last[1]].chain
                table[link] = table.get(link, 0) + scale
            last = last[3]


def _unrolling(stride: int, starts: list[int]) -> int:
    """How many instructions share one walk: they start at even steps within the stride of each."""
    steps = Counter(b - a for a, b in pairwise(sorted(starts)) if _LINE // 2 <= b - a < stride)
    fitting = (
        stride // step
        for step, times in steps.items()
        if stride % step == 0 and (times + 1) * step >= stride
    )
    return max(fitting, default=1)


def _add_strided(
    trace: Trace, stride: int, copies: int, size: int, walk: list[int], new_lines: int
) -> None:
    """Lines far apart are fetched again at each return, unless they all fit in the cache's sets."""
    # In a stencil, most instructions follow another, and fetch next to none of their lines.
    own_lines = len({address // _LINE for address in walk})
    lines = len(walk) * new_lines / own_lines if stride >= _FAR else new_lines
    if 2 * lines > trace.strided_lines / max(trace.bursts, 1):
        # A return to the next line of each row looks like none, so another burst's run stands.
        known = trace.stride_run if trace.stride == stride // copies else None
        trace.stride, trace.stride_size = stride // copies, size
        returns = own_lines < 0.9 * len(walk) and stride >= _FAR
        trace.stride_run = copies * own_lines if returns else known
    trace.strided_lines += lines
    _keep_address(trace, walk[0])


def _add_scattered(trace: Trace, lines: list[int]) -> None:
    trace.scattered_lines += len(lines)
    spread = footprint(line * _LINE for line in lines)
    trace.scattered_over = max(trace.scattered_over or 0, spread or 0) or None


def _add_in_order(
    lines: dict[int, Trace],
    written: set[int],
    first_at: dict[int, int],
    last_at: dict[int, int],
    last_lines: set[int],
) -> None:
    """A stencil reads one array at several rows, but only the foremost row comes from afar.

    An array that two bursts in a row meet at the same lines is a small one, and stays near.
    """
    runs: list[list[int]] = []
    for line in sorted(lines):
        lines[line].written_lines += line in written
        lines[line].read_lines += line not in written
        if runs and line - runs[-1][-1] <= 2:
            runs[-1].append(line)
        else:
            runs.append([line])
    while runs:
        near = [run for run in runs if (run[0] - runs[0][0]) * _LINE < _NEAR]
        *trailing, foremost = sorted(near, key=len)
        trace = lines[foremost[0]]
        _keep_address(trace, foremost[0] * _LINE)
        for line in (line for run in trailing for line in run):
            lines[line].trailing_lines += 1
        # Short rows join into one run. Only the foremost still meets new lines later in the burst.
        middle = (
            min(map(first_at.__getitem__, foremost)) + max(map(last_at.__getitem__, foremost))
        ) / 2
        advance = 2 * sum(first_at[line] > middle for line in foremost)
        advance = min(advance, sum(line not in last_lines for line in foremost))
        if advance < _STEADY * len(foremost):
            trace.trailing_lines += len(foremost) - advance
        del runs[: len(near)]


def _keep_address(trace: Trace, address: int) -> None:
    if len(trace.addresses) < _MOST_ADDRESSES:
        trace.addresses.append(address)
