"""Batches of records into events.

`RecordParser` says what a record means. Most records of a stream have one shape, and for those the
same rules are applied a column at a time, which is several times faster.
"""

import math
from typing import cast

from stream_logreg.config.model import ModelSettings
from stream_logreg.events.bound_shape import BoundShape, UnusableShapeError
from stream_logreg.events.columns import MAX_BYTES_BY_COLUMNS, ColumnParser, Run
from stream_logreg.events.event import Event
from stream_logreg.events.record_parser import ONLY_A_LABEL, RecordParser
from stream_logreg.events.records import BadEventError, Reason, Record, Rejection
from stream_logreg.events.shape import Shape, ValueKind, widen

_RUN_RECORDS = 250  # so many, decoded, stay in the processor's cache
_EXAMPLES = 32  # of events that did not fit, by which the shape is widened
# Widening takes milliseconds, so it waits for twice as many such events each time, up to this.
_LONGEST_WAIT = 2**15


class Parser(RecordParser):
    def __init__(self, settings: ModelSettings) -> None:
        super().__init__(settings)
        self._shape: Shape | ValueKind = ValueKind.NULL
        self._columns: ColumnParser | None = None
        self._wait = self._until_widening = _EXAMPLES

    def parse_all(
        self, records: list[Record], max_bytes: float = math.inf
    ) -> tuple[list[Event], list[Rejection], int]:
        """Stops once it has read and packed about `max_bytes`. Also gives the records taken."""
        events: list[Event] = []
        rejections: list[Rejection] = []
        taken = size = 0
        while taken < len(records) and size <= max_bytes:
            run = records[taken : taken + _RUN_RECORDS]
            found, misfits, packed_bytes = self._parse_run(run, max_bytes - size)
            for row in misfits:
                if size > max_bytes:
                    del found[row:]
                    break
                size += len(run[row].value or b"")
                try:
                    found[row] = event = self._parse_misfit(run[row])
                    size += len(event.features or b"")
                except BadEventError as error:
                    rejections.append(Rejection(run[row], error.reason, str(error)))
            events += filter(None, found) if misfits else cast(list[Event], found)
            taken, size = taken + len(found), size + packed_bytes
        return events, rejections, taken

    def parse_to_score(self, texts: list[bytes]) -> list[Event]:
        """Events that are not learned from, even if they have labels. All or nothing: a
        `BadEventError` says which is the first at fault."""
        records = [Record("", 0, index, 0, None, text) for index, text in enumerate(texts)]
        events, rejections, _ = self.parse_all(records)
        for event in events:
            event.learns = False
            if event.record and event.features is None:
                rejections.append(Rejection(event.record, Reason.LATE_LABEL, ONLY_A_LABEL))
        if rejections:
            first = min(rejections, key=lambda each: each.record.offset)
            where = f"event {first.record.offset}: " if len(texts) > 1 else ""
            raise BadEventError(first.reason, where + first.message)
        return events

    def _parse_run(self, records: list[Record], max_bytes: float) -> Run:
        if self._columns:
            return self._columns.parse(records, max_bytes)
        count = min(len(records), self._until_widening)
        return Run([None] * count, range(count), 0)

    def _parse_misfit(self, record: Record) -> Event:
        event = self.parse(record)
        if event.features is not None and len(record.value or b"") <= MAX_BYTES_BY_COLUMNS:
            self._until_widening -= 1
            if self._until_widening < _EXAMPLES:
                self._shape = widen(self._shape, self.document(record))
            if not self._until_widening:
                self._wait = self._until_widening = min(2 * self._wait, _LONGEST_WAIT)
                try:
                    self._columns = ColumnParser(BoundShape(self._shape, self), self)
                except UnusableShapeError:
                    self._shape, self._columns = ValueKind.NULL, None
        return event
