"""The features of a run of events, packed a column at a time.

The rules of `Flattener` are called only for the columns that need them.
"""

import functools
from collections.abc import Iterable
from contextlib import suppress
from itertools import repeat
from typing import Any

import msgspec

from stream_logreg.events.bound_shape import BoundShape, Feature
from stream_logreg.events.columns import Columns, remembering
from stream_logreg.events.fields import time_as_text
from stream_logreg.events.flatten import AS_TEXT, has_features, pack
from stream_logreg.events.record_parser import RecordParser
from stream_logreg.events.records import BadEventError
from stream_logreg.events.shape import ValueKind

_pack_in_order = msgspec.msgpack.Encoder().encode
_SHORTEST_LONG_MAP = b"\xde\x00\x10"


class ColumnPacker:
    def __init__(self, shape: BoundShape, parser: RecordParser) -> None:
        self._parser, self._paths = parser, parser.settings.events
        self._time_name = parser.time_name if shape.time else None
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

    def pack(self, columns: Columns, times: list[Any], max_bytes: float) -> list[bytes]:
        """Where features can be far larger than their record, it stops after `max_bytes`."""
        flats = self._flat_scalars(columns, times)
        if self._finishes_by_rows:
            return self._finish_rows(columns, flats, times, max_bytes)
        return _packed(flats)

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
        return columns.map(remembering(rule) if is_category else rule, values)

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
