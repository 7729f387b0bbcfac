"""A row of numbers for each entity, found by its key, in bounded memory.

Rows stand in the order that they were made, so a table's bytes depend only on the events.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_logreg.arrays import Indices, Mask, greatest, grown, keep_rows
from stream_logreg.compiled import compiled, entry_point
from stream_logreg.features.names import Key
from stream_logreg.features.vocabulary import SCATTER
from stream_logreg.simd import prefetch

NO_ROW = -1
# A row begins with two words: its key, and the clock at its last event.
KEY, SEEN_AT = range(2)
# As floats of half that size it goes on with a bit for each of its fields, and its count of events.
FIELDS, EVENTS, FIRST_COLUMN = range(4, 7)
MAX_EVENTS = 32  # no more are counted
# An entity that has come again is worth so many events more, so a flood of ids that come once
# displaces its own kind.
_RETURN_WORTH = 8
_EVICTED_SHARE = 8  # one row in so many
_LEAST_CAPACITY = 64

EntityRow = NDArray[np.float32]


class TableArrays(NamedTuple):
    words: NDArray[np.uint64]
    numbers: NDArray[np.float32]  # the same memory
    places: NDArray[np.int32]  # a hash table of rows + 1: a power of 2, and at most half full
    size: Indices  # [1]
    scatter: np.uint64  # decides only where in `places` a key goes


class EntityTable:
    def __init__(self, columns: int, max_rows: int) -> None:
        self.max_rows = max_rows
        self._hold(np.zeros((0, (columns + 1) // 2), np.uint64), 0)

    def __len__(self) -> int:
        return int(self.rows.size[0])

    @property
    def words(self) -> NDArray[np.uint64]:
        """The rows that are in use, as they are saved. It is a view."""
        return self.rows.words[: len(self)]

    @property
    def numbers(self) -> NDArray[np.float32]:
        return self.rows.numbers[: len(self)]

    def restore(self, words: NDArray[np.uint64]) -> None:
        self._hold(words.reshape(len(words), self.rows.words.shape[1]), len(words))

    def make_room(self, count: int, clock: int) -> None:
        """For so many more rows. At the cap, those that come seldom or long ago are evicted."""
        if len(self) + count > self.max_rows:
            staying = self.max_rows - max(self.max_rows // _EVICTED_SHARE, count)
            worths = self.numbers[:, EVENTS].astype(float)
            worths[worths > 1] += _RETURN_WORTH
            worths /= clock + 1 - self.words[:, SEEN_AT].astype(float)
            self.rows.size[0] = keep_rows(self.words, greatest(worths, staying))
            self.rows.places[:] = 0
            _index_all(self.rows)
        if len(self) + count > len(self.rows.words) or len(self.rows.words) > self.max_rows:
            self._hold(self.words, min(2 * (len(self) + count), self.max_rows))

    def move_fields(self, bits: Indices) -> None:
        """`bits` maps a row's `FIELDS` to what they become. With 0 the row is dropped."""
        self.numbers[:, FIELDS] = fields = bits.take(
            self.numbers[:, FIELDS].astype(int), mode="clip"
        )
        if not fields.all():
            self.drop(fields == 0)

    def drop(self, rows: Mask) -> None:
        self._hold(self.words[~rows], 0)

    def _hold(self, words: NDArray[np.uint64], capacity: int) -> None:
        capacity = max(capacity, len(words), min(_LEAST_CAPACITY, self.max_rows))
        held, places = grown(words, capacity), np.zeros(2 << capacity.bit_length(), np.int32)
        self.rows = TableArrays(
            held, held.view(np.float32), places, np.array([len(words)]), SCATTER
        )
        _index_all(self.rows)


@compiled
def has_room(rows: TableArrays, count: int) -> bool:
    return bool(rows.size[0] + count <= len(rows.words))


@compiled
def _first_place(rows: TableArrays, key: Key) -> np.uint64:
    return np.uint64((key * rows.scatter >> np.uint64(32)) & np.uint64(len(rows.places) - 1))


@compiled
def _place(rows: TableArrays, key: Key) -> np.uint64:
    """Where the key is in `places`, or else where it would go."""
    mask, place = np.uint64(len(rows.places) - 1), _first_place(rows, key)
    while rows.places[place] and rows.words[rows.places[place] - 1, KEY] != key:
        place = (place + np.uint64(1)) & mask
    return place


@compiled
def find(rows: TableArrays, key: Key) -> int:
    return int(rows.places[_place(rows, key)]) - 1 if key else NO_ROW


@compiled
def add(rows: TableArrays, key: Key, fields: int) -> int:
    """Returns the new row. Ask `has_room` first."""
    row = int(rows.size[0])
    rows.places[_place(rows, key)] = rows.size[0] = row + 1
    rows.words[row, KEY], rows.numbers[row, FIELDS] = key, fields
    return row


@compiled
def prefetch_place(rows: TableArrays, key: Key) -> None:
    prefetch(rows.places, (_first_place(rows, key),))


@compiled
def prefetch_row(rows: TableArrays, key: Key) -> None:
    """Of the row that the key most likely has. Its place should have been fetched by now."""
    row = max(rows.places[_first_place(rows, key)] - 1, 0)
    prefetch(rows.words, (row, 0))
    prefetch(rows.words, (row, rows.words.shape[1] - 1))


@entry_point
def _index_all(rows: TableArrays) -> None:
    mask = np.uint64(len(rows.places) - 1)
    for row in range(rows.size[0]):
        prefetch_place(rows, rows.words[min(row + 16, rows.size[0] - 1), KEY])
        place = _first_place(rows, rows.words[row, KEY])
        while rows.places[place]:
            place = (place + np.uint64(1)) & mask
        rows.places[place] = row + 1
