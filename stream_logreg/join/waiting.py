"""What a label join remembers of each id, until a deadline."""

import heapq
from collections import OrderedDict
from collections.abc import Iterable
from typing import Self

from msgspec import Struct, structs

from stream_logreg.events.event import NO_TICKET, Labels


class Pending(Struct, frozen=True, order=True, array_like=True, gc=False):
    """An event that waits for its label, a label that waits for its event, or a bare id."""

    deadline_ms: int
    arrival: int  # unique, so entries with one deadline expire in the order they came
    id: str
    time_ms: int
    labels: Labels | None = None
    weight: float = 1.0
    ticket: int = NO_TICKET
    features: bytes = b""
    views: tuple[bytes, ...] = ()  # these count toward no cap, or a challenger could evict events
    number: int | float | None = None  # a waiting event's id, if that came as a number

    def view(self, place: int) -> bytes:
        """The first is the published model's."""
        return self.views[place - 1] if place else self.features

    def with_views(self, views: Iterable[bytes]) -> Self:
        first, *others = views
        return structs.replace(self, features=first, views=tuple(others))

    @property
    def lot(self) -> int:
        """Multiples of the golden ratio: any run of arrivals, at any stride, spreads evenly."""
        return self.arrival * 0x9E3779B97F4A7C1 % 2**60


class PendingTable:
    """Entries by id, in order of arrival and of deadline. Every operation is O(log n)."""

    def __init__(self) -> None:
        self.entries: OrderedDict[str, Pending] = OrderedDict()
        self.feature_bytes = 0
        # May hold entries that are gone; they are passed over when they reach the top.
        self._by_deadline: list[Pending] = []
        self._by_lot: list[tuple[int, str]] | None = None  # likewise; made when it is needed

    def __len__(self) -> int:
        return len(self.entries)

    def put(self, entry: Pending) -> None:
        """Add an entry, or replace one with the same id, deadline, arrival and features."""
        is_new = entry.id not in self.entries
        self.entries[entry.id] = entry
        if is_new:
            self.feature_bytes += len(entry.features)
            heapq.heappush(self._by_deadline, entry)
            if self._by_lot is not None:
                heapq.heappush(self._by_lot, (entry.lot, entry.id))

    def pop(self, entry_id: str) -> Pending:
        entry = self.entries.pop(entry_id)
        self.feature_bytes -= len(entry.features)
        if len(self._by_deadline) > 1000 + len(self.entries) * 3 // 2:
            self._by_deadline = list(self.entries.values())
            heapq.heapify(self._by_deadline)
        if self._by_lot and len(self._by_lot) > 1000 + len(self.entries) * 3 // 2:
            self._by_lot = None
        return entry

    @property
    def oldest(self) -> Pending:
        return next(iter(self.entries.values()))

    def put_within(self, entry: Pending, capacity: int) -> list[Pending]:
        """Add an entry, and return the oldest ones, if they had to go to make room."""
        gone = [self.pop(self.oldest.id) for _ in range(len(self) + 1 - capacity)]
        self.put(entry)
        return gone

    def pop_due(self, now_ms: int) -> Pending | None:
        """The entry whose deadline passed first, if any has."""
        while self._by_deadline and self._by_deadline[0].deadline_ms <= now_ms:
            top = heapq.heappop(self._by_deadline)
            current = self.entries.get(top.id)
            if current is not None and current.arrival == top.arrival:
                return self.pop(top.id)
        return None

    def first_to_go(self) -> Pending:
        """The entry with the lowest `lot`."""
        if self._by_lot is None:
            self._by_lot = [(each.lot, each.id) for each in self.entries.values()]
            heapq.heapify(self._by_lot)
        while True:
            lot, entry_id = self._by_lot[0]
            if (entry := self.entries.get(entry_id)) and entry.lot == lot:
                return entry
            heapq.heappop(self._by_lot)
