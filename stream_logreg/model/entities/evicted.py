"""The entities of the events that a full join has evicted, by a hash of each one's id.

A chargeback names only its payment. With these, it still counts in the history of its card and its
merchant, for a small part of the memory that the payment would have taken.
"""

from typing import Self

import numpy as np

from stream_logreg.arrays import Bytes, Indices, Mask, Objects
from stream_logreg.buffers import joined
from stream_logreg.compiled import compiled, entry_point
from stream_logreg.events.fields import id_texts
from stream_logreg.features.names import EMPTY_KEY, Key, key_of
from stream_logreg.model.entities import table
from stream_logreg.model.entities.layout import common_places
from stream_logreg.model.entities.sightings import Keys
from stream_logreg.model.entities.table import EVENTS, NO_ROW, SEEN_AT, EntityTable, TableArrays

# A row's words after the table's own: a bit for each output that has been reported, and the keys.
_DEADLINE_MS, _REPORTED, _KEYS = SEEN_AT, 3, 4
_END_OF_TIME_MS = 2**50  # from which the table measures how old a row is


class Evicted:
    """Past `max_rows`, the oldest are forgotten."""

    def __init__(self, fields: list[str], max_rows: int) -> None:
        self.table, self._fields = EntityTable(2 * (_KEYS + len(fields)), max_rows), fields

    def carried(self, fields: list[str], max_rows: int) -> Self:
        """A copy for other fields, and another cap."""
        new, (ours, theirs) = type(self)(fields, max_rows), common_places(fields, self._fields)
        former = self.table.words[-max_rows:] if len(ours) else self.table.words[:0]
        words = np.zeros((len(former), _KEYS + len(fields)), np.uint64)
        words[:, :_KEYS], words[:, _KEYS + ours] = former[:, :_KEYS], former[:, _KEYS + theirs]
        new.table.restore(words)
        return new

    def add(self, ids: Objects, deadlines_ms: Indices, keys: Keys, is_reported: Mask) -> None:
        """`is_reported` is [events, outputs]."""
        rows = slice(-(self.table.max_rows // 2), None)
        self.table.make_room(len(ids[rows]), _END_OF_TIME_MS)
        (text, starts), bits = _spelled(ids[rows]), _bits(is_reported[rows])
        _add(self.table.rows, text, starts, deadlines_ms[rows], bits, keys[rows])

    def expire(self, now_ms: int) -> None:
        """Drop those whose windows have closed, once they are about an eighth of all."""
        deadlines_ms = self.table.words[:, _DEADLINE_MS]
        if len(deadlines_ms) and deadlines_ms[len(deadlines_ms) // 8] <= now_ms:
            self.table.restore(self.table.words[deadlines_ms > now_ms])

    def forget(self, keys: Keys) -> None:
        """The events that have any of these."""
        self.table.drop(np.isin(self.table.words[:, _KEYS:], keys).sum(axis=1) > 0)

    def report(self, ids: Objects, positives: Mask) -> Keys:
        """Returns each event's keys, or zeros if it is unknown, or has been reported before."""
        keys = np.zeros((len(ids), len(self._fields)), np.uint64)
        _report(self.table.rows, *_spelled(ids), _bits(positives), keys)
        return keys


def _spelled(ids: Objects) -> tuple[Bytes, Indices]:
    return joined(list(map(str.encode, id_texts(ids.tolist()))))


def _bits(by_output: Mask) -> Keys:
    return np.asarray(by_output @ (np.uint64(1) << np.arange(by_output.shape[1], dtype=np.uint64)))


@compiled
def _key(text: Bytes, starts: Indices, event: int) -> Key:
    return key_of(EMPTY_KEY, text, starts[event], starts[event + 1]) | np.uint64(1 << 63)


@entry_point
def _add(
    rows: TableArrays, text: Bytes, starts: Indices, deadlines_ms: Indices, bits: Keys, keys: Keys
) -> None:
    for event, deadline_ms in enumerate(deadlines_ms):
        key = _key(text, starts, event)
        row = table.find(rows, key)
        row = table.add(rows, key, 0) if row == NO_ROW else row
        rows.numbers[row, EVENTS] = 1
        rows.words[row, _DEADLINE_MS], rows.words[row, _REPORTED] = deadline_ms, bits[event]
        for field, own in enumerate(keys[event]):
            rows.words[row, _KEYS + field] = own


@entry_point
def _report(rows: TableArrays, text: Bytes, starts: Indices, bits: Keys, keys: Keys) -> None:
    for event, positives in enumerate(bits):
        row = table.find(rows, _key(text, starts, event))
        if row != NO_ROW and positives & ~rows.words[row, _REPORTED]:
            rows.words[row, _REPORTED] |= positives
            for field in range(keys.shape[1]):
                keys[event, field] = rows.words[row, _KEYS + field]
