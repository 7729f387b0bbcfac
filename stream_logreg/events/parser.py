"""Records into events, or into the reasons why they are none.

A record is decoded once. Each rule is applied to a column of a run at a time, and a run is short
enough to stay in the processor's cache.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from stream_logreg.arrays import Indices, Mask, Objects, lengths, objects
from stream_logreg.config.model import HEADER_PREFIX, ModelSettings
from stream_logreg.events.conditions import Conditions
from stream_logreg.events.document import add_headers, read_document, read_documents
from stream_logreg.events.event import SERVED, Events
from stream_logreg.events.notes import as_requested, served_in
from stream_logreg.events.paths import Document, find, take, take_scalars
from stream_logreg.events.records import (
    NO_TIME,
    BadEventError,
    Faults,
    Reason,
    Record,
    Records,
    Rejection,
)
from stream_logreg.events.roles import ONLY_A_LABEL, RoleReader
from stream_logreg.events.views import ViewPacker

_RUN_RECORDS, _RUN_BYTES = 1000, 2**18


class Parsed(NamedTuple):
    records: Records  # those that were taken, from the first
    events: Events
    rejections: dict[int, Rejection]  # by the record's place, in order
    fields: dict[str, Objects]  # for each path that was asked for, each record's value
    passed_over: Indices  # the places of the records that no condition selects, or that repeat

    def without(self, rows: Mask) -> "Parsed":
        """These events are passed over."""
        if not rows.any():
            return self
        passed_over = np.sort(np.append(self.passed_over, self.events.places[rows]))
        return self._replace(events=self.events.take(~rows), passed_over=passed_over)

    def before(self, place: int) -> "Parsed":
        """What the records before this one gave."""
        return Parsed(
            self.records[:place],
            self.events.take(self.events.places < place),
            {at: each for at, each in self.rejections.items() if at < place},
            {path: values[:place] for path, values in self.fields.items()},
            self.passed_over[self.passed_over < place],
        )


class _Group(NamedTuple):
    """The records of a run that one reader takes."""

    reader: RoleReader
    rows: Any  # in the batch
    records: Records
    documents: list[Document]
    faults: Faults

    def part(self, reader: RoleReader, kept: Mask) -> "_Group":
        places = np.flatnonzero(kept).tolist()
        rows = np.r_[self.rows][kept]
        faults = Faults(
            {new: self.faults[at] for new, at in enumerate(places) if at in self.faults}
        )
        documents = [self.documents[at] for at in places]
        return _Group(reader, rows, self.records.take(kept), documents, faults)


class _Run(NamedTuple):
    """Of a group: a row for each of the first, even for one that has a fault."""

    events: Events
    faults: dict[int, BadEventError]
    fields: list[list[Any]]
    is_taken: Mask


class Parser:
    """Not for two threads at once."""

    def __init__(self, settings: ModelSettings, others: Sequence[ModelSettings] = ()) -> None:
        """Each of the `others` gets the features in its own view too."""
        self.settings = settings
        self.views = ViewPacker([settings, *others])
        self.flattener = self.views.flatteners[0]
        self.roles, self.label_roles = RoleReader(settings, False), RoleReader(settings, True)
        events, join = settings.events, settings.join
        self._where = Conditions(events.where, events.features)
        self._labels_where = Conditions(join.labels_where, events.features)
        self._has_labels_apart = bool(join.labels_where) and not join.labels_topic

    def parse(
        self,
        records: Records,
        max_bytes: float = math.inf,
        fields: Sequence[str] = (),
        selects: bool = True,
        is_timed: bool = False,
    ) -> Parsed:
        """Stops once it has read and packed about `max_bytes`. `fields` need not be features.
        Unless it `selects`, no condition applies. Events have times only for a join, or if it
        `is_timed`."""
        events, places = self._blank(len(records)), np.arange(len(records))
        found = {path: np.empty(len(records), object) for path in fields}
        fields = list(found)  # one may be both carried and sliced
        faults: dict[int, BadEventError] = {}
        start, is_taken = 0, np.zeros(len(records), bool)
        while start < len(records) and max_bytes >= 0:
            read_bytes = records.sizes[start : start + _RUN_RECORDS].cumsum()
            end = start + _count_within(read_bytes, min(_RUN_BYTES, max_bytes))
            for group in self._groups(records, start, end, selects):
                run, rows = self._parse_run(group, max_bytes, fields, selects, is_timed), group.rows
                own = places[rows]
                is_taken[own] = run.is_taken
                if len(run.events) < len(own):
                    end, rows = int(own[len(run.events)]), own[: len(run.events)]
                events.put(rows, run.events)
                faults |= {int(own[row]): error for row, error in run.faults.items()}
                for column, values in zip(found.values(), run.fields, strict=True):
                    column[own] = objects(values)
            if max_bytes < math.inf:
                spent = read_bytes[: end - start] + lengths(events.features[start:end, 0]).cumsum()
                end = start + _count_within(spent, max_bytes)
                max_bytes -= spent[end - start - 1]
            start = end

        events.places[:] = places
        rejections = {at: Rejection.of(records[at], faults[at]) for at in sorted(faults)}
        passed_over, is_taken[list(faults)] = places[~is_taken], False
        events = events if is_taken.all() else events.take(is_taken)
        parsed = Parsed(records, events, rejections, found, passed_over)
        return parsed if start == len(records) else parsed.before(start)

    def parse_to_score(self, texts: list[bytes], fields: Sequence[str] = ()) -> Parsed:
        """Events that are not learned from, even if they have labels. All or nothing: a
        `BadEventError` says which is the first at fault."""
        records = Records.of_lines(range(len(texts)), texts)
        records.times_ms[:] = 0  # they never reach a join, and so need no time of their own
        parsed = self.parse(records, fields=fields, selects=False)
        faults = dict(parsed.rejections)
        for at in parsed.events.places[~parsed.events.has_features].tolist():
            faults[at] = Rejection(
                parsed.records[at], Reason.LATE_LABEL, ONLY_A_LABEL, ONLY_A_LABEL
            )
        if faults:
            first, where = faults[min(faults)], f"event {min(faults)}: " * (len(texts) > 1)
            raise BadEventError(first.reason, where + first.message, where + first.redacted)
        parsed.events.weights[:] = 0
        return parsed

    @property
    def unmet_conditions(self) -> list[str]:
        """As flags: those that no record has met so far."""
        flags = {"--where": self._where, "--labels-where": self._labels_where}
        return [f"{flag} {each}" for flag, own in flags.items() for each in sorted(own.unmet)]

    def document(self, record: Record) -> Document:
        return read_document(record, self._reader_of(record.topic).paths)

    def times_ms(self, records: Records) -> Indices:
        """For records of one topic: the times that `parse` would give them, or else `NO_TIME`."""
        times_ms = np.full(len(records), NO_TIME)
        for start in range(0, len(records), _RUN_RECORDS):
            end = min(start + _RUN_RECORDS, len(records))
            for reader, rows, own, documents, faults in self._groups(records, start, end, True):
                given = reader.times_ms(take_scalars(documents, reader.time_path), own, faults)
                given[list(faults)] = NO_TIME
                times_ms[rows] = given
        return times_ms

    def _reader_of(self, topic: str) -> RoleReader:
        return self.label_roles if topic == self.settings.join.labels_topic else self.roles

    def _groups(self, records: Records, start: int, end: int, selects: bool) -> Iterator[_Group]:
        """The events of a run, and the labels that have paths of their own. It leaves out the
        records that no condition selects."""
        for reader, rows in self._by_topic(records, start, end):
            own, faults = as_requested(records.take(rows)), Faults()
            paths = reader.paths + (self.label_roles.paths if self._has_labels_apart else ())
            group = _Group(reader, rows, own, read_documents(own, paths, faults), faults)
            if not (selects and self.settings.condition_paths):
                yield group
                continue
            add_headers(group.documents, own, self.settings.condition_paths)
            conditions = self._labels_where if reader.reads_labels else self._where
            is_own, is_label = conditions.are_met(group.documents, faults), np.zeros(len(own), bool)
            if self._has_labels_apart:
                is_label = self._labels_where.are_met(group.documents, faults)
            for taker, kept in ((reader, is_own & ~is_label), (self.label_roles, is_label)):
                if kept.any():
                    yield group.part(taker, kept)

    def _by_topic(self, records: Records, start: int, end: int) -> Iterator[tuple[RoleReader, Any]]:
        if not (topic := self.settings.join.labels_topic):
            yield self.roles, slice(start, end)
            return
        on_topic = records.topics[start:end] == topic
        for reader, is_own in ((self.roles, ~on_topic), (self.label_roles, on_topic)):
            if is_own.any():
                yield reader, start + np.flatnonzero(is_own)

    def _find(self, group: _Group, fields: Sequence[str]) -> list[list[Any]]:
        """Also takes out the headers that have no role, since a header is no feature."""
        whole, records = group.documents, group.records
        add_headers(whole, records, fields)
        if fields and any(records.cells):
            whole = [d | (cells or {}) for d, cells in zip(whole, records.cells, strict=True)]
        found = [find(whole, path, self.settings.events.features) for path in fields]
        for path in {*fields, *self.settings.condition_paths, *self.label_roles.paths}:
            if path.startswith(HEADER_PREFIX) and path not in group.reader.paths:
                take(group.documents, path)
        return found

    def _parse_run(
        self, group: _Group, max_bytes: float, fields: Sequence[str], selects: bool, is_timed: bool
    ) -> _Run:
        reader, _, records, documents, faults = group
        found = self._find(group, fields)
        roles = reader.take(documents, records, faults)

        events, count = self._blank(len(records)), len(records)
        events.ids[:], events.labels[:] = objects(roles.ids), roles.labels
        events.weights[:] = np.where(roles.weights >= 0, roles.weights, 1)
        events.label_weights[:], events.partitions[:] = roles.label_weights, records.partitions
        events.on_labels_topic[:] = reader.on_labels_topic
        if not reader.reads_labels:
            events.notes[:, SERVED] = served_in(records.headers, faults)
            count = self.views.pack(events, documents, roles, faults, max_bytes)
        has_labels, joins = events.has_labels, self.settings.join.label_window is not None
        for row in np.flatnonzero(~events.has_features).tolist():
            says_something = has_labels[row] or events.label_weights[row] == 0
            if not (joins and says_something and roles.ids[row] is not None):
                faults.note(row, reader.why_no_late_label(has_labels[row], row in roles.updates))
        if joins or is_timed:  # only a join needs them
            events.times_ms[:] = reader.times_ms(
                roles.times, records, faults if joins else Faults()
            )
        if roles.label_times:
            events.known_ms[:] = reader.known_ms(roles.label_times, events.times_ms)
        is_taken = np.ones(len(records), bool)
        if selects and self._has_labels_apart and not (reader.reads_labels or self._where):
            # These are labels of another type, unless --where says that they are events.
            is_taken = ~has_labels | np.array([each is not None for each in roles.fields])
        own = {row: error for row, error in faults.items() if row < count and is_taken[row]}
        events = events if count == len(events) else events.take(slice(count))
        return _Run(events, own, found, is_taken)

    def _blank(self, count: int) -> Events:
        return Events.blank(count, len(self.settings.events.label), len(self.views.flatteners))


def _count_within(totals: Indices, limit: float) -> int:
    """Of the first items, with the one whose running total passes the limit."""
    return min(int(totals.searchsorted(limit, "right")) + 1, len(totals))
