"""The loop over a batch: each event's readings and crosses get their slots, and become its x."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_logreg.arrays import Bytes, Indices
from stream_logreg.buffers import copy
from stream_logreg.compiled import compiled, entry_point
from stream_logreg.events.batch import LEARN, TEACHES, begins
from stream_logreg.features import names as table
from stream_logreg.features.derived import crosses as crossing
from stream_logreg.features.derived import profile, readings
from stream_logreg.features.derived.crosses import (
    ASKED_TAG,
    CROSS_SIZE,
    FIRST_FOUND_TAG,
    MAX_COLUMNS,
    MAX_FOUND,
    NO_MEMBER,
    Crosses,
)
from stream_logreg.features.derived.readings import (
    CATEGORY,
    MAX_READINGS,
    SIZE,
    Reading,
    ValueReader,
)
from stream_logreg.features.examples import INTERCEPT, Vectors
from stream_logreg.features.names import (
    COUNT,
    CROSS,
    EMPTY_KEY,
    EQUALS,
    IS_FULL,
    READING,
    UNKNOWN,
    USED_BYTES,
    Names,
)

# A call ends once it has made so many entries, which the model then finds in the processor's cache.
ENOUGH_ENTRIES = 2**17
MAX_ENTRIES = ENOUGH_ENTRIES + 1 + 2 * MAX_READINGS + MAX_FOUND
# The events that were derived and learned from; how many must be learned to the end before the next
# search; the rows of the history that it will read; and those of the first that are not so learned.
AGE, SEARCH_AGE, HISTORY_ROWS, UNFINISHED = range(4)


class Encoding(NamedTuple):
    names: Names
    reader: ValueReader
    crosses: Crosses
    counters: Indices
    history: NDArray[np.int32]  # [events, MAX_COLUMNS]: each cell's slot + 1, or 0


class _Event(NamedTuple):
    packed: Bytes
    learns: bool
    out: Vectors
    first: int  # of its entries there, or of its derived ones


@compiled
def _new_slot(state: Encoding, event: _Event, reading: Reading) -> int:
    names, size = state.names, reading.field_end - reading.field + reading.value_end - reading.value
    if not table.has_room(names, size + 2):
        return IS_FULL
    end = copy(event.packed, reading.field, reading.field_end, names.text, names.sizes[USED_BYTES])
    if reading.kind == CATEGORY:
        names.text[end], end = EQUALS, end + 1
    elif reading.kind != SIZE:
        names.text[end], names.text[end + 1], end = READING, reading.kind, end + 2
    end = copy(state.reader.spellings, reading.value, reading.value_end, names.text, end)
    return table.accept(names, reading.key, end)


@compiled
def _may_grow(names: Names, event: _Event) -> bool:
    return bool(event.learns and names.sizes[COUNT] < names.max_named)


@compiled
def _put(names: Names, event: _Event, entry: int, slot: int, x: float, may_repeat: bool) -> int:
    """Returns the next entry."""
    rows, row = event.out.rows, np.uint64(slot + 1)
    if may_repeat:
        earlier = names.last_entry[np.uint64(slot)]
        if event.first <= earlier < entry and rows[earlier] == row:
            return entry
        names.last_entry[np.uint64(slot)] = entry
    rows[np.uint64(entry)], event.out.values[np.uint64(entry)] = row, x
    return entry + 1


@compiled
def _put_cross(state: Encoding, event: _Event, entry: int, tag: int, order: int) -> int:
    """The cross of `crosses.members`. Returns the next entry, or IS_FULL."""
    names, members = state.names, state.crosses.members[:order]
    key, x, is_named = table.key_with(EMPTY_KEY, tag), CROSS_SIZE, True
    for index in members:
        member = state.reader.readings[index]
        key, x = table.crossed_key(key, member.key), x * member.x
        is_named &= member.slot >= 0
    slot = table.find(names, key)
    if slot == UNKNOWN and is_named and _may_grow(names, event):
        end = names.sizes[USED_BYTES] + 2
        for index in members:
            own = state.reader.readings[index].slot
            start, stop = names.starts[own], names.starts[own + 1] - 1
            if not table.has_room(names, end - names.sizes[USED_BYTES] + 1 + stop - start):
                return IS_FULL
            names.text[end], end = CROSS, copy(names.text, start, stop, names.text, end + 1)
        names.text[names.sizes[USED_BYTES]], names.text[names.sizes[USED_BYTES] + 1] = CROSS, tag
        slot = table.accept(names, key, end)
    return entry if slot == UNKNOWN else _put(names, event, entry, slot, x, tag == ASKED_TAG)


@compiled
def _put_crosses(state: Encoding, event: _Event, entry: int) -> int:
    """Returns the next entry, or IS_FULL."""
    crosses, reader, tries = state.crosses, state.reader, 0
    for cross in range(len(crosses.asked)):
        is_first = True
        while entry != IS_FULL and tries < MAX_READINGS:
            order = crossing.choose_next(crosses, cross, reader, event.packed, is_first)
            if not order:
                break
            if not crossing.has_repeated_field(crosses, reader, order):
                entry = _put_cross(state, event, entry, ASKED_TAG, order)
            is_first, tries = False, tries + 1
    for cross in range(MAX_FOUND if crosses.columns[0] else 0):
        order = crossing.choose_found(crosses, cross)
        if order and entry != IS_FULL:
            entry = _put_cross(state, event, entry, FIRST_FOUND_TAG + cross, order)
    return entry


@compiled
def _put_event(state: Encoding, event: _Event, row: int, is_recorded: bool) -> bool:
    """False if the vocabulary needs room. It is safe to retry after growing that."""
    names, out, own = state.names, event.out, state.reader.readings[: state.reader.used[0]]
    out.rows[event.first], out.values[event.first], plain = INTERCEPT, 1.0, event.first + 1
    first = entry = plain + state.reader.used[2]  # derived entries leave room for the plain ones
    derived = _Event(event.packed, event.learns, out, first)
    for reading in own:
        slot = reading.slot = table.find(names, reading.key)
        if slot == UNKNOWN:
            if not _may_grow(names, event):
                continue
            slot = reading.slot = _new_slot(state, event, reading)
            if slot == IS_FULL:
                return False
        if reading.is_plain:
            plain = _put(names, event, plain, slot, reading.x, reading.may_repeat)
        else:
            entry = _put(names, derived, entry, slot, reading.x, reading.may_repeat)
    gap, out.derived_starts[row] = first - plain, plain
    for at in range(first, entry if gap else first):
        out.rows[at - gap], out.values[at - gap] = out.rows[at], out.values[at]
    if is_recorded or state.crosses.columns[0]:
        crossing.note_cells(state.crosses, state.reader, is_recorded)
    out.starts[row + 1] = _put_crosses(state, event, entry - gap)
    return bool(out.starts[row + 1] != IS_FULL)


@compiled
def _remember(state: Encoding, kind: int, is_recorded: bool) -> None:
    reader, counters = state.reader, state.counters
    for reading in reader.readings[: reader.used[0] * begins(kind)]:
        if reading.kind == SIZE and reading.slot >= 0:
            profile.observe(reader.profiles[np.uint64(reading.slot)], reading.raw, counters[AGE])
    for column in range(MAX_COLUMNS if is_recorded else 0):
        cell = state.crosses.cells[column]
        slot = UNKNOWN if cell == NO_MEMBER else reader.readings[cell].slot
        state.history[counters[HISTORY_ROWS], column] = slot + 1
    counters[HISTORY_ROWS] += is_recorded
    counters[AGE] += begins(kind)
    counters[UNFINISHED] += int(begins(kind)) - (kind & LEARN != 0)


@entry_point
def encode(state: Encoding, packed: Bytes, at: int, out: Vectors) -> tuple[int, int, bool]:
    """Fill in `out`'s first rows from the features that start at `at`.

    It stops after a row that makes a search due or fills the vocabulary. Returns the rows
    that are done, the byte to go on from, and whether the vocabulary needs room first.
    """
    names, counters = state.names, state.counters
    for row, kind in enumerate(out.lessons.kinds):
        event, ends = _Event(packed, kind & TEACHES != 0, out, out.starts[row]), kind & LEARN != 0
        steps_left = counters[SEARCH_AGE] - counters[AGE] + counters[UNFINISHED]
        is_recorded = ends and steps_left <= len(state.history)
        is_recorded &= counters[HISTORY_ROWS] < len(state.history)
        end = readings.read_event(state.reader, names, packed, at, counters[AGE], event.learns)
        if not _put_event(state, event, row, is_recorded):
            return row, at, True
        at = end
        if event.learns:
            _remember(state, kind, is_recorded)
        is_full = event.learns and names.sizes[COUNT] >= names.max_named
        if (ends and steps_left == 1) or is_full or out.starts[row + 1] >= ENOUGH_ENTRIES:
            return row + 1, at, False
    return len(out.lessons.kinds), at, False
