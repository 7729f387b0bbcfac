"""One model's entities: their tables, the regression on them, and the calls into the loop."""

from collections.abc import Callable, Iterable
from typing import Any, Self

import numpy as np
from msgspec import Struct, structs
from numpy.typing import NDArray

from stream_logreg.arrays import Floats, Indices, Objects, StoredArray
from stream_logreg.config.model import MAX_ENTITY_FIELDS, EventSettings
from stream_logreg.events.batch import AFTER, REPORT, Batch
from stream_logreg.events.event import NO_TICKET
from stream_logreg.events.packed import pack
from stream_logreg.events.selection import canonical
from stream_logreg.events.translator import flags_by_name
from stream_logreg.features.examples import Lessons
from stream_logreg.model.entities import choice, loop, readings
from stream_logreg.model.entities.choice import TRIAL, Choice, Schedule, Wishes
from stream_logreg.model.entities.evicted import Evicted
from stream_logreg.model.entities.layout import Layout, common_places
from stream_logreg.model.entities.regression import Inputs, Weights
from stream_logreg.model.entities.sample import Sample, SavedSample
from stream_logreg.model.entities.sightings import MAX_AMOUNTS, FieldFinder, Sightings
from stream_logreg.model.entities.state import Columns, EntityArrays, FirstModel
from stream_logreg.model.entities.table import FIELDS, KEY, EntityTable
from stream_logreg.model.entities.waiting import Remembered


class SavedEntities(Struct, forbid_unknown_fields=True):
    fields: list[str]
    amounts: list[str]
    schedule: Schedule
    sample: SavedSample
    learned: dict[str, StoredArray]
    waiting: dict[str, StoredArray]


class Entities:
    """While it has no `fields` it keeps nothing of any event, but for a sample now and then."""

    weights: Weights
    _unaided: Weights
    _evicted: Evicted

    def __init__(self, events: EventSettings) -> None:
        self._outputs, self._wishes = len(events.label), _wishes_of(events)
        self._schedule, self._sample = Schedule(), Sample()
        self._values, self._pairs = (
            EntityTable(each, events.max_entities) for each in readings.columns(self._outputs)
        )
        self._clock = np.zeros(1, np.int64)
        self._begin(Layout(self._wishes.named, []))

    @classmethod
    def restore(cls, saved: SavedEntities, events: EventSettings) -> Self:
        """Raises `ValueError` unless compiled code can trust it."""
        fields, amounts, schedule = saved.fields, saved.amounts, saved.schedule
        fits = len(set(fields)) == len(fields) <= MAX_ENTITY_FIELDS and len(amounts) <= MAX_AMOUNTS
        if not (fits and 0 <= schedule.age < schedule.review_age):
            raise ValueError("its entity fields or their next review are out of range")
        entities = cls(events)
        entities._schedule, entities._sample = schedule, Sample.restore(saved.sample)
        entities._begin(Layout(fields, amounts))
        entities._reserve(saved.waiting["keys"].shape[0])
        entities._values.restore(saved.learned["values"].view().astype(np.uint64, copy=False))
        entities._pairs.restore(saved.learned["pairs"].view().astype(np.uint64, copy=False))
        entities._evicted.table.restore(
            saved.waiting["evicted"].view().astype(np.uint64, copy=False)
        )
        stored = saved.learned | saved.waiting
        for name, array in (entities._numbers() | entities._waiting_now._asdict()).items():
            array[:] = stored[name].view().reshape(array.shape)
        return entities

    def save(self) -> SavedEntities:
        """Its arrays are views, which learning will alter."""
        arrays = self._numbers() | {"values": self._values.words, "pairs": self._pairs.words}
        learned, waiting = (
            {name: StoredArray.of(array) for name, array in each.items()}
            for each in (
                arrays,
                self._waiting_now._asdict() | {"evicted": self._evicted.table.words},
            )
        )
        fields, amounts = self.layout.fields, self.layout.amounts
        return SavedEntities(fields, amounts, self._schedule, self._sample.save(), learned, waiting)

    @property
    def fields(self) -> list[str]:
        return self.layout.fields

    @property
    def counts(self) -> dict[str, int]:
        """How many it holds a history of."""
        evicted = {"evicted_events": len(self._evicted.table)} if len(self._evicted.table) else {}
        return {"values": len(self._values), "pairs": len(self._pairs)} | evicted

    def has_values_of(self, field: str) -> bool:
        bits = self._values.numbers[:, FIELDS]
        return field in self.fields and 1 << self.fields.index(field) in bits

    @property
    def size_bytes(self) -> int:
        """About what is saved."""
        arrays = self._values.words, self._pairs.words, *self.weights, *self._waiting_now
        return sum(each.nbytes for each in (*arrays, self._evicted.table.words))

    @property
    def events_to_review(self) -> int:
        """How many more that teach or wait."""
        return self._schedule.review_age - self._schedule.age

    @property
    def waiting_shifts(self) -> Floats:
        """[tickets, outputs]: what it added to the logits of the events that wait."""
        return self._waiting_now.shifts

    def sight(self, batch: Batch, first_logits: Floats) -> Sightings:
        keys, numbers = self._finder.read(batch.features[:, 0].tolist())
        sightings, count = Sightings.blank(len(batch), self._outputs), len(self.fields)
        sightings.keys[:, :count], sightings.logits[:] = keys[:, :count], first_logits
        sightings.amounts[:, : len(self.layout.amounts)] = numbers[:, count:]
        if len(self._evicted.table):
            [rows] = ((batch.kinds == REPORT) & (batch.tickets == NO_TICKET)).nonzero()
            positives = batch.shares[rows, :, AFTER] == 1
            sightings.keys[rows, :count] = self._evicted.report(batch.ids[rows], positives)
        return sightings

    def remembered(self, tickets: Indices) -> Remembered:
        self._reserve(tickets.max(initial=-1) + 1)
        return Remembered._make([each[tickets] for each in self._waiting])

    def note_evicted(
        self, tickets: Indices, ids: Objects, deadlines_ms: Indices, now_ms: int
    ) -> None:
        own = self.remembered(tickets)
        self._evicted.expire(now_ms)
        self._evicted.add(ids, deadlines_ms, own.keys, own.is_reported)

    def run(
        self,
        batch: Batch,
        sightings: Sightings,
        baseline_logits: Floats,
        first: FirstModel,
        explains: bool,
    ) -> loop.Additions:
        """Read and keep up the history, and learn from it, row by row."""
        self._reserve(batch.tickets.max(initial=-1) + 1)
        sighted = sightings.keys, sightings.amounts, sightings.logits
        given = Columns(Lessons.of(batch), *sighted, baseline_logits)
        layout, shape = self.layout, (len(batch) if explains else 0, self._outputs)
        out = loop.Additions(
            np.zeros((len(batch), self._outputs)),
            np.zeros((*shape, len(layout.readings)), np.int8),
            np.zeros((*shape, len(layout.aspects) + 1)),
        )
        row = 0
        while (row := loop.run(self._state(), given, first, out, row)) < len(batch):
            self._make_room()
        return out

    def observe(self, features: list[bytes]) -> Floats:
        """Of events that have been `run`, and that teach or wait: no more than `events_to_review`.

        Returns the `waiting_shifts` if it has given up its last field, and so holds them no longer.
        """
        schedule = self._schedule
        if schedule.is_sampling:
            self._sample.add(features)
        self._schedule = schedule = structs.replace(schedule, age=schedule.age + len(features))
        if schedule.age < schedule.review_age:
            return self.waiting_shifts[:0]
        former = Choice(self.fields, self.layout.amounts)
        self._schedule, chosen = choice.review(
            self._wishes, schedule, former, self._trials, self._sample
        )
        self._sample, shifts = Sample(), self.waiting_shifts
        if chosen != former:
            self._carry(Layout(*chosen))
        return shifts[:0] if self.fields else shifts

    def change(self, events: EventSettings) -> None:
        """Take on other settings. All that is held of a field that is no longer read is dropped."""
        former, self._wishes, is_read = self._wishes, _wishes_of(events), _test_if_read(events)
        named, finds_others, _ = self._wishes
        found = [each for each in self.fields if finds_others and is_read(each)]
        wanted = list(dict.fromkeys([*named, *found]))[:MAX_ENTITY_FIELDS]
        fields = [each for each in dict.fromkeys([*self.fields, *named]) if each in wanted]
        amounts = list(filter(is_read, self.layout.amounts)) if fields else []
        is_same = (fields, amounts) == (self.fields, self.layout.amounts)
        if not is_same:
            self._carry(Layout(fields, amounts))
        if not (is_same and former.finds_others == finds_others):
            self._schedule, self._sample = self._schedule.choosing_soon(), Sample()
        self._sample.keep(is_read)
        failures = {name: n for name, n in self._schedule.failures.items() if is_read(name)}
        self._schedule = structs.replace(self._schedule, failures=failures)
        if self._values.max_rows != events.max_entities:
            self._values.max_rows = self._pairs.max_rows = events.max_entities
            self._evicted = self._evicted.carried(self.fields, events.max_entities)
            self._make_room()

    def take_waiting_events(self, other: "Entities | None") -> None:
        """Those of another model, in place of its own."""
        if other and self.fields:
            self._waiting = other._waiting_now.carried(other.layout, self.layout)
            if other._clock[0] != self._clock[0]:  # it is no copy, so it has heard of none of them
                self._waiting.is_reported[:] = False
        else:
            self._waiting = Remembered.blank(0, self._outputs, self.layout)
        self._tickets_used = len(self._waiting.keys)
        evicted = other._evicted if other else Evicted([], 0)
        self._evicted = evicted.carried(self.fields, self._values.max_rows)

    def expect_late_labels(self) -> None:
        """Go on from the weights that were learned with no reading of labels, if any were."""
        if self._unaided.slopes.any():
            self.weights, self._unaided = self._unaided, Weights.new(self.layout, self._outputs)
            self.weights.open_to_labels(self.layout)

    def forget(self, is_field: Callable[[str], object], spellings: Iterable[str]) -> int:
        """Drop all that is held of one value of these fields. Returns how many histories it had,
        alone and in pairs."""
        fields = list(filter(is_field, dict.fromkeys([*self.fields, *self._sample.fields])))
        found = FieldFinder(fields).read([pack(dict.fromkeys(fields, each)) for each in spellings])
        keys, count = (
            np.setdiff1d(found[0], np.zeros(1, np.uint64)),
            len(self._values) + len(self._pairs),
        )
        # A pair is known only by a hash of both values, so each value is tried as the other.
        others = np.append(self._values.words[:, KEY], self._waiting_now.keys)
        for key in keys.reshape(-1, 1):
            pairs = [loop.pair_key(key, others), loop.pair_key(others, key)]
            self._pairs.drop(np.isin(self._pairs.words[:, KEY], pairs))
        self._values.drop(np.isin(self._values.words[:, KEY], keys))
        self._evicted.forget(keys)
        self._sample.forget(keys)
        tickets = np.isin(self._waiting.keys, keys).any(axis=1)
        for column in self._waiting:
            column[tickets] = 0
        return count - len(self._values) - len(self._pairs)

    def forget_history(self) -> None:
        """The weights stay."""
        for each in (self._values, self._pairs):
            each.restore(each.words[:0])

    @property
    def _waiting_now(self) -> Remembered:
        return self._waiting.first(self._tickets_used)

    def _numbers(self) -> dict[str, NDArray[Any]]:
        """All that is learned, but for the tables."""
        own = {"clock": self._clock, "usual_gaps": self._usual_gaps}
        own |= {f"unaided/{name}": each for name, each in self._unaided._asdict().items()}
        return own | {"trials": self._trials.view(np.float64)} | self.weights._asdict()

    def _state(self) -> EntityArrays:
        tables = self._values.rows, self._pairs.rows, self._clock, self._usual_gaps
        learned = self.weights, self._unaided, self._trials, self._waiting
        rest: tuple[Any, ...] = *tables, *learned, *self._scratch
        return EntityArrays(self.layout.records, self.layout.of_labels, *rest)

    def _reserve(self, tickets: int) -> None:
        self._tickets_used = max(self._tickets_used, int(tickets))
        self._waiting = self._waiting.with_room(self._tickets_used)

    def _make_room(self) -> None:
        """For one event's rows."""
        fields, clock = len(self.fields), int(self._clock[0])
        self._values.make_room(fields, clock)
        self._pairs.make_room(len(self.layout.subjects) - fields, clock)

    def _begin(self, layout: Layout) -> None:
        """With nothing learned of these readings."""
        self.layout, outputs = layout, self._outputs
        self.weights, self._unaided = Weights.new(layout, outputs), Weights.new(layout, outputs)
        self._finder = FieldFinder([*layout.fields, *layout.amounts])
        self._usual_gaps = np.zeros((len(layout.subjects), 2))
        self._trials = np.zeros(len(layout.fields), TRIAL)
        self._trials["began"] = self._schedule.age
        self._waiting, self._tickets_used = Remembered.blank(0, outputs, layout), 0
        self._evicted = Evicted(layout.fields, self._values.max_rows)
        directions, x = np.zeros((2, self.weights.slopes.shape[1]))
        terms = np.zeros(len(layout.aspects))
        self._scratch = (
            Remembered.blank(1, outputs, layout),
            Inputs(layout.aspect_of, layout.aspect_fields, directions, x, terms),
            np.zeros(len(layout.subjects), np.int64),
            np.zeros(len(layout.amounts)),
            np.zeros((outputs, 2)),
            np.zeros(len(layout.readings), np.int8),
        )

    def _carry(self, layout: Layout) -> None:
        """Go on with other readings, and keep all that is known of those that stay."""
        former, waiting = self.layout, self._waiting_now
        weights = [each.carried(former, layout) for each in (self.weights, self._unaided)]
        usual_gaps, trials = self._usual_gaps, self._trials
        evicted = self._evicted.carried(layout.fields, self._values.max_rows)
        self._begin(layout)
        (self.weights, self._unaided), self._evicted = weights, evicted
        if layout.fields:
            self._waiting, self._tickets_used = waiting.carried(former, layout), len(waiting.keys)
        ours, theirs = common_places(layout.fields, former.fields)
        self._trials[ours] = trials[theirs]
        ours, theirs = common_places(layout.subjects, former.subjects)
        self._usual_gaps[ours] = usual_gaps[theirs]

        bits = np.zeros(2**MAX_ENTITY_FIELDS, np.int64)
        bits[former.records["fields"][theirs]] = layout.records["fields"][ours]
        self._values.move_fields(bits)
        self._pairs.move_fields(bits)
        numbers, columns = self._values.numbers, readings.columns_of_amount
        usual = {name: numbers[:, columns(at)].copy() for at, name in enumerate(former.amounts)}
        for place, name in enumerate([*layout.amounts, *[""] * MAX_AMOUNTS][:MAX_AMOUNTS]):
            numbers[:, columns(place)] = usual.get(name, 0)


def _wishes_of(events: EventSettings) -> Wishes:
    named = list(filter(_test_if_read(events), named_fields(events)))
    return Wishes(named, not events.entity or "auto" in events.entity, events.max_entities)


def named_fields(events: EventSettings) -> list[str]:
    paths = (each for each in events.entity if each not in ("auto", "none"))
    return list(dict.fromkeys(events.feature_name(canonical(each)) for each in paths))


def _test_if_read(events: EventSettings) -> Callable[[str], bool]:
    flags_of = flags_by_name(events)
    return lambda field: flags_of(field) is not None
