"""Batches of records into events.

`RecordParser` says what a record means. Most records of a stream have one shape, and for those the
same rules are applied a column at a time, which is several times faster.
"""

import math
from itertools import repeat
from operator import attrgetter
from typing import Any

from stream_logreg.config.model import ModelSettings
from stream_logreg.events.bound_shape import BoundShape, UnusableShapeError
from stream_logreg.events.columns import MAX_BYTES_BY_COLUMNS, ColumnParser
from stream_logreg.events.event import Event
from stream_logreg.events.record_parser import RecordParser
from stream_logreg.events.records import BadEventError, Record, Rejection
from stream_logreg.events.shape import Shape, ValueKind, widen

_RUN_RECORDS = 500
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
        size = 0
        for first in range(0, len(records), _RUN_RECORDS):
            if size > max_bytes:
                return events, rejections, first
            run = records[first : first + _RUN_RECORDS]
            found: Any = self._columns.parse(run) if self._columns else repeat(None)
            if isinstance(found, list) and all(found):
                events += found
                size += sum(map(len, map(attrgetter("features"), found)))
                continue
            for record, event in zip(run, found, strict=False):
                if size > max_bytes:
                    return events, rejections, len(events) + len(rejections)
                if event is None:
                    size += len(record.value or b"")
                    try:
                        event = self._parse_misfit(record)
                    except BadEventError as error:
                        rejections.append(Rejection(record, error.reason, str(error)))
                        continue
                events.append(event)
                size += len(event.features or b"")
        return events, rejections, len(records)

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
