"""The array libraries' gauges, and the listings of their operations."""

from contextlib import AbstractContextManager
from typing import Any

from flopline.capture.loops.copies import Verdicts
from flopline.capture.loops.listing import Listing
from flopline.capture.loops.track import Track
from flopline.capture.loops.tracker import Tracker
from flopline.capture.user_code import UserCode
from flopline.errors import FloplineError
from flopline.libraries.array_hooks import ArrayHooks
from flopline.libraries.hooks import Site, quiet
from flopline.profile.loops import Resource

_MOST_STOCKS = 256
_SHORT_QUEUE = 100  # launches; draining a longer one would hide that it grows


class Devices:
    def __init__(self, tracker: Tracker, user_code: UserCode) -> None:
        self.stock_keys: dict[tuple[int, Resource], None] = {}  # in the order of `read`'s stocks
        self.notes: list[str] = []
        self._tracker = tracker
        self._verdicts = Verdicts()
        self._hooks: ArrayHooks | None = ArrayHooks(user_code.__contains__, self._note_fault)
        try:
            self._hooks.open()
        except FloplineError:
            self._hooks = None
            self.notes.append("Devices and copies were not watched, because ops() was recording.")

    def _note_fault(self, fault: str) -> None:
        self.notes.append(f"Some array operations were not seen: {fault}")

    def close(self) -> None:
        if self._hooks:
            self._hooks.close()

    def unseen(self) -> AbstractContextManager[None]:
        return quiet()

    def _number(self, site: Site | None) -> int:
        return self._tracker.number((self._tracker.frame(*site),)) if site else 0

    def read(self) -> tuple[dict[str, int], list[int]]:
        """The gauges, and a stock for each of `stock_keys`."""
        hooks = self._hooks
        if hooks is None:
            return {}, []
        has_opencl = "pyopencl" in hooks.libraries
        readings: dict[Resource, dict[Site | None, int]] = {"device": hooks.device_memory_sites()}
        if has_opencl:  # the other libraries bound their queues, and hand out no events
            readings |= {"pending": hooks.pending_sites(), "events": hooks.live_events()}
        gauges: dict[str, int] = {
            name: sum(sites.values()) for name, sites in readings.items() if sites or has_opencl
        }
        if has_opencl:
            gauges["transfers"], gauges["transfer_bytes"] = hooks.transfers()
        stocks = {
            (self._number(site), resource): amount
            for resource, sites in readings.items()
            for site, amount in sites.items()
            if site
        }
        if len(self.stock_keys) < _MOST_STOCKS:
            self.stock_keys |= dict.fromkeys(stocks)
        return gauges, [stocks.get(key, 0) for key in self.stock_keys]

    def start_listing(self, track: Track) -> Listing:
        self._verdicts.may_drain = track.series.latest("pending") < _SHORT_QUEUE
        listing = Listing(self._number, self._verdicts, track.counter.busy_seconds, self._deafen)
        if self._hooks:
            self._hooks.listen(listing)
        return listing

    def _deafen(self) -> None:
        if self._hooks:
            self._hooks.listen(None)

    def end_listing(self, listing: Listing, track: Track) -> None:
        self._deafen()
        if listing.is_enough:
            track.movements, track.results = listing.movements(), listing.results

    def memory_limit(self) -> int | None:
        """The memory of the CUDA device that PyTorch or CuPy is using, if one is."""
        libraries: dict[str, Any] = self._hooks.libraries if self._hooks else {}
        if "torch" in libraries and libraries["torch"].device_memory():
            cuda = libraries["torch"].module.cuda
            return int(cuda.get_device_properties(cuda.current_device()).total_memory)
        if "cupy" in libraries and libraries["cupy"].device_memory():
            return int(libraries["cupy"].module.cuda.Device().mem_info[1])
        return self._verdicts.device_memory
