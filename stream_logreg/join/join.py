"""The label join: an event is scored at once, waits for its label, and is learned at most once.

Time is the stream's, never the wall clock's, so a replay does what the service did.
"""

import copy
import heapq
import math
from collections import Counter
from collections.abc import Iterable
from enum import StrEnum
from typing import Self

import msgspec

from stream_logreg.config.model import JoinSettings, ModelSettings
from stream_logreg.events.event import Event, Labels
from stream_logreg.events.fields import as_text
from stream_logreg.join.stream_clock import MAX_WITNESSES, StreamClock
from stream_logreg.join.waiting import Pending, PendingTable

# What the features of waiting events may take, on average, before the cap is met by their size.
BYTES_AN_EVENT = 2048
_BYTES_AN_ENTRY = 100  # besides its features


class JoinOutcome(StrEnum):
    JOINED = "joined"  # events that got a label in time
    EXPIRED = "expired"  # events whose window closed with no label
    UNMATCHED = "unmatched"  # labels that came too late, or whose event never came
    EVICTED = "evicted"  # events that --max-pending left no room for, and that are not learned
    SELF_LABELLED = "self_labelled"  # events that came with a label, and so count as joined
    DUPLICATE = "duplicate"  # events and labels that repeat an id within its window
    NO_ID = "no_id"  # unlabelled events that no label can find


class SavedJoin(msgspec.Struct, forbid_unknown_fields=True):
    event_clock: StreamClock
    label_clock: StreamClock
    arrivals: int
    events_nest: bool
    waiting: list[Pending]
    early: list[Pending]
    settled: list[Pending]


class LabelJoin:
    def __init__(self, settings: JoinSettings, window_ms: int, outputs: int) -> None:
        self._settings = settings
        self._window_ms = window_ms
        self._outputs = outputs
        self._event_clock = StreamClock()
        self._label_clock = StreamClock()
        self._arrivals = 0
        self._events_nest = False  # whether any event has had a member for its features
        self.waiting = PendingTable()  # events that are scored, and not yet learned
        self.early = PendingTable()  # labels with no event yet
        self.settled = PendingTable()  # ids that are done with, kept to recognise duplicates
        self._free_tickets: list[int] | None = None  # a heap, made when it is first needed
        self._rows: list[Event] = []
        self._counts: Counter[JoinOutcome] = Counter()

    @classmethod
    def of(cls, settings: ModelSettings) -> Self | None:
        """None if labels come with their events."""
        if (window := settings.join.label_window) is None:
            return None
        return cls(settings.join, round(window.total_seconds() * 1000), len(settings.events.label))

    def process(self, events: Iterable[Event]) -> tuple[list[Event], Counter[JoinOutcome]]:
        """Turn events and labels into the rows to score and to learn, in order.

        An event that waits gets its `ticket`, and one that is not learned at once loses `learns`.
        """
        for event in events:
            self._observe(event)
            self._close_windows(self._now_ms)
            # Where events have a member for their features, a label may bring other fields along.
            is_label = event.is_flat and self._events_nest and event.labels and event.id is not None
            if event.features is None or is_label:
                self._on_label(event)
            else:
                self._on_event(event)
        result = self._rows, self._counts
        self._rows, self._counts = [], Counter()
        return result

    def finish(self) -> tuple[list[Event], Counter[JoinOutcome]]:
        """The stream is over: advance to the latest time seen on either topic."""
        self._close_windows(max(self._event_clock.final_ms, self._label_clock.final_ms))
        self._counts[JoinOutcome.UNMATCHED] += len(self.early)
        return self.process([])

    def _observe(self, event: Event) -> None:
        if event.on_labels_topic:
            # Labels that ran far ahead of the events would hide any silence after them.
            time_ms = min(event.time_ms, self._event_clock.latest_ms + self._window_ms + 1)
            self._label_clock.observe(time_ms, self._window_ms, witnesses=2)
        else:
            # The more windows a leap would close, the more records must vouch for it.
            witnesses = min(2 + len(self.waiting) // 100, MAX_WITNESSES)
            self._event_clock.observe(event.time_ms, self._window_ms, witnesses)

    @property
    def _now_ms(self) -> int:
        """A labels topic that lags or is silent holds the windows open."""
        if self._settings.labels_topic:
            return min(self._event_clock.now_ms, self._label_clock.now_ms)
        return self._event_clock.now_ms

    def _close_windows(self, now_ms: int) -> None:
        for entry in self.waiting.pop_due(now_ms):
            if entry.labels is None:
                self._counts[JoinOutcome.EXPIRED] += 1
            labels = entry.labels
            if self._settings.missing_label == "negative":
                labels = _merge(labels, (0.0,) * self._outputs)
            self._release(entry, labels)
        if unmatched := self.early.pop_due(now_ms):
            self._counts[JoinOutcome.UNMATCHED] += len(unmatched)
        self.settled.pop_due(now_ms)

    def _on_event(self, event: Event) -> None:
        self._rows.append(event)
        self._events_nest |= not event.is_flat
        if event.id is None:
            self._counts[JoinOutcome.NO_ID] += event.labels is None
            return
        event.learns = False
        entry = self._entry(event, labels=None)
        if entry.id in self.waiting.entries or entry.id in self.settled.entries:
            # Some producers label an event by sending it again. The first one's features count.
            if event.labels is None:
                self._counts[JoinOutcome.DUPLICATE] += 1
            else:
                self._on_label(event)
            return

        self._counts[JoinOutcome.SELF_LABELLED] += event.labels is not None
        if not self._admits_one_more():
            return
        event.ticket = self._new_ticket()
        entry = msgspec.structs.replace(entry, ticket=event.ticket, features=event.features)
        self.waiting.put(entry)

        labels = event.labels
        early = self.early.entries.get(entry.id)
        if early and abs(early.time_ms - entry.time_ms) <= self._window_ms:
            labels = _merge(labels, self.early.pop(entry.id).labels)
        if labels is not None:
            self._attach(entry, labels)

    def _admits_one_more(self) -> bool:
        """When full, it is the newcomer that goes. Evicting the oldest would take every event just
        before its window closed, and nothing would be learned; this way a fair sample is."""
        capacity = self._settings.max_pending
        if len(self.waiting) < capacity and self.waiting.feature_bytes < capacity * BYTES_AN_EVENT:
            return True
        self._counts[JoinOutcome.EVICTED] += 1
        oldest = self.waiting.oldest
        # One with a time far in the future would hold its place for good.
        is_stuck = oldest.deadline_ms > self._event_clock.latest_ms + 2 * self._window_ms
        if is_stuck:
            self._release(self.waiting.pop(oldest.id), None)
        return is_stuck

    def _on_label(self, label: Event) -> None:
        label_id, label.learns = as_text(label.id), False
        if event := self.waiting.entries.get(label_id):
            if label.time_ms <= event.time_ms + self._window_ms:
                self._attach(event, label.labels)
            else:
                self._counts[JoinOutcome.UNMATCHED] += 1
        elif label_id in self.settled.entries:
            self._counts[JoinOutcome.DUPLICATE] += 1
        elif early := self.early.entries.get(label_id):
            self.early.put(self._with_labels(early, label.labels))
        else:
            entry, capacity = self._entry(label, label.labels), self._settings.max_pending
            self._counts[JoinOutcome.UNMATCHED] += self.early.put_within(entry, capacity)

    def _attach(self, event: Pending, labels: Labels | None) -> None:
        self._counts[JoinOutcome.JOINED] += event.labels is None
        event = self._with_labels(event, labels)
        # Under "negative" positives wait too. Learned early, they would outnumber the negatives
        # of their time, and the model would predict far too many.
        if self._settings.missing_label == "negative" or any(map(math.isnan, event.labels or ())):
            self.waiting.put(event)
            return
        self.waiting.pop(event.id)
        self._release(event, event.labels)
        settled = Pending(event.deadline_ms, event.arrival, event.id, event.time_ms)
        self.settled.put_within(settled, self._settings.max_pending)

    def _with_labels(self, entry: Pending, labels: Labels | None) -> Pending:
        if entry.labels and labels:
            repeats = (not math.isnan(a + b) for a, b in zip(entry.labels, labels, strict=True))
            self._counts[JoinOutcome.DUPLICATE] += any(repeats)
        return msgspec.structs.replace(entry, labels=_merge(entry.labels, labels))

    def _release(self, event: Pending, labels: Labels | None) -> None:
        """Stop waiting for an event, and learn from it if it has labels."""
        if labels is not None and event.weight > 0:
            row = Event(
                None, event.id, event.features, labels, event.weight, True, ticket=event.ticket
            )
            self._rows.append(row)
        if self._free_tickets is not None:
            heapq.heappush(self._free_tickets, event.ticket)

    def _entry(self, event: Event, labels: Labels | None) -> Pending:
        self._arrivals += 1
        # A record that is behind the clock still gets a whole window: its partner is behind too.
        deadline_ms = max(event.time_ms, self._now_ms) + self._window_ms + 1
        return Pending(
            deadline_ms, self._arrivals, as_text(event.id), event.time_ms, labels, event.weight
        )

    def _new_ticket(self) -> int:
        """The lowest that no waiting event holds, so a restored join gives out the same ones."""
        if self._free_tickets is None:
            held = {entry.ticket for entry in self.waiting.entries.values()}
            self._free_tickets = [free for free in range(max(held, default=0)) if free not in held]
        # With none free, the tickets in use are exactly those below the number waiting.
        return heapq.heappop(self._free_tickets) if self._free_tickets else len(self.waiting)

    @property
    def size_bytes(self) -> int:
        """About what is saved of the join, and of the forecasts for its events."""
        entries = len(self.waiting) + len(self.early) + len(self.settled)
        return self.waiting.feature_bytes + _BYTES_AN_ENTRY * entries

    def save(self) -> SavedJoin:
        tables = (list(each.entries.values()) for each in (self.waiting, self.early, self.settled))
        clocks = self._event_clock, self._label_clock
        return SavedJoin(*clocks, self._arrivals, self._events_nest, *tables)

    def restore(self, saved: SavedJoin) -> None:
        """Take over its clocks, and add its entries to those that are here."""
        self._event_clock, self._label_clock = copy.deepcopy((saved.event_clock, saved.label_clock))
        self._arrivals, self._events_nest = saved.arrivals, saved.events_nest
        tables = self.waiting, self.early, self.settled
        for table, entries in zip(tables, (saved.waiting, saved.early, saved.settled), strict=True):
            for entry in entries:
                table.put(entry)
        self._free_tickets = None


def _merge(first: Labels | None, second: Labels | None) -> Labels | None:
    """For each output, a positive beats a negative, and either beats no label."""
    if first is None or second is None:
        return first or second
    return tuple(b if math.isnan(a) or b > a else a for a, b in zip(first, second, strict=True))
