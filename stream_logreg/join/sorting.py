"""Whether a record is an event or a late label, where one topic has both.

A record with no features is a label. So is a flat one that has a label and other fields, if its
event has come, or if its fields are those of an earlier such label. Any other is an event.
"""

from stream_logreg.compiled import compiled, subroutine
from stream_logreg.events.event import FLAT, NESTED, SIZE_BITS
from stream_logreg.join import pool as entries
from stream_logreg.join.pool import NO_SLOT, SETTLED, WAITING, IdHash, has_label
from stream_logreg.join.state import LABEL_SHAPES
from stream_logreg.join.turn import Given, Turn


@compiled
def is_known(turn: Turn, key: IdHash) -> bool:
    return entries.find(turn.pool, WAITING, key) + entries.find(turn.pool, SETTLED, key) != NO_SLOT


@compiled
def is_label(turn: Turn, given: Given, event: int, key: IdHash) -> bool:
    if not given.size_bytes[event]:
        return True
    if given.shapes[event] == NESTED:
        return False
    if not has_label(given.labels[event]):
        turn.state.watch[0].has_flat_events = True
        return False
    return bool(given.has_id[event]) and _is_flat_label(turn, given, event, key)


@compiled
def is_sent_again(turn: Turn, given: Given, event: int, key: IdHash) -> bool:
    """Some producers label a flat event by sending all of it again."""
    if given.shapes[event] <= NESTED or not turn.state.watch[0].has_flat_events:
        return False
    slot, size_bytes = entries.find(turn.pool, WAITING, key), given.shapes[event] % 2**SIZE_BITS
    return bool(slot != NO_SLOT and size_bytes >= turn.pool.entries[slot].size_bytes)


@subroutine
def _is_flat_label(turn: Turn, given: Given, event: int, key: IdHash) -> bool:
    shapes, names = turn.state.watch[0].label_shapes, given.shapes[event] >> SIZE_BITS
    for each in shapes:
        if each == names:
            return True
    slot = entries.find(turn.pool, WAITING, key)
    # The fields of an event that is sent again are also those of a new one that brings its label.
    is_first = slot != NO_SLOT and not has_label(turn.pool.labels[slot])
    if is_first and given.shapes[event] != FLAT and not is_sent_again(turn, given, event, key):
        for place in range(LABEL_SHAPES - 1, 0, -1):
            shapes[place] = shapes[place - 1]
        shapes[0] = names
    return is_known(turn, key)
