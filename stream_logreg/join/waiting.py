"""What a label join remembers of each id, until a deadline."""

import heapq
import math
from collections import OrderedDict, deque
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
        return lot_of(self.arrival)


def lot_of(arrival: int) -> int:
    """Multiples of the golden ratio: any run of arrivals, at any stride, spreads evenly."""
    return arrival * 0x9E3779B97F4A7C1 % 2**60


class PendingTable:
    """Entries by id, in order of arrival and of deadline. Every operation is O(log n)."""

    def __init__(self) -> None:
        self.entries: OrderedDict[str, Pending] = OrderedDict()
        self.feature_bytes = 0
        self.due_ms: float = math.inf  # the first deadline in the two below
        # By deadline: most entries come in that order, and only the others need a heap. Both may
        # hold entries that are gone, which are passed over when they reach the front.
        self._in_order: deque[Pending] = deque()
        self._out_of_order: list[Pending] = []
        self._by_lot: list[tuple[int, str]] | None = None  # likewise; made when it is needed

    def __len__(self) -> int:
        return len(self.entries)

    def put(self, entry: Pending) -> None:
        """Add an entry, or replace one with the same id, deadline, arrival and features."""
        entries, queue = self.entries, self._in_order
        is_new = entry.id not in entries
        entries[entry.id] = entry
        if not is_new:
            return
        self.feature_bytes += len(entry.features)
        if queue and entry < queue[-1]:
            heapq.heappush(self._out_of_order, entry)
        else:
            queue.append(entry)
        if entry.deadline_ms < self.due_ms:
            self.due_ms = entry.deadline_ms
        if self._by_lot is not None:
            heapq.heappush(self._by_lot, (entry.lot, entry.id))
            if self._is_stale(len(self._by_lot)):
                self._by_lot = None

    def pop(self, entry_id: str) -> Pending:
        entry = self.entries.pop(entry_id)
        self.feature_bytes -= len(entry.features)
        if self._is_stale(len(self._in_order) + len(self._out_of_order)):
            self._in_order, self._out_of_order = deque(sorted(self.entries.values())), []
            self.due_ms = self._in_order[0].deadline_ms if self.entries else math.inf
        return entry

    def _is_stale(self, listed: int) -> bool:
        """Whether an ordering of this length holds enough entries that are gone to be made anew."""
        return listed > 1000 + len(self.entries) * 3 // 2

    @property
    def oldest(self) -> Pending:
        return next(iter(self.entries.values()))

    def put_within(self, entry: Pending, capacity: int) -> list[Pending]:
        """Add an entry, and return the oldest ones, if they had to go to make room."""
        gone = []
        while len(self.entries) >= capacity:
            gone.append(self.pop(self.oldest.id))
        self.put(entry)
        return gone

    def pop_due(self, now_ms: int) -> Pending | None:
        """The entry whose deadline passed first, if any has."""
        queue, heap = self._in_order, self._out_of_order
        while self.due_ms <= now_ms:
            is_in_heap = heap and (not queue or heap[0] < queue[0])
            first = heapq.heappop(heap) if is_in_heap else queue.popleft()
            self.due_ms = queue[0].deadline_ms if queue else math.inf
            if heap and heap[0].deadline_ms < self.due_ms:
                self.due_ms = heap[0].deadline_ms
            if (entry := self.entries.get(first.id)) and entry.arrival == first.arrival:
                del self.entries[entry.id]
                self.feature_bytes -= len(entry.features)
                return entry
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
