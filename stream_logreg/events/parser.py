"""Batches of records into events.

`RecordParser` says what a record means. Most events of a stream have one shape, as do most of its
labels. For those the same rules are applied a column at a time, which is several times faster.
"""

import math
from typing import cast

from stream_logreg.config.model import ModelSettings
from stream_logreg.events.bound_shape import BoundShape, RecordKind, UnusableShapeError
from stream_logreg.events.column_parser import MAX_BYTES_BY_COLUMNS, ColumnParser, Run
from stream_logreg.events.event import Event
from stream_logreg.events.record_parser import ONLY_A_LABEL, RecordParser
from stream_logreg.events.records import BadEventError, Reason, Record, Rejection
from stream_logreg.events.shape import Shape, ValueKind, widen

_RUN_RECORDS = 250  # so many, decoded, stay in the processor's cache
_EXAMPLES = 32  # of records that did not fit, by which the shape is widened
# Widening takes milliseconds, so it waits for twice as many such records each time, up to this.
_LONGEST_WAIT = 2**15


class _ShapeLearner:
    """Learns the shape of one kind of record from those that were read one at a time."""

    def __init__(self, kind: RecordKind) -> None:
        self.column_parser: ColumnParser | None = None
        self.until_widening = self._wait = _EXAMPLES
        self._kind = kind
        self._shape: Shape | ValueKind = ValueKind.NULL

    def note_misfit(self, record: Record, parser: RecordParser) -> None:
        self.until_widening -= 1
        if self.until_widening < _EXAMPLES:
            self._shape = widen(self._shape, parser.document(record))
        if not self.until_widening:
            self._wait = self.until_widening = min(2 * self._wait, _LONGEST_WAIT)
            try:
                self.column_parser = ColumnParser(
                    BoundShape(self._shape, self._kind, parser), parser
                )
            except UnusableShapeError:
                self._shape, self.column_parser = ValueKind.NULL, None


class Parser(RecordParser):
    def __init__(self, settings: ModelSettings) -> None:
        super().__init__(settings)
        self._events = _ShapeLearner(RecordKind.EVENT)
        self._late_labels = _ShapeLearner(RecordKind.LABEL_AMONG_EVENTS)
        self._topic_labels = _ShapeLearner(RecordKind.LABEL_ON_TOPIC)

    def parse_all(
        self, records: list[Record], max_bytes: float = math.inf
    ) -> tuple[list[Event], list[Rejection], int]:
        """Stops once it has read and packed about `max_bytes`. Also gives the records taken."""
        events: list[Event] = []
        rejections: list[Rejection] = []
        taken = size = 0
        while taken < len(records) and size <= max_bytes:
            run = records[taken : taken + _RUN_RECORDS]
            found, misfits, size_bytes = self._parse_run(run, max_bytes - size)
            for row in misfits:
                if size > max_bytes:
                    del found[row:]
                    break
                size += len(run[row].value or b"")
                try:
                    found[row] = event = self._parse_misfit(run[row])
                    size += len(event.features or b"")
                except BadEventError as error:
                    rejections.append(Rejection(run[row], error.reason, str(error), error.redacted))
            events += filter(None, found) if misfits else cast(list[Event], found)
            taken, size = taken + len(found), size + size_bytes
        return events, rejections, taken

    def parse_to_score(self, texts: list[bytes]) -> list[Event]:
        """Events that are not learned from, even if they have labels. All or nothing: a
        `BadEventError` says which is the first at fault."""
        records = [Record("", 0, index, 0, None, text) for index, text in enumerate(texts)]
        events, rejections, _ = self.parse_all(records)
        for event in events:
            event.learns = False
            if event.record and event.features is None:
                late = Rejection(event.record, Reason.LATE_LABEL, ONLY_A_LABEL, ONLY_A_LABEL)
                rejections.append(late)
        if rejections:
            first = min(rejections, key=lambda each: each.record.offset)
            where = f"event {first.record.offset}: " if len(texts) > 1 else ""
            raise BadEventError(first.reason, where + first.message, where + first.redacted)
        return events

    def _parse_run(self, records: list[Record], max_bytes: float) -> Run:
        """As events, and then what is left as labels."""
        if parser := self._events.column_parser:
            events, misfits, size_bytes = parser.parse(records, max_bytes)
        else:  # a short run, so that a shape is used as soon as it is learned
            misfits = range(min(len(records), self._events.until_widening))
            events, size_bytes = [None] * len(misfits), 0
        for parser in (self._topic_labels.column_parser, self._late_labels.column_parser):
            if misfits and parser:
                labels = parser.parse([records[row] for row in misfits], math.inf)
                for row, label in zip(misfits, labels.events, strict=True):
                    events[row] = label
                misfits = [misfits[place] for place in labels.misfits]
                size_bytes += labels.size_bytes
        return Run(events, misfits, size_bytes)

    def _parse_misfit(self, record: Record) -> Event:
        event = self.parse(record)
        if len(record.value or b"") <= MAX_BYTES_BY_COLUMNS:
            on_labels_topic = record.topic == self.settings.join.labels_topic
            of_labels = self._topic_labels if on_labels_topic else self._late_labels
            (of_labels if event.features is None else self._events).note_misfit(record, self)
        return event
