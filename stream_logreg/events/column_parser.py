"""Records of one shape into events, a column at a time.

msgspec checks types as it decodes. A record that does not fit, for whatever reason, gives None.
"""

from collections.abc import Iterable, Sequence
from itertools import repeat
from operator import attrgetter
from typing import Any, NamedTuple

import msgspec

from stream_logreg.events.bound_shape import BoundShape, RecordKind
from stream_logreg.events.column_packer import ColumnPacker
from stream_logreg.events.columns import Columns, remembering
from stream_logreg.events.event import MAX_KEY_BYTES, Arrival, Event, Labels, teaches
from stream_logreg.events.fields import as_scalar, read_id, read_weight
from stream_logreg.events.record_parser import IMPLIED_LABELS, RecordParser
from stream_logreg.events.records import Record

# No record this small can pass a limit on its features or names, but by its crosses.
MAX_BYTES_BY_COLUMNS = 12_000
_MAX_DIGITS = 4300  # of a number that jiter reads. msgspec has no such limit
_DIGITS_TO_ZERO = bytes.maketrans(b"123456789", b"0" * 9)


class Run(NamedTuple):
    """What was read of some records, from the first."""

    events: list[Event | None]
    misfits: Sequence[int]  # the rows that are None, rising
    size_bytes: int  # of the features that were packed, or of the labels that were read


class ColumnParser:
    def __init__(self, shape: BoundShape, parser: RecordParser) -> None:
        self._shape, self._parser = shape, parser
        self._decode = msgspec.json.Decoder(shape.type).decode
        self._packer = (
            ColumnPacker(shape, parser) if shape.record_kind is RecordKind.EVENT else None
        )
        self._on_labels_topic = shape.record_kind is RecordKind.LABEL_ON_TOPIC

    def parse(self, records: list[Record], max_bytes: float) -> Run:
        """What `RecordParser.parse` would give for each, to the byte, or None. It may stop once it
        has packed `max_bytes`."""
        columns = Columns(self._shape, self._decode, self._texts(records))
        if columns.undecoded:
            records = columns.without_undecoded(records)
        events: list[Event | None] = []
        size_bytes = 0
        if records:
            events, size_bytes = self._read(columns, records, max_bytes)
        for row in columns.undecoded:
            if row <= len(events):
                events.insert(row, None)
        is_whole = not (columns.misfits or columns.undecoded)
        misfits = [] if is_whole else [row for row, each in enumerate(events) if each is None]
        return Run(events, misfits, size_bytes)

    def _texts(self, records: list[Record]) -> list[bytes]:
        """Empty for a record that cannot be read here, whatever its shape."""
        topic, on_topic = self._parser.settings.join.labels_topic, self._on_labels_topic
        return [
            text
            if type(text := record.decoded or record.value) is bytes
            and (len(text) <= _MAX_DIGITS or _is_modest(text))
            and len(record.key or b"") <= MAX_KEY_BYTES
            and (record.topic == topic) is on_topic
            else b""
            for record in records
        ]

    def _read(
        self, columns: Columns, records: list[Record], max_bytes: float
    ) -> tuple[list[Event | None], int]:
        shape = self._shape
        ids, times, labels = columns[shape.id], columns[shape.time], self._labels(columns)
        if None in ids:
            ids = [
                read_id(None, record.key) if given is None else given
                for given, record in zip(ids, records, strict=True)
            ]
        if "" in times:
            times = list(map(as_scalar, times))
        weights: Iterable[float] = repeat(1.0)
        learns = [each is not None for each in labels]
        if shape.weight:
            weights = columns.map(read_weight, map(as_scalar, columns[shape.weight]), instead=1.0)
            learns = list(map(teaches, labels, weights))
        arrivals: Iterable[Arrival | None] = repeat(None)
        if self._parser.settings.join.label_window is not None:
            times_ms = columns.map(self._parser.time_ms, times, records)
            partitions = map(attrgetter("partition"), records)
            on_topic, is_flat = repeat(self._on_labels_topic), repeat(shape.is_flat)
            arrivals = map(Arrival, times_ms, partitions, on_topic, is_flat)

        features: Sequence[bytes | None]
        if self._packer:
            features = packed = self._packer.pack(columns, times, max_bytes)
            size_bytes = sum(map(len, packed))
        else:
            features, size_bytes = [None] * len(records), columns.size_bytes
            pairs = enumerate(zip(ids, labels, strict=True))
            columns.misfits.update(row for row, id_and_labels in pairs if None in id_and_labels)
        # The features are the shortest of these, if packing stopped at `max_bytes`.
        events: list[Event | None] = list(
            map(Event, records, ids, features, labels, weights, learns, arrivals)
        )
        for row in columns.misfits:
            if row < len(events):
                events[row] = None
        return events, size_bytes

    def _labels(self, columns: Columns) -> list[Labels | None]:
        if not self._shape.labels:
            return [IMPLIED_LABELS] * len(columns)
        given = [columns[path] for path in self._shape.labels]
        return columns.map(remembering(self._read_labels), *given)

    def _read_labels(self, *values: Any) -> Labels | None:
        return self._parser.read_labels(list(map(as_scalar, values)))


def _is_modest(text: bytes) -> bool:
    is_small = len(text) <= MAX_BYTES_BY_COLUMNS
    return is_small and b"0" * (_MAX_DIGITS - 1) not in text.translate(_DIGITS_TO_ZERO)
