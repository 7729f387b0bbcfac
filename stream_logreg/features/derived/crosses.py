"""An event's crosses: those that `--cross` asks for, and those that search.py has found.

A cross is a product of readings of several fields, with a weight of its own.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_logreg.arrays import Bytes, Indices
from stream_logreg.compiled import compiled
from stream_logreg.features.derived.readings import (
    DECIMAL,
    DISTANCE,
    INTERVAL,
    INTERVAL_BIN,
    LOG,
    PAIR,
    Reading,
    ValueReader,
)

MAX_FOUND, MAX_ORDER, MAX_COLUMNS = 32, 4, 96
ASKED_TAG, FIRST_FOUND_TAG = ord("*"), ord("A")
# A cross's x. Its cells are rare and may be decisive, so it gets nine times a reading's variance.
CROSS_SIZE = 3.0
NO_MEMBER = -1


class Crosses(NamedTuple):
    # A column is one field and kind, such as the bins of an amount. These are their keys, then 0.
    columns: NDArray[np.uint64]
    found: Indices  # [MAX_FOUND, MAX_ORDER]: columns, then NO_MEMBER
    patterns: Bytes
    asked: Indices  # [crosses, members, 2]: spans of `patterns`, then empty ones
    # Working memory: readings of the event in hand.
    cells: Indices  # for each column, or NO_MEMBER
    members: Indices  # of one cross


@compiled
def note_cells(crosses: Crosses, reader: ValueReader, adds_columns: bool) -> None:
    columns, count, column = crosses.columns, 0, 0
    while count < MAX_COLUMNS and columns[count]:
        count += 1
    for each in range(MAX_COLUMNS):
        crosses.cells[each] = NO_MEMBER
    for index in range(reader.used[0]):
        key = reader.readings[index].column
        if not key:
            continue
        # Fields come in one order, so it is most often the next.
        for _ in range(count):
            column = column + 1 if column + 1 < count else 0
            if columns[column] == key:
                crosses.cells[column] = index
                break
        else:
            if adds_columns and count < MAX_COLUMNS:
                columns[count], crosses.cells[count] = key, index
                column, count = count, count + 1


@compiled
def choose_found(crosses: Crosses, cross: int) -> int:
    """Fill in `members`. Returns how many there are, or 0 if the event lacks one."""
    order = 0
    while order < MAX_ORDER and crosses.found[cross, order] != NO_MEMBER:
        crosses.members[order] = crosses.cells[crosses.found[cross, order]]
        if crosses.members[order] == NO_MEMBER:
            return 0
        order += 1
    return order


@compiled
def choose_next(
    crosses: Crosses, cross: int, reader: ValueReader, packed: Bytes, is_first: bool
) -> int:
    """Move `members` on to the next readings that fit an asked cross. As `choose_found`."""
    spans, members, order = crosses.asked[cross], crosses.members, 0
    while order < len(spans) and spans[order, 1]:
        order += 1
    # If the event lacked a late member, every combination of the earlier ones would be tried.
    for place in range(1, order if is_first else 0):
        index = 0
        while index < reader.used[0]:
            if _fits(crosses, spans[place], reader.readings[index], packed):
                break
            index += 1
        else:
            return 0
    place = 0 if is_first else order - 1
    members[place] = NO_MEMBER if is_first else members[place]
    while 0 <= place < order:
        members[place] += 1
        if members[place] == reader.used[0]:
            place -= 1
        elif _fits(crosses, spans[place], reader.readings[members[place]], packed):
            place += 1
            if place < order:
                members[place] = NO_MEMBER
    return order if place == order else 0


@compiled
def has_repeated_field(crosses: Crosses, reader: ValueReader, order: int) -> bool:
    repeats = False
    for first in range(order):
        for second in range(first):
            one, other = crosses.members[first], crosses.members[second]
            repeats |= reader.readings[one].field == reader.readings[other].field
    return repeats


@compiled
def _fits(crosses: Crosses, span: Indices, reading: Reading, packed: Bytes) -> bool:
    """Whether it is of a kind that is crossed, and its field matches a pattern that may hold *."""
    if reading.kind in (DISTANCE, LOG, DECIMAL, PAIR, INTERVAL, INTERVAL_BIN):
        return False
    pattern, end, at = span[0], span[1], np.int64(reading.field)
    after_star, retry = -1, at
    while at < reading.field_end:
        if pattern < end and crosses.patterns[pattern] == ord("*"):
            pattern += 1
            after_star, retry = pattern, at
        elif pattern < end and crosses.patterns[pattern] == packed[at]:
            pattern, at = pattern + 1, at + 1
        elif after_star < 0:
            return False
        else:
            retry += 1
            pattern, at = after_star, retry
    while pattern < end and crosses.patterns[pattern] == ord("*"):
        pattern += 1
    return bool(pattern == end)
