"""The label join: an event is scored at once, waits for its label, and is learned at most once.

Time is the stream's, never the wall clock's, so a replay does what the service did. Compiled code
decides, by numbers alone. The ids, features and notes stay here, at the slots that it gives them.
"""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, Protocol, Self

import numpy as np

from stream_logreg.arrays import Floats, Indices, Objects
from stream_logreg.config.model import ModelSettings
from stream_logreg.events.batch import REPORT, Batch
from stream_logreg.events.event import NO_PLACE, NOTES, Events
from stream_logreg.events.fields import id_texts
from stream_logreg.events.notes import sizes_of
from stream_logreg.events.packed import NO_FEATURES
from stream_logreg.join import clocks, eviction, matching, pool, watch
from stream_logreg.join.delays import AGE_DIVISORS
from stream_logreg.join.pool import AT_THE_CLOSE, BY_AGE, EARLY, SETTLED, WAITING, Pool
from stream_logreg.join.saved import NUMBER_COLUMNS, Entries, SavedJoin, storable
from stream_logreg.join.state import EVENTS, NEVER, JoinState, Rules
from stream_logreg.join.stream_clock import latest_ms
from stream_logreg.join.turn import (
    BYTES_AN_ENTRY,
    NO_CUT,
    PROGRESS,
    Given,
    JoinOutcome,
    Output,
    Turn,
    enter_all,
)

_LEAST_CAPACITY = 1024
_KEYS_AT_ONCE = 2**16  # their spellings take more memory than their entries


class Joined(NamedTuple):
    batch: Batch
    # Of each row's event:
    times_ms: Indices
    notes: Objects
    counts: Counter[JoinOutcome]
    taken: int  # of the events, from the first
    # If it stopped at the last of those, which must be given again: the windows that it had closed.
    cut_after: int = NO_CUT
    # For each label that was its event's first: milliseconds since that, and what that stands for.
    delays: Floats = np.zeros((0, 2))

    def finished(self, events: Events) -> Events:
        """Those of the step's events that will not be given again."""
        count = self.taken - (self.cut_after != NO_CUT)
        return events if count == len(events) else events.take(slice(count))

    @classmethod
    def without_join(cls, events: Events, batch: Batch) -> Self:
        return cls(batch, events.times_ms, events.notes, Counter(), len(events))


class Models(Protocol):
    def run(self, batch: Batch) -> None:
        """Score and learn the next rows."""

    def importances(self, tickets: Indices) -> Floats:
        """Of events that wait: how much each is likely to teach. It is over 0."""

    def note_evicted(
        self, tickets: Indices, ids: Objects, deadlines_ms: Indices, now_ms: int
    ) -> None:
        """These events wait no longer, but their labels may yet come."""


class LabelJoin:
    def __init__(
        self, settings: ModelSettings, window_ms: int, views: int, gives_shares: bool = False
    ) -> None:
        join, self._outputs, self._views = settings.join, len(settings.events.label), views
        self._labels_topic, self.window_ms = join.labels_topic, window_ms
        self.rules = Rules(
            window_ms=window_ms,
            has_labels_topic=bool(join.labels_topic),
            infers_negatives=join.missing_label == "negative",
            max_pending=join.max_pending,
            has_label_times=bool(join.own_label_time),
            learns_early=settings.learns_early,
            gives_shares=gives_shares,
            ages_ms=window_ms // np.array([*AGE_DIVISORS, 1]) - window_ms,
        )
        self.state = JoinState.new(self._outputs)
        self._allocate(_LEAST_CAPACITY)

    @classmethod
    def of(cls, settings: ModelSettings, views: int = 1, gives_shares: bool = False) -> Self | None:
        """None if labels come with their events."""
        if (window := settings.join.label_window) is None:
            return None
        return cls(settings, round(window.total_seconds() * 1000), views, gives_shares)

    def process(
        self, events: Events, models: Models, max_work: float = math.inf, cut_after: int = NO_CUT
    ) -> Joined:
        """Turn events and labels into rows, and have the models run them. It stops once rows of
        about `max_work` bytes have come due, or `cut_after` entries at the last event."""
        return self._turn(events, models, max_work, cut_after, NEVER)

    def finish(self, models: Models) -> Joined:
        """The stream is over: advance to the latest time seen on either topic, or of any label."""
        none = Events.blank(0, self._outputs, self._views)
        known_ms = self._pool.entries["known_ms"][self._slots(WAITING)]
        final_ms = known_ms[known_ms < AT_THE_CLOSE].max(
            initial=clocks.final_ms(self.state, self.rules)
        )
        return self._turn(none, models, math.inf, NO_CUT, int(final_ms))

    def notices(
        self, partitions: Iterable[tuple[str, int]], first_labels_ms: Mapping[int, int] = {}
    ) -> Events:
        """Events that tell it of the input's partitions, since one that is silent counts too.
        `first_labels_ms` says when partitions of the labels topic begin, where that is known."""
        known = set(zip(*self.state.partitions["is_known"].T.nonzero(), strict=True))
        new = {(topic == self._labels_topic, number) for topic, number in partitions} - known
        events = Events.blank(len(new), self._outputs, self._views)
        for row, (on_topic, number) in enumerate(sorted(new)):
            events.on_labels_topic[row], events.partitions[row] = on_topic, number
            events.times_ms[row] = first_labels_ms.get(number, 0) if on_topic else 0
        return events

    def note_shares(self, shares: Sequence[float]) -> None:
        """Of positives, in what the model had learned before its first event here."""
        self.state.runs["first_share"], self.state.runs["has_first_share"] = shares, True

    def note_skipped(self, partitions: Iterable[tuple[str, int]]) -> None:
        """Records of these partitions are passed over, and any may have been a label."""
        if numbers := [n for topic, n in partitions if self._labels_topic in (None, topic)]:
            self.state = state = self.state.copied(max(numbers) + 1)
            state.partitions["is_skipped"][numbers, int(self.rules.has_labels_topic)] = True
            state.watch[0].skipped = state.partitions["is_skipped"].sum()
            watch.note_gap(state.watch[0], self.now_ms)

    def count(self, table: int = WAITING) -> int:
        return int(self._pool.sizes[BY_AGE + table])

    def entries(self, table: int = WAITING) -> Entries:
        """A copy."""
        slots = self._slots(table)
        numbers = (self._pool.entries[name][slots] for name in NUMBER_COLUMNS)
        contents = self._ids[slots], self._features[slots], self._notes[slots]
        return Entries(*contents, self._pool.labels[slots], *numbers)

    def waiting_under(self, ids: Objects) -> Iterator[tuple[int, Objects, Objects]]:
        """For each id that an event waits under: its place, and that event's features and notes."""
        slots = np.empty(len(ids), np.int64)
        pool.find_waiting(self._pool, _keys_of(storable(ids)), slots)
        for place in slots.nonzero()[0].tolist():
            yield place, self._features[slots[place]], self._notes[slots[place]]

    def _slots(self, table: int) -> Indices:
        """The oldest first."""
        items = self._pool.heaps[BY_AGE + table, : self.count(table)]
        return np.asarray(items["slot"][items["key"].argsort()])

    @property
    def now_ms(self) -> int:
        return clocks.now_ms(self.state, self.rules.has_labels_topic)

    @property
    def held_ms(self) -> int:
        """How far a slow partition or a silent labels topic keeps the windows behind the events."""
        events_ms, oldest = self.state.clocks[EVENTS].now_ms, self._pool.heaps[BY_AGE + WAITING, 0]
        first_ms = self._pool.entries[oldest.slot].time_ms if self.count() else events_ms
        return max(0, int(events_ms - (self.now_ms or first_ms)))

    @property
    def leap_ms(self) -> int:
        """How far the latest events are ahead of their clock, which does not believe them yet."""
        return int(latest_ms(self.state.clocks[EVENTS]) - self.state.clocks[EVENTS].now_ms)

    @property
    def unwatched(self) -> int:
        """How many of the events that wait will not be learned, because of a gap."""
        own = self.entries()
        in_gap = watch.is_in_gap(self.state.watch[0], own.time_ms, own.arrival)
        return int(in_gap.sum()) if self.rules.infers_negatives else 0

    @property
    def unlearned_positives(self) -> list[int]:
        """For each output, those of its run, if that is not being learned."""
        runs = self.state.runs
        return list((runs["positives"] * (runs["is_paused"] | runs["is_stopped"])).tolist())

    @property
    def size_bytes(self) -> int:
        """About what is saved of the join, and of the forecasts for its events."""
        feature_bytes = int(self._pool.totals[0].feature_bytes)
        return feature_bytes * self._views + BYTES_AN_ENTRY * self._entry_count

    @property
    def _entry_count(self) -> int:
        return sum(map(self.count, (WAITING, EARLY, SETTLED)))

    def save(self) -> SavedJoin:
        return SavedJoin(self.state.copied(), *map(self.entries, (WAITING, EARLY, SETTLED)))

    def restore(self, saved: SavedJoin) -> None:
        """In place of all that is here."""
        entries = Entries.concatenate(saved[1:])
        tickets = int(saved.waiting.ticket.max(initial=-1)) + 1
        self.state = saved.state.copied()
        self._allocate(_LEAST_CAPACITY + max(len(entries), tickets) * 3 // 2)
        slots = slice(1, len(entries) + 1)
        self._ids[slots], self._features[slots] = entries.ids, entries.features
        self._notes[slots] = entries.notes
        self._pool.labels[slots], own = entries.labels, self._pool.entries[slots]
        for name in NUMBER_COLUMNS:
            own[name] = getattr(entries, name)
        for first in range(0, len(entries), _KEYS_AT_ONCE):
            own["key"][first:][:_KEYS_AT_ONCE] = _keys_of(entries.ids[first:][:_KEYS_AT_ONCE])
        own["size_bytes"] = sizes_of(entries.features, entries.notes)
        own["table"] = np.repeat([WAITING, EARLY, SETTLED], list(map(len, saved[1:])))
        own["event"] = NO_PLACE
        self._pool.totals[0].slots, self._pool.totals[0].tickets = len(entries), tickets
        enter_all(self.rules, self._pool, np.delete(np.arange(tickets), saved.waiting.ticket))

    def _allocate(self, capacity: int) -> None:
        self._pool, self._events = Pool.of(capacity, self._outputs), 0
        self._ids = np.empty(capacity, object)
        self._features = np.empty((capacity, self._views), object)
        self._notes = np.empty((capacity, NOTES), object)

    def _make_room(self, events: Events) -> None:
        """Each event makes one entry at most, and takes one ticket."""
        needed = max(self._entry_count, int(self._pool.totals[0].tickets)) + len(events)
        if needed >= len(self._ids):
            self._pool = self._pool.grown(capacity := needed * 3 // 2)
            self._ids, self._features, self._notes = (
                np.concatenate([each, np.empty((capacity - len(each), *each.shape[1:]), object)])
                for each in (self._ids, self._features, self._notes)
            )
        if (partitions := events.partitions.max(initial=-1) + 1) > len(self.state.partitions):
            self.state = self.state.copied(partitions)

    def _turn(
        self, events: Events, models: Models, max_work: float, cut_after: int, final_ms: int
    ) -> Joined:
        """Eviction goes by scores, so the models run before each round."""
        self._make_room(events)
        events = replace(events, ids=(ids := storable(events.ids)))
        given = Given(
            _keys_of(ids),
            np.not_equal(ids, None),  # type: ignore[call-overload]
            sizes_of(events.features, events.notes),
            *(np.ascontiguousarray(getattr(events, name)) for name in Given._fields[3:]),
        )
        out, progress = Output.of(len(events), self.count(), self._outputs), np.zeros(1, PROGRESS)
        own, turn = progress[0], Turn(self.rules, self.state, self._pool, out, progress)
        own.first_event, own.work_left, own.cut_after = self._events, max_work, NO_CUT
        batches: list[Batch] = []
        evicted = np.zeros(0, np.int64)
        while not batches or own.is_full:
            first_row = own.rows
            matching.process(turn, given, evicted, cut_after, final_ms)
            batches.append(self._batch(out, slice(first_row, own.rows), events))
            models.run(batches[-1])
            if own.is_full:
                evicted = self._evict(models, events, int(own.now_ms))
        rows = out.rows[: own.rows]
        times_ms, notes = rows["time_ms"].copy(), self._notes[rows["slot"]]
        [new] = (rows["event"] >= 0).nonzero()
        times_ms[new], notes[new] = (
            events.times_ms[rows["event"][new]],
            events.notes[rows["event"][new]],
        )
        self._keep(events, out.slots, out.released[: own.released])
        counts = +Counter(dict(zip(JoinOutcome, out.counts.item(), strict=True)))
        batch, delays = Batch.concatenate(batches), out.delays[out.delays[:, 1] > 0]
        return Joined(batch, times_ms, notes, counts, int(own.taken), int(own.cut_after), delays)

    def _batch(self, out: Output, places: slice, given: Events) -> Batch:
        rows = out.rows[places]
        ids, features = self._contents(rows["slot"], rows["event"], given)
        features[rows["kind"] == REPORT] = NO_FEATURES
        return Batch(
            kinds=rows["kind"].copy(),
            events=np.maximum(rows["event"], NO_PLACE),
            ids=ids,
            features=features,
            labels=out.labels[places].copy(),
            weights=rows["weight"].copy(),
            tickets=rows["ticket"].copy(),
            shares=out.shares[places].copy(),
            stands_for=rows["stands_for"].copy(),
            thinning=rows["thinning"].copy(),
        )

    def _contents(self, slots: Indices, events: Indices, given: Events) -> tuple[Objects, Objects]:
        """Ids and features. Those of this call's `events` are not yet kept at their slots."""
        ids, features, is_new = self._ids[slots], self._features[slots], events >= 0
        ids[is_new], features[is_new] = given.ids[events[is_new]], given.features[events[is_new]]
        return ids, features

    def _evict(self, models: Models, given: Events, now_ms: int) -> Indices:
        """Returns the slots to drop."""
        slots = eviction.choose(self.rules, self.state, self._pool, models.importances)
        counted = slots[self._pool.entries["weight"][slots] > 0]
        own = self._pool.entries[counted]
        ids, _ = self._contents(counted, own["event"] - self._events, given)
        models.note_evicted(own["ticket"], ids, own["deadline_ms"].copy(), now_ms)
        return slots

    def _keep(self, events: Events, slots: Indices, released: Indices) -> None:
        """Of the events that have made entries. A slot may have changed hands within the call."""
        entries, self._features[released], self._notes[released] = self._pool.entries, None, None
        is_kept = entries["event"][slots] == self._events + np.arange(len(slots))
        is_kept &= slots != pool.NO_SLOT
        waits = is_kept & (entries["table"][slots] == WAITING)
        self._ids[slots[is_kept]], held = events.ids[is_kept], slots[waits]
        self._features[held], self._notes[held] = events.features[waits], events.notes[waits]
        self._events += len(slots)


def _keys_of(ids: Objects) -> Indices:
    given = ids.tolist()
    texts = id_texts(given)
    keys = np.empty((len(texts), 2), np.int64)
    for column, spellings in enumerate((texts, map("#".__add__, texts))):
        keys[:, column] = np.fromiter(map(hash, spellings), np.int64, len(texts))
    if None in given:  # these must find nothing, and spread over the buckets
        nameless = np.equal(ids, None)  # type: ignore[call-overload]
        keys[nameless] = np.random.default_rng().integers(2**62, size=(nameless.sum(), 2))
    return keys
