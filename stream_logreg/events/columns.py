"""Records of one shape into events, a column at a time.

msgspec checks types as it decodes, and the rules of `RecordParser` and `Flattener` are called only
for the columns that need them. A record that does not fit, for whatever reason, gives None.
"""

import functools
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from itertools import repeat
from operator import attrgetter
from typing import Any, NamedTuple

import msgspec

from stream_logreg.events.bound_shape import Attributes, BoundShape, Feature
from stream_logreg.events.event import MAX_KEY_BYTES, Arrival, Event, teaches
from stream_logreg.events.fields import JSON_STARTS, as_scalar, read_id, read_weight, time_as_text
from stream_logreg.events.flatten import AS_TEXT, has_features, pack
from stream_logreg.events.record_parser import RecordParser
from stream_logreg.events.records import BadEventError, Record
from stream_logreg.events.shape import ValueKind

# No record this small can pass a limit on its features or names, but by its crosses.
MAX_BYTES_BY_COLUMNS = 12_000
_MAX_DIGITS = 4300  # of a number that jiter reads. msgspec has no such limit
_DIGITS_TO_ZERO = bytes.maketrans(b"123456789", b"0" * 9)
_MISFITS = (BadEventError, msgspec.DecodeError, UnicodeDecodeError, RecursionError)
_pack_in_order = msgspec.msgpack.Encoder().encode
_SHORTEST_LONG_MAP = b"\xde\x00\x10"


class Run(NamedTuple):
    """What was read of some records, from the first."""

    events: list[Event | None]
    misfits: Sequence[int]  # the rows that are None, rising
    packed_bytes: int


class Columns:
    """One run of records, decoded. `misfits` are the rows that have proved not to fit."""

    def __init__(self, shape: BoundShape, decode: Callable[[Any], Any], texts: list[Any]) -> None:
        self.misfits: set[int] = set()
        self._empty, self._texts = shape.empty, texts
        self._columns: dict[Attributes, list[Any]] = {}
        self._columns[()] = rows = self.map(decode, texts)
        # An empty row would send every column the slow way, so one that fits stands in.
        stand_in = next(filter(None, rows), shape.empty[()])
        for row in self.misfits:
            rows[row] = stand_in

    def __getitem__(self, path: Attributes | None) -> list[Any]:
        if path is None:
            return [None] * len(self._texts)
        if path not in self._columns:
            column = list(map(attrgetter(path[-1]), self[path[:-1]]))
            if (empty := self._empty.get(path)) and not all(column):
                column = [each or empty for each in column]
            self._columns[path] = column
        return self._columns[path]

    @functools.cached_property
    def has_plain_strings(self) -> bool:
        """True only if all are ASCII and none holds JSON. It spares a look at each column."""
        text = b"".join(self._texts)
        marks = (mark for mark in map(str.encode, JSON_STARTS) if mark in text)
        return text.isascii() and b"\\" not in text and all(b'"' + m not in text for m in marks)

    def map(self, rule: Callable[..., Any], *columns: Iterable[Any], instead: Any = None) -> Any:
        results: list[Any] = []
        remaining = map(rule, *columns)
        while True:
            try:
                results.extend(remaining)
                return results
            except _MISFITS:
                self.misfits.add(len(results))
                results.append(instead)


class ColumnParser:
    def __init__(self, shape: BoundShape, parser: RecordParser) -> None:
        self._shape, self._parser, self._paths = shape, parser, parser.settings.events
        self._decode = msgspec.json.Decoder(shape.type).decode
        self._time = shape.special.get(self._paths.time)
        self._time_name = parser.time_name if self._time else None
        self._scalars = [each for each in shape.features if each.kind is not ValueKind.ANY]
        self._compounds = [each for each in shape.features if each.kind is ValueKind.ANY]
        names = [each.name for each in self._scalars]
        self._finishes_by_rows = bool(
            self._compounds or self._paths.cross or self._time_name in names
        )
        if self._time_name and not self._finishes_by_rows:
            names = sorted([*names, self._time_name])
        self._names = names
        fields: list[Any] = [(f"m{at}", Any, None) for at in range(len(names))]
        rename = {field: name for (field, *_), name in zip(fields, names, strict=True)}
        self._flat = msgspec.defstruct("Flat", fields, rename=rename, omit_defaults=True, gc=False)
        # An object that has just these members, in order, is packed as it was decoded.
        self._packable = next(
            (
                path
                for path, each in shape.empty.items()
                if _members(each) == _members(self._flat())
            ),
            None,
        )
        if any(each.path[:-1] != self._packable for each in self._scalars):
            self._packable = None

    def parse(self, records: list[Record], max_bytes: float) -> Run:
        """What `RecordParser.parse` would give for each, to the byte, or None. Where features can
        be far larger than their record, it stops once it has packed `max_bytes`."""
        labels_topic = self._parser.settings.join.labels_topic
        texts = [
            text
            if type(text := record.decoded or record.value) is bytes
            and (len(text) <= _MAX_DIGITS or _is_modest(text))
            and len(record.key or b"") <= MAX_KEY_BYTES
            and record.topic != labels_topic
            else b""
            for record in records
        ]
        columns, found = Columns(self._shape, self._decode, texts), self._shape.special
        times = columns[self._time]
        if self._time and "" in times:
            times = list(map(as_scalar, times))
        flats = self._flat_scalars(columns, times)

        ids = columns[found.get(self._paths.id)]
        if None in ids:
            ids = [
                read_id(None, record.key) if given is None else given
                for given, record in zip(ids, records, strict=True)
            ]
        given_labels = [columns[found.get(path)] for path in self._paths.label]
        labels = columns.map(_remembering(self._read_labels), *given_labels)
        weights: Iterable[float] = repeat(1.0)
        learns = [each is not None for each in labels]
        if path := found.get(self._shape.weight):
            weights = columns.map(read_weight, map(as_scalar, columns[path]), instead=1.0)
            learns = list(map(teaches, labels, weights))
        arrivals: Iterable[Arrival | None] = repeat(None)
        if self._parser.settings.join.label_window is not None:
            times_ms = columns.map(self._parser.time_ms, times, records)
            partitions, is_flat = map(attrgetter("partition"), records), self._shape.is_flat
            arrivals = map(Arrival, times_ms, partitions, repeat(False), repeat(is_flat))

        if self._finishes_by_rows:
            features = self._finish_rows(columns, flats, times, max_bytes)
        else:
            features = _packed(flats)
        events: list[Event | None] = list(
            map(Event, records, ids, features, labels, weights, learns, arrivals)
        )
        misfits = sorted([row for row in columns.misfits if row < len(events)])
        for row in misfits:
            events[row], features[row] = None, b""
        return Run(events, misfits, sum(map(len, features)))

    def _read_labels(self, *values: Any) -> Any:
        return self._parser.read_labels(list(map(as_scalar, values)))

    def _flat_scalars(self, columns: Columns, times: list[Any]) -> Iterable[Any]:
        """For each row, the features that keep their own names, as one Struct."""
        changed = {
            each.name: values
            for each in self._scalars
            if (values := self._changed_values(columns, each)) is not None
        }
        paths = {each.name: each.path for each in self._scalars}

        def column(name: str) -> list[Any]:
            return changed[name] if name in changed else columns[paths[name]]

        if not self._finishes_by_rows:
            # A record with no features may be a late label.
            bare: Iterable[int] = range(len(times))
            for values in map(column, paths):
                if not (bare := [row for row in bare if values[row] is None]):
                    break
            columns.misfits.update(bare)
            if self._time_name:
                changed[self._time_name] = list(map(time_as_text, times))
        if self._packable is not None and not changed:
            return columns[self._packable]
        return map(self._flat, *map(column, self._names)) if self._names else repeat(self._flat())

    def _changed_values(self, columns: Columns, feature: Feature) -> list[Any] | None:
        """The feature's flat values, or None if they are those that were decoded."""
        flattener = self._parser.flattener
        if not self._paths.missing and (
            feature.kind <= ValueKind.NUMBER
            or (feature.kind is ValueKind.STRING and columns.has_plain_strings)
        ):
            return None
        values = columns[feature.path]
        if feature.kind <= ValueKind.STRING and flattener.leaves_as_they_are(values):
            return None
        rule = functools.partial(flattener.flat_value, feature.name, feature.flags)
        is_category = feature.flags & AS_TEXT == {"categorical"}
        return list(columns.map(_remembering(rule) if is_category else rule, values))

    def _finish_rows(
        self, columns: Columns, flats: Iterable[Any], times: list[Any], max_bytes: float
    ) -> list[bytes]:
        """Add what has other names than its member's: lists, open objects and crosses."""
        parser, others = self._parser, [(each, columns[each.path]) for each in self._compounds]
        features = []
        for row, (scalars, time) in enumerate(zip(flats, times, strict=False)):
            flat = {}
            if row not in columns.misfits:
                objects = [(each.place, {each.key: values[row]}) for each, values in others]
                with suppress(BadEventError):
                    flat = parser.flattener.extend(msgspec.to_builtins(scalars), objects)
            if not has_features(flat):
                columns.misfits.add(row)
            features.append(pack(parser.with_time(flat, time)))
            if (max_bytes := max_bytes - len(features[-1])) < 0:
                break
        return features


def _is_modest(text: bytes) -> bool:
    is_small = len(text) <= MAX_BYTES_BY_COLUMNS
    return is_small and b"0" * (_MAX_DIGITS - 1) not in text.translate(_DIGITS_TO_ZERO)


def _remembering(rule: Callable[..., Any]) -> Callable[..., Any]:
    return functools.lru_cache(None, typed=True)(rule)


def _members(struct: Any) -> list[tuple[str, bool]]:
    return [(each.encode_name, each.required) for each in msgspec.structs.fields(struct)]


def _packed(flats: Iterable[Any]) -> list[bytes]:
    packed = list(map(_pack_in_order, flats))
    # msgspec chooses a map's header before it leaves out the nulls. `pack` gives the shortest.
    if packed[0][0] == _SHORTEST_LONG_MAP[0] and min(packed) < _SHORTEST_LONG_MAP:
        return [
            bytes([0x80 | each[2]]) + each[3:] if each < _SHORTEST_LONG_MAP else each
            for each in packed
        ]
    return packed
