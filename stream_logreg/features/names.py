"""The compiled half of the vocabulary: a table from names to slots.

A name is stored as bytes, in which 0xFB to 0xFF can mark its parts because UTF-8 never has them:

    a number's size     FIELD
    a category          FIELD 0xFF VALUE
    another reading     FIELD 0xFC KIND VALUE
    a derived cross     0xFB TAG, and for each member, 0xFB and its name
    a shared bucket     0xFD, then 0xFF if it is for categories, then 8 hexadecimal digits

A bin's VALUE is two bytes of 7 bits, which take no branch to write: 12 bits for its half power of
two, counted from 2⁻¹⁰²³, then one that is set if it is positive, and one if it is negative.

0xFE ends a name. It is looked up by its key alone, which takes one read of memory. That is its
64-bit FNV-1a hash or, for a cross, a mix of its members' keys. Among a million names, the chance
that any two share a key, and so a weight, is 3 in 100 million.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_logreg.arrays import Bytes, Indices, Mask
from stream_logreg.buffers import copy
from stream_logreg.compiled import compiled, entry_point
from stream_logreg.events.packed import CROSS_MARK
from stream_logreg.simd import prefetch

CROSS, READING, SHARED, END, EQUALS = range(0xFB, 0x100)
# The kinds of reading, and their letters. A model that does not derive has only the first two.
KINDS = {
    "size": "s", "category": "c", "bin": "b", "distance": "d", "log": "l", "decimal": "v",
    "hour": "h", "weekday": "k", "month": "m", "word": "w", "pair": "p",
    "interval": "i", "interval_bin": "j",
}  # fmt: skip
COUNT, USED_BYTES = range(2)
_MARK = ord(CROSS_MARK)  # between the fields of a `--cross`
IS_FULL, UNKNOWN = -2, -1  # in place of a slot

Key = Any  # a np.uint64
EMPTY_KEY, _FNV_PRIME = np.uint64(0xCBF29CE484222325), np.uint64(0x100000001B3)
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


class Names(NamedTuple):
    text: Bytes  # every name, in the order of its slot
    starts: Indices  # where each is in `text`, and then where the next will be
    table: NDArray[np.uint64]  # [a power of 2, (key, slot + 1)], at most half full
    sizes: Indices  # COUNT, USED_BYTES
    scatter: np.uint64  # odd; decides only where in the table a key goes
    max_named: int
    buckets: int
    # For a number's slot: how often it was learned since its field last held a code.
    streaks: Bytes
    last_entry: Indices  # for a slot that an event can hold twice: where it last stood


@compiled
def key_with(key: Key, byte: int) -> Key:
    return (key ^ np.uint64(byte)) * _FNV_PRIME


@compiled
def key_of(key: Key, text: Bytes, start: int, end: int) -> Key:
    """The key of a name that goes on with these bytes."""
    for at in range(start, end):
        key = key_with(key, text[np.uint64(at)])
    return key


@compiled
def crossed_key(key: Key, member: Key) -> Key:
    mixed = (key ^ member) * _GOLDEN
    return mixed ^ (mixed >> np.uint64(32))


@compiled
def _first_place(names: Names, key: Key) -> Any:
    return (key * names.scatter >> np.uint64(32)) & np.uint64(len(names.table) - 1)


@compiled
def _place(names: Names, key: Key) -> Any:
    """Where the key is in the table, or else where it would go."""
    mask, place = np.uint64(len(names.table) - 1), _first_place(names, key)
    while names.table[place, 1] and names.table[place, 0] != key:
        place = (place + np.uint64(1)) & mask
    return place


@compiled
def find(names: Names, key: Key) -> int:
    return int(np.int64(names.table[_place(names, key), 1])) - 1


@compiled
def prefetch_slot(names: Names, key: Key) -> None:
    """Start to fetch what `find` will read."""
    prefetch(names.table, (_first_place(names, key), 0))


@compiled
def has_room(names: Names, size_bytes: int) -> bool:
    """For one more name of this size, and its END. Ask before writing any of it."""
    fits = names.sizes[USED_BYTES] + size_bytes < len(names.text)
    return bool(fits and 2 * names.sizes[COUNT] < len(names.table))


@compiled
def accept(names: Names, key: Key, end: int) -> int:
    """Give the next slot to the name that stands after the last one, up to `end`."""
    names.text[end] = END
    names.sizes[COUNT] += 1
    names.starts[names.sizes[COUNT]] = names.sizes[USED_BYTES] = end + 1
    place = _place(names, key)
    names.table[place, 0], names.table[place, 1] = key, names.sizes[COUNT]
    return int(names.sizes[COUNT]) - 1


@entry_point
def index(names: Names, end: int) -> None:
    """Accept the names that were copied into `text`, up to `end`."""
    key, cross_key, members = EMPTY_KEY, EMPTY_KEY, 0
    for at in range(names.sizes[USED_BYTES], end):
        if names.text[at] != CROSS and names.text[at] != END:
            key = key_with(key, names.text[at])
            continue
        cross_key = crossed_key(cross_key, key) if members > 1 else key
        key, members = EMPTY_KEY, members + 1
        if names.text[at] == END:
            if 2 * names.sizes[COUNT] >= len(names.table):
                raise ValueError("there are more names than slots")
            accept(names, cross_key, at)
            members = 0


@entry_point
def take_entries(names: Names, slots: Indices, entries: NDArray[np.uint64]) -> int:
    """Empty the table. `slots` maps each slot + 1 to what it becomes, and 0 drops it. Returns how
    many `entries` are kept. They are in the table's order, so putting them back is quick."""
    count = 0
    for place in range(len(names.table)):
        slot = slots[names.table[place, 1]]
        if slot:
            entries[count, 0], entries[count, 1], count = names.table[place, 0], slot, count + 1
        names.table[place, 1] = 0
    return count


@entry_point
def put_entries(names: Names, entries: NDArray[np.uint64]) -> None:
    for entry in range(len(entries)):
        place = _place(names, entries[entry, 0])
        names.table[place, 0], names.table[place, 1] = entries[entry, 0], entries[entry, 1]


@entry_point
def move_up(names: Names, kept: Mask) -> None:
    """Close the gaps in the text that the other names leave."""
    count = end = 0
    for slot in range(len(kept)):
        start, stop, streak = names.starts[slot], names.starts[slot + 1], names.streaks[slot]
        names.streaks[slot] = 0
        if kept[slot]:
            names.starts[count], names.streaks[count] = end, streak
            count, end = count + 1, copy(names.text, start, stop, names.text, end)
    names.starts[count] = names.sizes[USED_BYTES] = end
    names.sizes[COUNT] = count


@entry_point
def slot_of(names: Names, name: Bytes) -> int:
    return find(names, key_of(EMPTY_KEY, name, 0, len(name)))


def fields_of(names: Names, slots: Indices) -> tuple[list[str | None], Indices, Indices]:
    """The fields that these slots are read from; how many each slot has, which for a cross is
    several; and which those are, slot after slot. A shared bucket's field is None."""
    most = int((names.starts[slots + 1] - names.starts[slots]).sum())  # each takes a byte at least
    counts, keys = np.zeros(len(slots), np.int64), np.empty(most, np.uint64)
    spans = np.empty((most, 2), np.int64)
    total = _list_fields(names, slots, counts, keys, spans)
    _, first, numbers = np.unique(keys[:total], return_index=True, return_inverse=True)
    fields = [
        names.text[start:stop].tobytes().decode() if start >= 0 else None
        for start, stop in spans[first].tolist()
    ]
    return fields, counts, numbers


@entry_point
def _list_fields(
    names: Names, slots: Indices, counts: Indices, keys: NDArray[np.uint64], spans: Indices
) -> int:
    text, total = names.text, 0
    for place in range(len(slots)):
        at = names.starts[slots[place]]
        if text[at] == SHARED:
            keys[total], spans[total, 0], counts[place] = 0, -1, 1
            total += 1
            continue
        at += 3 if text[at] == CROSS else 0  # past the tag
        while at < names.starts[slots[place] + 1]:
            start = at
            while text[at] < CROSS and text[at] != _MARK:
                at += 1
            keys[total] = key_of(EMPTY_KEY, text, start, at)
            spans[total, 0], spans[total, 1] = start, at
            counts[place] += 1
            total += 1
            if text[at] == EQUALS or text[at] == READING:
                while text[at] != CROSS and text[at] != END:
                    at += 1
            at += 1
    return total
