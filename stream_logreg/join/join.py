"""The label join: an event is scored at once, waits for its label, and is learned at most once.

Time is the stream's, never the wall clock's, so a replay does what the service did.
"""

import copy
import heapq
import math
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Self

from msgspec.structs import replace

from stream_logreg.config.model import JoinSettings, ModelSettings
from stream_logreg.events.event import Arrival, Event, Labels
from stream_logreg.events.fields import as_text
from stream_logreg.join.clocks import JoinClock
from stream_logreg.join.positives import Positives
from stream_logreg.join.state import Joined, JoinOutcome, JoinState, SavedJoin, stored_id
from stream_logreg.join.waiting import Pending, PendingTable, lot_of
from stream_logreg.join.watch import Opening

# What the features of waiting events may take, on average, before the cap is met by their size.
BYTES_AN_EVENT = 2048
# So many unmatched flat records in a row are events after all; far fewer nested ones turn it back.
MIN_NESTING, MAX_NESTING = -100, 10_000
_BYTES_AN_ENTRY = 100  # besides its features
_EXPIRED, _JOINED = JoinOutcome.EXPIRED, JoinOutcome.JOINED  # an enum's are slow to look up


class LabelJoin:
    def __init__(self, settings: JoinSettings, window_ms: int, outputs: int) -> None:
        self._settings = settings
        self.window_ms = window_ms
        self._has_labels_topic = bool(settings.labels_topic)
        # What an event is learned as, if its window closes with no label.
        self._silence = (0.0,) * outputs if settings.missing_label == "negative" else None
        # Among events, a first label comes too late to hold the windows before it.
        self._awaits_first_labels = bool(self._has_labels_topic and self._silence)
        self.state = JoinState(opening=Opening())
        self.waiting = PendingTable()  # events that are scored, and not yet learned
        self.early = PendingTable()  # labels with no event yet
        self.settled = PendingTable()  # ids that are done with, kept to recognise duplicates
        self._free_tickets: list[int] | None = None  # a heap, made when it is first needed
        # These last for one call.
        self._rows: list[Event] = []
        self._counts: Counter[JoinOutcome] = Counter()
        self._arrival, self._deadline_ms = Arrival(0), 0  # of the record in hand
        self._work_left = math.inf
        self._now_ms = 0  # by which windows close
        self._is_at_an_edge = False

    @classmethod
    def of(cls, settings: ModelSettings) -> Self | None:
        """None if labels come with their events."""
        if (window := settings.join.label_window) is None:
            return None
        return cls(settings.join, round(window.total_seconds() * 1000), len(settings.events.label))

    def process(self, events: list[Event], max_work: float = math.inf) -> Joined:
        """Turn events and labels into rows, until about `max_work` bytes have stopped waiting.

        An event that waits gets its `ticket`, and one that is not learned at once loses `learns`.
        If the last one taken has `cut_after`, it must be given again, as must those not taken.
        """
        self._rows, self._counts, self._work_left = [], Counter(), max_work
        self._is_at_an_edge = self.state.is_at_an_edge
        for index, event in enumerate(events):
            assert event.arrival
            self._arrival = arrival = event.arrival
            if event.features is None and event.labels is None:  # one of `notices`
                clock, partitions = self.state.clock.of(arrival.on_labels_topic)
                partitions.expect(arrival.partition, clock.now_ms, arrival.time_ms)
            elif not self._advance(event, arrival):
                event.learns = False
                return Joined(self._rows, self._counts, events[: index + 1])
            elif event.features is None or self._is_label(event):
                self._on_label(event)
            else:
                self._on_event(event)
        return Joined(self._rows, self._counts, events)

    def finish(self) -> Joined:
        """The stream is over: advance to the latest time seen on either topic."""
        joined, state = self.process([]), self.state
        self._now_ms = state.clock.final_ms(self._has_labels_topic, self.window_ms)
        while self._close_one(self._now_ms):
            pass
        state.positives.finish()
        self._release_withheld()
        joined.counts[JoinOutcome.UNMATCHED] += len(self.early)
        return joined

    def expect_other_input(self) -> None:
        """What comes next may take up where the last record left off, or begin at another time.
        Its first records tell which, and so whether the events that wait can be learned."""
        state, waiting = self.state, self.waiting.entries.values()
        events, labels = state.clock.events, state.clock.labels
        state.expect_other_input(events.final_ms, waiting)
        end_ms = min(events.final_ms, labels.final_ms if self._has_labels_topic else math.inf)
        state.reopen(int(end_ms), waiting)
        state.clock, state.observed = JoinClock(events), None

    def note_skipped(self, partitions: Iterable[tuple[str, int]]) -> None:
        """Records of these partitions are passed over, and any may have been a label."""
        labels_topic, skipped = self._settings.labels_topic, self.state.skipped
        numbers = {number for topic, number in partitions if labels_topic in (None, topic)}
        skipped += sorted(numbers.difference(skipped))
        if numbers:
            self.state.note_gap(self.state.clock.now_ms(self._has_labels_topic))

    def notices(
        self, partitions: Iterable[tuple[str, int]], first_labels_ms: Mapping[int, int] = {}
    ) -> list[Event]:
        """Events that tell it of the input's partitions, since one that is silent counts too.
        `first_labels_ms` says when partitions of the labels topic begin, where that is known."""
        sources = ((topic == self._settings.labels_topic, number) for topic, number in partitions)
        arrivals = (
            Arrival(first_labels_ms.get(number, 0) if labels else 0, number, labels)
            for labels, number in sorted(sources)
            if number not in self.state.clock.of(labels)[1].known
        )
        return [Event(None, None, None, None, 1.0, False, each) for each in arrivals]

    @property
    def held_ms(self) -> int:
        """How far a slow partition or a silent labels topic keeps the windows behind the events."""
        clock = self.state.clock
        now_ms = clock.now_ms(self._has_labels_topic)
        first = self.waiting.oldest.time_ms if len(self.waiting) else clock.events.now_ms
        return max(0, clock.events.now_ms - (now_ms or first))

    @property
    def unwatched(self) -> int:
        """How many of the events that wait will not be learned, because of a gap."""
        waiting = self.waiting.entries.values() if self._silence else ()
        return sum(not self.state.covers(each) for each in waiting)

    def _advance(self, event: Event, arrival: Arrival) -> bool:
        """Move the clock to this event, and close what is due. False if the step ends first."""
        state = self.state
        if state.observed != (source := (arrival.on_labels_topic, arrival.partition)):
            if self._is_at_an_edge or (event.labels and self._silence):
                self._watch(event, arrival)
            elif state.clock.observe(arrival, self.window_ms, len(self.waiting.entries)):
                state.miss_partition(arrival, self._has_labels_topic)
        now_ms, time_ms = state.clock.now_ms(self._has_labels_topic), arrival.time_ms
        if self._awaits_first_labels and (opening := state.opening) and opening.in_doubt:
            now_ms = min(now_ms, opening.since_ms or 0)
        self._now_ms = now_ms
        # A record that is behind the clock still gets a whole window: its partner is behind too.
        self._deadline_ms = (time_ms if time_ms > now_ms else now_ms) + self.window_ms + 1
        closed = 0
        while self._work_left > 0 and closed != arrival.cut_after:
            if not self._close_one(now_ms):
                state.observed = None
                return True
            closed += 1
        arrival.cut_after, state.observed = closed, source
        return False

    def _watch(self, event: Event, arrival: Arrival) -> None:
        """Move the clock to a record that may show a gap in the labels."""
        state, clock, on_topic = self.state, self.state.clock, self._has_labels_topic
        may_be_label = arrival.on_labels_topic or not on_topic
        is_label = bool(may_be_label and event.labels and self._silence)
        if is_label and on_topic:
            state.question_silence(arrival.time_ms, self.window_ms, self.waiting.entries.values())
        if is_label and (opening := state.opening) and opening.is_undecided(arrival):
            match = self.waiting.entries.get(as_text(event.id))
            state.note_first_label(arrival, match.time_ms if match else None, self.window_ms)
        if clock.observe(arrival, self.window_ms, len(self.waiting.entries)):
            state.miss_partition(arrival, on_topic)

        own = clock.labels if on_topic else clock.events
        if is_label:
            state.note_label(own.now_ms)
        if self._is_at_an_edge:
            if state.observe_edge(arrival, may_be_label):
                self._counts[JoinOutcome.UNWATCHED] += len(self.waiting)
                self.waiting, self._free_tickets = PendingTable(), None
                state.positives = Positives()
            self._is_at_an_edge = state.is_at_an_edge
        if state.opening and state.opening.in_doubt:
            state.judge_first_labels(own.latest_ms)

    def _close_one(self, now_ms: int) -> bool:
        """Each `due_ms` is looked at here, which spares most events three calls."""
        if self.waiting.due_ms <= now_ms and (entry := self.waiting.pop_due(now_ms)):
            if not self._silence:
                self._close_under_drop(entry)
            elif entry.time_ms <= self.state.gap_end_ms and not self.state.covers(entry):
                self._counts[JoinOutcome.UNWATCHED] += 1
                self._release(entry, None)
            elif entry.labels is None:
                self._counts[_EXPIRED] += 1
                self._release(entry, self._silence)
            else:
                self._release(entry, _merge(entry.labels, self._silence))
        elif self.early.due_ms <= now_ms and (entry := self.early.pop_due(now_ms)):
            self._counts[JoinOutcome.UNMATCHED] += 1
            self.state.note_lost_label(entry.time_ms)
        elif not (self.settled.due_ms <= now_ms and self.settled.pop_due(now_ms)):
            return False
        self._work_left -= _BYTES_AN_ENTRY
        return True

    def _close_under_drop(self, event: Pending) -> None:
        positives = self.state.positives
        is_withheld = event.id in positives.withheld
        positives.expired += not is_withheld
        if event.labels is None:
            self._counts[_EXPIRED] += 1
            self._release(event, None)
        elif is_withheld or not self._learn_or_withhold(event):
            deadline_ms = self._now_ms + self.window_ms + 1
            self.waiting.put(replace(event, deadline_ms=deadline_ms))

    def _is_label(self, event: Event) -> bool:
        """Where events have a member for their features, a label may bring other fields along."""
        state, is_flat = self.state, self._arrival.is_flat
        could_be = is_flat and event.labels and event.id is not None
        is_label = bool(could_be and state.nesting > 0)
        if not (could_be and self._knows(as_text(event.id))):
            nesting = state.nesting + (-1 if is_flat else 1)
            state.nesting = nesting if MIN_NESTING <= nesting <= MAX_NESTING else state.nesting
        return is_label

    def _knows(self, event_id: str) -> bool:
        return event_id in self.waiting.entries or event_id in self.settled.entries

    def _on_event(self, event: Event) -> None:
        self._rows.append(event)
        if event.id is None:
            self._counts[JoinOutcome.NO_ID] += event.labels is None
            if event.labels and 0 in event.labels and not self._silence:
                self._count_labels(event.labels, self.state.arrivals)
            return
        event.learns, labels = False, event.labels
        event_id = event.id if type(event.id) is str else as_text(event.id)
        self.state.arrivals += 1
        time_ms = self._arrival.time_ms
        if event_id in self.waiting.entries or event_id in self.settled.entries:
            # Some producers label an event by sending it again. The first one's features count.
            if labels is None:
                self._counts[JoinOutcome.DUPLICATE] += 1
            else:
                self._on_label(event)
            return

        if labels is not None:
            self._counts[JoinOutcome.SELF_LABELLED] += 1
        may_lack_label = time_ms <= self.state.labels_lost_until_ms and self._silence
        if may_lack_label and not self.state.can_cover(time_ms):
            self._counts[JoinOutcome.UNWATCHED] += 1
            return
        early = self.early.entries.get(event_id)
        if early and abs(early.time_ms - time_ms) <= self.window_ms:
            labels = _merge(labels, self.early.pop(event_id).labels)
        waiting, capacity = self.waiting, self._settings.max_pending
        is_full = (
            len(waiting.entries) >= capacity or waiting.feature_bytes >= capacity * BYTES_AN_EVENT
        )
        if is_full and (labels is None or self._must_wait(labels)) and not self._make_way():
            return
        event.ticket = self._new_ticket()
        given_id = event.id if event.id is event_id else stored_id(event.id)
        entry = Pending(
            self._deadline_ms,
            self.state.arrivals,
            event_id,
            time_ms,
            None,
            event.weight,
            event.ticket,
            event.features or b"",
            event.views,
            None if isinstance(given_id, str) else given_id,
        )
        self.waiting.put(entry)
        if labels is not None:
            self._attach(entry, labels)

    def _must_wait(self, labels: Labels | None) -> bool:
        # Under "negative" positives wait too. Learned early, they would outnumber the negatives
        # of their time, and the model would predict far too many.
        return self._silence is not None or labels is None or any(map(math.isnan, labels))

    def _make_way(self) -> bool:
        """For the event in hand. While the join is full, the lowest lot goes, which may be its own.
        Lots know nothing of labels or of the time of day, so what is learned is a fair sample."""
        waiting, capacity = self.waiting, self._settings.max_pending
        while (
            len(waiting.entries) >= capacity or waiting.feature_bytes >= capacity * BYTES_AN_EVENT
        ):
            self._counts[JoinOutcome.EVICTED] += 1
            # One with a time far in the future goes first, or it would hold its place for good.
            leaving, latest_ms = waiting.oldest, self.state.clock.events.latest_ms
            if leaving.deadline_ms <= latest_ms + 2 * self.window_ms:
                leaving = waiting.first_to_go()
                if leaving.lot > lot_of(self.state.arrivals):
                    return False
            self.state.positives.withheld.pop(leaving.id, None)
            self._release(waiting.pop(leaving.id), None)
        return True

    def _on_label(self, label: Event) -> None:
        label_id = label.id if type(label.id) is str else as_text(label.id)
        label.learns = False
        if event := self.waiting.entries.get(label_id):
            if self._arrival.time_ms <= event.time_ms + self.window_ms:
                self._attach(event, label.labels)
            else:
                self._counts[JoinOutcome.UNMATCHED] += 1
        elif label_id in self.settled.entries:
            self._counts[JoinOutcome.DUPLICATE] += 1
        elif early := self.early.entries.get(label_id):
            self.early.put(self._with_labels(early, label.labels))
        else:
            self._hold_early(label_id, label)

    def _hold_early(self, label_id: str, label: Event) -> None:
        state, time_ms = self.state, self._arrival.time_ms
        state.arrivals += 1
        entry = Pending(
            self._deadline_ms, state.arrivals, label_id, time_ms, label.labels, label.weight
        )
        for lost in self.early.put_within(entry, self._settings.max_pending):
            self._counts[JoinOutcome.UNMATCHED] += 1
            state.note_lost_label(lost.time_ms)

    def _attach(self, event: Pending, labels: Labels | None) -> None:
        self._counts[_JOINED] += event.labels is None
        event = self._with_labels(event, labels)
        if self._must_wait(event.labels) or event.id in self.state.positives.withheld:
            self.waiting.put(event)
        elif self._learn_or_withhold(event):
            self._settle(event)
        else:
            self.waiting.put(event)

    def _learn_or_withhold(self, event: Pending) -> bool:
        """Under `drop`, for an event that gets no more labels. False if it must wait on."""
        positives, labels = self.state.positives, event.labels
        assert labels
        if event.weight > 0 and self._count_labels(labels, event.arrival):
            if positives.withholds(labels):
                positives.withheld[event.id] = None
                return False
            labels = self._learnable(labels)
        self._release(event, labels)
        return True

    def _count_labels(self, labels: Labels, arrival: int) -> bool:
        """Returns whether any output's positives are in doubt, or stopped."""
        positives = self.state.positives
        is_unusual = positives.observe(labels, arrival, self._now_ms, self.window_ms)
        if positives.withheld and not positives.is_paused:
            self._release_withheld()
        return is_unusual

    def _release_withheld(self) -> None:
        positives = self.state.positives
        for event_id in positives.withheld:
            event = self.waiting.entries[event_id]
            assert event.labels
            self._release(event, self._learnable(event.labels))
            self._settle(event)
        positives.withheld = {}

    def _learnable(self, labels: Labels) -> Labels | None:
        kept = self.state.positives.learnable(labels)
        self._counts[JoinOutcome.ONLY_POSITIVES] += kept is None
        return kept

    def _settle(self, event: Pending) -> None:
        """Take out an event that was released before its window closed."""
        self.waiting.pop(event.id)
        settled = Pending(event.deadline_ms, event.arrival, event.id, event.time_ms)
        self.settled.put_within(settled, self._settings.max_pending)

    def _with_labels(self, entry: Pending, labels: Labels | None) -> Pending:
        if entry.labels and labels:
            repeats = (not math.isnan(a + b) for a, b in zip(entry.labels, labels, strict=True))
            self._counts[JoinOutcome.DUPLICATE] += any(repeats)
            labels = _merge(entry.labels, labels)
        return replace(entry, labels=labels or entry.labels)

    def _release(self, event: Pending, labels: Labels | None) -> None:
        """Stop waiting for an event, and learn from it if it has labels."""
        if labels is not None and event.weight > 0:
            given_id = event.id if event.number is None else event.number
            features, weight = event.features, event.weight
            self._rows.append(
                Event(
                    None, given_id, features, labels, weight, True, None, event.ticket, event.views
                )
            )
            self.state.has_taught = True
            self._work_left -= len(features) + _BYTES_AN_ENTRY
        if self._free_tickets is not None:
            heapq.heappush(self._free_tickets, event.ticket)

    def _new_ticket(self) -> int:
        """The lowest that no waiting event holds, so a restored join gives out the same ones."""
        if self._free_tickets is None:
            held = {entry.ticket for entry in self.waiting.entries.values()}
            self._free_tickets = [free for free in range(max(held, default=0)) if free not in held]
        # With none free, the tickets in use are exactly those below the number waiting.
        return (
            heapq.heappop(self._free_tickets) if self._free_tickets else len(self.waiting.entries)
        )

    @property
    def size_bytes(self) -> int:
        """About what is saved of the join, and of the forecasts for its events."""
        entries = len(self.waiting) + len(self.early) + len(self.settled)
        return self.waiting.feature_bytes + _BYTES_AN_ENTRY * entries

    def save(self) -> SavedJoin:
        tables = (list(each.entries.values()) for each in (self.waiting, self.early, self.settled))
        return SavedJoin(self.state, *tables)

    def restore(self, saved: SavedJoin) -> None:
        """Take over its state, and add its entries to those that are here."""
        self.state = copy.deepcopy(saved.state)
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
