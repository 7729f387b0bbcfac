"""Which slice of the stream each event is in, by the value of one field."""

import numpy as np

from stream_logreg.arrays import Indices
from stream_logreg.config.model import EventSettings
from stream_logreg.events.document import read_document
from stream_logreg.events.event import NO_TICKET, Event
from stream_logreg.events.fields import as_text, take_scalar
from stream_logreg.events.selection import canonical

MAX_SLICES = 1000
_MAX_VALUE_LENGTH = 100
OTHER, ABSENT = "(other)", "(absent)"


class Slicer:
    """The field is a dotted path in the event or in its features. It need not be a feature."""

    def __init__(self, field: str, settings: EventSettings) -> None:
        self.field = field
        self.values: dict[str, int] = {}  # from 1; slice 0 is all the others
        self._paths = field, f"{settings.features}.{field}"
        self._all_paths = settings.paths
        self._waiting: dict[int, int] = {}

    def slices_of(self, events: list[Event]) -> Indices:
        return np.array([self._slice_of(event) for event in events], np.int64)

    def _slice_of(self, event: Event) -> int:
        if event.record is None:
            return self._waiting.pop(event.ticket, 0)
        document = read_document(event.record, self._all_paths)
        found = (
            value for path in self._paths if (value := take_scalar(document, path)) is not None
        )
        text = canonical(as_text(next(found, ABSENT)))[:_MAX_VALUE_LENGTH]
        if len(self.values) < MAX_SLICES - 1:
            self.values.setdefault(text, len(self.values) + 1)
        index = self.values.get(text, 0)
        if event.ticket != NO_TICKET:
            self._waiting[event.ticket] = index
        return index
